"""The client's open modules and notebooks, and the documents that they stand for."""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from lsprotocol import types
from pygls.workspace import PositionCodec

from torchlint.app.server.coordinates import Coordinates
from torchlint.source.documents import Document
from torchlint.source.notebooks import Notebook

_BOM = "\ufeff"


@dataclass(frozen=True)
class Text:
    """One of the client's text documents: a module, or a cell."""

    uri: str
    version: int
    content: str
    codec: PositionCodec
    is_cell: bool = False

    @property
    def source(self) -> str:
        """The client may hold a module with its BOM."""
        return self.content if self.is_cell else self.content.removeprefix(_BOM)

    @cached_property
    def coordinates(self) -> Coordinates:
        return Coordinates(self.content, self.codec, len(self.content) - len(self.source))

    def changed(self, version: int, changes: Iterable[types.TextDocumentContentChangeEvent]) -> Text:
        """Clients send a cell's changes as ranges, whichever kind of synchronisation was asked for."""
        content = self.content
        for change in changes:
            start, end = 0, len(content)
            if isinstance(change, types.TextDocumentContentChangePartial):
                offset = Coordinates(content, self.codec).offset
                start, end = offset(change.range.start), offset(change.range.end)
            content = content[:start] + change.text + content[end:]
        return replace(self, version=version, content=content)


@dataclass(frozen=True)
class OpenModule:
    path: Path
    text: Text

    @property
    def parts(self) -> Mapping[int | None, Text]:
        return {None: self.text}

    @cached_property
    def document(self) -> Document:
        return Document(self.path, self.text.source)


@dataclass(frozen=True)
class OpenNotebook:
    path: Path
    codec: PositionCodec
    metadata: Any
    cells: Sequence[types.NotebookCell]
    python: Mapping[str, Text]
    """By URI, the open texts of the cells that are in Python."""

    @cached_property
    def parts(self) -> Mapping[int | None, Text]:
        """By the number that the document gives the cell."""
        code = (cell.document for cell in self.cells if cell.kind == types.NotebookCellKind.Code)
        return dict(enumerate((self.python[uri] for uri in code if uri in self.python), 1))

    @cached_property
    def document(self) -> Document:
        """By way of the saved form, so that it is read exactly as the command reads it."""
        metadata = self.metadata
        match metadata:
            case {"custom": {"metadata": nested}} | {"metadata": nested}:
                metadata = nested  # As VS Code sends it, in its earlier and its later releases.
        cells = [{"cell_type": "code", "source": text.source} for text in self.parts.values()]
        return Notebook(self.path, json.dumps({"cells": cells, "metadata": metadata}))

    def opening(self, items: Iterable[types.TextDocumentItem]) -> OpenNotebook:
        python = dict(self.python)
        for item in items:
            python.pop(item.uri, None)
            if is_python(item):
                python[item.uri] = Text(item.uri, item.version, item.text, self.codec, is_cell=True)
        return replace(self, python=python)

    def changed(self, change: types.NotebookDocumentChangeEvent) -> OpenNotebook:
        notebook = self if change.metadata is None else replace(self, metadata=change.metadata)
        if not change.cells:
            return notebook
        if change.cells.structure:
            notebook = notebook._restructured(change.cells.structure)
        described = {cell.document: cell for cell in change.cells.data or ()}
        python = dict(notebook.python)
        for typed in change.cells.text_content or ():
            if text := python.get(typed.document.uri):
                python[text.uri] = text.changed(typed.document.version, typed.changes)
        cells = [described.get(cell.document, cell) for cell in notebook.cells]
        return replace(notebook, cells=cells, python=python)

    def _restructured(self, structure: types.NotebookDocumentCellChangeStructure) -> OpenNotebook:
        """A cell that only moves is neither closed nor opened."""
        cells, splice = list(self.cells), structure.array
        cells[splice.start : splice.start + splice.delete_count] = splice.cells or ()
        closed = {one.uri for one in structure.did_close or ()}
        python = {uri: text for uri, text in self.python.items() if uri not in closed}
        return replace(self, cells=cells, python=python).opening(structure.did_open or ())


Buffer = OpenModule | OpenNotebook


def is_python(item: types.TextDocumentItem) -> bool:
    return item.language_id.lower().startswith("python")
