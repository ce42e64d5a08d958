"""Whether a place in running code belongs to a finding's own expression."""

import ast
from functools import lru_cache
from pathlib import Path

from torchlint.runtime.confirm.bench.requests import Extent, Target, Version

Located = ast.expr | ast.stmt


def extent_of(node: Located) -> Extent:
    return Extent((node.lineno, node.col_offset), (node.end_lineno or 0, node.end_col_offset or 0))


@lru_cache(maxsize=8)
def parsed(text: str) -> ast.Module:
    return ast.parse(text)


def enclosing(text: str, extent: Extent) -> list[Located]:
    """The statements and expressions that hold `extent`, outermost first."""
    found: list[Located] = []
    pending: list[ast.AST] = [parsed(text)]
    while pending:
        for child in ast.iter_child_nodes(pending.pop()):
            if not isinstance(child, Located):
                pending.append(child)
            elif extent_of(child).holds(extent):
                found.append(child)
                pending.append(child)
    return found


class Region:
    def __init__(self, path: Path, version: Version, *, whole: bool) -> None:
        """With `whole`, the operations nested in the expression count as well as its outermost."""
        self.filename = str(path)
        self.version = version
        self.whole = whole
        self._extents = [version.extent, *version.formula]
        self._resolved: dict[Extent, Extent] = {}

    @classmethod
    def of(cls, target: Target) -> "Region":
        # A singular point is one operation. The other rules speak of formulas.
        return cls(target.path, target.original, whole=not target.code.startswith("TL1"))

    def holds(self, filename: str, place: Extent, *, innermost: bool = True) -> bool:
        """`innermost` is false for the place of a caller, whose callee does the work."""
        if filename != self.filename or not any(extent.holds(place) for extent in self._extents):
            return False
        return (self.whole and innermost) or self._node(place) in map(self._node, self._extents)

    def _node(self, place: Extent) -> Extent:
        # Python places a method that is called on a later line than its object at the method's name.
        if place not in self._resolved:
            nodes = enclosing(self.version.text, place)
            self._resolved[place] = extent_of(nodes[-1]) if nodes else place
        return self._resolved[place]
