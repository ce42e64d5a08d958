"""The keys of a settings table, and the values that each takes."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, get_args

from torchlint.app.settings.selection import selector
from torchlint.model.errors import UserError, nearest
from torchlint.model.options import Precision

FORMATS = ("full", "concise", "json", "sarif", "github", "gitlab")
CONFIDENCES = ("low", "medium", "high")


@dataclass(frozen=True)
class Layer:
    """The checked values from one file, or from the command line. Its paths start at `root`."""

    values: Mapping[str, Any]
    root: Path


def read_layer(table: Mapping[str, Any], root: Path, origin: str) -> Layer:
    """Raises UserError, naming `origin` and the key."""
    values = {}
    # Ruff keeps the keys about rules in a table `lint`, and its users write them there.
    lint = table.get("lint")
    nested = lint if isinstance(lint, dict) else {}
    for key, value in [*table.items(), *nested.items()]:
        if value is nested:
            continue
        if key not in _KEYS:
            raise UserError(f"{origin}: unknown setting `{key}`; {nearest(key, _KEYS)}")
        if key in values:
            raise UserError(f"{origin}: `{key}` is set both in `lint` and outside it")
        try:
            values[key] = _KEYS[key](value)
        except UserError as error:
            raise UserError(f"{origin}: `{key}`: {error}") from None
    return Layer(values, root)


def _switch(value: Any) -> bool:
    if not isinstance(value, bool):
        raise UserError(f"expected true or false, not {value!r}")
    return value


def _path(value: Any) -> str:
    if not isinstance(value, str) or not value or "\0" in value:
        raise UserError(f"expected a path, not {value!r}")
    return os.path.expanduser(value)  # noqa: PTH111


def _strings(value: Any) -> list[str]:
    if not isinstance(value, list) or not all(isinstance(item, str) for item in value):
        example = f', such as ["{value}"]' if isinstance(value, str) else ""
        raise UserError(f"expected a list of strings{example}, not {value!r}")
    return value


def _selectors(value: Any) -> list[str]:
    return [selector(item) for item in _strings(value)]


def _selectors_by_pattern(value: Any) -> dict[str, list[str]]:
    if not isinstance(value, dict):
        raise UserError(f'expected a table such as {{ "tests/*" = ["TL103"] }}, not {value!r}')
    return {pattern: _selectors(rules) for pattern, rules in value.items()}


def _epsilon(value: Any) -> float:
    if not isinstance(value, float) or not 0 < value < 1:
        raise UserError(f"expected a number between 0 and 1, such as 1e-12 without quotes, not {value!r}")
    return value


def _one_of(choices: Sequence[str]) -> Callable[[Any], str]:
    def read(value: Any) -> str:
        if (choice := str(value).lower()) not in choices:
            raise UserError(f"{value!r} is not one of {', '.join(choices)}; {nearest(choice, choices)}")
        return choice

    return read


_KEYS: dict[str, Callable[[Any], Any]] = {
    "select": _selectors,
    "extend-select": _selectors,
    "ignore": _selectors,
    "per-file-ignores": _selectors_by_pattern,
    "min-confidence": _one_of(CONFIDENCES),
    "precision": _one_of(get_args(Precision)),
    "exclude": _strings,
    "extend-exclude": _strings,
    "force-exclude": _switch,
    "respect-gitignore": _switch,
    "fix": _switch,
    "unsafe-fixes": _switch,
    "unfixable": _selectors,
    "epsilon": _epsilon,
    "baseline": _path,
    "output-format": _one_of(FORMATS),
    "cache-dir": _path,
}
