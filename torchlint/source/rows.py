"""Text addressed by row and column. `str.splitlines` will not do, as it also splits at a form feed."""

import re
from collections.abc import Iterable

from torchlint.model.findings import Edit, Position, Span

_LINE_END = re.compile(r"\n|\r\n?")


class Rows:
    """A position past the end of a row, or of the text, stands for that end."""

    def __init__(self, text: str) -> None:
        self.text = text
        self._starts = [0, *map(re.Match.end, _LINE_END.finditer(text)), len(text)]

    def __len__(self) -> int:
        return len(self._starts) - 1

    def with_end(self, row: int) -> str:
        return self.text[self._starts[row - 1] : self._starts[row]] if 1 <= row <= len(self) else ""

    def row(self, row: int) -> str:
        return self.with_end(row).rstrip("\r\n")

    def line_end(self) -> str:
        """The one that the text uses."""
        return match[0] if (match := _LINE_END.search(self.text)) else "\n"

    def end(self) -> Position:
        return Position(len(self), len(self.row(len(self))) + 1)

    def offset(self, position: Position) -> int:
        if position.row > len(self):
            return len(self.text)
        return min(self._starts[position.row - 1] + position.column - 1, self._starts[position.row])

    def between(self, span: Span) -> str:
        return self.text[self.offset(span.start) : self.offset(span.end)]

    def edited(self, edits: Iterable[Edit]) -> str:
        """The text after edits that do not overlap."""
        pieces, done = [], 0
        for edit in sorted(edits, key=lambda edit: edit.span):
            pieces += [self.text[done : self.offset(edit.span.start)], edit.content]
            done = self.offset(edit.span.end)
        return "".join([*pieces, self.text[done:]])
