"""Checking the editor's buffers with the command line's own checker. These calls block."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from torchlint.app.checking.checker import Checked, Checker
from torchlint.app.checking.projects import Disk
from torchlint.app.checking.repairing import repair
from torchlint.app.server.stamps import Stamps, stamp
from torchlint.app.settings.keys import read_layer
from torchlint.app.settings.resolving import FILE_NAMES, Resolver
from torchlint.engine.jobs import Job
from torchlint.engine.pool import Pool
from torchlint.engine.store import Store
from torchlint.model.errors import UserError
from torchlint.model.findings import Finding
from torchlint.model.options import Options
from torchlint.program.snapshots import EMPTY
from torchlint.source.documents import Document

_SECONDS_FOR_A_FILE = 60


@dataclass(frozen=True)
class Request:
    path: Path
    folder: Path
    """The workspace folder that holds the file."""
    buffers: Mapping[Path, str]
    """The text of every open file, this one included."""
    overrides: Mapping[str, Any]
    """Settings from the editor, not yet checked."""


@dataclass(frozen=True)
class Answer:
    checked: Checked | None
    """None for a file that the settings exclude."""
    checker: Checker
    stamps: Stamps
    """Of each file that the settings came from or could have, taken before it was read."""
    bad_settings: str | None = None


class Linter:
    """The analysis runs in a worker process, so that no text can crash or hang the server."""

    def __init__(self) -> None:
        self._pool = Pool(1, timeout=_SECONDS_FOR_A_FILE)
        self._store = Store(self._pool.run, reads=True)
        self._disk = Disk()

    def warm_up(self) -> None:
        list(self._pool.run([Job(Path("empty.py").absolute(), "\n", Options())], EMPTY))

    def check(self, request: Request) -> Answer:
        """Settings are read afresh each time."""
        stamps = stamp(folder / name for folder in request.path.parents for name in FILE_NAMES)
        try:
            overrides = read_layer(request.overrides, request.folder, "the editor's settings")
            resolver = Resolver(request.folder, [overrides])
            if resolver.excludes(request.path):
                return Answer(None, Checker(resolver, self._store, self._disk), stamps)
            if baseline := resolver.for_file(request.path).baseline:
                stamps = {**stamps, **stamp([baseline])}
            return Answer(*self._check(request, resolver), stamps)
        except UserError as error:
            return Answer(*self._check(request, Resolver(request.folder, only=())), stamps, str(error))

    def fix_all(self, request: Request, answer: Answer) -> Document | None:
        """The document after all its safe fixes, if it has any."""
        if not answer.checked:
            return None
        [repaired] = repair(
            answer.checker, [answer.checked], request.buffers, lambda _, found: found.has_safe_fix
        )
        return repaired.after.document if repaired.fixed else None

    def faulty_fixes(self, checked: Checked, findings: list[Finding]) -> list[Finding]:
        """Those whose fix fails the check that `--fix` makes of the new text."""
        from torchlint.fixes.verifying import fault  # It loads the parser, which starting is spared.

        return [one for one in findings if fault(checked.document, checked.edits_to_python([one]))]

    def close(self) -> None:
        self._pool.close()

    def _check(self, request: Request, resolver: Resolver) -> tuple[Checked, Checker]:
        checker = Checker(resolver, self._store, self._disk)
        [checked] = checker.check([Document(request.path, request.buffers[request.path])], request.buffers)
        return checked, checker
