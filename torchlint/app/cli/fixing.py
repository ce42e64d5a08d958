"""`--fix` and `--diff`: settling every file's fixes in memory, and only then saving them."""

from collections.abc import Mapping
from pathlib import Path

from torchlint.app.checking.checker import Checked, Checker
from torchlint.app.checking.repairing import Repair, repair
from torchlint.app.cli.outcomes import Outcome
from torchlint.app.report.entries import filename
from torchlint.model.findings import Finding
from torchlint.source.writing import replace_file


def fix(
    outcome: Outcome, checker: Checker, buffers: Mapping[Path, str], *, is_diff: bool, saves: bool
) -> None:
    def wanted(checked: Checked, finding: Finding) -> bool:
        return (is_diff or checked.settings.fix) and checked.settings.applies_fix(finding)

    repairs = repair(checker, outcome.checked, buffers, wanted)
    for one in repairs:
        name = filename(one.before.document.path)
        outcome.warnings += [f"{name}: {refusal}, so it is left out" for refusal in one.refusals]
        problem = _save(one) if one.fixed and saves and not is_diff else None
        if problem:
            outcome.errors.append(f"{name} is left as it was: {problem}")
            one.after, one.fixed = one.before, []
    outcome.checked = [one.after for one in repairs]
    outcome.repairs = [one for one in repairs if one.fixed]


def _save(one: Repair) -> str | None:
    """Returns what stood in the way."""
    before, after = one.before.document, one.after.document
    try:
        saved, new = before.path.read_bytes(), after.encoded()
        # It is already new where a symlink and its target are both checked.
        if saved == new:
            return None
        if saved != before.encoded():
            return "it changed during the run, or its encoding would not give the same bytes back"
        replace_file(before.path, new)
    except OSError as error:
        return error.strerror or str(error)
    except UnicodeEncodeError:
        return f"the fix cannot be written in {after.encoding}"
    return None
