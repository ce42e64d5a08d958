"""A Jupyter notebook as one module: its Python cells, one after another."""

from __future__ import annotations

import json
import re
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple

from torchlint.model.findings import Edit, Fix, Position, Span
from torchlint.source.cells import MARK, parse_as_python_does, without_broken_cells
from torchlint.source.documents import Document
from torchlint.source.layout import Value, elements, member
from torchlint.source.magics import as_python, runs_apart
from torchlint.source.prompts import unprompted
from torchlint.source.rows import Rows

_SAVED_LINE = re.compile(r"[^\n]*\n|[^\n]+")
_OWNER = re.compile(r"(?<![\w.])[^\W\d]\w*(?=[.(])")


class _Cell(NamedTuple):
    number: int
    """Counts from 1, Markdown cells included."""
    source: str
    first_row: int
    program: int
    """0 for the kernel, and otherwise its own number."""


class Notebook(Document):
    """Raises ValueError for JSON that is not a notebook. One in another language holds no Python."""

    def __init__(self, path: Path, saved: str, encoding: str = "utf-8") -> None:
        self._saved = saved
        self._cells: list[_Cell] = []
        self._written: list[str] = []
        self._python: list[str] = []
        self._prompts: dict[int, str] = {}
        """By row, what IPython strips from its start."""
        notebook = json.loads(saved) if saved.strip() else {"cells": []}
        self.language = _other_language(notebook)
        for number, source in () if self.language else _python_cells(notebook):
            rows = Rows(source)
            typed = [rows.row(row + 1) for row in range(len(rows))]
            written, first_row = unprompted(typed), len(self._python) + 2
            self._cells.append(_Cell(number, source, first_row, number * runs_apart(written)))
            self._python += [MARK, *(f"{row} " if row == MARK else row for row in as_python(written))]
            self._written += ["", *written]
            for row, (whole, rest) in enumerate(zip(typed, written, strict=True), first_row):
                self._prompts[row] = whole.removesuffix(rest)
        super().__init__(path, "".join(f"{row}\n" for row in self._python), encoding)

    @cached_property
    def rows(self) -> Rows:
        return Rows("".join(f"{row}\n" for row in self._written))

    @cached_property
    def runnable(self) -> str:
        return without_broken_cells(self.text, parse_as_python_does)[0]

    def cell(self, row: int) -> int | None:
        return self._cell_at(row).number if self._cells else None

    def local(self, span: Span) -> Span:
        before = self._cell_at(span.start.row).first_row - 1 if self._cells else 0
        return Span(
            *(
                Position(max(row - before, 1), column + len(self._prompts.get(row, "")))
                for row, column in span
            )
        )

    def local_edit(self, edit: Edit) -> Edit:
        line_end = Rows(self._cell_at(edit.span.start.row).source).line_end()
        return Edit(edit.content.replace("\n", line_end), self.local(edit.span))

    def saved_row(self, row: int) -> int:
        if not self._cells:
            return row
        cell = self._cell_at(row)
        source = self._sources[cell.number]
        lines = (isinstance(source.content, list) and elements(self._saved, source.start)) or [source]
        line = lines[min(max(row - cell.first_row, 0), len(lines) - 1)]
        return self._saved.count("\n", 0, line.start) + 1

    def parts(self) -> Iterator[tuple[int | None, str]]:
        return ((cell.number, cell.source) for cell in self._cells)

    def accepts(self, fix: Fix) -> bool:
        """Only one that stays in one cell and keeps off its magics, and needs no other program's import."""
        rows = {
            row
            for _, (start, end) in ((edit.content, edit.span) for edit in fix.edits)
            for row in range(start.row, max(start.row, end.row - (end.column == 1)) + 1)
        }
        return (
            len({self.cell(row) for row in rows}) == 1
            and all(self._python[row - 1 : row] == self._written[row - 1 : row] for row in rows)
            and not self._borrows(fix, self._cell_at(min(rows)).program)
        )

    def fitted(self, fix: Fix) -> Fix:
        edits = (
            Edit(edit.content.replace("\n", "\n" + self._prompts.get(edit.span.start.row, "")), edit.span)
            for edit in fix.edits
        )
        return replace(fix, edits=tuple(edits))

    def edited(self, edits: Sequence[Edit]) -> Notebook:
        saved = self._saved
        in_order = sorted(edits, key=lambda edit: edit.span)
        by_cell = [
            (cell, list(own)) for cell, own in groupby(in_order, lambda e: self._cell_at(e.span.start.row))
        ]
        for cell, own in reversed(by_cell):
            old, source = self._sources[cell.number], Rows(cell.source).edited(map(self.local_edit, own))
            saved = saved[: old.start] + self._in_layout_of(old, source) + saved[old.end :]
        return Notebook(self.path, saved, self.encoding)

    def encoded(self) -> bytes:
        return self._saved.encode(self.encoding)

    def _borrows(self, fix: Fix, program: int) -> bool:
        own = " ".join(cell.source for cell in self._cells if cell.program == program)
        names = {name for edit in fix.edits for name in _OWNER.findall(edit.content)}
        return any(
            re.search(rf"\bimport\b.*\b{name}\b", self.text) and not re.search(rf"\b{name}\b", own)
            for name in names
        )

    def _cell_at(self, row: int) -> _Cell:
        return self._cells[max(bisect_right(self._cells, row, key=lambda cell: cell.first_row) - 1, 0)]

    @cached_property
    def _sources(self) -> dict[int, Value]:
        cells = elements(self._saved, member(self._saved, self._saved.index("{"), "cells").start)
        return {
            cell.number: member(self._saved, cells[cell.number - 1].start, "source") for cell in self._cells
        }

    def _in_layout_of(self, old: Value, source: str) -> str:
        saved = self._saved
        escaped = saved[old.start : old.end].isascii()
        if not (lines := isinstance(old.content, list) and elements(saved, old.start)):
            return json.dumps(source, ensure_ascii=escaped)
        opening, closing = saved[old.start : lines[0].start], saved[lines[-1].end : old.end]
        separator = saved[lines[0].end : lines[1].start] if len(lines) > 1 else "," + opening[1:]
        unchanged = {line.content: saved[line.start : line.end] for line in lines}
        new = [
            unchanged.get(line) or json.dumps(line, ensure_ascii=escaped)
            for line in _SAVED_LINE.findall(source)
        ]
        return opening + separator.join(new) + closing


def _is_python(language: str) -> bool:
    """As are `ipython`, `pyspark` and `pypy`."""
    return "py" in language.lower()


def _other_language(notebook: Any) -> str:
    match notebook:
        case {"metadata": {"kernelspec": {"language": str(language)}}} | {
            "metadata": {"language_info": {"name": str(language)}}
        } if not _is_python(language):
            return language
    return ""


def _python_cells(notebook: Any) -> Iterator[tuple[int, str]]:
    match notebook:
        case {"cells": list(cells)}:
            pass
        case {"worksheets": _}:
            raise ValueError("it is in format 3; convert it with `jupyter nbconvert --to notebook`")
        case _:
            raise ValueError("it has no list of cells")
    for number, cell in enumerate(cells, 1):
        match cell:
            case {"metadata": {"vscode": {"languageId": language}}} if not _is_python(str(language)):
                pass
            case {"cell_type": "code", "source": str(source)}:
                yield number, source
            case {"cell_type": "code", "source": list(lines)} if all(isinstance(line, str) for line in lines):
                yield number, "".join(lines)
            case {"cell_type": str(kind)} if kind != "code":
                pass
            case _:
                raise ValueError(f"cell {number} has no type or no source")
