"""How many findings each rule has."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from torchlint.app.report.entries import Entry
from torchlint.app.report.style import Style
from torchlint.model.escaping import json_text


def render(entries: Sequence[Entry], style: Style) -> str:
    rows = _rows(entries, style)
    width = max((len(str(row["count"])) for row in rows), default=0)
    return "".join(
        f"{row['count']:>{width}}\t{style.paint(row['code'], 'error')}\t"
        f"[{'*' if row['fixable_count'] else ' '}] {row['name']}\n"
        for row in rows
    )


def render_json(entries: Sequence[Entry], style: Style) -> str:
    return json_text(_rows(entries, style))


def _rows(entries: Sequence[Entry], style: Style) -> list[dict[str, Any]]:
    counts = Counter((entry.finding.code, entry.finding.name) for entry in entries)
    fixable = Counter(entry.finding.code for entry in entries if entry.is_fixable)
    return [
        {"code": code, "name": name, "count": count, "fixable_count": fixable[code]}
        for (code, name), count in sorted(counts.items(), key=lambda item: (-item[1], item[0]))
    ]
