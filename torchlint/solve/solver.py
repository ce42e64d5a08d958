"""All that is worked out about a project's functions for the check of one file.

No answer is shared with another file's check, so none depends on which files came before.
"""

from pathlib import Path

from torchlint.ir.definitions import Definition
from torchlint.ir.modules import Module
from torchlint.model.options import Options
from torchlint.program.links import FunctionId
from torchlint.program.view import ProjectView
from torchlint.solve.contexts import Contexts
from torchlint.solve.facts.inference import Inference
from torchlint.solve.fields import Fields
from torchlint.solve.graph.evaluation import Workspace
from torchlint.solve.queries import Queries
from torchlint.solve.summaries import Summaries

_LONGEST_CHAIN = 64
"""How far the facts at the edge of a slice are traced back."""


class Solver:
    """Without `shortcuts` nothing is skipped: the plain path that the tests compare the other with."""

    def __init__(self, project: ProjectView, options: Options, *, shortcuts: bool = True) -> None:
        self.project = project
        self.options = options
        self.queries = Queries()
        self.summaries = Summaries(self)
        self.fields = Fields(self)
        self.contexts = Contexts(self)
        self.workspace = Workspace(self)
        self.takes_shortcuts = shortcuts

    def module(self, path: Path) -> Module | None:
        """None for a file that is absent or does not parse."""
        return self.project.module(path, whole=not self.takes_shortcuts)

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
        return Inference(self.options, _LONGEST_CHAIN)
