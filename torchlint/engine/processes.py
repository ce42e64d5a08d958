"""Starting and ending a worker's process. It imports little, so that one can start before all else."""

import atexit
import subprocess
import sys
from contextlib import suppress

Process = subprocess.Popen[bytes]

# As a script, since `-m` would let the working folder's files stand in for libraries.
_COMMAND = (sys.executable, __file__.removesuffix("processes.py") + "worker.py")
_ahead: list[Process] = []


def start_ahead() -> None:
    """Start the process that the next call of `start` will give."""
    _ahead.append(process := start())
    atexit.register(end, process)


def start() -> Process:
    with suppress(IndexError):
        return _ahead.pop()
    return subprocess.Popen(
        _COMMAND, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
    )


def end(process: Process) -> int:
    process.kill()
    # Leaving the block closes the pipes and waits.
    with suppress(OSError), process:
        pass
    return process.wait()
