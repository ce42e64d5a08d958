"""`torchlint run`: find where a running program's NaN is born."""

import os
import sys
from pathlib import Path

import click

from torchlint.runtime.interpreters import NoInterpreter, interpreter, launching


class _ProgramCommand(click.Command):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        # As for `python`, all that follows `-m MODULE` is the module's own, flags included.
        index = 0
        while index < len(args) and args[index].startswith("--") and args[index] != "--":
            index += 2 if args[index] in ("--save", "--python") else 1
        if index < len(args) and args[index].startswith("-m"):
            end = index + (2 if args[index] == "-m" else 1)
            args = [*args[:end], "--", *args[end:]] if end <= len(args) else args
        return super().parse_args(ctx, args)


@click.command(cls=_ProgramCommand, context_settings={"allow_interspersed_args": False})
@click.option(
    "--save",
    type=click.Path(file_okay=False, writable=True, path_type=Path),
    metavar="DIR",
    help="Keep the operands of the guilty operation here, bit for bit.",
)
@click.option(
    "--python", metavar="PATH", help="The Python to run it with. Default: the active environment's."
)
@click.option("-m", "module", metavar="MODULE", help="Run a module, as `python -m` does.")
@click.argument("arguments", nargs=-1, type=click.UNPROCESSED, metavar="(SCRIPT | -m MODULE) [ARGS]")
def run(save: Path | None, python: str | None, module: str | None, arguments: tuple[str, ...]) -> None:
    """Run a program unchanged, and report where its first harmful NaN or Inf is born.

    It stops with status 1 when one reaches a loss that is back-propagated, a gradient or a parameter.
    Otherwise the status is the program's own.
    """
    if module is not None:
        arguments = ("-m", module, *arguments)
    elif not arguments:
        raise click.UsageError("name a script, or a module with -m.")
    elif not os.access(arguments[0], os.R_OK):
        raise click.UsageError(f"cannot read the script {arguments[0]}.")
    try:
        python = interpreter(python)
        command = launching(
            python, "run.running", sys.executable, str(save.absolute()) if save else "", *arguments
        )
        # The program takes this process over, so its streams, signals and status need no relaying.
        os.execv(python, command)
    except (NoInterpreter, OSError) as error:
        raise click.UsageError(str(error)) from error
