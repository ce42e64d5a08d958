"""Between torchlint's positions and the client's."""

from bisect import bisect_left

from lsprotocol import types
from pygls.workspace import PositionCodec

from torchlint.model.findings import Edit, Position, Span
from torchlint.source.rows import Rows


class Coordinates:
    """For one text as the client holds it. pygls's own conversion takes a form feed for a line end."""

    def __init__(self, text: str, codec: PositionCodec, unseen: int = 0) -> None:
        """torchlint's positions do not count the first `unseen` characters."""
        self._rows = Rows(text)
        self._codec = codec
        self._unseen = unseen

    def position(self, position: Position) -> types.Position:
        row, column = min(position, self._rows.end())
        before = self._rows.row(row)[: column - 1 + (self._unseen if row == 1 else 0)]
        return types.Position(row - 1, self._codec.client_num_units(before))

    def range(self, span: Span) -> types.Range:
        return types.Range(self.position(span.start), self.position(span.end))

    def edit(self, edit: Edit) -> types.TextEdit:
        return types.TextEdit(self.range(edit.span), edit.content)

    def offset(self, position: types.Position) -> int:
        """Into the client's text."""
        line = self._rows.row(position.line + 1)
        before = bisect_left(
            range(len(line)), position.character, key=lambda end: self._codec.client_num_units(line[:end])
        )
        return self._rows.offset(Position(position.line + 1, before + 1))
