"""The cells in a notebook's text, each of which must parse on its own.

A marking row stands before each, as a worker and the cache see only the text.
"""

import re
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from torchlint.model.findings import Position
from torchlint.source.blanking import blanked
from torchlint.source.deferring import native_tree
from torchlint.source.limits import check_limits
from torchlint.source.rows import Rows

MARK = "# <cell>"
_MARKING_ROW = re.compile(rf"(?m)^{MARK}\n")
_FILE_IGNORE = re.compile(r"(?i)#\s*torchlint\s*:\s*file-ignore")


class BrokenCell(NamedTuple):
    message: str
    position: Position


def cell_starts(path: Path, text: str) -> list[int]:
    """As offsets. A module has none."""
    return [mark.end() for mark in _MARKING_ROW.finditer(text)] if path.suffix.lower() == ".ipynb" else []


def without_broken_cells(text: str, parse: Callable[[str], object]) -> tuple[str, list[BrokenCell]]:
    """The text in the same rows, less the code of each cell for which `parse` raises SyntaxError."""
    before, *cells = _MARKING_ROW.split(text)
    kept, broken, above = [before], [], 1
    for cell in cells:
        try:
            parse(cell)
        except SyntaxError as error:
            broken.append(_broken(cell, error, above))
            cell = "\n".join(map(_without_code, cell.split("\n")))
        kept.append(cell)
        above += cell.count("\n") + 1
    return f"{MARK}\n".join(kept), broken


def parse_as_python_does(cell: str) -> None:
    check_limits(cell, blanked(cell))
    native_tree(cell)


def _broken(cell: str, error: SyntaxError, above: int) -> BrokenCell:
    try:
        parse_as_python_does(cell)
    except SyntaxError as native:
        # libcst points at where it gave up, and Python at the bracket.
        error = native if "was never closed" in native.msg else error
    end = Rows(cell.rstrip()).end()
    row, column = min(Position(error.lineno or 1, error.offset or 1), end)
    return BrokenCell(error.msg, Position(above + row, column))


def _without_code(row: str) -> str:
    """A comment that speaks of the other cells too stays."""
    comment = _FILE_IGNORE.search(row)
    return " " * comment.start() + row[comment.start() :] if comment else ""
