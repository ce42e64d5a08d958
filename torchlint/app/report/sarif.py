"""SARIF 2.1.0, for code scanning services."""

import os
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any
from urllib.parse import quote

from torchlint.app.report.entries import Entry, Place, fingerprints
from torchlint.app.report.style import Style
from torchlint.engine.catalogue import all_rules
from torchlint.model.escaping import json_text, unlinked
from torchlint.model.findings import Confidence, Fix, Span
from torchlint.model.rules import Rule

_LEVELS = {Confidence.HIGH: "error", Confidence.MEDIUM: "warning", Confidence.LOW: "note"}


def render(entries: Sequence[Entry], style: Style) -> str:
    driver = {"name": "torchlint", "version": version("torchlint"), "rules": list(map(_rule, all_rules()))}
    run = {
        "tool": {"driver": driver},
        "columnKind": "unicodeCodePoints",
        "newlineSequences": ["\r\n", "\n", "\r"],
        "results": list(map(_result, entries, fingerprints(entries))),
    }
    return json_text(
        {"$schema": "https://json.schemastore.org/sarif-2.1.0.json", "version": "2.1.0", "runs": [run]}
    )


def _rule(rule: Rule) -> dict[str, Any]:
    return {
        "id": rule.code,
        "name": rule.name,
        "shortDescription": {"text": rule.summary},
        "fullDescription": {"text": rule.summary},
        "help": {"text": rule.documentation, "markdown": rule.documentation},
    }


def _result(entry: Entry, fingerprint: str) -> dict[str, Any]:
    finding = entry.finding
    description = entry.description()
    result = {
        "ruleId": finding.code,
        "level": _LEVELS[finding.confidence],
        "message": _message(description[0], *description[1 + len(entry.evidence) :]),
        "locations": [_location(entry.place)],
        "relatedLocations": [
            {"id": number, "message": _message(message), **_location(place)}
            for number, (message, place) in enumerate(entry.evidence, 1)
        ],
        "partialFingerprints": {"torchlint/v1": fingerprint},
        "properties": {"confidence": str(finding.confidence), "group": entry.group},
    }
    # A notebook's edits are to its cells, and no region of the saved file stands for them.
    if finding.fix and entry.place.cell is None:
        result["fixes"] = [_fix(finding.fix, entry.place)]
    return result


def _fix(fix: Fix, place: Place) -> dict[str, Any]:
    replacements = [
        {"deletedRegion": _region(e.span), "insertedContent": {"text": e.content}} for e in fix.edits
    ]
    return {
        "description": _message(fix.message),
        "artifactChanges": [{"artifactLocation": _artifact(place), "replacements": replacements}],
        "properties": {"applicability": fix.applicability},
    }


def _message(*lines: str) -> dict[str, str]:
    """Even in SARIF's plain text, `{0}` is a placeholder and `[a](b)` is a link."""
    text = "\n".join(map(unlinked, lines))
    return {"text": text.replace("{", "{{").replace("}", "}}")}


def _location(place: Place) -> dict[str, Any]:
    region = _region(place.span)
    if place.cell is not None:
        region = {key: place.document.saved_row(region[key]) for key in ("startLine", "endLine")}
    return {"physicalLocation": {"artifactLocation": _artifact(place), "region": region}}


def _artifact(place: Place) -> dict[str, str]:
    path = Path(place.filename)
    return {"uri": path.as_uri() if path.is_absolute() else quote(os.fsencode(place.filename))}


def _region(span: Span) -> dict[str, int]:
    start, end = span
    return {"startLine": start.row, "startColumn": start.column, "endLine": end.row, "endColumn": end.column}
