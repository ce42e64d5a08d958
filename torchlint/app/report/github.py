"""GitHub Actions workflow commands, which annotate a pull request."""

from collections.abc import Sequence

from torchlint.app.report.entries import Entry
from torchlint.app.report.style import Style
from torchlint.model.escaping import printable
from torchlint.model.findings import Confidence

_LEVELS = {Confidence.HIGH: "error", Confidence.MEDIUM: "warning", Confidence.LOW: "notice"}


def render(entries: Sequence[Entry], style: Style) -> str:
    return "".join(map(_command, surest_first(entries)))


def surest_first(entries: Sequence[Entry]) -> list[Entry]:
    """GitHub shows only so many annotations, and so much of a summary."""
    return sorted(entries, key=lambda entry: -entry.finding.confidence)


def _command(entry: Entry) -> str:
    finding, place = entry.finding, entry.place
    start, end = place.span
    properties: dict[str, object] = {
        "title": f"torchlint ({finding.code} {finding.name})",
        "file": place.filename,
        "line": place.document.saved_row(start.row),
        "endLine": place.document.saved_row(end.row),
    }
    # GitHub takes columns only within one line.
    if start.row == end.row and place.cell is None:
        properties |= {"col": start.column, "endColumn": end.column}
    listed = ",".join(f"{key}={_property(str(value))}" for key, value in properties.items())
    # The log shows the message alone, so it repeats the place.
    lines = [f"{place}: {finding.code} {finding.message}", *entry.description()[1:]]
    return f"::{_LEVELS[finding.confidence]} {listed}::{'%0A'.join(map(_data, lines))}\n"


def _data(text: str) -> str:
    return printable(text).replace("%", "%25")


def _property(text: str) -> str:
    return _data(text).replace(":", "%3A").replace(",", "%2C")
