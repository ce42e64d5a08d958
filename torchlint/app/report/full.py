"""Each finding with its source, its evidence and what to do."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from torchlint.app.report.entries import Entry
from torchlint.app.report.excerpts import Mark, excerpt, gutter_width
from torchlint.app.report.style import Style
from torchlint.model.escaping import printable


def render(entries: Sequence[Entry], style: Style) -> str:
    return "".join("\n".join(_lines(entry, style)) + "\n\n" for entry in entries)


def _lines(entry: Entry, style: Style) -> Iterator[str]:
    finding = entry.finding
    rule = style.paint(f"{finding.code} {finding.name}", "error")
    yield f"{rule}: {style.paint(printable(finding.message), 'strong')} ({finding.confidence})"
    marks = [Mark(entry.place, "", True), *(Mark(place, message, False) for message, place in entry.evidence)]
    by_source: dict[tuple[Path, int | None], list[Mark]] = {}
    for mark in marks:
        by_source.setdefault((mark.place.document.path, mark.place.cell), []).append(mark)
    for together in by_source.values():
        yield from excerpt(together, gutter_width(marks), style)
    help_label = style.paint("help", "note")
    if finding.fix:
        flags = "--fix" if entry.is_fixable else "--fix --unsafe-fixes"
        yield f"{help_label}: {printable(finding.fix.message)} ({flags})"
    if finding.advice:
        yield f"{help_label}: {printable(finding.advice)}"
    for confirmation in entry.confirmations:
        verdict, *details = map(printable, confirmation.lines())
        yield style.paint(verdict, "error" if confirmation.verdict == "confirmed" else "strong")
        yield from details
