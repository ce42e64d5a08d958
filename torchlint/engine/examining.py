"""Running the rules over one module, and keeping one finding for each cause."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from torchlint.engine.candidates import Candidates
from torchlint.engine.catalogue import all_rules
from torchlint.engine.doubts import is_doubtful
from torchlint.engine.hazard import Hazard
from torchlint.engine.placing import fix_for, place
from torchlint.ir.definitions import Definition
from torchlint.ir.modules import Module
from torchlint.ir.terms import Term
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

    def at_most(self, confidence: Confidence) -> "Report":
        return self._replace(hazard=replace(self.hazard, confidence=min(self.hazard.confidence, confidence)))


class Examination:
    def __init__(self, module: Module, project: Project, options: Options, *, shortcuts: bool) -> None:
        self.module = module
        self.options = options
        self.graph = Graph(project, module)
        self.inference = Inference(options)
        self._contexts = Contexts(self.graph, module)
        self._candidates = Candidates(module, everything=not shortcuts)
        self._rules: dict[str, list[Rule]] = defaultdict(list)
        for rule in all_rules():
            for op in rule.on:
                self._rules[op].append(rule)

    def findings(self) -> Iterator[Finding]:
        reports = [report for definition in self._definitions() for report in self._examine(definition)]
        shown = [report for report in reports if report.hazard.confidence >= self.options.min_confidence]
        covered = {
            node.site.term: report.hazard.confidence
            for report in sorted(shown, key=lambda report: report.hazard.confidence)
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
            if not repeats and report.hazard.confidence > covered.get(report.node.site.term, 0):
                yield place(*report, self._fix(report))

    def _fix(self, report: Report) -> Fix | None:
        definition = report.node.site.frame.body.definition
        return fix_for(report.hazard, report.node, self.inference, lambda: self._contexts.frames(definition))

    def _definitions(self) -> Iterator[Definition | None]:
        yield None
        pending = self.module.body.children[::-1]
        while pending:
            definition = pending.pop()
            if self._candidates.may_be_in(definition):
                yield definition
                pending += definition.body.children[::-1]

    def _examine(self, definition: Definition | None) -> Iterator[Report]:
        root = self.graph.root(definition) if definition else self.graph.module_frame(self.module)
        for term in self._candidates.among(root.body):
            # Callers are looked at only where the function is not sound on its own.
            report = self._check(root, term)
            if report and self._callers_matter(definition, report):
                report = self._among_callers(self._contexts.frames(definition), report, term)
            if report and report.hazard.confidence is Confidence.LOW and report.hazard.shown_if_exact:
                fix = self._fix(report)
                if fix and fix.applicability == "safe":
                    report = report._replace(hazard=replace(report.hazard, confidence=Confidence.MEDIUM))
            if report:
                is_high = report.hazard.confidence is Confidence.HIGH
                is_lowered = is_high and is_doubtful(report.hazard, report.node, self.inference)
                yield report.at_most(Confidence.MEDIUM) if is_lowered else report

    def _among_callers(self, frames: list[Frame], alone: Report, term: Term) -> Report | None:
        """The worst that any caller makes of it. `alone` is what an unknown one does."""
        called = [frame for frame in frames if frame.caller]
        reports = [report for frame in called if (report := self._check(frame, term))]
        if len(called) < len(frames):
            # It is less sure if the callers in view avoid it, or if a private function has none.
            definition = alone.node.site.frame.body.definition
            is_unused = bool(
                definition and definition.is_private and not self._contexts.is_mentioned(definition)
            )
            is_avoided = called and all(report.hazard.confidence < Confidence.HIGH for report in reports)
            reports.insert(0, alone.at_most(Confidence.MEDIUM) if is_unused or is_avoided else alone)
        return max(reports, key=lambda report: report.hazard.confidence, default=None)

    def _callers_matter(self, definition: Definition | None, report: Report) -> bool:
        confidence, evidence = report.hazard.confidence, report.hazard.evidence
        is_shown = confidence >= self.options.min_confidence
        if confidence is Confidence.HIGH or (is_shown and definition and definition.is_private):
            return True
        return bool(evidence) and self.inference(evidence[0].node).source >= Source.SETTING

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
            and (report.hazard.overrules or report.hazard.confidence >= other.hazard.confidence)
        }
        standing = [report for report in reports if report.rule not in superseded]
        worst = max(standing, key=lambda report: report.hazard.confidence, default=None)
        if worst and rests_on_an_excluded_default(worst.node, self.inference):
            return worst.at_most(Confidence.LOW)
        return worst


def _spelt_at(node: Node) -> Iterator[Node]:
    """A shorthand such as `addcdiv` is several operations at one place."""
    yield node
    for source in node.sources:
        if isinstance(source, Node) and source.site == node.site and source.spelled == node.spelled:
            yield from _spelt_at(source)
