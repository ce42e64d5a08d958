"""Examining a module part by part, and keeping one finding for each cause."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from torchlint.engine.candidates import Candidates
from torchlint.engine.examining import Examination, Report
from torchlint.engine.grounds import Outcome, places_in
from torchlint.engine.halving import concerns
from torchlint.engine.placing import place
from torchlint.ir.definitions import Definition
from torchlint.ir.modules import Module
from torchlint.model.findings import Confidence, Finding, Position, Span, unreadable
from torchlint.program.parts import FRAME
from torchlint.program.reads import BODY, LAYOUT, aspect
from torchlint.solve.graph.numbering import before
from torchlint.solve.identities import identity
from torchlint.solve.solver import Solver


def survey(module: Module, solver: Solver, known: Mapping[str, Outcome]) -> dict[str, Outcome]:
    """`known` holds the parts of an earlier survey whose reads still stand."""
    candidates = Candidates(module, solver.project, everything=not solver.takes_shortcuts)
    prefix = f"{solver.options.min_confidence}{candidates.signature}"
    parts: dict[str, list[Definition | None]] = defaultdict(list, {prefix + FRAME: [None]})
    for definition in _definitions(module.body.children, candidates, solver):
        parts[prefix + solver.project.part(identity(definition))].append(definition)
    return {
        name: known.get(name) or _outcome(module, definitions, candidates, solver)
        for name, definitions in parts.items()
    }


def findings_of(parts: Mapping[str, Outcome]) -> Iterator[Finding]:
    """Less those that a formula in another part speaks for, as a softmax does for a helper's `exp`."""
    spoken_for: dict[Span, list[tuple[str, Confidence]]] = defaultdict(list)
    found = [(name, finding) for name, part in parts.items() for finding in part.findings]
    for name, finding in found:
        for span in finding.formula:
            spoken_for[span] += [(name, finding.confidence)] * (span != finding.span)
    for name, finding in found:
        if all(other == name or level < finding.confidence for other, level in spoken_for[finding.span]):
            yield finding


def _outcome(
    module: Module, definitions: Sequence[Definition | None], candidates: Candidates, solver: Solver
) -> Outcome:
    with solver.project.ledger.apart() as reads:
        reads.add(aspect(str(module.path), BODY, FRAME))
        examination = Examination(module, solver, candidates)
        shown = [report for one in definitions for report in _within(one, examination, candidates, solver)]
        findings = [place(one.rule, one.hazard, one.node, examination.fix(one)) for one in _distinct(shown)]
        refusals = (module.refusal(one) for one in definitions if one)
        findings += [
            unreadable(module.path, one.msg, Position(one.lineno or 1, 1)) for one in refusals if one
        ]
    reads.update(aspect(str(path), LAYOUT) for path in places_in(findings))
    solver.note(reads)
    return Outcome(findings, reads)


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


def _distinct(shown: Sequence[Report]) -> Iterator[Report]:
    """Those for whose cause no other stands."""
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
        if not repeats and report.confidence > covered.get(term, 0):
            yield report
