"""The Markdown page of a GitHub Actions job, which holds the findings that get no annotation."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from torchlint.app.report import concise, full
from torchlint.app.report.entries import Entry
from torchlint.app.report.github import surest_first
from torchlint.app.report.style import Style
from torchlint.model.escaping import printable

MOST_BYTES = 1_000_000
"""GitHub drops the whole summary of a step that writes more than 1 MiB."""


def append(page: Path, entries: Sequence[Entry], conclusion: Sequence[str]) -> None:
    """The fullest version that fits beside what the step has written so far."""
    with page.open("ab") as file:
        room = MOST_BYTES - file.tell()
        versions = (text.encode() for text in _versions(surest_first(entries), conclusion))
        file.write(next((data for data in versions if len(data) <= room), b""))


def _versions(entries: Sequence[Entry], conclusion: Sequence[str]) -> Iterator[str]:
    head = "\n## torchlint\n" + _verbatim("".join(f"{printable(line)}\n" for line in conclusion))
    yield head + _verbatim(full.render(entries, Style()))
    yield head + _verbatim(concise.render(entries, Style()))
    shown = len(entries)
    while shown := shown * 3 // 4:
        rest = f"\nThe log has the other {len(entries) - shown:,}.\n"
        yield head + _verbatim(concise.render(entries[:shown], Style())) + rest


def _verbatim(text: str) -> str:
    """In a code block nothing is a link, a mention or HTML, and no text can end a longer fence."""
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"\n{fence}text\n{text.rstrip()}\n{fence}\n" if text else ""
