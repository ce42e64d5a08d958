"""All that is worked out about a project's functions, kept from one file's check to the next."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path

from torchlint.ir.definitions import Definition
from torchlint.ir.modules import Module
from torchlint.model.options import Options
from torchlint.program.links import FunctionId
from torchlint.program.project import Project
from torchlint.program.reads import BODY, Reads, aspect, file_of
from torchlint.solve.contexts import Contexts
from torchlint.solve.facts.inference import Inference
from torchlint.solve.fields import Fields
from torchlint.solve.identities import identity
from torchlint.solve.queries import Queries
from torchlint.solve.summaries import Summaries
from torchlint.source.cells import cell_starts, parse_as_python_does, without_broken_cells

_CHARACTERS_KEPT = 6_000_000
_LONGEST_CHAIN = 64
"""How far the facts at the edge of a slice are traced back."""


class Solver:
    """Without `shortcuts` nothing is skipped: the plain path that the tests compare the other with."""

    def __init__(self, project: Project, options: Options, *, shortcuts: bool = True) -> None:
        self.project = project
        self.options = options
        self.configuration = project.configuration
        self.queries = Queries(project.ledger)
        self.summaries = Summaries(self)
        self.fields = Fields(self)
        self.contexts = Contexts(self)
        self.takes_shortcuts = shortcuts
        self._modules: dict[Path, tuple[str | None, Module | None]] = {}
        self._files: dict[str, tuple[str | None, Reads]] = {}
        """The digest of each file that a kept answer may rest on, and the reads of it."""

    @classmethod
    def of(cls, project: Project, options: Options, *, shortcuts: bool = True) -> Solver:
        """The project's own, less whatever rests on a file that has changed since its last use."""
        solver: Solver | None = project.memo.get((options, shortcuts))
        if solver is None or solver.project is not project or solver._size() > _CHARACTERS_KEPT:
            solver = project.memo[options, shortcuts] = cls(project, options, shortcuts=shortcuts)
        if changed := [file for file, (then, _) in solver._files.items() if project.digest(file) != then]:
            solver.queries.forget(set[str]().union(*(solver._files.pop(file)[1] for file in changed)))
        return solver

    def note(self, reads: Reads) -> None:
        """Must follow each use, with all that it read."""
        for read in reads:
            if (file := file_of(read)) not in self._files:
                self._files[file] = self.project.digest(file), set()
            self._files[file][1].add(read)

    def module(self, path: Path) -> Module | None:
        """None for a file that is absent or does not parse."""
        text = self.project.text(path)
        known, earlier = self._modules.get(path, (None, None))
        if text != known:
            self._modules[path] = text, None if text is None else self._parsed(path, text, earlier)
        return self._modules[path][1] if text is not None else None

    def _parsed(self, path: Path, text: str, earlier: Module | None) -> Module | None:
        if cell_starts(path, text):
            text, _ = without_broken_cells(text, parse_as_python_does)
        try:
            return Module(
                path, text, whole=not self.takes_shortcuts, earlier=earlier, on_read=self._noting(path)
            )
        except SyntaxError:
            return None

    def _noting(self, path: Path) -> Callable[[Definition], None]:
        ledger, known = self.project.ledger, dict[Definition, str]()

        def note(definition: Definition) -> None:
            if definition not in known:
                known[definition] = aspect(str(path), BODY, self.project.part(identity(definition)))
            ledger.reads.add(known[definition])

        return note

    def adopt(self, path: Path, text: str) -> Module:
        """The file that is being checked, less any cell that does not parse. Raises SyntaxError."""
        module = self.module(path)
        return (
            module
            if module and module.source.text == text
            else Module(path, text, whole=not self.takes_shortcuts)
        )

    def definition(self, function: FunctionId) -> Definition | None:
        module = self.module(function.path)
        return module.definition_at(function.row, function.column) if module else None

    def inference(self) -> Inference:
        """Each query has its own, as what one knows can depend on the order of its questions."""
        return Inference(self.options, self.configuration, _LONGEST_CHAIN)

    def _size(self) -> int:
        return sum(len(text or "") for text, _ in self._modules.values())
