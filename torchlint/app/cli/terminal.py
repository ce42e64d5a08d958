"""Writing to the user: results, notes, colour and progress."""

import io
import os
import sys
import time
from collections.abc import Iterable, Iterator
from typing import Any, TypeVar

import click

from torchlint.app.report.style import Role
from torchlint.model.escaping import printable

_Item = TypeVar("_Item")
_SECONDS_BEFORE_PROGRESS = 1.0
_LOOKS: dict[Role, dict[str, Any]] = {
    "error": {"fg": "red", "bold": True},
    "note": {"fg": "cyan"},
    "gutter": {"fg": "blue", "bold": True},
    "strong": {"bold": True},
    "added": {"fg": "green"},
}


def open_closed_streams() -> None:
    """Python leaves None for a stream that was closed at the start, as by `2>&-`."""
    for name in ("stdin", "stdout", "stderr"):
        if getattr(sys, name) is None:
            setattr(sys, name, open(os.devnull, "r+"))  # noqa: PTH123, SIM115


def paint(text: str, role: Role) -> str:
    return click.style(text, **_LOOKS[role])


def wants_colour(*, err: bool = False) -> bool:
    if os.environ.get("NO_COLOR"):
        return False
    is_terminal = (sys.stderr if err else sys.stdout).isatty() and os.environ.get("TERM") != "dumb"
    return is_terminal or bool(os.environ.get("FORCE_COLOR"))


def write(text: str, *, err: bool = False) -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    click.echo(text, nl=False, err=err, color=wants_colour(err=err))


def note(message: str) -> None:
    write(f"{printable(message)}\n", err=True)


def complain(message: str) -> None:
    write(f"{paint('error', 'error')}: {printable(message)}\n", err=True)


def with_progress(items: Iterable[_Item], total: int, label: str = "Checking") -> Iterator[_Item]:
    """Shows a bar on a terminal, once the run has proved long."""
    remaining, started = iter(items), time.monotonic()
    for done, item in enumerate(remaining, 1):
        yield item
        if done < total and time.monotonic() - started > _SECONDS_BEFORE_PROGRESS and sys.stderr.isatty():
            from rich.console import Console
            from rich.progress import track

            console = Console(stderr=True)
            yield from track(remaining, label, total, completed=done, console=console, transient=True)
