"""The process that runs the user's code, seen from outside: it may hang or die at any moment."""

import os
import pickle
import signal
import subprocess
import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import Any

from torchlint.runtime.confirm.bench.requests import Session
from torchlint.runtime.interpreters import launching

# Scripted and compiled functions hide their operations, so the worker runs them as plain Python.
EAGER = {"PYTORCH_JIT": "0", "TORCHDYNAMO_DISABLE": "1"}
_LAST_WORDS = 2000


class WorkerLost(Exception):
    """The message says how."""


class Worker:
    def __init__(self, python: str, session: Session) -> None:
        self._log = session.scratch / "worker.log"
        folder = session.scratch / "work"
        folder.mkdir(exist_ok=True)
        # A relative entry would be looked for in the scratch folder.
        entries = [
            str(session.home / entry) for entry in os.environ.get("PYTHONPATH", "").split(os.pathsep) if entry
        ]
        environment = (
            os.environ | EAGER | {"PYTHONPATH": os.pathsep.join(entries), "PYTHONDONTWRITEBYTECODE": "1"}
        )
        with self._log.open("wb") as log:
            self._process = subprocess.Popen(
                launching(python, "confirm.serving"),
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                cwd=folder,
                env=environment,
                start_new_session=True,
            )
        self._replies: SimpleQueue[tuple[str, Any] | None] = SimpleQueue()
        threading.Thread(target=self._listen, daemon=True).start()

    def ask(self, request: object, timeout: float) -> Iterator[tuple[str, Any]]:
        """The replies, each a kind and a value. Raises WorkerLost unless they end in time."""
        assert self._process.stdin
        with suppress(BrokenPipeError):
            pickle.dump(request, self._process.stdin)
            self._process.stdin.flush()
        deadline = time.monotonic() + timeout
        while True:
            try:
                reply = self._replies.get(timeout=max(0, deadline - time.monotonic()))
            except Empty:
                raise WorkerLost(f"it did not finish in {timeout:g} s (--timeout)") from None
            if reply is None:
                raise WorkerLost(self._how_it_died())
            if reply[0] == "done":
                return
            yield reply

    def close(self) -> None:
        """Also ends whatever the user's code has started."""
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self._process.pid, signal.SIGKILL)
        self._process.wait()
        assert self._process.stdin
        with suppress(BrokenPipeError):
            self._process.stdin.close()

    def _listen(self) -> None:
        assert self._process.stdout
        with self._process.stdout as pipe:
            # Any bytes at all may come from a process that is dying.
            with suppress(Exception):
                while pipe.peek(1).startswith(pickle.PROTO):  # type: ignore[attr-defined]
                    self._replies.put(pickle.load(pipe))
            self._replies.put(None)

    def _how_it_died(self) -> str:
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(5)
        self.close()
        status = self._process.returncode
        how = f"was killed ({signal.strsignal(-status)})" if status < 0 else f"exited with status {status}"
        said = self._log.read_bytes()[-_LAST_WORDS:].decode(errors="replace").strip().rpartition("\n")[2]
        return (
            said.removeprefix("error: ")
            if said.startswith("error: ")
            else f"the process {how}{said and ': '}{said}"
        )
