"""Results and indexes that are worked out only when neither memory nor the cache holds a current one."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from torchlint.engine import cache
from torchlint.engine.cache import Kept
from torchlint.engine.jobs import Analyser, Digests, Indexing, Job, Result
from torchlint.model.options import Options
from torchlint.program.snapshots import Snapshot, digest, is_code


class Store:
    """It may outlive any edit. Without `saves` it leaves the cache as it is."""

    def __init__(self, analyser: Analyser, *, reads: bool = False, saves: bool = False) -> None:
        self._analyser = analyser
        self._reads = reads
        self._saves = saves
        self._results: dict[tuple[Path, Options], tuple[str, Kept]] = {}
        self._indexes: dict[Path, tuple[str, bytes]] = {}
        self._digests: dict[Path, tuple[str, str]] = {}

    def results(self, jobs: Sequence[Job], snapshot: Snapshot, folder: Path) -> list[Result]:
        """The snapshot holds each job's text. `folder` is the cache's."""
        listing = sorted(f"{path}\0{self._digest(path, text)}" for path, text in snapshot.texts.items())
        whole = digest("\0".join([str(snapshot.root), *listing]))
        kept = {job: found for job in jobs if (found := self._kept(job, folder))}
        results = {
            job: one.result for job, one in kept.items() if one.whole == whole or not one.result.consulted
        }
        if len(results) < len(set(jobs)):
            snapshot = replace(snapshot, indexes=self._indexed(snapshot, folder))
            doubtful = {job: one.result for job, one in kept.items() if job not in results}
            fresh = self._still_current(doubtful, snapshot)
            pending = [job for job in jobs if job not in results and job not in fresh]
            computed = zip(pending, self._analyser(pending, snapshot), strict=True) if pending else ()
            for pairs in (fresh.items(), computed):
                for job, result in pairs:
                    results[job] = result
                    self._keep(job, Kept(whole, result), folder)
        return [results[job] for job in jobs]

    def _still_current(self, results: Mapping[Job, Result], snapshot: Snapshot) -> dict[Job, Result]:
        """One worker solves the project for all of them."""
        if not results:
            return {}
        paths = frozenset(path for result in results.values() for path in result.consulted)
        [now] = self._analyser([Digests(paths)], snapshot)
        return {job: one for job, one in results.items() if one.consulted.items() <= now.consulted.items()}

    def _kept(self, job: Job, folder: Path) -> Kept | None:
        text, kept = self._results.get((job.path, job.options), (None, None))
        if text == job.text:
            return kept
        return cache.load(folder, job) if self._reads else None

    def _keep(self, job: Job, kept: Kept, folder: Path) -> None:
        if not kept.result.failure:
            self._results[job.path, job.options] = job.text, kept
            if self._saves:
                cache.store(folder, job, kept)

    def _indexed(self, snapshot: Snapshot, folder: Path) -> dict[Path, bytes]:
        texts = {path: text for path, text in snapshot.texts.items() if is_code(path)}
        missing = []
        for path, text in texts.items():
            if self._indexes.get(path, (None,))[0] != text:
                if self._reads and (index := cache.load_index(folder, path, text)):
                    self._indexes[path] = text, index
                else:
                    missing.append(Indexing(path, text))
        for request, result in zip(
            missing, self._analyser(missing, snapshot) if missing else (), strict=True
        ):
            self._indexes[request.path] = request.text, result.index
            if self._saves and result.index:
                cache.store_index(folder, request.path, request.text, result.index)
        return {path: self._indexes[path][1] for path in texts}

    def _digest(self, path: Path, text: str) -> str:
        if self._digests.get(path, (None,))[0] != text:
            self._digests[path] = text, digest(text)
        return self._digests[path][1]
