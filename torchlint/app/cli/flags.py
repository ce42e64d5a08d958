"""The flags that `check` and `confirm` share, and the settings that they stand for."""

import os
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, TypeVar

import click

from torchlint.app.checking.discovery import SUFFIXES, absolute
from torchlint.app.settings.keys import CONFIDENCES, FORMATS, Layer, read_layer
from torchlint.app.settings.merging import Settings
from torchlint.app.settings.resolving import Resolver, read_file, read_toml
from torchlint.model.errors import UserError

Flags = Mapping[str, Any]
"""A command's parameters as click passes them. One that the command lacks counts as not given."""

_Command = TypeVar("_Command", bound=Callable[..., Any])
_LISTS = ("select", "extend-select", "ignore", "exclude", "extend-exclude")
_SINGLE = (
    *("min-confidence", "force-exclude", "respect-gitignore", "output-format", "cache-dir"),
    *("baseline", "fix", "unsafe-fixes"),
)
FILE = click.Path(dir_okay=False, readable=False)


def _together(*decorators: Callable[[Any], Any]) -> Callable[[_Command], _Command]:
    def decorate(command: _Command) -> _Command:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return decorate


def selection_flags(command: _Command) -> _Command:
    """The paths, and all that decides which findings they give."""
    return _together(
        click.argument("paths", nargs=-1, type=click.Path(exists=True, readable=False, allow_dash=True)),
        settings_flags,
        click.option(
            "--since", metavar="REF", help="Report only findings that came after the merge base with REF."
        ),
    )(command)


def settings_flags(command: _Command) -> _Command:
    return _together(
        click.option("--select", metavar="RULES", multiple=True, help="Only these codes, prefixes or names."),
        click.option("--extend-select", metavar="RULES", multiple=True, help="These rules as well."),
        click.option("--ignore", metavar="RULES", multiple=True, help="Not these rules."),
        click.option(
            "--min-confidence",
            type=click.Choice(CONFIDENCES, case_sensitive=False),
            help="The least confidence to report.  [default: medium]",
        ),
        click.option(
            "--exclude", metavar="PATTERNS", multiple=True, help="Skip these, in place of the usual."
        ),
        click.option("--extend-exclude", metavar="PATTERNS", multiple=True, help="Skip these as well."),
        click.option(
            "--force-exclude/--no-force-exclude", default=None, help="Skip excluded paths even when named."
        ),
        click.option(
            "--respect-gitignore/--no-respect-gitignore",
            default=None,
            help="Skip what git ignores (the default).",
        ),
        click.option("--baseline", type=FILE, help="Report only findings that this file does not hold."),
        click.option(
            "--config", metavar="FILE|'KEY = VALUE'", multiple=True, help="A settings file, or one setting."
        ),
        click.option("--isolated", is_flag=True, help="Read no settings file."),
        click.option("-n", "--no-cache", is_flag=True, envvar="TORCHLINT_NO_CACHE", help="Use no cache."),
        click.option(
            "--cache-dir", metavar="FOLDER", envvar="TORCHLINT_CACHE_DIR", help="Keep the cache here."
        ),
        click.option(
            "-j",
            "--jobs",
            metavar="N",
            type=click.IntRange(min=1),
            help="Most workers.  [default: all cores]",
        ),
    )(command)


def output_flags(command: _Command) -> _Command:
    return _together(
        click.option("--output-format", type=click.Choice(FORMATS), help="[default: full]"),
        click.option("-o", "--output-file", type=FILE, help="Write the report to this file."),
        click.option("--statistics", is_flag=True, help="Count the findings of each rule."),
        click.option("-e", "--exit-zero", is_flag=True, help="Exit with 0 even if there are findings."),
        click.option("-q", "--quiet", is_flag=True, help="Print findings and errors, and nothing else."),
    )(command)


def check_output_flags(flags: Flags, settings: Settings) -> None:
    """Raises UserError. It comes before the work, so that bad usage changes no file."""
    if flags.get("statistics") and settings.output_format not in ("full", "concise", "json"):
        raise UserError(f"`--statistics` has no {settings.output_format} format; use full, concise or json")
    for flag in ("output_file", "write_baseline"):
        # `-o loss.py` is a slip for `-o FILE loss.py`.
        if (name := flags.get(flag)) and name.lower().endswith(SUFFIXES):
            raise UserError(f"{name}: `--{flag.replace('_', '-')}` will not write over a source file")


def resolver_for(flags: Flags) -> Resolver:
    try:
        here = Path.cwd()
    except FileNotFoundError:
        raise UserError("the working folder no longer exists") from None
    files = [given for given in flags.get("config", ()) if "=" not in given or os.path.lexists(given)]
    if len(files) > 1 or (files and flags.get("isolated")):
        raise UserError("give one settings file with `--config`, or none with `--isolated`")
    inline = [given for given in flags.get("config", ()) if given not in files]
    overrides = [read_layer(read_toml(given, f"--config {given}"), here, "--config") for given in inline]
    overrides.append(_layer(flags, here))
    if files:
        if not (layer := read_file(absolute(files[0]), here)):
            raise UserError(f"{files[0]}: there is no `[tool.torchlint]` table")
        return Resolver(here, overrides, only=[layer])
    return Resolver(here, overrides, only=() if flags.get("isolated") else None)


def _layer(flags: Flags, here: Path) -> Layer:
    given = {key: flags.get(key.replace("-", "_")) for key in (*_LISTS, *_SINGLE)}
    table = {key: given[key] for key in _SINGLE if given[key] is not None}
    table |= {
        key: [item for typed in given[key] or () for item in _split(typed)] for key in _LISTS if given[key]
    }
    return read_layer(table, here, "command line")


def _split(typed: str) -> list[str]:
    """At the commas that are not inside a pattern's braces."""
    return [item.strip() for item in re.findall(r"(?:\{[^{}]*\}|[^,])+", typed) if item.strip()]
