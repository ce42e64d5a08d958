"""One file, parsed and lowered as far as has been needed."""

from __future__ import annotations

import re
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from torchlint.ir.statements import lower
from torchlint.source.cells import cell_starts
from torchlint.source.parsing import Source

if TYPE_CHECKING:
    import libcst as cst

    from torchlint.ir.definitions import Definition
    from torchlint.ir.terms import Body
    from torchlint.source.positions import Fragment, Lines

_OTHER_ARRAYS = re.compile(
    r"\b(?:import|from)\s+(?:numpy|scipy|pandas|jax|flax|tensorflow|keras|mlx|cupy|sympy)\b"
)
_TORCH = re.compile(r"\b(?:import|from)\b[^\n#]*\btorch\b")
_ALIAS = re.compile(r"\b(\w+) as (\w+)")
_ASSIGNED = re.compile(
    r"= ?(?:(?:\w+\.)*([A-Z]\w*)\(|(?:(?:functools\.)?partial\()?(?:\w+\.)+(\w+)\b(?![(\[.]))"
)
_TARGET = re.compile(r"\b(\w+)(?:: [\w.]+)? ?$")


class Module:
    """Raises SyntaxError for text that is not Python or is past a limit."""

    def __init__(self, path: Path, text: str, *, whole: bool = False) -> None:
        self.path = path
        self.source = Source(text, whole=whole)
        self.cell_starts = cell_starts(path, text)
        self.imported_names: set[str] = set()
        self.body = lower(self, self.source.outline, self.source.outline.tree)

    @property
    def lines(self) -> Lines:
        return self.source.lines

    def definition_at(self, row: int, column: int) -> Definition | None:
        """The one with that `place`. Only the bodies around it are lowered."""
        bodies = [self.body]
        while bodies:
            children = bodies.pop().children
            if found := next((child for child in children if child.place == (row, column)), None):
                return found
            bodies += [
                child.body
                for child in children
                if child.place[0] <= row <= self.lines.position(child.extent.end - 1).row
            ]
        return None

    def imports_name(self, name: str) -> bool:
        return name in self.imported_names

    def lower(self, fragment: Fragment, code: cst.CSTNode, definition: Definition) -> Body:
        return lower(self, *self.source.expand(fragment, code), definition)

    @cached_property
    def uses_torch(self) -> bool:
        return bool(_TORCH.search(self.source.text))

    @cached_property
    def is_foreign(self) -> bool:
        """Whether its arrays are presumed to be another library's."""
        return not self.uses_torch and bool(_OTHER_ARRAYS.search(self.source.text))

    @cached_property
    def is_optimizer(self) -> bool:
        """Whether it defines an optimizer and nothing to train, so its functions are parts of a step."""
        code = self.source.code
        return "Optimizer)" in code and not re.search(r"Module\)|\.backward\(|def forward", code)

    def declares_shared(self, name: str) -> bool:
        """Whether some function may rebind the name, by way of `global` or `nonlocal`."""
        return name in self._shared

    @cached_property
    def _shared(self) -> set[str]:
        declared = re.findall(r"(?:global|nonlocal)[ \t]+([\w, \t]+)", self.source.text)
        return {name.strip() for names in declared for name in names.split(",")}

    @cached_property
    def aliases(self) -> dict[str, set[str]]:
        return aliases(self.source.code)


def aliases(code: str) -> dict[str, set[str]]:
    """For each name, those that stand for it, for a `partial` of it, or for an instance of it."""
    found: dict[str, set[str]] = {}
    for name, alias in _ALIAS.findall(code) if " as " in code else ():
        found.setdefault(name, set()).add(alias)
    for value in _ASSIGNED.finditer(code):
        if target := _TARGET.search(code, max(value.start() - 60, 0), value.start()):
            found.setdefault(value[1] or value[2], set()).add(target[1])
    return found
