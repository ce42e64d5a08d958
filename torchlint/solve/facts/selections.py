"""Selections whose size depends on the data, so that they can be empty or single."""

from collections.abc import Iterator

from torchlint.domains.facts import Source
from torchlint.ops import OPERATIONS, Role
from torchlint.solve.facts import flow
from torchlint.solve.facts.conditions import conditions, is_tested
from torchlint.solve.facts.inference import Inference
from torchlint.solve.graph.nodes import Node
from torchlint.solve.graph.numbering import before

_DEEPEST = 5


def by_mask(reduction: Node, inference: Inference) -> Node | None:
    """The boolean indexing that gives a reduction its elements, unless the code tests what it selects."""
    for selection in _sources(reduction, inference):
        mask = flow.selector(selection, inference) or _behind_indices(selection, reduction, inference)
        if (
            mask
            and not _picks_a_present_value(before(mask))
            and inference(mask).source is Source.DATA
            and not is_tested(mask, reduction, inference)
        ):
            return selection
    return None


def _behind_indices(selection: Node, reduction: Node, inference: Inference) -> Node | None:
    """The mask of `x[mask.nonzero()]`, unless the code tests how many indices it has."""
    key = selection.option("key") or selection.option("index")
    sized = conditions(reduction.given, inference).sized
    for _ in range(_DEEPEST):
        if key is None or inference.number(key) in sized:
            break
        key = before(key)
        is_search = key.op == "call" and key.detail in ("where", "argwhere") and len(key.sources) == 1
        if key.op == "nonzero" or (is_search and key.library == "torch"):
            return key.operand
        key = key.operand if key.op == "index" else None
    return None


def is_window(key: Node) -> bool:
    """Whether it is a slice of which both ends are computed."""
    return key.op == "slice" and all(before(end).op != "constant" for end in key.operands[:2])


def _picks_a_present_value(mask: Node) -> bool:
    """`labels == c`, for `c` in `labels.unique()`."""
    sources = [before(side, selections=True) for side in mask.operands] if mask.op == "eq" else []
    return any(source.op == "call" and source.detail == "unique" for source in sources)


def minibatch(reduction: Node, inference: Inference) -> Node | None:
    """A slice that moves with a loop, or what a loop over a loader or over `split` hands out."""
    for selection in _sources(reduction, inference):
        if selection.op == "element":
            batches = before(selection.operand)
            if batches.op in ("split", "network", "call"):
                return selection
        elif (key := selection.option("key")) and _moves(key, 0):
            return selection
    return None


def _moves(key: Node, depth: int) -> bool:
    if key.op == "slice":
        start, stop, _ = map(before, key.operands)
        return start.op == "position" and not stop.is_none
    return (
        depth < 2
        and key.op == "index"
        and (inner := key.option("key")) is not None
        and _moves(inner, depth + 1)
    )


def _sources(reduction: Node, inference: Inference) -> Iterator[Node]:
    """The selections that decide how many elements a reduction sees."""
    tests = conditions(reduction.given, inference)
    pending = [(operand, 0) for operand in reduction.operands]
    found = []
    while pending:
        node, depth = pending.pop()
        node = before(node)
        if tests.sized and inference.number(node) in tests.sized:
            return
        if node.op in ("index", "index_select", "masked_select", "element"):
            found.append(node)
        elif depth < _DEEPEST and (
            node.op == "attribute" or (node.op in OPERATIONS and OPERATIONS[node.op].role is Role.ELEMENTWISE)
        ):
            pending += [(operand, depth + 1) for operand in node.operands]
    yield from found
