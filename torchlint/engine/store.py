"""Results that are worked out only when neither memory nor the cache holds a current one."""

from collections.abc import Sequence
from pathlib import Path

from torchlint.engine import cache
from torchlint.engine.cache import Kept
from torchlint.engine.jobs import Analyser, Digests, Job, Result
from torchlint.model.options import Options
from torchlint.program.snapshots import Snapshot, digest


class Store:
    """It may outlive any edit. Without `saves` it leaves the cache as it is."""

    def __init__(self, analyser: Analyser, *, reads: bool = False, saves: bool = False) -> None:
        self.analyser = analyser
        self._reads = reads
        self._saves = saves
        self._results: dict[tuple[Path, Options], Kept] = {}
        self._known: tuple[str, dict[str, str | None]] = "", {}
        """The digest of all a project's text, and the digests that its workers gave for that."""
        self._digests: dict[Path, tuple[str, str]] = {}

    def results(self, jobs: Sequence[Job], snapshot: Snapshot, folder: Path) -> list[Result]:
        """The snapshot holds each job's text. `folder` is the cache's."""
        listing = sorted(f"{path}\0{self._digest(path, text)}" for path, text in snapshot.texts.items())
        whole = digest("\0".join([str(snapshot.root), *listing]))
        if self._known[0] != whole:
            self._known = whole, cache.load_digests(folder, snapshot.root, whole) if self._reads else {}
        known = self._known[1]
        kept = {job: result for job in jobs if (result := self._kept(job, folder))}
        if unsure := frozenset(key for result in kept.values() for key in result.consulted.keys() - known):
            [now] = self.analyser([Digests(unsure)], snapshot)
            known.update(now.consulted)
        results = {job: result for job, result in kept.items() if result.consulted.items() <= known.items()}
        pending = [job for job in jobs if job not in results]
        for job, result in zip(pending, self.analyser(pending, snapshot) if pending else (), strict=True):
            results[job] = result
            known.update(result.consulted)
            self._keep(job, result, folder)
        if self._saves and (unsure or pending):
            cache.store_digests(folder, snapshot.root, whole, known)
        return [results[job] for job in jobs]

    def _kept(self, job: Job, folder: Path) -> Result | None:
        """For the job's own text."""
        kept = self._results.get((job.path, job.options)) or (self._reads and cache.load(folder, job))
        return kept.result if kept and kept.text == self._digest(job.path, job.text) else None

    def _keep(self, job: Job, result: Result, folder: Path) -> None:
        if not result.failure:
            kept = self._results[job.path, job.options] = Kept(self._digest(job.path, job.text), result)
            if self._saves:
                cache.store(folder, job, kept)

    def _digest(self, path: Path, text: str) -> str:
        if self._digests.get(path, (None,))[0] != text:
            self._digests[path] = text, digest(text)
        return self._digests[path][1]
