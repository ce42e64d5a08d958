"""Worker processes, each of which can die without taking another file's result with it.

`ProcessPoolExecutor` does not serve: one death breaks the whole pool and names no job, and its
workers start with the checked project's folder on their import path.
"""

from __future__ import annotations

import pickle
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import Future
from threading import Lock, Thread, Timer

from torchlint.engine.jobs import Request, Result
from torchlint.engine.processes import Process, end, start
from torchlint.program.snapshots import EMPTY, Snapshot

_CHARACTERS_WORTH_A_WORKER = 100_000


class Pool:
    """Workers start when they are first needed. One that passes `timeout` seconds on a job is ended."""

    def __init__(self, size: int, timeout: float | None = None) -> None:
        self._workers = [_Worker(timeout) for _ in range(size)]

    def run(self, jobs: Sequence[Request], snapshot: Snapshot) -> Iterator[Result]:
        """The results in the order of the jobs. One run ends before the next starts."""
        results = [Future[Result]() for _ in jobs]
        worthwhile = 1 + sum(len(job.text) for job in jobs) // _CHARACTERS_WORTH_A_WORKER
        workers = self._workers[:worthwhile]
        shares = _Shares(len(jobs), len(workers))

        def work(number: int) -> None:
            while (at := shares.take(number)) is not None:
                try:
                    results[at].set_result(workers[number].run(jobs[at], snapshot))
                except Exception as error:
                    results[at].set_exception(error)

        for number in range(len(workers)):
            Thread(target=work, args=(number,), daemon=True).start()
        try:
            yield from map(Future.result, results)
        finally:
            shares.drop()

    def close(self) -> None:
        for worker in self._workers:
            worker.close()


class _Shares:
    """Each worker keeps to a stretch of the jobs, as neighbouring files need the same modules and answers."""

    def __init__(self, jobs: int, workers: int) -> None:
        self._left = [range(jobs * at // workers, jobs * (at + 1) // workers) for at in range(workers)]
        self._lock = Lock()

    def take(self, worker: int) -> int | None:
        """One that has finished takes the far half of the longest stretch."""
        with self._lock:
            left = self._left
            if not left[worker]:
                other, longest = max(enumerate(left), key=lambda pair: len(pair[1]))
                left[other], left[worker] = longest[: len(longest) // 2], longest[len(longest) // 2 :]
            taken, left[worker] = left[worker][:1], left[worker][1:]
            return next(iter(taken), None)

    def drop(self) -> None:
        with self._lock:
            self._left = [range(0)] * len(self._left)


class _Worker:
    def __init__(self, timeout: float | None) -> None:
        self._timeout = timeout
        self._process: Process | None = None
        self._snapshot = EMPTY
        self._is_closed = False
        self._lock = Lock()

    def run(self, job: Request, snapshot: Snapshot) -> Result:
        if not (process := self._started()):
            return Result(failure="the run was stopped")
        assert process.stdin and process.stdout
        started, timeout = time.monotonic(), self._timeout
        watchdog = Timer(timeout, process.kill) if timeout else None
        try:
            if watchdog:
                watchdog.start()
            change = None if snapshot is self._snapshot else snapshot.since(self._snapshot)
            pickle.dump((job, change), process.stdin)
            process.stdin.flush()
            self._snapshot = snapshot
            reply: tuple[Result, bool] = pickle.load(process.stdout)
        except (OSError, EOFError, ValueError, pickle.UnpicklingError):
            status = end(process)
            if timeout and time.monotonic() - started >= timeout:
                return Result(failure=f"the analysis was stopped after {timeout:g} seconds")
            return Result(failure=f"the analysis process died with status {status}")
        finally:
            if watchdog:
                watchdog.cancel()
        result, is_spent = reply
        if is_spent:
            end(process)
        return result

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
            if self._process:
                end(self._process)

    def _started(self) -> Process | None:
        with self._lock:
            if self._is_closed:
                return None
            if self._process and self._process.poll() is not None:
                end(self._process)
                self._process = None
            if not self._process:
                self._process = start()
                self._snapshot = EMPTY
            return self._process
