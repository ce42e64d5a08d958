"""The other files that an analysis may read."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from torchlint.source.reading import read_python

if TYPE_CHECKING:
    from torchlint.ir.modules import Module


class Project:
    """Supplies files' text, and keeps what was parsed of them for as long as that text is current."""

    def __init__(self, buffers: Mapping[Path, str] | None = None) -> None:
        self.buffers: Mapping[Path, str] = {} if buffers is None else buffers
        """Unsaved text, by absolute path. It may change between analyses."""
        self.modules: dict[Path, Module] = {}

    def text(self, path: Path) -> str | None:
        """None where the file is absent or cannot be decoded."""
        if path in self.buffers:
            return self.buffers[path]
        try:
            return read_python(path)
        except (OSError, SyntaxError, ValueError):
            return None
