"""The files that an analysis may read, and what is known of them together."""

from __future__ import annotations

import marshal
import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from torchlint.program import fingerprints, reads
from torchlint.program.configuration import Configuration, Configured, merged
from torchlint.program.index import Outline
from torchlint.program.indexed import AllFlows, Indexed
from torchlint.program.layout import Layout
from torchlint.program.links import CallSite, FunctionId, Target
from torchlint.program.parts import FRAME
from torchlint.program.reads import BODY, CALLERS, STANDING, TEXT, Ledger, aspect
from torchlint.program.snapshots import METADATA, Snapshot, digest
from torchlint.program.solving import Key, Solution, solve

_ABSENT = "?"
_CHARACTERS_SOLVED_AT_ONCE = 300_000
"""A project of this size takes about a tenth of a second."""


class _Solved(NamedTuple):
    """All that takes every file's flows to work out."""

    solution: Solution
    digests: dict[str, str]
    tests: set[str]
    inputs: bytes
    """A digest of all that it came from."""


class Project:
    """Nothing is indexed or solved until it is asked for, nor again while what it came from stands."""

    def __init__(self, buffers: Mapping[Path, str] | None = None) -> None:
        self.buffers: Mapping[Path, str] = {} if buffers is None else buffers
        """The text of its files, by absolute path. It may change between analyses."""
        self.memo: dict[Any, Any] = {}
        """For the analysis, which itself checks that what it keeps here is current."""
        self.ledger = Ledger()
        self.configuration = Configuration(self._settings, self.ledger)
        self._snapshot: Snapshot | None = None
        self._texts: Mapping[Path, str] = {}
        self._files: dict[Path, Indexed] = {}
        self._layout: Layout | None = None
        self._solution: _Solved | None = None
        self._inputs = b""
        """A digest of all that the layout and the solution come from."""
        self._named: dict[str, Indexed] = {}
        self._code: dict[Path, Indexed] = {}
        self._forget()
        self.focus(None)

    def load(self, snapshot: Snapshot) -> None:
        self.buffers, self._snapshot = snapshot.texts, snapshot
        self._forget()

    def focus(self, path: Path | None, text: str = "") -> None:
        """Until the next call, this file has this text, and the others that of `buffers`."""
        texts = {**self.buffers, path: text} if path else dict(self.buffers)
        if texts != self._texts:
            self._files = {path: self._file(path, text) for path, text in texts.items()}
            self._texts = texts
            self._forget()

    def _forget(self) -> None:
        self._is_current = self._is_settled = False
        self._digests: dict[str, str | None] = {}
        self._merged: Mapping[str, Configured] | None = None
        self._guards: dict[str, str] | None = None

    def _file(self, path: Path, text: str) -> Indexed:
        if path in self._files and self._files[path].text == text:
            return self._files[path]
        known = self._snapshot
        return Indexed(
            path, text, known.indexes.get(path) if known and known.texts.get(path) == text else None
        )

    def text(self, path: Path) -> str | None:
        """The caller reads its frame, and is to note each body that it goes on to read."""
        self._note(str(path), BODY, FRAME)
        return self._texts.get(path)

    def part(self, function: FunctionId) -> str:
        """That of its file in which it lies."""
        file = self._files[function.path]
        return file.index.parts.names[file.scopes.get(function[1:], 0)]

    def cuts(self, path: Path) -> list[int]:
        """While the file's layout stands, a row keeps its distance from the last of these above it."""
        return self._files[path].index.parts.cuts

    def contains(self, path: Path, word: str) -> bool:
        self._note(str(path), reads.WORD, word)
        return word in self._texts.get(path, "")

    def mentions(self, path: Path, *names: str) -> bool:
        """Whether the file's code has a variable or an attribute of one of these names."""
        file = self._files[path]
        for name in names:
            self._note(file.name, reads.NAME, name)
        return not file.outline(0).names.isdisjoint(names)

    def outline(self, function: FunctionId) -> Outline:
        """With the definitions inside it. That of the whole file where the index has no such function."""
        file, part = self._files[function.path], self.part(function)
        self._note(file.name, TEXT if part == FRAME else BODY, part)
        return file.outline(file.scopes.get(function[1:], 0))

    def assigns(self, function: FunctionId, attribute: str) -> bool:
        file = self._files[function.path]
        self._note(file.name, BODY, FRAME)
        return attribute in file.outline(file.scopes.get(function[1:], 0)).assigned

    def aliases(self, path: Path) -> Sequence[tuple[str, str]]:
        self._note(str(path), TEXT)
        return self._files[path].index.aliases

    def find_module(self, importer: Path, level: int, parts: Sequence[str]) -> Path | None:
        """For a namespace package, its absent `__init__.py`."""
        self._note(str(importer), BODY, FRAME)
        return self._laid_out().find(importer, level, ".".join(parts))

    def callers(self, function: FunctionId) -> Sequence[CallSite]:
        """Tests aside. `model(x)` is a call of `forward`, and `Class(...)` one of `__init__`."""
        return self._sites(self._graph().callers.get(self._key(function, CALLERS), ()))

    def constructions(self, cls: FunctionId) -> Sequence[CallSite]:
        """The calls that make an instance of it or of a subclass."""
        return self._sites(self._graph().constructions.get(self._key(cls, CALLERS), ()))

    def callees(self, site: CallSite) -> Sequence[Target]:
        """All that it may call, or none if it may also call something out of view."""
        return self._targets(site, if_open=False)

    def possible_callees(self, site: CallSite) -> Sequence[Target]:
        """Those of the project, whatever else it may call."""
        return self._targets(site, if_open=True)

    def has_unknown_caller(self, function: FunctionId) -> bool:
        """Of a class, whether it may be instantiated out of view."""
        return self._key(function, STANDING) not in self._graph().closed

    def is_idle(self, function: FunctionId) -> bool:
        """Whether the project is a training program that never runs it."""
        return self._key(function, STANDING) in self._graph().idle

    def is_running(self, function: FunctionId) -> bool:
        """Whether the project's scripts train a model, and may run it."""
        return self._key(function, STANDING) in self._graph().running

    def is_exported(self, function: FunctionId) -> bool:
        """Whether they run it, and an installable package offers it to others too."""
        return self._key(function, STANDING) in self._graph().exported

    def is_halved(self, cls: FunctionId) -> bool:
        """Whether an instance of it, or of a subclass, is built in float16 or cast to it."""
        return self._key(cls, STANDING) in self._graph().halved

    def may_run_in_half(self, function: FunctionId, *, or_inside: bool = False) -> bool:
        """Whether it mentions half precision, or may be called from code that does."""
        if not or_inside:
            return self._key(function, STANDING) in self._graph().in_half
        file = self._files[function.path]
        numbers = file.scopes_within(file.scopes.get(function[1:], 0))
        return any(self._key_of(file, number, STANDING) in self._graph().in_half for number in numbers)

    def supports_half(self, path: Path) -> bool:
        """Whether it is of an installable package that mentions half precision."""
        self._note(str(path), BODY, FRAME)
        return str(path) in self._graph().supporting_half

    def guards_elsewhere(self, form: str) -> str | None:
        """The name of a file that guards an operation of this form."""
        self.ledger.reads.add(read := reads.GUARD + digest(form))
        return self._guarded().get(read)

    def digest(self, read: str) -> str | None:
        """Of what the read gives now. None for what is not there."""
        if read not in self._digests:
            self._digests[read] = self._digest(read)
        return self._digests[read]

    def solution(self) -> bytes:
        """For `Snapshot.solution`, so that no other process need solve. Empty if the snapshot has it."""
        solution, digests, tests, inputs = self._solved()
        if inputs != self._inputs or (self._snapshot and self._snapshot.solution.startswith(inputs)):
            return b""
        return self._inputs + b"\n" + marshal.dumps((tuple(solution), digests, tests))

    @property
    def lags(self) -> bool:
        """Whether its answers come from the call graph as it was before an edit."""
        return self._solved().inputs != self._inputs

    def _note(self, file: str, kind: str, subject: str = "") -> None:
        self.ledger.reads.add(aspect(file, kind, subject))

    def _digest(self, read: str) -> str | None:
        if read.startswith(reads.GUARD):
            return self._guarded().get(read)
        if read.startswith(reads.SETTING):
            name = read.removeprefix(reads.SETTING)
            found = self._settings().get(name) if name else bool(self._settings())
            return digest(ascii(found)) if found else None
        layout, (name, _, asked) = self._laid_out(), read.partition("\0")
        if not (file := self._named.get(name)):
            inside = layout.submodules(Path(name))
            return digest(ascii(sorted(inside.items()))) if inside else None
        if asked and file.is_code:
            return fingerprints.of_aspect(asked, file, self._graph(), layout)
        return digest(file.digest + self._solved().digests.get(name, ""))

    def _settings(self) -> Mapping[str, Configured]:
        if self._merged is None:
            tests = self._solved().tests
            files = sorted(self._named.values(), key=lambda file: not file.is_code)
            self._merged = merged(
                (file.path, file.head.settings)
                for file in files
                if file.is_indexed and file.name not in tests
            )
        return self._merged

    def _guarded(self) -> dict[str, str]:
        if self._guards is None:
            self._laid_out()
            self._guards = {
                reads.GUARD + digest(form): file.path.name
                for file in reversed(self._named.values())
                if file.is_code
                for form in file.head.guarded
            }
        return self._guards

    def _targets(self, site: CallSite, *, if_open: bool) -> list[Target]:
        path, _ = self._key(site.caller, BODY)
        file = self._files.get(site.caller.path)
        name = file.sites.get(site.end, _ABSENT) if file else _ABSENT
        found, is_open = self._graph().callees.get((path, name), ([], True))
        if is_open and not if_open:
            return []
        targets = {
            Target(self._id(key), cls and self._id(cls), direct)
            for key, cls, direct in found
            if self._is_there(key) and self._is_there(cls or key)
        }
        return sorted(targets, key=lambda one: (one.function, one.receiver or (), one.is_direct))

    def _key(self, function: FunctionId, read: str) -> Key:
        file = self._files.get(function.path)
        if file and (number := file.scopes.get(function[1:])) is not None:
            return self._key_of(file, number, read)
        self.ledger.reads.add(str(function.path))
        return str(function.path), _ABSENT

    def _key_of(self, file: Indexed, scope: int, read: str) -> Key:
        self._note(file.name, read, file.index.parts.names[scope])
        return file.name, file.names.scopes[scope]

    def _id(self, key: Key) -> FunctionId:
        return self._named[key[0]].functions[key[1]]

    def _sites(self, keys: Iterable[Key]) -> list[CallSite]:
        return sorted(self._named[path].calls[name] for path, name in keys if self._is_there((path, name)))

    def _is_there(self, key: Key) -> bool:
        """A call graph that lags may name what an edit has removed."""
        file = self._named[key[0]]
        if not (found := key[1] in file.functions or key[1] in file.calls):
            self._note(file.name, TEXT)
        return found

    def _laid_out(self) -> Layout:
        if not self._is_current or not self._layout:
            files = sorted(self._files.values(), key=lambda file: file.path.parts)
            self._named = {file.name: file for file in files}
            self._code.clear()
            self._code.update((file.path, file) for file in files if file.is_code)
            metadata = {file.path: file.text for file in files if file.path.name in METADATA}
            root = self._snapshot.root if self._snapshot else _folder_of_all(self._files)
            digests = [(file.name, file.head.digest) for file in self._code.values()]
            inputs = digest(ascii((root, digests, metadata))).encode()
            if inputs != self._inputs or not self._layout:
                self._inputs = inputs
                self._layout = Layout(root, AllFlows(self._code), metadata)
            self._is_current = True
        return self._layout

    def _graph(self) -> Solution:
        return self._solved().solution

    def _solved(self) -> _Solved:
        layout = self._laid_out()
        if self._solution and (self._is_settled or self._solution.inputs == self._inputs):
            return self._solution
        inputs, _, stored = (self._snapshot.solution if self._snapshot else b"").partition(b"\n")
        if stored and (inputs == self._inputs or (not self._solution and self._may_lag())):
            fields, digests, tests = marshal.loads(stored)
            self._solution = _Solved(Solution(*fields), digests, tests, inputs)
        if not self._solution or not (self._solution.inputs == self._inputs or self._serves(self._solution)):
            found = solve(layout.files, layout)
            tests = set(map(str, layout.tests))
            self._solution = _Solved(found, fingerprints.of_files(found, layout), tests, self._inputs)
        self._is_settled = True
        return self._solution

    def _may_lag(self) -> bool:
        is_allowed = self._snapshot is not None and self._snapshot.may_lag
        return is_allowed and sum(len(file.text) for file in self._code.values()) > _CHARACTERS_SOLVED_AT_ONCE

    def _serves(self, earlier: _Solved) -> bool:
        return self._may_lag() and earlier.digests.keys() == {file.name for file in self._code.values()}


def _folder_of_all(paths: Iterable[Path]) -> Path:
    return Path(os.path.commonpath([path.parent for path in paths] or [Path("/")]))
