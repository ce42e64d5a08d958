"""Results and indexes that are worked out only when neither memory nor the cache holds a current one."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from torchlint.engine import cache
from torchlint.engine.cache import Kept
from torchlint.engine.jobs import Analyser, Digests, Indexing, Job, Result
from torchlint.model.options import Options
from torchlint.program.snapshots import Snapshot, digest, is_code, is_configuration


class Store:
    """It may outlive any edit. Without `saves` it leaves the cache as it is."""

    def __init__(self, analyser: Analyser, *, reads: bool = False, saves: bool = False) -> None:
        self.may_lag = False
        """Whether a large project may be checked by its call graph from before an edit."""
        self.behind: Snapshot | None = None
        """That of the last results, if they were."""
        self._analyser = analyser
        self._reads = reads
        self._saves = saves
        self._results: dict[tuple[Path, Options], Kept] = {}
        self._known: tuple[str, dict[str, str | None]] = "", {}
        """The digest of all a project's text, and the digests that its workers gave for that."""
        self._indexes: dict[Path, tuple[str, bytes]] = {}
        self._solutions: dict[Path, bytes] = {}
        self._digests: dict[Path, tuple[str, str]] = {}

    def results(self, jobs: Sequence[Job], snapshot: Snapshot, folder: Path) -> list[Result]:
        """The snapshot holds each job's text. `folder` is the cache's."""
        listing = sorted(f"{path}\0{self._digest(path, text)}" for path, text in snapshot.texts.items())
        whole = digest("\0".join([str(snapshot.root), *listing]))
        if self._known[0] != whole or self.behind:
            self.behind = None
            self._known = whole, cache.load_digests(folder, snapshot.root, whole) if self._reads else {}
        known = self._known[1]
        kept = {job: found for job in jobs if (found := self._kept(job, folder))}
        same = {job: one.result for job, one in kept.items() if one.text == self._digest(job.path, job.text)}

        def current() -> dict[Job, Result]:
            return {job: one for job, one in same.items() if one.consulted.items() <= known.items()}

        if len(results := current()) < len(set(jobs)):
            snapshot, now = self._solved(snapshot, same.values(), folder)
            known.update(now)
            results = current()
            pending = [
                replace(job, earlier=kept[job].result) if job in kept else job
                for job in jobs
                if job not in results
            ]
            for job, result in zip(
                pending, self._analyser(pending, snapshot) if pending else (), strict=True
            ):
                results[job] = result
                known.update(result.consulted)
                self._keep(job, result, folder)
            if self._saves:
                cache.store_digests(folder, snapshot.root, whole, known)
        return [results[job] for job in jobs]

    def catch_up(self, snapshot: Snapshot, analyser: Analyser) -> None:
        """Solve for one that is `behind`. Given other workers, it may run beside `results`."""
        [now] = analyser([Digests(frozenset())], replace(snapshot, may_lag=False))
        self._solutions[snapshot.root] = now.encoded or snapshot.solution

    def _solved(
        self, snapshot: Snapshot, results: Iterable[Result], folder: Path
    ) -> tuple[Snapshot, Mapping[str, str | None]]:
        """One worker solves for all, and gives the present digests of what the results consulted."""
        root = snapshot.root
        if root not in self._solutions:
            self._solutions[root] = (self._reads and cache.load_solution(folder, root)) or b""
        snapshot = replace(
            snapshot,
            indexes=self._indexed(snapshot, folder),
            solution=self._solutions[root],
            may_lag=self.may_lag,
        )
        paths = frozenset(path for result in results for path in result.consulted)
        [now] = self._analyser([Digests(paths)], snapshot)
        self.behind = snapshot if now.lags else None
        if now.encoded:
            self._solutions[root] = now.encoded
            if self._saves:
                cache.store_solution(folder, root, now.encoded)
        return replace(snapshot, solution=self._solutions[root]), now.consulted

    def _kept(self, job: Job, folder: Path) -> Kept | None:
        return self._results.get((job.path, job.options)) or (
            cache.load(folder, job) if self._reads else None
        )

    def _keep(self, job: Job, result: Result, folder: Path) -> None:
        if not result.failure:
            kept = self._results[job.path, job.options] = Kept(self._digest(job.path, job.text), result)
            if self._saves:
                cache.store(folder, job, kept)

    def _indexed(self, snapshot: Snapshot, folder: Path) -> dict[Path, bytes]:
        texts = {
            path: text for path, text in snapshot.texts.items() if is_code(path) or is_configuration(path)
        }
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
            self._indexes[request.path] = request.text, result.encoded
            if self._saves and result.encoded:
                cache.store_index(folder, request.path, request.text, result.encoded)
        return {path: self._indexes[path][1] for path in texts}

    def _digest(self, path: Path, text: str) -> str:
        if self._digests.get(path, (None,))[0] != text:
            self._digests[path] = text, digest(text)
        return self._digests[path][1]
