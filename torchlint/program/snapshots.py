"""A project's files at one moment, as the command hands them to its workers."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from hashlib import sha256
from pathlib import Path

METADATA = ("pyproject.toml", "setup.py", "setup.cfg", "PKG-INFO")
"""The files that may say that a folder is an installable package."""
CONFIGURATION = (".yaml", ".yml", ".sh", "README.md")
LARGEST_CONFIGURATION = 100_000
"""In bytes. A larger file holds data."""


def digest(text: str) -> str:
    return sha256(text.encode(errors="surrogatepass")).hexdigest()[:32]


def is_code(path: Path) -> bool:
    return path.name == "setup.py" or not (path.name in METADATA or is_configuration(path))


def is_configuration(path: Path) -> bool:
    """Whether it may give values to settings: as YAML, or as the flags of a command."""
    return path.name.endswith(CONFIGURATION)


@dataclass(frozen=True)
class Snapshot:
    root: Path
    texts: Mapping[Path, str]
    indexes: Mapping[Path, bytes] = field(default_factory=dict)
    """Encoded, of some of the texts. Empty for one that could not be indexed."""
    solution: bytes = b""
    """The last call graph that was worked out. It says of which flows, and is used only for those."""
    may_lag: bool = False
    """Whether, in a large project, the call graph from before an edit will do for now."""

    def since(self, earlier: Snapshot) -> Change:
        texts = {path: text for path, text in self.texts.items() if earlier.texts.get(path) != text}
        indexes = {
            path: index
            for path, index in self.indexes.items()
            if path in texts or earlier.indexes.get(path) != index
        }
        solution = b"" if self.solution == earlier.solution else self.solution
        removed = frozenset(earlier.texts.keys() - self.texts.keys())
        return Change(self.root, texts, indexes, solution, self.may_lag, removed)


@dataclass(frozen=True)
class Change(Snapshot):
    """Only what differs, so that a keystroke does not send the whole project."""

    removed: frozenset[Path] = frozenset()

    def applied_to(self, earlier: Snapshot) -> Snapshot:
        texts, indexes = {**earlier.texts, **self.texts}, dict(earlier.indexes)
        for path in self.removed:
            del texts[path]
        for path in (*self.removed, *self.texts):
            indexes.pop(path, None)
        return Snapshot(
            self.root, texts, {**indexes, **self.indexes}, self.solution or earlier.solution, self.may_lag
        )


EMPTY = Snapshot(Path(), {})
