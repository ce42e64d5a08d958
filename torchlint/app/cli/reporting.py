"""Printing an outcome in the format that was asked for."""

from __future__ import annotations

import importlib
import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from torchlint.app.cli.exits import ERROR, FINDINGS
from torchlint.app.cli.flags import Flags
from torchlint.app.cli.outcomes import Outcome
from torchlint.app.cli.terminal import complain, note, paint, wants_colour, write
from torchlint.app.report.entries import Entry, list_entries
from torchlint.app.report.style import Style
from torchlint.app.report.summary import summarise

if TYPE_CHECKING:
    from torchlint.runtime.verdicts import Confirmation

_Renderer = Callable[[Sequence[Entry], Style], str]


def report(outcome: Outcome, flags: Flags, confirmations: Sequence[Sequence[Confirmation]] = ()) -> None:
    """The findings, then the errors and the summary. `confirmations` go with `outcome.findings`."""
    entries = list_entries(outcome.checked)
    if confirmations:
        entries = [replace(e, confirmations=own) for e, own in zip(entries, confirmations, strict=True)]
    style = Style(paint) if not flags.get("output_file") and wants_colour(err=outcome.has_echoed) else Style()
    text = _renderer(outcome.settings.output_format, flags)(entries, style)
    if flags.get("output_file"):
        save_report(flags["output_file"], text.encode())
    else:
        write(text, err=outcome.has_echoed)
    is_grouped = outcome.settings.output_format == "full" and not (confirmations or flags.get("statistics"))
    copies = len(entries) - len({entry.group for entry in entries}) if is_grouped else 0
    summary = [*summarise(outcome.checked, outcome.cured, copies, flags.get("since")), *_tally(confirmations)]
    if outcome.settings.output_format == "github" and (page := os.environ.get("GITHUB_STEP_SUMMARY")):
        from torchlint.app.report.job_summary import append

        append(Path(page), entries, [*outcome.errors, *outcome.warnings, *summary])
    conclude(outcome, flags, summary)


def conclude(outcome: Outcome, flags: Flags, summary: Sequence[str]) -> None:
    for error in outcome.errors:
        complain(error)
    if not flags.get("quiet"):
        for warning in outcome.warnings:
            note(f"warning: {warning}")
        for line in summary if outcome.checked else ["No Python files or notebooks to check."]:
            note(line)


def exit_status(outcome: Outcome, flags: Flags, *, fails: bool) -> int:
    if outcome.errors:
        return ERROR
    return FINDINGS if fails and not flags.get("exit_zero") else 0


def nothing_was_run(confirmations: Sequence[Sequence[Confirmation]]) -> bool:
    """Whether there are findings, and the expression of none of them was executed."""
    verdicts = {one.verdict for own in confirmations for one in own}
    return bool(confirmations) and verdicts <= {"not-run", "not-reached"}


def save_report(name: str, data: bytes) -> None:
    path = Path(name)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(data)


def _renderer(output_format: str, flags: Flags) -> _Renderer:
    module, function = output_format, "render"
    if flags.get("statistics"):
        module, function = "statistics", "render_json" if output_format == "json" else "render"
    render: _Renderer = getattr(importlib.import_module(f"torchlint.app.report.{module}"), function)
    return render


def _tally(confirmations: Sequence[Sequence[Confirmation]]) -> list[str]:
    warning = ["No finding could be run, so nothing was tested."] * nothing_was_run(confirmations)
    if not any(confirmations):
        return warning
    from torchlint.runtime.verdicts import MOST_DAMNING_FIRST

    worst = [min((one.verdict for one in own), key=MOST_DAMNING_FIRST.index) for own in confirmations if own]
    counts = (
        f"{worst.count(kind):,} {kind.replace('-', ' ')}" for kind in MOST_DAMNING_FIRST if kind in worst
    )
    return [f"{', '.join(counts)}.", *warning]
