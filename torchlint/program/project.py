"""The files that an analysis may read, and what is known of them together."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from functools import cached_property
from hashlib import sha256
from pathlib import Path
from typing import TYPE_CHECKING, Any

from torchlint.model.findings import Position
from torchlint.program.index import Flows, Index, Outline
from torchlint.program.indexing import build_index
from torchlint.program.layout import Layout
from torchlint.program.links import CallSite, FunctionId, Target
from torchlint.program.solving import Key, Solution, solve
from torchlint.source.reading import read_python

if TYPE_CHECKING:
    from torchlint.ir.modules import Module

METADATA = ("pyproject.toml", "setup.py", "setup.cfg", "PKG-INFO")


class _File:
    """One text of one file."""

    def __init__(self, path: Path, text: str) -> None:
        self.path = path
        self.text = text
        self.is_code = path.name == "setup.py" or not (path.name in METADATA or path.suffix == ".toml")
        self._outlines: dict[int, Outline] = {}

    @cached_property
    def index(self) -> Index:
        return build_index(self.path, self.text if self.is_code else "")

    @cached_property
    def scopes(self) -> dict[tuple[int, int], int]:
        return {place: number for number, place in enumerate(self.index.places)}

    @cached_property
    def sites(self) -> dict[tuple[int, int], int]:
        return {(row, column): number for number, (_, row, column) in enumerate(self.index.sites)}

    @cached_property
    def _children(self) -> dict[int, list[int]]:
        children: dict[int, list[int]] = {}
        for number, scope in enumerate(self.index.flows.scopes[1:], 1):
            children.setdefault(scope.parent, []).append(number)
        return children

    def outline(self, number: int) -> Outline:
        if number not in self._outlines:
            inner = map(self.outline, self._children.get(number, ()))
            fields = zip(self.index.mentions[number], *inner, strict=True)
            self._outlines[number] = Outline(*(frozenset().union(*field) for field in fields))
        return self._outlines[number]


class Project:
    """Nothing is indexed or solved until it is asked for, nor again while what it came from stands."""

    def __init__(self, buffers: Mapping[Path, str] | None = None) -> None:
        self.buffers: Mapping[Path, str] = {} if buffers is None else buffers
        """The text of its files, by absolute path. It may change between analyses."""
        self.modules: dict[Path, Module] = {}
        self.memo: dict[Any, Any] = {}
        """For the analysis, which itself checks that what it keeps here is current."""
        self._files: dict[Path, _File] = {}
        self._layout: Layout | None = None
        self._solution: Solution | None = None
        self._inputs: tuple[Path, dict[Path, Flows], dict[Path, str]] | None = None
        self._is_current = False
        self._digests: dict[Path, str | None] = {}
        self._update(self.buffers)

    def focus(self, path: Path, text: str) -> None:
        """Until the next call, this file has this text, and the others that of `buffers`."""
        self._update({**self.buffers, path: text})

    def _update(self, texts: Mapping[Path, str]) -> None:
        kept = {path: file for path, file in self._files.items() if texts.get(path) == file.text}
        if not len(kept) == len(texts) == len(self._files):
            self._files = {path: kept.get(path) or _File(path, texts[path]) for path in sorted(texts)}
            self._is_current, self._digests = False, {}

    def text(self, path: Path) -> str | None:
        """None where the file is absent or cannot be decoded."""
        if path in self._files:
            return self._files[path].text
        try:
            return read_python(path)
        except (OSError, SyntaxError, ValueError):
            return None

    def outline(self, function: FunctionId) -> Outline:
        """With the definitions inside it. That of the whole file where the index has no such function."""
        file = self._files[function.path]
        return file.outline(file.scopes.get(function[1:], 0))

    def aliases(self, path: Path) -> Sequence[tuple[str, str]]:
        return self._files[path].index.aliases

    def find_module(self, importer: Path, level: int, parts: Sequence[str]) -> Path | None:
        """For a namespace package, its absent `__init__.py`."""
        return self._laid_out().find(importer, level, ".".join(parts))

    def callers(self, function: FunctionId) -> Sequence[CallSite]:
        """Tests aside. `model(x)` is a call of `forward`, and `Class(...)` one of `__init__`."""
        return sorted(map(self._site, self._solved().callers.get(self._key(function), ())))

    def has_unknown_caller(self, function: FunctionId) -> bool:
        """Of a class, whether it may be instantiated out of view."""
        return self._key(function) not in self._solved().closed

    def constructions(self, cls: FunctionId) -> Sequence[CallSite]:
        """The calls that make an instance of it or of a subclass."""
        return sorted(map(self._site, self._solved().constructions.get(self._key(cls), ())))

    def callees(self, site: CallSite) -> Sequence[Target]:
        """All that it may call, or none if it may also call something out of view."""
        return self._targets(site, if_open=False)

    def possible_callees(self, site: CallSite) -> Sequence[Target]:
        """Those of the project, whatever else it may call."""
        return self._targets(site, if_open=True)

    def digest(self, path: Path) -> str | None:
        """Of its text and of every answer that is about it. None for a file that is not there."""
        if path not in self._digests:
            facts = self._facts(path)
            self._digests[path] = sha256(ascii(facts).encode()).hexdigest()[:32] if any(facts) else None
        return self._digests[path]

    def _facts(self, path: Path) -> list[object]:
        layout = self._laid_out()
        facts: list[object] = [*sorted(layout.submodules(path).items())]
        if not (file := self._files.get(path)):
            return facts
        facts.append([file.text])
        if file.is_code:
            # The analysis reads some syntax that is too new for the index, and may ask for any module.
            facts.append(layout.imports(path) if file.index.flows.words is None else list(self._files))
            for function in (FunctionId(path, *place) for place in file.index.places):
                facts += (
                    self.callers(function),
                    self.constructions(function),
                    self.has_unknown_caller(function),
                )
            for number in range(len(file.index.sites)):
                if found := self._solved().callees.get((path, number)):
                    facts += number, found.is_open, self.possible_callees(self._site((path, number)))
        return facts

    def _targets(self, site: CallSite, *, if_open: bool) -> list[Target]:
        path = site.caller.path
        number = self._files[path].sites.get(site.end, -1) if path in self._files else -1
        found = self._solved().callees.get((path, number))
        if not found or (found.is_open and not if_open):
            return []
        targets = {Target(self._id(key), cls and self._id(cls), direct) for key, cls, direct in found.targets}
        return sorted(targets, key=lambda one: (one.function, one.receiver or (), one.is_direct))

    def _key(self, function: FunctionId) -> Key:
        file = self._files.get(function.path)
        return function.path, file.scopes.get(function[1:], -1) if file else -1

    def _id(self, key: Key) -> FunctionId:
        return FunctionId(key[0], *self._files[key[0]].index.places[key[1]])

    def _site(self, key: Key) -> CallSite:
        scope, row, column = self._files[key[0]].index.sites[key[1]]
        return CallSite(self._id((key[0], scope)), Position(row, column))

    def _laid_out(self) -> Layout:
        if not self._is_current or not self._layout:
            root = Path(os.path.commonpath([path.parent for path in self._files] or [Path("/")]))
            flows = {path: file.index.flows for path, file in self._files.items() if file.is_code}
            metadata = {path: file.text for path, file in self._files.items() if path.name in METADATA}
            if (root, flows, metadata) != self._inputs or not self._layout:
                self._inputs, self._solution = (root, flows, metadata), None
                self._layout = Layout(root, flows, metadata)
            self._is_current = True
        return self._layout

    def _solved(self) -> Solution:
        layout = self._laid_out()
        self._solution = self._solution or solve(layout.files, layout)
        return self._solution
