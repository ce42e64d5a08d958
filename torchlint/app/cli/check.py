"""`torchlint check`."""

import sys
from typing import Any

import click

from torchlint.app.checking.baseline import write_baseline
from torchlint.app.checking.discovery import absolute
from torchlint.app.cli.flags import FILE, Flags, output_flags, selection_flags
from torchlint.app.cli.gathering import gather, reads_stdin
from torchlint.app.cli.outcomes import Outcome
from torchlint.app.cli.reporting import conclude, exit_status, report, save_report
from torchlint.app.cli.terminal import note, paint, write
from torchlint.app.report.entries import Place
from torchlint.app.report.style import Style, counted
from torchlint.app.report.summary import fixable
from torchlint.model.errors import UserError


@click.command()
@click.option("--fix/--no-fix", default=None, help="Apply the safe fixes.")
@click.option(
    "--unsafe-fixes/--no-unsafe-fixes", default=None, help="Include fixes that change values: guards."
)
@click.option("--diff", is_flag=True, help="Print the fixes as a diff, and change no file.")
@selection_flags
@output_flags
@click.option("--write-baseline", type=FILE, help="Accept the present findings, by saving them to this file.")
@click.option("--confirm", is_flag=True, help="Run the code to try to reproduce each finding. Needs torch.")
@click.option("--stdin-filename", metavar="PATH", help="The file that standard input stands for.")
def check(**flags: Any) -> None:
    """Report NaN and Inf hazards in files and folders.

    PATHS defaults to the working folder, and `-` reads standard input.
    """
    modes = [f"`--{name.replace('_', '-')}`" for name in ("diff", "write_baseline", "confirm") if flags[name]]
    if len(modes) > 1:
        raise UserError(f"{' and '.join(modes)} cannot be used together")
    if flags["write_baseline"] and flags["since"] is not None:
        raise UserError("`--write-baseline` saves all the findings, so it cannot be used with `--since`")
    if flags["confirm"]:
        from torchlint.runtime.confirm.confirming import require_containment

        require_containment()
        if reads_stdin(flags):
            raise UserError("`--confirm` runs saved files, so it cannot read standard input")
    if flags["write_baseline"]:
        flags["fix"] = bool(flags["fix"])  # Only the flag asks for fixes here, and not the setting.
    outcome = gather(flags)
    if flags["diff"]:
        _show_diff(outcome, flags)
        fails = bool(outcome.repairs)
    elif flags["write_baseline"]:
        _accept(outcome, flags)
        fails = any(finding.is_unreadable_source for finding in outcome.findings)
    else:
        (_confirm if flags["confirm"] else report)(outcome, flags)
        fails = bool(outcome.findings)
    sys.exit(exit_status(outcome, flags, fails=fails))


def _show_diff(outcome: Outcome, flags: Flags) -> None:
    from torchlint.app.report import diff

    pairs = [(one.before.document, one.after.document) for one in outcome.repairs]
    is_inert = all(diff.is_inert(*pair) for pair in pairs)
    if flags["output_file"]:
        save_report(flags["output_file"], b"".join(diff.patch(*pair) for pair in pairs))
    elif is_inert and not sys.stdout.isatty():
        click.echo(b"".join(diff.patch(*pair) for pair in pairs), nl=False)
    else:
        write("".join(diff.render(*pair, Style(paint)) for pair in pairs))
        if not is_inert:
            note("The diff is escaped, so it will not apply; `--output-file` gives the exact bytes.")
    _, held = fixable(outcome.checked)
    more = f", and {held:,} more with `--unsafe-fixes`" if held else ""
    conclude(outcome, flags, [*_unread(outcome), f"Would fix {counted(outcome.cured, 'finding')}{more}."])


def _accept(outcome: Outcome, flags: Flags) -> None:
    # A TL001 counts even where it is not selected.
    complete = [
        (
            one.document,
            [*one.findings, *(found for found in one.result.findings if found.is_unreadable_source)],
        )
        for one in outcome.checked
        if not one.result.failure
    ]
    write_baseline(absolute(flags["write_baseline"]), complete)
    fixed = [f"Fixed {counted(outcome.cured, 'finding')}."] * bool(outcome.cured)
    written = counted(sum(not found.is_unreadable_source for found in outcome.findings), "finding")
    conclude(outcome, flags, [*_unread(outcome), *fixed, f"Wrote {written} to {flags['write_baseline']}."])


def _unread(outcome: Outcome) -> list[str]:
    return [
        f"{Place(one.document, finding.span)}: {finding.message}"
        for one in outcome.checked
        for finding in one.findings
        if finding.is_unreadable_source and not one.result.failure
    ]


def _confirm(outcome: Outcome, flags: Flags) -> None:
    from torchlint.runtime.confirm.confirming import CannotConfirm, confirm_findings

    try:
        confirmations = confirm_findings(outcome.findings, quiet=flags["quiet"])
    except CannotConfirm as error:
        outcome.errors.append(str(error))
        confirmations = []
    report(outcome, flags, confirmations)
