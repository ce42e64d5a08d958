"""What the project's configuration says of a value, and of the branches that test it."""

from __future__ import annotations

import operator
from collections.abc import Callable
from itertools import product
from typing import TYPE_CHECKING, Any

from torchlint.domains.ranges import Range, exactly, union
from torchlint.ir import terms as ir
from torchlint.ir.terms import Guard, Term
from torchlint.program.configuration import Configured
from torchlint.solve.facts import names
from torchlint.solve.facts.record import Source
from torchlint.solve.graph.nodes import Node, Site, alternatives

if TYPE_CHECKING:
    from torchlint.solve.facts.inference import Inference

_NEAREST_TESTS = 12
_RELATIONS: dict[str, Callable[[Any, Any], object]] = {
    **{name: getattr(operator, name) for name in ("eq", "ne", "lt", "le", "gt", "ge")},
    "is": operator.eq,
    "is_not": operator.ne,
    "in": lambda one, many: one in many,
    "not_in": lambda one, many: one not in many,
}


def configured(node: Node, inference: Inference) -> Configured | None:
    """For `args.name` or `config["name"]`, where the holder is no data and no class of the project's.

    Also for a constructor's epsilon that a file sets to 0: `**config` or a factory may hand that in.
    """
    if node.op == "input" and (owner := node.site.unit.body.definition) and owner.name == "__init__":
        found = inference.configuration.get(node.detail.name)
        return found if found and 0 in found.values and names.is_named(node, names.EPSILON) else None
    name = node.detail if node.op == "attribute" else node.literal("key") if node.op == "index" else None
    if not isinstance(name, str) or not (found := inference.configuration.get(name)):
        return None
    is_holder = node.operand.op not in ("instance", "layer", "finfo")
    return found if is_holder and inference(node.operand).source <= Source.SETTING else None


def numbers(setting: Configured) -> Range | None:
    given = [value for value in setting.values if value is not None]
    are_numbers = given and all(type(value) in (int, float) and abs(value) < 1e300 for value in given)
    return union(map(exactly, given)) if are_numbers else None


def closing_test(site: Site, inference: Inference) -> Site | None:
    """A test on the way to `site` that no value in the configuration passes."""
    guard: Guard | None = site.term.guard
    for _ in range(_NEAREST_TESTS if inference.configuration else 0):
        if guard is None:
            break
        if guard.holds not in _outcomes(site.at(guard.test), inference):
            return site.at(guard.test)
        guard = guard.outer
    return None


def _outcomes(test: Site, inference: Inference) -> set[bool]:
    match test.term:
        case ir.Operator("not"):
            return {not outcome for outcome in _outcomes(test.operands[0], inference)}
        case ir.Operator("and" | "or" as operation):
            parts = product(*(_outcomes(part, inference) for part in test.operands))
            return set(map(all if operation == "and" else any, parts))
        case ir.Operator(operation, (left, right)) if operation in _RELATIONS:
            if (other := _literal(right)) is not ... and (values := _values(test.at(left), inference)):
                try:
                    return {bool(_RELATIONS[operation](value, other)) for value in values}
                except TypeError:
                    pass
        case _ if values := _values(test, inference):
            return set(map(bool, values))
    return {True, False}


def _literal(term: Term) -> object:
    if isinstance(term, ir.Tuple | ir.Collection):
        members = tuple(map(ir.literal_of, term.operands))
        return ... if ... in members else members
    return ir.literal_of(term)


def _values(site: Site, inference: Inference) -> list[Any]:
    """Of a name that may hold a setting. Nothing where it may also hold what is not known."""
    if not (site.term.name or isinstance(site.term, ir.Index)):
        return []
    choices = alternatives(site())
    settings = [configured(choice, inference) for choice in choices if choice.op != "constant"]
    if not settings or None in settings:
        return []
    constants = [choice.detail for choice in choices if choice.op == "constant"]
    return [*constants, *(value for setting in settings if setting for value in setting.values)]
