"""Following imports to the project's other files, without running any."""

from __future__ import annotations

import re
import sys
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from torchlint.ir.modules import Module

if TYPE_CHECKING:
    from torchlint.program.project import Project
    from torchlint.solve.graph.nodes import Node, Site

LIBRARIES = sys.stdlib_module_names | {"torch", "numpy", "scipy", "einops", "jax", "tensorflow"}
_STAR_IMPORT = re.compile(r"import[\s\\]*\*")
_ROOT_MARKS = ("pyproject.toml", "setup.py", "torchlint.toml")
_CHARACTERS_KEPT = 2_000_000


class Importer:
    def __init__(self, project: Project, checked: Module) -> None:
        self.project = project
        self.checked = checked
        self.consulted: dict[Path, str | None] = {}
        self._loaded: dict[Path, Module | None] = {checked.path: checked}

    def resolve(self, site: Site) -> Node:
        level, dotted = site.term.detail
        parts = dotted.split(".") if dotted else []
        parents = site.frame.module.path.parents
        if not level and parts[0] in LIBRARIES:
            return site.node("external", detail=dotted)
        for folder in parents[level - 1 : level] if level else self._roots:
            if found := self._find(site, folder, parts, relative=bool(level)):
                return found
        return site.node("external", detail="." * level + dotted)

    def member(self, site: Site, path: Path, name: str) -> Node | None:
        """A file is parsed only if its text could supply the name."""
        text = self._text(path) or ""
        could_supply = name in text or not name.isascii() or _STAR_IMPORT.search(text)
        module = self._load(path) if could_supply else None
        frame = site.frame.graph.module_frame(module) if module else None
        if frame is site.frame and site.term.kind == "import":
            frame = None  # It imports from itself, so the name is a submodule.
        if frame and (found := frame.own(name)):
            return found
        if path.stem == "__init__" and (inner := self._file(path.parent / name)):
            return site.node("module", detail=inner)
        return frame.starred(name) if frame else None

    def _find(self, site: Site, folder: Path, parts: list[str], *, relative: bool) -> Node | None:
        if parts and (relative or len(parts) > 1):
            owner = self._file(folder.joinpath(*parts[:-1]), package=len(parts) == 1)
            if owner and (found := self.member(site, owner, parts[-1])):
                return found
        path = self._file(folder.joinpath(*parts), package=not parts)
        return site.node("module", detail=path) if path else None

    @cached_property
    def _roots(self) -> list[Path]:
        """Where absolute imports start: each folder above the file that is no package, within the project."""
        roots = []
        for folder in self.checked.path.parents:
            if self._text(folder / "__init__.py") is None:
                roots += [folder, folder / "src"]
                if len(roots) >= 8 or any(self._text(folder / mark) is not None for mark in _ROOT_MARKS):
                    break
        return roots

    def _file(self, stem: Path, *, package: bool = False) -> Path | None:
        paths = [stem / "__init__.py"] if package else [stem / "__init__.py", stem.parent / f"{stem.name}.py"]
        return next((path for path in paths if self._text(path) is not None), None)

    def _text(self, path: Path) -> str | None:
        if path == self.checked.path:
            return self.checked.source.text
        if path not in self.consulted:
            self.consulted[path] = self.project.text(path)
        return self.consulted[path]

    def _load(self, path: Path) -> Module | None:
        if path not in self._loaded:
            self._loaded[path] = None
            if (text := self._text(path)) is not None:
                with suppress(SyntaxError):
                    self._loaded[path] = load(self.project, path, text)
        return self._loaded[path]


def load(project: Project, path: Path, text: str) -> Module:
    """Raises SyntaxError. The modules that were used last are kept for the next analysis."""
    module = project.modules.pop(path, None)
    if module is None or module.source.text != text:
        module = Module(path, text)
        while sum(len(kept.source.text) for kept in project.modules.values()) > _CHARACTERS_KEPT:
            del project.modules[next(iter(project.modules))]
    project.modules[path] = module
    return module
