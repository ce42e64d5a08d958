"""From the text of one module to its findings."""

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from torchlint.engine.candidates import holds_nothing
from torchlint.engine.grounds import Outcome
from torchlint.engine.halving import concerns, has_arithmetic
from torchlint.engine.surveying import findings_of, survey
from torchlint.model.findings import Finding, Position, unreadable
from torchlint.model.options import Options
from torchlint.program.links import FunctionId
from torchlint.program.project import Project
from torchlint.program.reads import TEXT, Reads, aspect
from torchlint.solve.solver import Solver
from torchlint.source.cells import cell_starts, parse_as_python_does, without_broken_cells
from torchlint.source.depth import on_a_deep_stack
from torchlint.source.parsing import Source
from torchlint.source.suppression import Comment

_DIRECTIVE = re.compile(r"(?i:torchlint)|TL\d")


@dataclass(frozen=True)
class Analysis:
    findings: tuple[Finding, ...]
    """Of every rule, in source order, before selection and suppression.

    A lone TL001 if it does not parse. In a notebook, one for each cell that does not, among the others'.
    """
    comments: tuple[Comment, ...]
    """All comments, or none where the text holds neither `torchlint` nor `TL` and a digit."""
    reads: Reads
    """Those that belong to no part."""
    parts: dict[str, Outcome]


def analyse(
    text: str,
    path: Path,
    project: Project,
    options: Options,
    *,
    known: Mapping[str, Outcome] | None = None,
    shortcuts: bool = True,
) -> Analysis:
    """`text` is decoded, without a BOM, with its line ends as saved. `path` is absolute and need not exist.

    `known` holds those parts of an earlier analysis whose reads still stand.
    Without `shortcuts` every function is parsed and every call examined, for the same findings.
    """
    project.focus(path, text)
    of_module = partial(
        _analyse_module, path=path, project=project, options=options, known=known or {}, shortcuts=shortcuts
    )
    return on_a_deep_stack(lambda: _analyse(text, path, of_module))


def _analyse(text: str, path: Path, of_module: Callable[[str], Analysis]) -> Analysis:
    if not cell_starts(path, text):
        return of_module(text)
    # libcst refuses a few forms that Python accepts, and is asked about every cell only when it has.
    for parse in (_parse_quickly, Source):
        parsable, broken = without_broken_cells(text, parse)
        analysis = of_module(parsable)
        if not any(finding.is_unreadable_source for finding in analysis.findings):
            break
    unread = [unreadable(path, cell.message, cell.position) for cell in broken]
    return replace(analysis, findings=tuple(sorted([*analysis.findings, *unread], key=lambda one: one.span)))


def _parse_quickly(cell: str) -> None:
    try:
        parse_as_python_does(cell)
    except SyntaxError:
        Source(cell)


def _analyse_module(
    text: str,
    *,
    path: Path,
    project: Project,
    options: Options,
    known: Mapping[str, Outcome],
    shortcuts: bool,
) -> Analysis:
    has_directives = bool(_DIRECTIVE.search(text))
    is_plain = shortcuts and not has_directives and holds_nothing(project, path)
    if is_plain and not has_arithmetic(project, path):
        return Analysis((), (), set(), {})
    solver = Solver.of(project, options, shortcuts=shortcuts)
    with project.ledger.apart() as reads:
        reads.add(aspect(str(path), TEXT))
        try:
            if is_plain and not concerns(solver, FunctionId(path, 0, 0)):
                return Analysis((), (), reads, {})
            parts = survey(solver.adopt(path, text), solver, known)
        except SyntaxError as error:
            return _unreadable(error, path)
        except RecursionError:
            project.memo.clear()
            limit = "a chain of statements that depend on each other is longer than the limit of about 20,000"
            return _unreadable(SyntaxError(limit), path)
        solver.note(reads)
    comments = tuple(_comments(Source(text, whole=True))) if has_directives else ()
    findings = tuple(sorted(findings_of(parts), key=lambda finding: (finding.span, finding.code)))
    return Analysis(findings, comments, reads, parts)


def _unreadable(error: SyntaxError, path: Path) -> Analysis:
    return Analysis(
        (unreadable(path, error.msg, Position(error.lineno or 1, error.offset or 1)),), (), set(), {}
    )


def _comments(source: Source) -> Iterator[Comment]:
    outline = source.outline
    for comment in outline.comments:
        yield Comment(comment.value, source.lines.span(outline.extent(comment)))
