"""The files that an analysis may read, and what is known of them together."""

from __future__ import annotations

import marshal
import os
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from torchlint.model.findings import Position
from torchlint.program.configuration import Configuration, merged
from torchlint.program.index import Index, Outline, decoded
from torchlint.program.indexing import build_index, unparsed
from torchlint.program.layout import Layout
from torchlint.program.links import CallSite, FunctionId, Target
from torchlint.program.snapshots import METADATA, Snapshot, digest, is_code, is_configuration
from torchlint.program.solving import Key, Solution, solve

CONFIGURED = Path("<configuration>")
_GUARDED = Path("<guarded>")
"""They stand among the paths that an answer has read, for what is gathered from all the files."""


class _File:
    """One text of one file."""

    def __init__(self, path: Path, text: str, encoded: bytes | None) -> None:
        self.path = path
        self.text = text
        self.is_code = is_code(path)
        self.is_indexed = self.is_code or is_configuration(path)
        self._encoded = encoded
        self._outlines: dict[int, Outline] = {}

    @cached_property
    def index(self) -> Index:
        if self._encoded is None:
            return build_index(self.path, self.text)
        return decoded(self._encoded) if self._encoded else unparsed(self.text)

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

    def scopes_within(self, number: int) -> list[int]:
        numbers = [number]
        for one in numbers:
            numbers += self._children.get(one, ())
        return numbers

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
        self.memo: dict[Any, Any] = {}
        """For the analysis, which itself checks that what it keeps here is current."""
        self._snapshot: Snapshot | None = None
        self._texts: Mapping[Path, str] = {}
        self._files: dict[Path, _File] = {}
        self._layout: Layout | None = None
        self._solution: Solution | None = None
        self._inputs = b""
        """A digest of all that the layout and the solution come from."""
        self._named: dict[str, _File] = {}
        self._is_current = False
        self._digests: dict[Path, str | None] = {}
        self._gathered: dict[Path, Any] = {}
        self.focus(None)

    def load(self, snapshot: Snapshot) -> None:
        self.buffers, self._snapshot = snapshot.texts, snapshot
        self._is_current, self._digests, self._gathered = False, {}, {}

    def focus(self, path: Path | None, text: str = "") -> None:
        """Until the next call, this file has this text, and the others that of `buffers`."""
        texts = {**self.buffers, path: text} if path else dict(self.buffers)
        if texts != self._texts:
            self._files = {path: self._file(path, text) for path, text in texts.items()}
            self._texts, self._is_current, self._digests, self._gathered = texts, False, {}, {}

    def _file(self, path: Path, text: str) -> _File:
        if path in self._files and self._files[path].text == text:
            return self._files[path]
        known = self._snapshot
        return _File(path, text, known.indexes.get(path) if known and known.texts.get(path) == text else None)

    def text(self, path: Path) -> str | None:
        return self._texts.get(path)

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

    def is_idle(self, function: FunctionId) -> bool:
        """Whether the project is a training program that never runs it."""
        return self._key(function) in self._solved().idle

    def is_running(self, function: FunctionId) -> bool:
        """Whether the project's scripts train a model, and may run it."""
        return self._key(function) in self._solved().running

    def is_exported(self, function: FunctionId) -> bool:
        """Whether they run it, and an installable package offers it to others too."""
        return self._key(function) in self._solved().exported

    def is_halved(self, cls: FunctionId) -> bool:
        """Whether an instance of it, or of a subclass, is built in float16 or cast to it."""
        return self._key(cls) in self._solved().halved

    def may_run_in_half(self, function: FunctionId, *, or_inside: bool = False) -> bool:
        """Whether it mentions half precision, or may be called from code that does."""
        path, number = self._key(function)
        numbers = self._files[function.path].scopes_within(number) if or_inside else [number]
        return any((path, one) in self._solved().in_half for one in numbers)

    def supports_half(self, path: Path) -> bool:
        """Whether it is of an installable package that mentions half precision."""
        return str(path) in self._solved().supporting_half

    @property
    def configuration(self) -> Configuration:
        """An answer that rests on it has read `CONFIGURED`."""
        if CONFIGURED not in self._gathered:
            files = sorted(self._files.items(), key=lambda item: (not item[1].is_code, item[0].parts))
            settings = ((path, file.index.settings) for path, file in files if file.is_indexed)
            self._gathered[CONFIGURED] = merged(
                one for one in settings if one[0] not in self._laid_out().tests
            )
        configuration: Configuration = self._gathered[CONFIGURED]
        return configuration

    def guards_elsewhere(self, reads: set[Path], form: str) -> str | None:
        """The name of a file that guards an operation of this form."""
        reads.add(key := _GUARDED / digest(form))
        return self._guarded().get(key)

    def _guarded(self) -> dict[Path, str]:
        if _GUARDED not in self._gathered:
            files = sorted(self._files.items(), key=lambda item: item[0].parts, reverse=True)
            self._gathered[_GUARDED] = {
                _GUARDED / digest(form): path.name
                for path, file in files
                if file.is_code
                for form in file.index.guarded
            }
        guarded: dict[Path, str] = self._gathered[_GUARDED]
        return guarded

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
            self._digests[path] = digest(ascii(facts)) if any(facts) else None
        return self._digests[path]

    def solution(self) -> bytes:
        """For `Snapshot.solution`, so that no other process need solve. Empty if the snapshot has it."""
        self._laid_out()
        if self._snapshot and self._snapshot.solution.startswith(self._inputs):
            return b""
        return self._inputs + b"\n" + marshal.dumps(tuple(self._solved()))

    def _facts(self, path: Path) -> list[object]:
        if path == CONFIGURED:
            return [self.configuration]
        if path.parent == _GUARDED:
            return [self._guarded().get(path)]
        layout = self._laid_out()
        facts: list[object] = [*sorted(layout.submodules(path).items())]
        if not (file := self._files.get(path)):
            return facts
        facts.append([file.text])
        if file.is_code:
            facts.append(self.supports_half(path))
            # The analysis reads some syntax that is too new for the index, and may ask for any module.
            facts.append(layout.imports(path) if file.index.flows.words is None else list(layout.files))
            for function in (FunctionId(path, *place) for place in file.index.places):
                facts += (
                    self.callers(function),
                    self.constructions(function),
                    self.has_unknown_caller(function),
                    self.is_idle(function),
                    self.is_running(function),
                    self.is_exported(function),
                    self.is_halved(function),
                    self.may_run_in_half(function),
                )
            for number in range(len(file.index.sites)):
                if found := self._solved().callees.get((str(path), number)):
                    facts += number, found[1], self.possible_callees(self._site((str(path), number)))
        return facts

    def _targets(self, site: CallSite, *, if_open: bool) -> list[Target]:
        path = site.caller.path
        number = self._files[path].sites.get(site.end, -1) if path in self._files else -1
        found, is_open = self._solved().callees.get((str(path), number), ([], True))
        if is_open and not if_open:
            return []
        targets = {Target(self._id(key), cls and self._id(cls), direct) for key, cls, direct in found}
        return sorted(targets, key=lambda one: (one.function, one.receiver or (), one.is_direct))

    def _key(self, function: FunctionId) -> Key:
        file = self._files.get(function.path)
        return str(function.path), file.scopes.get(function[1:], -1) if file else -1

    def _id(self, key: Key) -> FunctionId:
        file = self._named[key[0]]
        return FunctionId(file.path, *file.index.places[key[1]])

    def _site(self, key: Key) -> CallSite:
        scope, row, column = self._named[key[0]].index.sites[key[1]]
        return CallSite(self._id((key[0], scope)), Position(row, column))

    def _laid_out(self) -> Layout:
        if not self._is_current or not self._layout:
            files = sorted(self._files.items(), key=lambda item: item[0].parts)
            flows = {path: file.index.flows for path, file in files if file.is_code}
            metadata = {path: file.text for path, file in files if path.name in METADATA}
            root = self._snapshot.root if self._snapshot else _folder_of_all(self._files)
            digests = [(str(path), file.index.digest) for path, file in files if file.is_code]
            self._named = {str(path): file for path, file in files}
            if (
                inputs := digest(ascii((root, digests, metadata))).encode()
            ) != self._inputs or not self._layout:
                self._inputs, self._solution = inputs, None
                self._layout = Layout(root, flows, metadata)
            self._is_current = True
        return self._layout

    def _solved(self) -> Solution:
        layout = self._laid_out()
        if self._solution is None:
            inputs, _, stored = (self._snapshot.solution if self._snapshot else b"").partition(b"\n")
            is_current = inputs == self._inputs
            self._solution = Solution(*marshal.loads(stored)) if is_current else solve(layout.files, layout)
        return self._solution


def _folder_of_all(paths: Iterable[Path]) -> Path:
    return Path(os.path.commonpath([path.parent for path in paths] or [Path("/")]))
