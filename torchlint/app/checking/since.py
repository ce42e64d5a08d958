"""`--since`: checking the project as it is and as it was, to keep the findings that the change brought."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from torchlint.app.checking.checker import Checked, Checker
from torchlint.app.checking.discovery import SUFFIXES
from torchlint.app.checking.history import Base
from torchlint.app.checking.matching import Sighting, newcomers
from torchlint.app.checking.projects import Disk, text_of
from torchlint.app.settings.resolving import Resolver
from torchlint.engine.store import Store
from torchlint.source.documents import Document
from torchlint.source.loading import load_document, read_document


class SinceChecker(Checker):
    """Both versions are checked at the same paths and under the present settings, so they share results.

    `earlier` takes the old version's results, which must not displace the present ones from the cache.
    """

    def __init__(self, resolver: Resolver, store: Store, earlier: Store, base: Base) -> None:
        super().__init__(resolver, store)
        self._base = base
        self._earlier = Checker(resolver, earlier, _DiskAt(base), use_baseline=False)
        self._old_texts = {path: text_of(path, data) for path, data in base.changed.items()}
        self._edited = [
            path
            for path in base.changed
            if path.name.lower().endswith(SUFFIXES) and not resolver.excludes(path)
        ]
        self._now: dict[Path, Checked] = {}
        self._before: dict[Path, Checked] = {}

    def check(self, documents: Sequence[Document], buffers: Mapping[Path, str]) -> list[Checked]:
        checked = super().check(documents, buffers)
        self._now |= _by_path(checked)
        if not any(one.findings for one in checked):
            return checked
        # Code may have come from any edited file, and was moved only if it is no longer there.
        unseen = [read_document(path) for path in self._edited if path not in self._now and path.is_file()]
        self._now |= _by_path(super().check(unseen, buffers))
        wanted = {*self._edited, *(one.document.path for one in checked if one.findings)}
        olds = map(self._old_document, sorted((wanted & self._base.paths) - self._before.keys()))
        self._before |= _by_path(self._earlier.check(list(olds), self._old_texts))
        new = {
            (one.document.path, one.finding.code, one.finding.span)
            for one in newcomers(self._sightings(self._now, buffers), self._old_sightings(buffers))
        }
        narrowed = []
        for one in checked:
            kept = [found for found in one.findings if (one.document.path, found.code, found.span) in new]
            known = one.known + len(one.findings) - len(kept)
            narrowed.append(one if one.result.failure else replace(one, findings=kept, known=known))
        return narrowed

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
            for path, one in version.items()
            for finding in one.result.findings
            if one.settings.selects(finding)
        ]


class _DiskAt(Disk):
    def __init__(self, base: Base) -> None:
        super().__init__()
        self._base = base

    def holds(self, path: Path) -> bool:
        return path in self._base.paths


def _by_path(checked: Iterable[Checked]) -> dict[Path, Checked]:
    return {one.document.path: one for one in checked}
