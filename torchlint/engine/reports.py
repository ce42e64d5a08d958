"""What the rules make of one operation in one context."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from functools import cache
from typing import NamedTuple

from torchlint.engine.catalogue import all_rules
from torchlint.explain.evidence import Evidence
from torchlint.explain.signs import Sign
from torchlint.explain.surroundings import in_program
from torchlint.fixes.hazard import Hazard
from torchlint.judge import policy
from torchlint.model.findings import Confidence
from torchlint.model.rules import Rule
from torchlint.solve.facts.inference import Inference
from torchlint.solve.graph.graphs import graph_of
from torchlint.solve.graph.nodes import Node, Site

Rules = Mapping[str, list[Rule]]
"""By each operation that they look at."""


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
        return policy.verdict(self.rule.name, self.evidence).confidence

    def on(self, evidence: Evidence) -> "Report":
        return self._replace(hazard=replace(self.hazard, evidence=evidence))

    def noting(self, sign: Sign, when: object = True) -> "Report":
        return self.on(self.evidence.noting(sign, when))


def worst(reports: Iterable[Report | None]) -> Report | None:
    """The first of the surest."""
    return max(filter(None, reports), key=lambda report: report.confidence, default=None)


def report_on(site: Site, inference: Inference, rules: Rules) -> Report | None:
    reports = [
        Report(rule, hazard, hazard.at or node, inference)
        for node in operations_at(site)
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
    report = worst(report for report in reports if report.rule not in superseded)
    evidence = report and in_program(report.evidence, report.node, inference)
    return report.on(evidence) if report and evidence else None


def operations_at(site: Site) -> Iterator[Node]:
    """None where it cannot run. A shorthand such as `addcdiv` is several at one place."""
    pending = [] if graph_of(site).is_dead(site.term.guard) else [site()]
    for node in pending:
        if node.site == site:
            yield node
            pending += (one for one in node.sources if isinstance(one, Node) and one.spelled == node.spelled)


@cache
def rules_by_operation() -> Rules:
    rules = defaultdict(list)
    for rule in all_rules():
        for op in rule.on:
            rules[op].append(rule)
    return rules
