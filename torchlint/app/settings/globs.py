"""Path patterns, as Ruff reads them."""

import os
import re
from collections.abc import Iterable, Iterator
from fnmatch import translate
from glob import escape
from pathlib import Path

_CHOICE = re.compile(r"\{([^{}]*)\}|\*\*/")


class Globs:
    """A pattern matches a file's or folder's name, or its path from `root`. `*` also matches `/`."""

    def __init__(self, patterns: Iterable[str], root: Path) -> None:
        self._root = root
        plain = [choice for pattern in patterns for choice in _choices(pattern)]
        self._names = _any_of(pattern.rstrip("/") for pattern in plain)
        self._paths = _any_of(os.path.normpath(Path(escape(str(root)), pattern)) for pattern in plain)

    def match(self, path: Path) -> bool:
        return bool(
            self._names.match(os.path.normcase(path.name)) or self._paths.match(os.path.normcase(path))
        )

    def cover(self, path: Path) -> bool:
        """Whether the path matches, or a folder that holds it below the root."""
        return self.match(path) or any(self._root in up.parents and self.match(up) for up in path.parents)


def _choices(pattern: str) -> Iterator[str]:
    """`{a,b}` is either, and `**/` is no folder or some."""
    if not (match := _CHOICE.search(pattern)):
        yield pattern
        return
    for choice in ("", "*/") if match[1] is None else match[1].split(","):
        yield from _choices(pattern[: match.start()] + choice + pattern[match.end() :])


def _any_of(patterns: Iterable[str]) -> re.Pattern[str]:
    return re.compile("|".join(translate(os.path.normcase(pattern)) for pattern in patterns) or "(?!)")
