"""Value numbering: equal pure expressions get one number, wherever they stand in the source."""

from collections.abc import Hashable
from dataclasses import dataclass, field

from torchlint.ops import OPERATIONS, Role
from torchlint.ops.spec import Transfer
from torchlint.solve.graph.nodes import Node, Operand, force

_STRUCTURAL = frozenset({"attribute", "tuple", "slice", "external", "finfo"})


_DEEPEST = 4


@dataclass(frozen=True)
class Fused:
    """The detail of a shorthand's last part, where one kernel computes the whole."""

    transfer: Transfer
    sources: tuple[Operand, ...] = field(compare=False)


class Numbering:
    """Reshaping, copying and casting keep a value's number, unless `exact`.

    What is written twice is short, so expressions are compared a few levels deep and by identity below that.
    """

    def __init__(self, *, exact: bool = False) -> None:
        self._exact = exact
        self._numbers: list[dict[Node, int]] = [{} for _ in range(_DEEPEST + 1)]
        self._keys: dict[Hashable, int] = {}

    def __call__(self, node: Node, depth: int = _DEEPEST) -> int:
        numbers = self._numbers[depth]
        if node not in numbers:
            numbers[node] = self._intern(self._key(node, depth))
        return numbers[node]

    def of(self, op: str, *operands: Node) -> int:
        """The number that this operation would have."""
        return self._intern((op, None, tuple([self(operand, _DEEPEST - 1) for operand in operands]), ()))

    def _key(self, node: Node, depth: int) -> Hashable:
        if not self._exact:
            node = before(node)
        while node.op == "given":
            node = node.operand
        if node.op == "constant":
            return repr(node.detail)
        operation = OPERATIONS.get(node.op)
        # Reshapings are many, and comparing their arguments would cost more than it finds.
        is_pure = operation and operation.pure and operation.role is not Role.KEEPS
        if not (depth and (is_pure or node.op in _STRUCTURAL)):
            return node.detail if node.op == "external" else node
        names = sorted(name for name in node.options if self._exact or name != "keepdim")
        options = tuple([(name, self(force(node.options[name]), depth - 1)) for name in names])
        return node.op, node.detail, tuple([self(operand, depth - 1) for operand in node.operands]), options

    def _intern(self, key: Hashable) -> int:
        return self._keys.setdefault(key, len(self._keys))


def keeps_values(node: Node) -> bool:
    """Whether a node holds all of its operand's elements, at most rearranged or rounded."""
    if node.op == "index":
        key = force(node.options["key"])
        return all(_is_whole(part) for part in (key.operands if key.op == "tuple" else [key]))
    return node.op == "given" or (node.op in OPERATIONS and OPERATIONS[node.op].role is Role.KEEPS)


def _is_whole(key: Node) -> bool:
    if key.op == "slice":
        return all(bound.is_none for bound in key.operands)
    return key.op == "constant" and (key.detail is None or key.detail is ...)


def before(node: Node, *, selections: bool = False) -> Node:
    """The node that made these values, behind any reshaping and, on request, any picking of elements."""
    for _ in range(64):
        picks = selections and node.op in OPERATIONS and OPERATIONS[node.op].role is Role.SELECTS
        if not (keeps_values(node) or (picks and len(node.sources) == 1)):
            break
        node = node.operand
    return node


def maker_of(node: Node) -> Node:
    """The call or the argument that a value is a part of."""
    while node.op in ("attribute", "index", "given") and len(node.sources) == 1:
        node = node.operand
    return node
