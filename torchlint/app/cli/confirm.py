"""`torchlint confirm`."""

import re
import sys
from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from torchlint.app.checking.checker import Checked
from torchlint.app.cli.flags import output_flags, selection_flags
from torchlint.app.cli.gathering import gather, reads_stdin
from torchlint.app.cli.reporting import exit_status, nothing_was_run, report
from torchlint.model.errors import UserError
from torchlint.runtime.confirm.bench.requests import DTYPES
from torchlint.runtime.confirm.confirming import CannotConfirm, Plan, confirm_findings, require_containment


@click.command()
@click.option("--line", metavar="[CELL:]LINE", help="Only the findings that start on this line.")
@click.option(
    "--device",
    metavar="DEVICES",
    multiple=True,
    help="Such as cpu or cuda:1.  [default: all that are present]",
)
@click.option("--dtype", metavar="DTYPES", multiple=True, help=f"Of {', '.join(DTYPES)}.  [default: float32]")
@click.option(
    "--inputs",
    type=click.Path(exists=True, dir_okay=False, resolve_path=True, path_type=Path),
    metavar="FILE.py",
    help="A file whose INPUTS maps qualified names to functions that return arguments.",
)
@click.option(
    "--inputs-from",
    metavar="COMMAND",
    help='Capture real arguments from a run, such as "train.py --steps 1" or "-m pytest tests".',
)
@click.option(
    "--timeout",
    type=click.FloatRange(0, 1e6, min_open=True),
    default=Plan.timeout,
    show_default=True,
    metavar="SECONDS",
    help="For each verdict, and for the --inputs-from command.",
)
@click.option(
    "--python", metavar="PATH", help="The Python that has torch. Default: the active environment's."
)
@click.option(
    "--save",
    type=click.Path(file_okay=False, writable=True, resolve_path=True, path_type=Path),
    metavar="DIR",
    help="Write each trigger's tensors here, with a script that reproduces it.",
)
@click.option("--show-graph", is_flag=True, help="Print the torch.fx graph, with the culprit marked.")
@click.option(
    "--exit-non-zero-on-not-run",
    is_flag=True,
    help="Exit with 1 if there are findings and none could be run.",
)
@selection_flags
@output_flags
def confirm(**flags: Any) -> None:
    """Prove findings by running them. THIS RUNS YOUR CODE, so use it only on code that you trust.

    Each flagged function is imported and called in a worker process, on inputs that are pushed towards
    the hazard. The status is 1 if any finding is confirmed.
    """
    require_containment()
    if reads_stdin(flags):
        raise UserError("`confirm` runs saved files, so it cannot read standard input")
    dtypes = _listed(flags["dtype"]) or Plan.dtypes
    if unknown := [dtype for dtype in dtypes if dtype not in DTYPES]:
        raise UserError(f"`--dtype {unknown[0]}` is none of {', '.join(DTYPES)}")
    line = None if flags["line"] is None else _line(flags["line"])
    chosen = {
        name: flags[name] for name in ("inputs", "inputs_from", "timeout", "python", "save", "show_graph")
    }
    plan = Plan(_listed(flags["device"]), dtypes, **chosen)
    outcome = gather(flags)
    if line:
        outcome.checked = [_on_line(one, line) for one in outcome.checked]
    try:
        confirmations = confirm_findings(outcome.findings, plan, quiet=flags["quiet"])
    except CannotConfirm as error:
        raise UserError(str(error)) from error
    report(outcome, flags, confirmations)
    verdicts = {one.verdict for own in confirmations for one in own}
    untested = flags["exit_non_zero_on_not_run"] and nothing_was_run(confirmations)
    sys.exit(exit_status(outcome, flags, fails="confirmed" in verdicts or untested))


def _line(given: str) -> tuple[int | None, int]:
    if not (match := re.fullmatch(r"(?:(\d{1,9}):)?(\d{1,9})", given)):
        raise UserError(f"`--line {given}` is neither a line, such as 12, nor a cell's line, such as 3:12")
    return int(match[1]) if match[1] else None, int(match[2])


def _on_line(checked: Checked, line: tuple[int | None, int]) -> Checked:
    cell, local = checked.document.cell, checked.document.local
    kept = [one for one in checked.findings if (cell(one.span.start.row), local(one.span).start.row) == line]
    return replace(checked, findings=kept)


def _listed(given: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(item.strip() for typed in given for item in typed.split(",")))
