"""One line a finding."""

from collections.abc import Iterator, Sequence

from torchlint.app.report.entries import Entry
from torchlint.app.report.style import Style
from torchlint.model.escaping import printable


def render(entries: Sequence[Entry], style: Style) -> str:
    return "".join(f"{line}\n" for entry in entries for line in _lines(entry, style))


def _lines(entry: Entry, style: Style) -> Iterator[str]:
    finding = entry.finding
    place, code = style.paint(printable(str(entry.place)), "strong"), style.paint(finding.code, "error")
    mark = "[*] " if entry.is_fixable else ""
    verdicts = "".join(f" [{one.verdict}: {one.dtype} on {one.device}]" for one in entry.confirmations)
    yield f"{place}: {code} {mark}{printable(finding.message)} ({finding.confidence}){printable(verdicts)}"
