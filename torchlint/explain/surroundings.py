"""What stands around an operation, whichever rule reports it: the author's remarks, names and defaults."""

import re
from collections.abc import Iterator
from dataclasses import replace

from torchlint.explain.chain import Step
from torchlint.explain.evidence import Evidence
from torchlint.explain.signs import Sign
from torchlint.ops import OPERATIONS, Role, Trait, has
from torchlint.solve.facts import flow, names, presumptions
from torchlint.solve.facts.inference import Inference
from torchlint.solve.graph.nodes import Node, Site
from torchlint.solve.graph.numbering import before
from torchlint.solve.graph.uses import consumers

_NAN = re.compile(r"(?i)\bnans?\b")
_FARTHEST_CHECK = 3


def surrounded(evidence: Evidence, node: Node, inference: Inference) -> Evidence:
    bodies = [site.unit.body for site in _calls(node.site)]
    is_documented = any(body.definition and _NAN.search(body.docstring) for body in bodies)
    births = [step.node for step in evidence.steps[:1] if step.reason == "input" and evidence.only_gradient]
    targets = [
        Step("note", one, "{it} is assumed by its name to be a target")
        for one in births
        if names.is_target(one)
    ]
    assumptions = [
        Step("note", value, assumed)
        for value in dict.fromkeys(_grounds(evidence, node, inference))
        if (assumed := presumptions.assumption(value, inference))
    ]
    return (
        replace(evidence, assumptions=(*assumptions, *targets))
        .noting(Sign.ACKNOWLEDGED, is_documented or _is_checked(node, _FARTHEST_CHECK))
        .noting(Sign.OF_TARGET, targets)
        .noting(Sign.IN_CONSTRUCTOR, bodies[-1].definition and bodies[-1].definition.name == "__init__")
    )


def _calls(site: Site | None) -> Iterator[Site]:
    while site:
        yield site
        site = site.unit.caller


def _grounds(evidence: Evidence, node: Node, inference: Inference) -> Iterator[Node]:
    """The values that the bad one passes through, and those that shape it on its way."""
    for value in (*(step.node for step in evidence.steps), *evidence.path):
        yield value
        if value.op == "index" and (mask := flow.selector(value, inference)):
            yield before(mask, selections=True)
    for value in evidence.path:
        if value.op in ("add", "sub", "mul", "pow", "maximum", "minimum"):
            yield from map(before, value.operands)
    if node.op == "pow":
        yield before(node.operands[1])


def _is_checked(node: Node, steps: int) -> bool:
    return any(
        has(user.op, Trait.DETECTS)
        or user.op == "isclose"
        or (steps and _rearranges(user) and _is_checked(user, steps - 1))
        for user in filter(None, consumers(node))
    )


def _rearranges(node: Node) -> bool:
    return node.op in OPERATIONS and OPERATIONS[node.op].role in (Role.KEEPS, Role.SELECTS)
