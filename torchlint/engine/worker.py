"""The program that a worker process runs: it answers jobs until its input ends."""

import gc
import os
import pickle
import signal
import sys
from contextlib import suppress

_OBJECTS_BETWEEN_COLLECTIONS = 1_300_000
"""About 150 MB. Garbage is collected seldom and between jobs, as a collection visits every kept tree."""


def serve() -> None:
    # Ctrl-C reaches every process of the terminal, and the parent deals with it.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    requests, replies = sys.stdin.buffer, sys.stdout.buffer
    sys.stdout = sys.stderr
    gc.disable()
    kept = 0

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
            if gc.get_count()[0] > max(_OBJECTS_BETWEEN_COLLECTIONS, kept):
                gc.collect()
                kept = len(gc.get_objects())
    # Freeing the project's graphs one by one would only keep the user waiting.
    os._exit(0)


if __name__ == "__main__":
    serve()
