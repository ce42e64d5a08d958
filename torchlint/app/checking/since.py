"""`--since`: checking the project as it is and as it was, to keep the findings that the change brought."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from torchlint.app.checking.checker import Checked, Checker
from torchlint.app.checking.discovery import SUFFIXES, project_files
from torchlint.app.checking.history import Base
from torchlint.app.checking.matching import Sighting, newcomers
from torchlint.app.checking.projects import Disk, text_of
from torchlint.app.settings.resolving import Resolver
from torchlint.engine.store import Store
from torchlint.model.errors import UserError
from torchlint.model.findings import Span
from torchlint.source.documents import Document
from torchlint.source.loading import load_document, read_document

_Check = Callable[[Sequence[Document], Mapping[Path, str]], list[Checked]]


class SinceChecker(Checker):
    """Both versions are checked at the same paths and under the present settings, so they share results.

    `earlier` takes the old version's results, which must not displace the present ones from the cache.
    """

    def __init__(self, resolver: Resolver, store: Store, earlier: Store, bases: Sequence[Base]) -> None:
        super().__init__(resolver, store)
        unnarrowed = super().check
        self._comparisons = [_Comparison(resolver, unnarrowed, earlier, base) for base in bases]

    def check(self, documents: Sequence[Document], buffers: Mapping[Path, str]) -> list[Checked]:
        checked = super().check(documents, buffers)
        new = set.intersection(*(one.new(checked, buffers) for one in self._comparisons))
        narrowed = []
        for one in checked:
            kept = [found for found in one.findings if (one.document.path, found.code, found.span) in new]
            known = one.known + len(one.findings) - len(kept)
            narrowed.append(one if one.result.failure else replace(one, findings=kept, known=known))
        return narrowed


class _Comparison:
    """With one commit."""

    def __init__(self, resolver: Resolver, present: _Check, earlier: Store, base: Base) -> None:
        self._resolver = resolver
        self._base = base
        self._present = present
        self._earlier = Checker(resolver, earlier, _DiskAt(base), use_baseline=False)
        self._old_texts = {path: text_of(path, data) for path, data in base.changed.items()}
        self._edited = [path for path in base.changed if _is_source(path) and not resolver.excludes(path)]
        self._now: dict[Path, Checked] = {}
        self._before: dict[Path, Checked] = {}

    def new(self, checked: Sequence[Checked], buffers: Mapping[Path, str]) -> set[tuple[Path, str, Span]]:
        self._now |= _by_path(checked)
        if not (flagged := {one.document.path for one in checked if one.findings}):
            return set()
        wanted = ({*self._edited, *flagged} & self._base.paths) - self._before.keys()
        olds = list(map(self._old_document, sorted(wanted)))
        self._before |= _by_path(self._earlier.check(olds, self._old_texts))
        before = self._old_sightings(buffers)
        if any(one.is_edited for one in before):
            # Code may have gone to any edited or added file, named or not, and moves to only one.
            unseen = [
                path for path in (*self._edited, *self._added) if path not in self._now and path.is_file()
            ]
            self._now |= _by_path(self._present(list(map(read_document, unseen)), buffers))
        return {
            (one.document.path, one.finding.code, one.finding.span)
            for one in newcomers(self._sightings(self._now, buffers), before)
        }

    @cached_property
    def _added(self) -> list[Path]:
        files = project_files(self._base.root, self._resolver, only_packages=False)
        return [
            path
            for path in files
            if _is_source(path) and path not in self._base.paths and self._has_settings(path)
        ]

    def _has_settings(self, path: Path) -> bool:
        """Broken ones are no error in a folder that was not named."""
        try:
            return bool(self._resolver.for_file(path))
        except UserError:
            return False

    def _old_document(self, path: Path) -> Document:
        changed = self._base.changed
        return load_document(path, changed[path]) if path in changed else read_document(path)

    def _old_sightings(self, buffers: Mapping[Path, str]) -> list[Sighting]:
        # What is edited and still cannot be read may hide any hazard.
        sightings = self._sightings(self._before, buffers)
        return [one for one in sightings if not (one.is_edited and one.finding.is_unreadable_source)]

    def _sightings(self, version: Mapping[Path, Checked], buffers: Mapping[Path, str]) -> list[Sighting]:
        """The baseline's findings are among them, so that each takes its own counterpart."""
        return [
            Sighting(
                finding,
                one.document,
                path in self._base.changed or path in buffers or path not in self._base.paths,
            )
            for path, one in sorted(version.items())
            for finding in one.result.findings
            if one.settings.selects(finding)
        ]


class _DiskAt(Disk):
    def __init__(self, base: Base) -> None:
        super().__init__()
        self._base = base

    def holds(self, path: Path) -> bool:
        return path in self._base.paths


def _is_source(path: Path) -> bool:
    return path.name.lower().endswith(SUFFIXES)


def _by_path(checked: Iterable[Checked]) -> dict[Path, Checked]:
    return {one.document.path: one for one in checked}
