"""From a finding to what the worker needs of it."""

from collections.abc import Sequence

from torchlint.model.findings import Edit, Finding, Span
from torchlint.runtime.confirm.bench.requests import Extent, Target, Version
from torchlint.source.rows import Rows


def target_of(finding: Finding, text: str) -> Target:
    rows = Rows(text)
    fixed = None
    if finding.fix:
        edits = finding.fix.edits
        spans = [*finding.formula, *(edit.span for edit in edits)]
        fixed = _version(rows.edited(edits), [_moved(rows, span, edits) for span in (finding.span, *spans)])
    original = _version(text, [_moved(rows, span, ()) for span in (finding.span, *finding.formula)])
    steps = [step.span for step in finding.evidence if step.path == finding.path]
    evidence = tuple(_extent(text, *_moved(rows, span, ())) for span in steps)
    return Target(finding.code, finding.name, finding.path, original, fixed, evidence, finding.breaks_value)


def _version(text: str, offsets: Sequence[tuple[int, int]]) -> Version:
    own, *formula = (_extent(text, *pair) for pair in offsets)
    return Version(text, own, tuple(formula))


def _moved(rows: Rows, span: Span, edits: Sequence[Edit]) -> tuple[int, int]:
    """The offsets of a span after the edits, grown to take in those that touch it."""
    start, end = map(rows.offset, span)
    before = inside = 0
    for edit in edits:
        first, last = map(rows.offset, edit.span)
        growth = len(edit.content) - (last - first)
        if last < start:
            before += growth
        elif first <= end:
            start, end, inside = min(start, first), max(end, last), inside + growth
    return start + before, end + before + inside


def _extent(text: str, start: int, end: int) -> Extent:
    return Extent(_point(text[:start]), _point(text[:end]))


def _point(before: str) -> tuple[int, int]:
    rows = Rows(before)
    return len(rows), len(rows.row(len(rows)).encode(errors="surrogatepass"))
