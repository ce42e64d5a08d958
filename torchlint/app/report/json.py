"""One JSON array, for other programs."""

from collections.abc import Sequence
from typing import Any

from torchlint.app.report.entries import Entry, Place
from torchlint.app.report.style import Style
from torchlint.model.escaping import json_text
from torchlint.model.findings import Span


def render(entries: Sequence[Entry], style: Style) -> str:
    return json_text([_finding(entry) for entry in entries])


def _finding(entry: Entry) -> dict[str, Any]:
    finding, document = entry.finding, entry.place.document
    return {
        "code": finding.code,
        "name": finding.name,
        "message": finding.message,
        "confidence": str(finding.confidence),
        "reason": finding.reason,
        "group": entry.group,
        **_place(entry.place),
        "evidence": [{"message": message, **_place(place)} for message, place in entry.evidence],
        "fix": finding.fix
        and {
            "applicability": finding.fix.applicability,
            "message": finding.fix.message,
            "edits": [
                {"content": edit.content, **_span(document.local(edit.span))} for edit in finding.fix.edits
            ],
        },
        "advice": finding.advice,
        **_confirmations(entry),
    }


def _confirmations(entry: Entry) -> dict[str, Any]:
    if not entry.confirmations:
        return {"confirmation": None}
    from torchlint.runtime.verdicts import MOST_DAMNING_FIRST

    worst = min(entry.confirmations, key=lambda one: MOST_DAMNING_FIRST.index(one.verdict))
    return {"confirmation": worst.as_json(), "confirmations": [one.as_json() for one in entry.confirmations]}


def _place(place: Place) -> dict[str, Any]:
    return {"filename": place.filename, "cell": place.cell, **_span(place.local)}


def _span(span: Span) -> dict[str, Any]:
    return {"location": span.start._asdict(), "end_location": span.end._asdict()}
