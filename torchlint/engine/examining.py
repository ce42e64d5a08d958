"""Running the rules over the functions of one part of a module, alone and in each caller's context."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import cache, partial
from typing import NamedTuple

from torchlint.engine.candidates import Candidates
from torchlint.engine.catalogue import all_rules
from torchlint.engine.halving import Halving, View, concerns
from torchlint.engine.placing import fix_for
from torchlint.engine.standing import in_program
from torchlint.explain.evidence import Evidence
from torchlint.explain.signs import Sign
from torchlint.explain.surroundings import surrounded
from torchlint.fixes.hazard import Hazard
from torchlint.ir.definitions import Definition
from torchlint.ir.modules import Module
from torchlint.ir.terms import Term
from torchlint.judge import policy
from torchlint.model.findings import Confidence, Fix
from torchlint.model.rules import Rule
from torchlint.program.links import FunctionId
from torchlint.program.reads import LAYOUT, aspect
from torchlint.solve.contexts import Callers
from torchlint.solve.facts.inference import Inference
from torchlint.solve.facts.narrowing import rests_on_an_excluded_default
from torchlint.solve.graph.evaluation import Graph, Workspace
from torchlint.solve.graph.nodes import Node
from torchlint.solve.identities import identity, place_of
from torchlint.solve.obligations import arguments_behind, may_be_changed, rests_on_a_presumption
from torchlint.solve.solver import Solver

_OF_THE_PROGRAM = frozenset({Sign.IDLE, Sign.IN_TRAINING_PROGRAM})


class Report(NamedTuple):
    rule: Rule
    hazard: Hazard
    node: Node
    inference: Inference

    @property
    def evidence(self) -> Evidence:
        return self.hazard.evidence

    @property
    def confidence(self) -> Confidence:
        return policy.confidence(self.evidence)

    def on(self, evidence: Evidence) -> "Report":
        return self._replace(hazard=replace(self.hazard, evidence=evidence))


_Check = Callable[[Graph, Term], Report | None]


class Examination:
    """It shares nothing but the solver's answers with that of another part, so neither sways the other."""

    def __init__(self, module: Module, solver: Solver, candidates: Candidates) -> None:
        self.module = module
        self.options = solver.options
        self.workspace = Workspace(solver)
        self.inference = Inference(solver.options, solver.configuration)
        self._unconfigured = Inference(solver.options)
        self._asked: dict[tuple[Definition, frozenset[str]], Callers] = {}
        self._candidates = candidates
        self._rules = _rules_by_operation()
        self._halving = Halving(self.workspace, self.inference)

    def fix(self, report: Report) -> Fix | None:
        self.workspace.solver.project.ledger.reads.add(aspect(str(self.module.path), LAYOUT))
        unit, term = report.node.site
        return fix_for(
            report.hazard,
            report.node,
            report.inference,
            lambda: self._callers(unit.body.definition, term).graphs,
        )

    def reports(self, definition: Definition | None) -> Iterator[Report]:
        """Those that are to be shown. None is the module's own code."""
        own = self.workspace.graph(self.module, definition)
        reports = {term: self._judged(own, term, self._check) for term in self._candidates.among(own.body)}
        function = identity(definition) if definition else FunctionId(self.module.path, 0, 0)
        for term in self._halving.candidates(own.body) if concerns(self.workspace.solver, function) else ():
            reports[term] = policy.worst(list(filter(None, [*self._in_half(own, term), reports.get(term)])))
        for report in filter(None, reports.values()):
            if policy.would_change(report.evidence, Sign.SAFE_REWRITE):
                fix = self.fix(report)
                report = report.on(
                    report.evidence.noting(Sign.SAFE_REWRITE, fix and fix.applicability == "safe")
                )
            if report.confidence >= self.options.min_confidence:
                yield report.on(surrounded(report.evidence, report.node, report.inference))

    def _judged(self, own: Graph, term: Term, check: _Check, *, is_open: bool = False) -> Report | None:
        """The worst that an unknown caller, if there is one, and those in view make of it."""
        definition, alone = own.body.definition, check(own, term)
        if not (is_open or self._is_open(own, term, alone)):
            return alone
        callers = self._callers(definition, term)
        called = [check(graph, term) for graph in callers.graphs]
        is_unused = bool(definition and definition.is_private and self._is_uncalled(definition))
        if alone and callers.are_all and self.workspace.solver.project.is_exported(place_of(alone.node.site)):
            called.append(alone.on(alone.evidence.noting(Sign.OTHER_CALLERS)))
        report = policy.among_callers(alone, called, has_unknown=not callers.are_all, is_unused=is_unused)
        return report and report.on(report.evidence.noting(Sign.SWITCHED_OFF, callers.are_dead))

    def _in_half(self, own: Graph, term: Term) -> Iterator[Report | None]:
        if any(self._worst(own, term, one, self._halving.rules) for one in self._halving.strictest):
            for view in self._halving.views(own.body.definition):
                yield self._judged(own, term, partial(self._check_in, view), is_open=True)

    def _check_in(self, view: View, graph: Graph, term: Term) -> Report | None:
        report = self._worst(graph, term, view.inference, self._halving.rules)
        return report and self._placed(report.on(view.noted(report.evidence, report.node)), graph)

    def _is_open(self, own: Graph, term: Term, alone: Report | None) -> bool:
        """Whether the callers can change what holds for an unknown one."""
        if alone:
            births = [step.node for step in alone.evidence.steps[:1]]
            if (
                alone.confidence > Confidence.LOW
                or alone.evidence.signs & _OF_THE_PROGRAM
                or any(may_be_changed(alone.node, one, self.inference) for one in births)
            ):
                return True
        if own.is_dead(term.guard) or (node := own.node(term)).site != (own, term):
            return False
        return any(
            rests_on_a_presumption(one, self.inference) for one in _spelt_at(node) if one.op in self._rules
        )

    def _callers(self, definition: Definition | None, term: Term) -> Callers:
        if definition is None or definition.is_class:
            return Callers([], False)
        key = definition, arguments_behind([term], definition)
        if key not in self._asked:
            self._asked[key] = self.workspace.solver.contexts.callers(self.workspace, *key)
        return self._asked[key]

    def _is_uncalled(self, definition: Definition) -> bool:
        project = self.workspace.solver.project
        is_mentioned = project.mentions(self.module.path, definition.name)
        return not (definition.is_lambda or is_mentioned or project.callers(identity(definition)))

    def _check(self, graph: Graph, term: Term) -> Report | None:
        report = self._worst(graph, term, self.inference, self._rules)
        if not report and self.inference.configuration and not self.options.hides_unlikely:
            report = self._worst(graph, term, self._unconfigured, self._rules)
            report = report and report.on(report.evidence.noting(Sign.OTHERWISE_CONFIGURED))
        return report and self._placed(report, graph)

    def _placed(self, report: Report, graph: Graph) -> Report | None:
        is_excluded = rests_on_an_excluded_default(report.node, report.inference)
        evidence = replace(report.evidence, call=graph.caller).noting(Sign.EXCLUDED_DEFAULT, is_excluded)
        if policy.confidence(evidence) < self.options.min_confidence:
            return report.on(evidence)
        placed = in_program(evidence, report.node, graph, report.inference)
        return report.on(placed) if placed else None

    def _worst(
        self, graph: Graph, term: Term, inference: Inference, rules: Mapping[str, list[Rule]]
    ) -> Report | None:
        if graph.is_dead(term.guard) or (result := graph.node(term)).site != (graph, term):
            return None
        reports = [
            Report(rule, hazard, hazard.at or node, inference)
            for node in _spelt_at(result)
            for rule in rules.get(node.op, ())
            if rule.check and (hazard := rule.check(node, inference))
        ]
        superseded = {
            other.rule
            for report in reports
            for other in reports
            if other.rule.name in report.rule.supersedes
            and (report.hazard.overrules or report.confidence >= other.confidence)
        }
        return policy.worst([report for report in reports if report.rule not in superseded])


@cache
def _rules_by_operation() -> Mapping[str, list[Rule]]:
    rules = defaultdict(list)
    for rule in all_rules():
        for op in rule.on:
            rules[op].append(rule)
    return rules


def _spelt_at(node: Node) -> Iterator[Node]:
    """A shorthand such as `addcdiv` is several operations at one place."""
    yield node
    for source in node.sources:
        if isinstance(source, Node) and source.site == node.site and source.spelled == node.spelled:
            yield from _spelt_at(source)
