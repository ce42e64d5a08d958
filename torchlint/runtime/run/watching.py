"""What happens at an alarm: `watch` raises an error, and `run` stops the program."""

import os
import sys
from contextlib import AbstractContextManager, ExitStack
from pathlib import Path

from torchlint.runtime.errors import NonFiniteError
from torchlint.runtime.run.alarms import REFUSED, alarmed
from torchlint.runtime.run.incidents import Incident


def raising(save: str | os.PathLike[str] | None) -> AbstractContextManager[None]:
    folder = None if save is None else Path(save).absolute()

    def sound(incident: Incident) -> None:
        error = NonFiniteError(_report(incident, sys.executable, folder))
        error.incident = incident
        raise error

    return alarmed(sound)


class Stopper:
    """Watches from `start` to `finish`. At an alarm it reports, and unwinds the program with `SystemExit`."""

    def __init__(self, linter: str, folder: Path | None) -> None:
        self._linter = linter
        self._folder = folder
        self._watch = ExitStack()
        self.stopped = False

    def start(self) -> None:
        self._watch.enter_context(alarmed(self._sound))

    def finish(self) -> None:
        """With the error that is ending the program, if there is one."""
        self._watch.__exit__(*sys.exc_info())

    def _sound(self, incident: Incident) -> None:
        if self.stopped:
            # The program has swallowed the first exit and trained on.
            _flush()
            os._exit(1)
        self.stopped = True
        _flush()
        if incident.reached.startswith(REFUSED):
            sys.excepthook(*sys.exc_info())
        print(f"torchlint: {_report(incident, self._linter, self._folder)}", file=sys.__stderr__, flush=True)
        raise SystemExit(1)


def _flush() -> None:
    for stream in (sys.stdout, sys.stderr):
        if stream and not stream.closed:
            stream.flush()


def _report(incident: Incident, linter: str, folder: Path | None) -> str:
    report = incident.report(linter)
    if folder is None:
        return report
    try:
        return f"{report}\n\nThe operands are in {incident.save(folder)}"
    except OSError as error:
        return f"{report}\n\nThe operands could not be saved: {error}"
