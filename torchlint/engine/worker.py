"""The program that a worker process runs: it answers jobs until its input ends."""

import gc
import os
import pickle
import signal
import sys
from contextlib import suppress

_NEW_OBJECTS_BETWEEN_COLLECTIONS = 30_000
_LEAST_OBJECTS_BETWEEN_FULL_COLLECTIONS = 1_300_000
"""About 150 MB."""


class _Collector:
    """Runs between jobs. It seldom looks beyond the new objects, as that visits every kept tree."""

    def __init__(self) -> None:
        gc.disable()
        self._kept = self._survived = 0

    def collect(self) -> None:
        if (new := gc.get_count()[0]) > _NEW_OBJECTS_BETWEEN_COLLECTIONS:
            self._survived += new - gc.collect(0)
        if self._survived > max(_LEAST_OBJECTS_BETWEEN_FULL_COLLECTIONS, self._kept):
            gc.collect()
            self._kept, self._survived = len(gc.get_objects()), 0


def serve() -> None:
    # Ctrl-C reaches every process of the terminal, and the parent deals with it.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    requests, replies = sys.stdin.buffer, sys.stdout.buffer
    sys.stdout = sys.stderr
    collector = _Collector()

    from torchlint.engine.text import answer
    from torchlint.program.project import Project
    from torchlint.program.snapshots import EMPTY

    project, snapshot = Project(), EMPTY
    with suppress(EOFError):
        while True:
            request, change = pickle.load(requests)
            if change:
                project.load(snapshot := change.applied_to(snapshot))
            pickle.dump(answer(request, project), replies)
            replies.flush()
            collector.collect()
    # Freeing the project's graphs one by one would only keep the user waiting.
    os._exit(0)


if __name__ == "__main__":
    serve()
