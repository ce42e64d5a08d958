"""Where the command line's analysis runs."""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from torchlint.engine.jobs import Request, Result
from torchlint.program.snapshots import Snapshot

if TYPE_CHECKING:
    from torchlint.engine.pool import Pool


class OnDemand:
    """A pool that is not even imported until there is a job, as a run from the cache has none."""

    def __init__(self, most_workers: int | None) -> None:
        self._most_workers = most_workers
        self._pool: Pool | None = None

    def __call__(self, requests: Sequence[Request], snapshot: Snapshot) -> Iterable[Result]:
        from torchlint.engine.pool import Pool

        self._pool = self._pool or Pool(self._most_workers or _cores())
        return self._pool.run(requests, snapshot)

    def close(self) -> None:
        if self._pool:
            self._pool.close()


def _cores() -> int:
    # On a cluster's node a job may use only a few of the cores that `cpu_count` counts.
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
