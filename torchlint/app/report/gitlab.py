"""GitLab's Code Quality report."""

from collections.abc import Sequence
from typing import Any

from torchlint.app.report.entries import Entry, fingerprints
from torchlint.app.report.style import Style
from torchlint.model.escaping import json_text, printable
from torchlint.model.findings import Confidence

_SEVERITIES = {Confidence.HIGH: "major", Confidence.MEDIUM: "minor", Confidence.LOW: "info"}


def render(entries: Sequence[Entry], style: Style) -> str:
    return json_text(list(map(_issue, entries, fingerprints(entries))))


def _issue(entry: Entry, fingerprint: str) -> dict[str, Any]:
    finding, place = entry.finding, entry.place
    begin, end = (place.document.saved_row(position.row) for position in place.span)
    return {
        "description": printable(f"{finding.code} {finding.name}: {entry.description()[0]}"),
        "check_name": finding.code,
        "fingerprint": fingerprint,
        "group": entry.group,
        "severity": _SEVERITIES[finding.confidence],
        "location": {"path": place.filename, "lines": {"begin": begin, "end": end}},
    }
