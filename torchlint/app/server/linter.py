"""Checking the editor's buffers with the command line's own checker. These calls block."""

from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass, replace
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

Checkers = dict[tuple[Path, bool], Checker]
"""By workspace folder, and by whether the settings could be read. Each lists a project only once."""


@dataclass(frozen=True)
class Request:
    document: Document
    folder: Path
    """The workspace folder that holds the file."""
    buffers: Mapping[Path, str]
    """The text of every open file, this one included."""
    overrides: Mapping[str, Any]
    """Settings from the editor, not yet checked."""

    @property
    def path(self) -> Path:
        return self.document.path


@dataclass(frozen=True)
class Answer:
    checked: Checked | None
    """None for a file that the settings exclude."""
    checker: Checker
    stamps: Stamps
    """Of each file that the settings came from or could have, taken before it was read."""
    bad_settings: str | None = None

    @property
    def findings(self) -> Sequence[Finding]:
        return self.checked.findings if self.checked else []


class Linter:
    """The analysis runs in a worker process, so that no text can crash or hang the server."""

    def __init__(self, *, reads_cache: bool) -> None:
        self._pool = Pool(1, timeout=_SECONDS_FOR_A_FILE)
        self._store = Store(self._pool.run, reads=reads_cache)
        self._disk = Disk()

    def warm_up(self) -> None:
        list(self._pool.run([Job(Path("empty.py").absolute(), "\n", Options())], EMPTY))

    def check(self, request: Request, shared: Checkers | None = None) -> Answer:
        """Settings and the list of files are read afresh each time, but once for calls that are `shared`."""
        checkers = {} if shared is None else shared
        stamps = stamp(folder / name for folder in request.path.parents for name in FILE_NAMES)
        try:
            overrides = read_layer(request.overrides, request.folder, "the editor's settings")
            resolver = Resolver(request.folder, [overrides])
            if resolver.excludes(request.path):
                return Answer(None, self._checker(resolver), stamps)
            if baseline := resolver.for_file(request.path).baseline:
                stamps = {**stamps, **stamp([baseline])}
            checker = checkers.setdefault((request.folder, True), self._checker(resolver))
            return Answer(_checked(request, checker), checker, stamps)
        except UserError as error:
            defaults = Resolver(request.folder, only=())
            checker = checkers.setdefault((request.folder, False), self._checker(defaults))
            return Answer(_checked(request, checker), checker, stamps, str(error))

    def check_quickly(self, request: Request, earlier: Answer | None) -> Answer:
        """With the settings and list of files of an earlier answer."""
        if earlier and earlier.checked and stamp(earlier.stamps) == earlier.stamps:
            return replace(earlier, checked=_checked(request, earlier.checker))
        return self.check(request)

    def fix_all(self, request: Request, answer: Answer, cells: Container[int | None]) -> Document | None:
        """The document after all the safe fixes in these cells, if they have any. A module's cell is None."""

        def is_wanted(now: Checked, finding: Finding) -> bool:
            return finding.has_safe_fix and now.document.cell(finding.span.start.row) in cells

        if not answer.checked:
            return None
        [repaired] = repair(answer.checker, [answer.checked], request.buffers, is_wanted)
        return repaired.after.document if repaired.fixed else None

    def faulty_fixes(self, checked: Checked, findings: list[Finding]) -> list[Finding]:
        """Those whose fix fails the check that `--fix` makes of the new text."""
        from torchlint.fixes.verifying import fault  # It loads the parser, which starting is spared.

        return [one for one in findings if fault(checked.document, checked.edits_to_python([one]))]

    def close(self) -> None:
        self._pool.close()

    def _checker(self, resolver: Resolver) -> Checker:
        return Checker(resolver, self._store, self._disk)


def _checked(request: Request, checker: Checker) -> Checked:
    [checked] = checker.check([request.document], request.buffers)
    return checked
