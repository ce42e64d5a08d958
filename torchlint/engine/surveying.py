"""Examining a module part by part, and keeping one finding for each cause."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from torchlint.engine.candidates import Candidates
from torchlint.engine.examining import Examination, Report
from torchlint.engine.halving import concerns
from torchlint.engine.placing import place
from torchlint.ir.definitions import Definition
from torchlint.ir.modules import Module
from torchlint.model.findings import Finding
from torchlint.program.parts import FRAME
from torchlint.program.reads import Reads
from torchlint.solve.graph.numbering import before
from torchlint.solve.identities import identity
from torchlint.solve.solver import Solver


class Survey(NamedTuple):
    findings: list[Finding]
    quiet: dict[str, Reads]
    """The parts that gave nothing, with what each read. The reads of the others go to the ledger."""


def survey(module: Module, solver: Solver, known: Mapping[str, Reads], *, shortcuts: bool) -> Survey:
    """`known` holds the parts that were quiet before, and whose reads still stand."""
    project, candidates = solver.project, Candidates(module, solver.project, everything=not shortcuts)
    parts: dict[str, list[Definition | None]] = defaultdict(list, {FRAME: [None]})
    for definition in _definitions(module.body.children, candidates, solver):
        parts[project.part(identity(definition))].append(definition)
    shown: list[tuple[Report, Examination]] = []
    quiet = {}
    for part, definitions in parts.items():
        if (name := f"{candidates.signature}{part}") in known:
            quiet[name] = known[name]
            continue
        with project.ledger.apart() as reads:
            examination = Examination(module, solver, candidates)
            found = [
                report for one in definitions for report in _within(one, examination, candidates, solver)
            ]
        shown += [(report, examination) for report in found]
        solver.note(reads)
        if found or examination.has_read_syntax:
            project.ledger.reads |= reads
        else:
            quiet[name] = reads
    wanted = _distinct([report for report, _ in shown])
    findings = [
        place(report.rule, report.hazard, report.node, examination.fix(report))
        for (report, examination), is_wanted in zip(shown, wanted, strict=True)
        if is_wanted
    ]
    return Survey(findings, quiet)


def _may_hold_any(definition: Definition, candidates: Candidates, solver: Solver) -> bool:
    return candidates.may_be_in(definition) or concerns(solver, identity(definition))


def _definitions(
    children: Sequence[Definition], candidates: Candidates, solver: Solver
) -> Iterator[Definition]:
    """Classes, and the functions that lie in no other. None of the functions is lowered."""
    for definition in children:
        if _may_hold_any(definition, candidates, solver):
            yield definition
            yield from _definitions(
                definition.body.children if definition.is_class else (), candidates, solver
            )


def _within(
    definition: Definition | None, examination: Examination, candidates: Candidates, solver: Solver
) -> Iterator[Report]:
    pending = [definition]
    while pending:
        yield from examination.reports(one := pending.pop())
        if one and not (one is definition and one.is_class):
            pending += (
                child for child in one.body.children[::-1] if _may_hold_any(child, candidates, solver)
            )


def _distinct(shown: Sequence[Report]) -> Iterator[bool]:
    """For each report, whether no other stands for its cause."""
    covered = {
        node.site.term: report.confidence
        for report in sorted(shown, key=lambda report: report.confidence)
        for node in report.hazard.covers
        if node.site.term is not report.node.site.term
    }
    roots = {report.node.site.term: report.confidence for report in shown if report.node.op == "pow"}
    for report in shown:
        term = report.node.site.term
        # In `1 / x.sqrt()` under a `where`, mending the root mends the division.
        is_gradient = report.node.op == "div" and report.rule.name == "where-gradient"
        inner = before(report.node.operands[-1]).site.term if is_gradient else term
        repeats = (
            inner is not term
            and inner.statement is term.statement
            and roots.get(inner, 0) >= report.confidence
        )
        yield not repeats and report.confidence > covered.get(term, 0)
