"""A file as the Python that it holds, and the way back from that Python to the file."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path

from torchlint.model.findings import Edit, Fix, Span
from torchlint.source.rows import Rows


class Document:
    """A Python module. Findings' spans refer to `text`."""

    language = ""
    """That of a notebook which is not in Python, and so gives no text."""

    def __init__(self, path: Path, text: str, encoding: str = "utf-8") -> None:
        self.path = path
        self.text = text
        self.encoding = encoding

    @cached_property
    def rows(self) -> Rows:
        """The rows of `text` as their author wrote them."""
        return Rows(self.text)

    @property
    def runnable(self) -> str:
        """`text`, in the same rows, less the cells that would keep Python from parsing the others."""
        return self.text

    def cell(self, row: int) -> int | None:
        return None

    def local(self, span: Span) -> Span:
        """With rows counted from the start of its cell, and columns from before a prompt."""
        return span

    def local_edit(self, edit: Edit) -> Edit:
        """As an edit of its cell's source."""
        return edit

    def saved_row(self, row: int) -> int:
        """The line of the file on disk that holds this row."""
        return row

    def parts(self) -> Iterator[tuple[int | None, str]]:
        """Each cell's number and source."""
        yield None, self.text

    def accepts(self, fix: Fix) -> bool:
        return True

    def fitted(self, fix: Fix) -> Fix:
        """With each row that it adds starting as the rows around it do."""
        return fix

    def edited(self, edits: Sequence[Edit]) -> Document:
        return Document(self.path, self.rows.edited(edits), self.encoding)

    def encoded(self) -> bytes:
        return self.text.encode(self.encoding)
