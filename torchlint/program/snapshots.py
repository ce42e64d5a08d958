"""A project's files at one moment, as the command hands them to its workers."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path

METADATA = ("pyproject.toml", "setup.py", "setup.cfg", "PKG-INFO")
"""The files that may say that a folder is an installable package."""
CONFIGURATION = (".yaml", ".yml")
LARGEST_CONFIGURATION = 100_000
"""In bytes. A larger file holds data."""


def digest(text: str) -> str:
    return sha256(text.encode(errors="surrogatepass")).hexdigest()[:32]


def is_code(path: Path) -> bool:
    return path.name == "setup.py" or not (path.name in METADATA or is_configuration(path))


def is_configuration(path: Path) -> bool:
    """Whether it may name a class or a function for a library to call, as Hydra's `_target_` does."""
    return path.name.endswith(CONFIGURATION)


@dataclass(frozen=True)
class Snapshot:
    root: Path
    texts: Mapping[Path, str]

    def since(self, earlier: Snapshot) -> Change:
        texts = {path: text for path, text in self.texts.items() if earlier.texts.get(path) != text}
        return Change(self.root, texts, frozenset(earlier.texts.keys() - self.texts.keys()))


@dataclass(frozen=True)
class Change(Snapshot):
    """Only what differs, so that a keystroke does not send the whole project."""

    removed: frozenset[Path] = frozenset()

    def applied_to(self, earlier: Snapshot) -> Snapshot:
        kept = {path: text for path, text in earlier.texts.items() if path not in self.removed}
        return Snapshot(self.root, {**kept, **self.texts})


EMPTY = Snapshot(Path(), {})
