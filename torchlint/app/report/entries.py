"""A finding with what a report needs around it: its source, its place as a user counts, its verdicts."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from torchlint.app.checking.checker import Checked
from torchlint.app.checking.copies import group
from torchlint.engine.identity import expression, identity
from torchlint.model.findings import Finding, Span
from torchlint.program.snapshots import digest
from torchlint.source.documents import Document
from torchlint.source.loading import read_document

if TYPE_CHECKING:
    from torchlint.runtime.verdicts import Confirmation


@dataclass(frozen=True)
class Place:
    document: Document
    span: Span
    """In the document's text."""

    @property
    def filename(self) -> str:
        return filename(self.document.path)

    @property
    def cell(self) -> int | None:
        return self.document.cell(self.span.start.row)

    @property
    def local(self) -> Span:
        return self.document.local(self.span)

    def __str__(self) -> str:
        row, column = self.local.start
        return f"{self.filename}:{f'cell {self.cell}:' if self.cell else ''}{row}:{column}"


@dataclass(frozen=True)
class Entry:
    finding: Finding
    place: Place
    evidence: Sequence[tuple[str, Place]]
    is_fixable: bool = False
    """Whether `--fix` alone would fix it, under its own file's settings."""
    confirmations: Sequence[Confirmation] = ()

    @cached_property
    def group(self) -> str:
        """What the copies of one formula share. What is wrong with a file is its own."""
        finding = self.finding
        source = expression(finding, self.place.document)
        return group(finding.code, finding.message if finding.reason else str(self.place), source)

    @property
    def reason(self) -> str | None:
        return self.finding.reason and f"{self.finding.confidence}, because {self.finding.reason}"

    def description(self) -> list[str]:
        """The whole finding in words, for a format that shows no source."""
        cell = f"cell {self.place.cell}, line {self.place.local.start.row}: " if self.place.cell else ""
        return [
            cell + self.finding.message,
            *(f"{place}: {message}" for message, place in self.evidence),
            *([f"note: {self.reason}"] if self.reason else []),
            *(
                f"help: {text}"
                for text in (self.finding.fix and self.finding.fix.message, self.finding.advice)
                if text
            ),
            *(confirmation.lines()[0] for confirmation in self.confirmations),
        ]


def filename(path: Path) -> str:
    """From the working folder, where it lies below it."""
    here = Path.cwd()
    return (path.relative_to(here) if path.is_relative_to(here) else path).as_posix()


def list_entries(checked: Sequence[Checked]) -> list[Entry]:
    documents = {one.document.path: one.document for one in checked}

    def place(path: Path, span: Span) -> Place:
        if path not in documents:
            documents[path] = read_document(path)
        return Place(documents[path], span)

    return [
        Entry(
            finding,
            Place(one.document, finding.span),
            [(step.message, place(step.path, step.span)) for step in finding.evidence],
            one.settings.applies_fix(finding),
        )
        for one in checked
        for finding in one.findings
    ]


def fingerprints(entries: Sequence[Entry]) -> list[str]:
    """One for each entry, unique, and the same after its lines move or are reformatted."""
    seen: Counter[str] = Counter()
    prints = []
    for entry in entries:
        finding = entry.finding
        source = expression(finding, entry.place.document)
        key = f"{entry.place.filename} {identity(finding.code, finding.scope, source)}"
        seen[key] += 1
        prints.append(str(digest(f"{key} {seen[key]}")))
    return prints
