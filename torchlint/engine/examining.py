"""Running the rules over one module, and keeping one finding for each cause."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from torchlint.engine.candidates import Candidates
from torchlint.engine.catalogue import all_rules
from torchlint.engine.placing import fix_for, place
from torchlint.explain.evidence import Evidence
from torchlint.explain.signs import Sign
from torchlint.explain.surroundings import surrounded
from torchlint.fixes.hazard import Hazard
from torchlint.ir.definitions import Definition
from torchlint.ir.modules import Module
from torchlint.ir.terms import Term
from torchlint.judge import policy
from torchlint.model.findings import Confidence, Finding, Fix
from torchlint.model.options import Options
from torchlint.model.rules import Rule
from torchlint.program.project import Project
from torchlint.solve.facts.inference import Inference
from torchlint.solve.facts.narrowing import rests_on_an_excluded_default
from torchlint.solve.facts.record import Source
from torchlint.solve.graph.contexts import Contexts
from torchlint.solve.graph.frames import Frame, Graph
from torchlint.solve.graph.nodes import Node


class Report(NamedTuple):
    rule: Rule
    hazard: Hazard
    node: Node

    @property
    def evidence(self) -> Evidence:
        return self.hazard.evidence

    @property
    def confidence(self) -> Confidence:
        return policy.confidence(self.evidence)

    def on(self, evidence: Evidence) -> "Report":
        return self._replace(hazard=replace(self.hazard, evidence=evidence))


class Callers(NamedTuple):
    own: Frame
    """The function's activation by an unknown caller."""
    called: list[Frame]
    has_unknown: bool
    is_unused: bool
    """Whether it is private, and nothing uses it."""


class Examination:
    def __init__(self, module: Module, project: Project, options: Options, *, shortcuts: bool) -> None:
        self.module = module
        self.options = options
        self.graph = Graph(project, module)
        self.inference = Inference(options)
        self._contexts = Contexts(self.graph, module)
        self._candidates = Candidates(module, project, everything=not shortcuts)
        self._rules: dict[str, list[Rule]] = defaultdict(list)
        for rule in all_rules():
            for op in rule.on:
                self._rules[op].append(rule)

    def findings(self) -> Iterator[Finding]:
        reports = [report for definition in self._definitions() for report in self._examine(definition)]
        shown = [report for report in reports if report.confidence >= self.options.min_confidence]
        covered = {
            node.site.term: report.confidence
            for report in sorted(shown, key=lambda report: report.confidence)
            for node in report.hazard.covers
            if node.site.term is not report.node.site.term
        }
        rules = {report.node.site.term: report.rule for report in shown}
        for report in shown:
            # In `1 / x.sqrt()` under a `where`, mending the root mends the division.
            inner = report.node.operands[-1].site.term if report.node.op == "div" else None
            repeats = (
                inner
                and inner is not report.node.site.term
                and rules.get(inner) is report.rule
                and inner.statement is report.node.site.term.statement
            )
            if not repeats and report.confidence > covered.get(report.node.site.term, 0):
                yield place(*report, self._fix(report))

    def _fix(self, report: Report) -> Fix | None:
        def frames() -> list[Frame]:
            callers = self._callers(report.node.site.frame.body.definition)
            return [callers.own] * callers.has_unknown + callers.called

        return fix_for(report.hazard, report.node, self.inference, frames)

    def _definitions(self) -> Iterator[Definition | None]:
        yield None
        pending = self.module.body.children[::-1]
        while pending:
            definition = pending.pop()
            if self._candidates.may_be_in(definition):
                yield definition
                pending += definition.body.children[::-1]

    def _examine(self, definition: Definition | None) -> Iterator[Report]:
        root = self._root(definition)
        for term in self._candidates.among(root.body):
            # Callers are looked at only where the function is not sound on its own.
            report = self._check(root, term)
            if report and self._callers_matter(definition, report):
                callers = self._callers(definition)
                called = [self._check(frame, term) for frame in callers.called]
                report = policy.among_callers(
                    report, called, has_unknown=callers.has_unknown, is_unused=callers.is_unused
                )
            if report and policy.would_change(report.evidence, Sign.SAFE_REWRITE):
                fix = self._fix(report)
                report = report.on(
                    report.evidence.noting(Sign.SAFE_REWRITE, fix and fix.applicability == "safe")
                )
            if report and report.confidence >= self.options.min_confidence:
                yield report.on(surrounded(report.evidence, report.node, self.inference))

    def _root(self, definition: Definition | None) -> Frame:
        return self.graph.root(definition) if definition else self.graph.module_frame(self.module)

    def _callers(self, definition: Definition | None) -> Callers:
        frames = self._contexts.frames(definition)
        called = [frame for frame in frames if frame.caller]
        is_unused = definition and definition.is_private and not self._contexts.is_mentioned(definition)
        return Callers(self._root(definition), called, len(called) < len(frames), bool(is_unused))

    def _callers_matter(self, definition: Definition | None, report: Report) -> bool:
        confidence, steps = report.confidence, report.evidence.steps
        is_shown = confidence >= self.options.min_confidence
        if confidence is Confidence.HIGH or (is_shown and definition and definition.is_private):
            return True
        return bool(steps) and self.inference(steps[0].node).source >= Source.SETTING

    def _check(self, frame: Frame, term: Term) -> Report | None:
        if frame.is_dead(term.guard):
            return None
        result = frame.node(term)
        if result.site != (frame, term):
            return None
        reports = [
            Report(rule, hazard, hazard.at or node)
            for node in _spelt_at(result)
            for rule in self._rules.get(node.op, ())
            if rule.check and (hazard := rule.check(node, self.inference))
        ]
        superseded = {
            other.rule
            for report in reports
            for other in reports
            if other.rule.name in report.rule.supersedes
            and (report.hazard.overrules or report.confidence >= other.confidence)
        }
        worst = policy.worst([report for report in reports if report.rule not in superseded])
        if worst is None:
            return None
        is_excluded = rests_on_an_excluded_default(worst.node, self.inference)
        return worst.on(replace(worst.evidence, call=frame.caller).noting(Sign.EXCLUDED_DEFAULT, is_excluded))


def _spelt_at(node: Node) -> Iterator[Node]:
    """A shorthand such as `addcdiv` is several operations at one place."""
    yield node
    for source in node.sources:
        if isinstance(source, Node) and source.site == node.site and source.spelled == node.spelled:
            yield from _spelt_at(source)
