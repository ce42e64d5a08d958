"""A project's files at one moment, and what is worked out once for all of them."""

from __future__ import annotations

import os
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path

from torchlint.program.index import Flows
from torchlint.program.indexed import Indexed
from torchlint.program.layout import Importer, Layout
from torchlint.program.scopes import Scope, Scopes
from torchlint.program.snapshots import METADATA, digest, is_code, is_configuration
from torchlint.program.solving import CallGraph, solve

TEXT, SCOPE, IMPORT = "text", "scope", "import"
"""The kinds of dependency. Each is a plain string, whose digest any process can take."""


def dependency(kind: str, *subject: object) -> str:
    return "\0".join(map(str, (kind, *subject)))


class Project:
    """`texts` are by absolute path. It takes over from an `earlier` one all that still holds."""

    def __init__(
        self, texts: Mapping[Path, str], root: Path | None = None, earlier: Project | None = None
    ) -> None:
        self.texts = texts
        self._root = root
        known = earlier.files if earlier else {}
        self.files: dict[Path, Indexed] = {
            path: file if (file := known.get(path)) and file.text == text else Indexed(path, text, file)
            for path, text in texts.items()
            if path in known or is_code(path)
        }
        self._digests: dict[str, str | None] = {}
        self._layout: Layout | None = earlier._layout if earlier else None
        self._solved: tuple[Scope, Layout, list[object], CallGraph] | None = (
            earlier._solved if earlier else None
        )

    def with_text(self, path: Path, text: str) -> Project:
        return self if self.texts.get(path) == text else Project({**self.texts, path: text}, self._root, self)

    @cached_property
    def layout(self) -> Layout:
        root = self._root or Path(os.path.commonpath([path.parent for path in self.texts] or [Path("/")]))
        metadata = {path: text for path, text in self.texts.items() if path.name in METADATA}
        last = self._layout
        if not last or (last.root, last.metadata, last.files) != (root, metadata, frozenset(self.files)):
            last = self._layout = Layout(root, self.files, metadata)
        return last

    @cached_property
    def scopes(self) -> Scopes:
        configuration = [text for path, text in self.texts.items() if is_configuration(path)]
        return Scopes(self.files, configuration, self.layout)

    def call_graph(self, scope: Scope) -> CallGraph:
        """The last is kept: a small project has only one, and it outlasts edits that move no object."""
        files: list[tuple[Flows, Importer]] = [
            (self.files[one.path].index.flows, self.files[one.path].importer) for one in scope
        ]
        if not self._solved or self._solved[:3] != (scope, self.layout, files):
            self._solved = scope, self.layout, [*files], solve(scope, files, self.layout)
        return self._solved[3]

    def digest(self, key: str) -> str | None:
        """Of what a dependency gives now. None for what is not there."""
        if key not in self._digests:
            self._digests[key] = self._digest(*key.split("\0"))
        return self._digests[key]

    def _digest(self, kind: str, name: str, *imported: str) -> str | None:
        path = Path(name)
        if kind == IMPORT:
            extends_path, level, dotted = imported
            found = self.layout.find(Importer(path, extends_path == "True"), int(level), dotted)
            return str(found) if found else None
        if path not in self.files:
            return None
        return self.files[path].digest if kind == TEXT else self._digest_of(self.scopes.of(path))

    def _digest_of(self, scope: Scope) -> str:
        members = [
            (*one[:3], sorted(one.named), self.files[one.path].digest, self.scopes.imported(one.path))
            for one in scope
        ]
        return digest(ascii(members))
