"""Signs that the author knows of a hazard, or that it is not met in use. Each keeps a finding below high."""

import re

from torchlint.engine.hazard import Hazard
from torchlint.explain.singularities import SINGULAR, singularities
from torchlint.ops import OPERATIONS, Role, Trait, has
from torchlint.solve.facts import names
from torchlint.solve.facts.inference import Inference
from torchlint.solve.graph.nodes import Node, Site
from torchlint.solve.graph.uses import consumers

_NAN = re.compile(r"(?i)\bnans?\b")
_FARTHEST_CHECK = 3


def is_doubtful(hazard: Hazard, node: Node, inference: Inference) -> bool:
    return _is_acknowledged(node) or _may_be_undifferentiated(hazard, node, inference)


def _may_be_undifferentiated(hazard: Hazard, node: Node, inference: Inference) -> bool:
    """Whether only a gradient suffers, and one that nobody may ever take."""
    for found in singularities(node, inference) if node.op in SINGULAR else ():
        if (birth := found.cause.steps[0]) in hazard.evidence:
            is_of_target = birth.reason == "input" and names.is_target(birth.node)
            return not found.breaks_value and (is_of_target or not names.is_trained(node))
    return False


def _is_acknowledged(node: Node) -> bool:
    """Whether a docstring speaks of NaN, or the result is checked straight away."""
    site: Site | None = node.site
    while site:
        if site.frame.body.definition and _NAN.search(site.frame.body.docstring):
            return True
        site = site.frame.caller
    return _is_checked(node, _FARTHEST_CHECK)


def _is_checked(node: Node, steps: int) -> bool:
    return any(
        has(user.op, Trait.DETECTS)
        or user.op == "isclose"
        or (steps and _rearranges(user) and _is_checked(user, steps - 1))
        for user in filter(None, consumers(node))
    )


def _rearranges(node: Node) -> bool:
    return node.op in OPERATIONS and OPERATIONS[node.op].role in (Role.KEEPS, Role.SELECTS)
