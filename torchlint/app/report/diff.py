"""What the fixes would change, as a unified diff."""

import os
import re
from collections.abc import Iterator
from difflib import unified_diff

from torchlint.app.report.entries import filename
from torchlint.app.report.style import Role, Style
from torchlint.model.escaping import printable
from torchlint.source.documents import Document

_LINE = re.compile(r"[^\n]*\n|[^\n]+")
_ROLES: dict[str, Role] = {"+": "added", "-": "error", "@": "note"}


def patch(before: Document, after: Document) -> bytes:
    """For a module, exact to the byte, so that `patch -p0` applies it."""
    if before.cell(1) is not None:
        return "".join(_lines(before, after)).encode(errors="backslashreplace")
    # Latin-1 maps each byte to a character and back.
    name = os.fsencode(printable(filename(before.path))).decode("latin-1")
    old, new = (document.encoded().decode("latin-1") for document in (before, after))
    return "".join(_hunks(name, old, new)).encode("latin-1")


def is_inert(before: Document, after: Document) -> bool:
    """Whether the patch holds nothing that a terminal or a CI runner would obey."""
    return all(printable(text := line.rstrip("\r\n")) == text for line in _lines(before, after))


def render(before: Document, after: Document, style: Style) -> str:
    """For a terminal or a log."""
    lines = (printable(line.rstrip("\r\n")) for line in _lines(before, after))
    return "".join(f"{style.paint(line, _ROLES[line[0]]) if line[0] in _ROLES else line}\n" for line in lines)


def _lines(before: Document, after: Document) -> Iterator[str]:
    name = printable(filename(before.path))
    for (cell, old), (_, new) in zip(before.parts(), after.parts(), strict=True):
        yield from (
            _hunks(name, old, new) if cell is None else _hunks(f"{name}:cell {cell}", f"{old}\n", f"{new}\n")
        )


def _hunks(name: str, old: str, new: str) -> Iterator[str]:
    # `patch` ends a name at its first space unless a tab follows it.
    name += "\t" * (" " in name)
    for line in unified_diff(_LINE.findall(old), _LINE.findall(new), name, name):
        if line.endswith("\n"):
            yield line
        else:
            yield from (f"{line}\n", "\\ No newline at end of file\n")
