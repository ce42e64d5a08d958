"""From torchlint's positions to the client's."""

from lsprotocol import types
from pygls.workspace import PositionCodec

from torchlint.model.findings import Edit, Position, Span
from torchlint.source.rows import Rows

BOM = "\ufeff"


class Coordinates:
    """For one text as the client holds it. pygls's own conversion takes a form feed for a line end."""

    def __init__(self, text: str, codec: PositionCodec) -> None:
        self._rows = Rows(text)
        self._codec = codec
        self._has_bom = text.startswith(BOM)

    def position(self, position: Position) -> types.Position:
        row, column = min(position, self._rows.end())
        before = self._rows.row(row)[: column - 1 + (self._has_bom and row == 1)]
        return types.Position(row - 1, self._codec.client_num_units(before))

    def range(self, span: Span) -> types.Range:
        return types.Range(self.position(span.start), self.position(span.end))

    def edit(self, edit: Edit) -> types.TextEdit:
        return types.TextEdit(self.range(edit.span), edit.content)
