"""Tensors that the code tests for NaN, and so expects to hold some."""

from collections.abc import Callable

from torchlint.ops import OPERATIONS, Role
from torchlint.solve.facts.inference import Inference
from torchlint.solve.graph.nodes import Node
from torchlint.solve.graph.numbering import before

_MOST_VALUES = 24
_REPAIRS = frozenset({"nan_to_num", "fmax", "fmin"})
_CURVED = frozenset({"pow", "log", "exp", "mse_loss", "binary_cross_entropy_with_logits"})
"""Their slope depends on the value. That of `abs` does only by its sign, which is 0 for a NaN."""


def tested_by(mask: Node, inference: Inference) -> dict[int, Node]:
    """The tests for NaN that a mask or a weight is made from, by the number of what each tests."""
    sources = _sources(mask, lambda _: True)
    return {inference.number(node.operand): node for node in sources if _tests_for_nan(node, inference)}


def _tests_for_nan(node: Node, inference: Inference) -> bool:
    is_with_itself = node.op in ("eq", "ne") and len(set(map(inference.exact_number, node.operands))) == 1
    return is_with_itself or node.op in ("isnan", "isfinite")


def unrepaired(value: Node, tests: dict[int, Node], inference: Inference) -> tuple[Node, bool] | None:
    """The test of a tensor whose NaN gets into `value`, and whether it gets into its gradient too."""

    def passes_it_on(node: Node) -> bool:
        dtype = inference(node).dtype
        return inference.number(node) not in tests and not (dtype and dtype.is_integer)

    sources = _sources(value, passes_it_on)
    test = next((tests[number] for number in map(inference.number, sources) if number in tests), None)
    is_curved = any(
        node.op in _CURVED and passes_it_on(node) and inference(node).gradient for node in sources
    )
    return (test, is_curved) if test else None


def _sources(start: Node, is_followed: Callable[[Node], bool]) -> list[Node]:
    """What it is computed from, element by element."""
    reached = [before(start)]
    for node in reached:
        spec = OPERATIONS.get(node.op)
        is_elementwise = spec and (spec.role is Role.ELEMENTWISE or node.literal("reduction") == "none")
        if is_elementwise and node.op not in _REPAIRS and len(reached) < _MOST_VALUES and is_followed(node):
            reached += [one for one in map(before, node.operands) if one not in reached]
    return reached
