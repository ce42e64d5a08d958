"""The command line. Each command is imported only when it runs, as start-up time counts."""

import importlib
from typing import Any

import click

from torchlint.app.cli.exits import clean_exit
from torchlint.app.cli.terminal import open_closed_streams

_COMMANDS = ("check", "explain", "confirm", "run", "rule", "doctor", "server")


class _LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        command: click.Command = getattr(importlib.import_module(f"{__name__}.{cmd_name}"), cmd_name)
        return command

    def invoke(self, ctx: click.Context) -> Any:
        open_closed_streams()
        with clean_exit():
            return super().invoke(ctx)


@click.group(cls=_LazyGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(None, "-V", "--version", package_name="torchlint", message="torchlint %(version)s")
def main() -> None:
    """Stop NaN and Inf in PyTorch code before a training run finds them."""
