"""The lines that end a run."""

from collections import Counter
from collections.abc import Iterator, Sequence

from torchlint.app.checking.checker import Checked
from torchlint.app.report.style import counted


def summarise(
    checked: Sequence[Checked], fixed: int, copies: int = 0, since: str | None = None
) -> Iterator[str]:
    left, known = sum(len(one.findings) for one in checked), sum(one.known for one in checked)
    files = counted(len(checked), "file")
    incomplete = sum(not one.is_complete for one in checked)
    holder = f"The merge base with {since} had" if since else "The baseline holds"
    baseline = f" {holder} {known:,} more." if known else ""
    if fixed:
        yield f"Fixed {counted(fixed, 'finding')}; {left:,} left in {files}.{baseline}"
    elif left:
        repeats = f" {copies:,} {'repeats' if copies == 1 else 'repeat'} a formula." * bool(copies)
        yield f"{counted(left, 'finding')} in {files}.{repeats}{baseline}"
    elif incomplete:
        yield f"Nothing to report in what could be checked of {files}.{baseline}"
    else:
        yield (f"No new findings in {files}. {holder} {known:,}." if known else f"No findings in {files}.")
    if incomplete:
        yield f"{counted(incomplete, 'file')} could not be checked in full."
    ready, held = fixable(checked)
    if ready and held:
        yield f"{ready:,} fixable with `--fix`, and {held:,} more with `--fix --unsafe-fixes`."
    elif ready:
        yield f"{ready:,} fixable with `--fix`."
    elif held:
        yield f"{held:,}{' more' * bool(fixed)} fixable with `--fix --unsafe-fixes`."
    if levels := Counter(finding.confidence for one in checked for finding in one.less_sure):
        *others, least = sorted(levels, reverse=True)
        counts = [*(f"{levels[one]:,} {one}" for one in others), counted(levels[least], f"{least} finding")]
        age = ", old or new" * bool(since)
        yield f"Left out {' and '.join(counts)}{age}; see `--min-confidence {least}`."


def fixable(checked: Sequence[Checked]) -> tuple[int, int]:
    """How many findings `--fix` would fix as things are set, and how many more need `--unsafe-fixes`."""
    is_ready = [
        one.settings.applies_fix(finding) for one in checked for finding in one.findings if finding.fix
    ]
    return sum(is_ready), len(is_ready) - sum(is_ready)
