"""The operands at which roots, logs, quotients and inverse functions break, and whether that does harm."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

from torchlint.causes.chain import Cause, Likelihood
from torchlint.causes.search import find_cause
from torchlint.domains.dtypes import COMPLEX
from torchlint.domains.ranges import (
    FINITE,
    INF,
    NAN,
    NEGATIVE,
    NOT_FINITE,
    ONE,
    POSITIVE,
    ZERO,
    Range,
    above,
    below,
    between,
    exactly,
)
from torchlint.facts import flow
from torchlint.facts.inference import Inference
from torchlint.facts.record import Facts, Kind, Source
from torchlint.findings import Confidence
from torchlint.graph.nodes import Node
from torchlint.graph.numbering import before

LOGS = ("log", "log2", "log10")
INVERSES = ("acos", "asin", "atanh", "acosh", "logit")
SINGULAR = ("pow", "div", "xlogy", *LOGS, *INVERSES)

_FINITE = Range()
_PAST_ONE = [(above(1), NAN), (below(-1), NAN)]
_DOMAINS: dict[str, list[tuple[Range, Range]]] = {
    **{name: [(ZERO, exactly(-INF)), (NEGATIVE, NAN)] for name in LOGS},
    **{name: [(ONE, _FINITE), (-ONE, _FINITE), *_PAST_ONE] for name in ("acos", "asin")},
    "atanh": [(ONE, exactly(INF)), (-ONE, exactly(-INF)), *_PAST_ONE],
    "acosh": [(ONE, _FINITE), (below(1), NAN)],
    "logit": [(ZERO, exactly(-INF)), (ONE, exactly(INF))],
    "xlogy": [(ZERO, _FINITE)],
    "div": [(ZERO, NOT_FINITE)],
}
"""Each bad operand and what it gives. The gradient is not finite either, except for a log of a negative."""


@dataclass(frozen=True)
class Singularity:
    position: int
    """Of the operand."""
    at: Range
    cause: Cause
    breaks_value: bool
    breaks_gradient: bool
    discards: tuple[Node, ...]

    @property
    def is_edge(self) -> bool:
        return self.at.point is not None


def singularities(node: Node, inference: Inference) -> list[Singularity]:
    """The harmful ones, likeliest first."""
    return inference.remember(
        ("singularities", node), lambda: sorted(_find(node, inference), key=lambda s: -s.cause.likelihood), []
    )


def likeliest(node: Node, inference: Inference, at: Range | None = None) -> Singularity | None:
    return next((found for found in singularities(node, inference) if at in (None, found.at)), None)


def pole(node: Node, inference: Inference) -> Singularity | None:
    """Where a quotient, or a whole negative power, divides by 0."""
    if node.op == "pow" and not (
        (power := inference(node.operands[1]).range.point) and power < 0 and power % 1 == 0
    ):
        return None
    return likeliest(node, inference)


def is_fractional(power: Node, inference: Inference) -> bool:
    """Whether the exponent is known not to be a whole number, or is written as a reciprocal."""
    exponent = inference(power.operands[1]).range
    if exponent.point is not None:
        return exponent.point % 1 != 0 and abs(exponent.point) != INF
    written = before(power.operands[1])
    is_reciprocal = written.op == "div" and inference(written.operand).range.point in (1, -1)
    return is_reciprocal or (exponent <= between(-1, 1) | NAN and not inference(power.operands[1]).integral)


def _domain(node: Node, inference: Inference) -> tuple[list[tuple[Range, Range]], Likelihood]:
    if node.op != "pow":
        return [] if node.op == "logit" and node.option("eps") else _DOMAINS[node.op], Likelihood.MADE
    exponent = inference(node.operands[1])
    if exponent.range.point is None and (exponent.integral or inference(node.operand).range.low > 0):
        return [], Likelihood.MADE
    fractional = is_fractional(node, inference)
    domain = [(NEGATIVE, NAN)] if fractional or exponent.range.point is None else []
    if exponent.range.high < 0:
        domain.insert(0, (ZERO, exactly(INF)))
    elif exponent.range & between(1e-9, 1 - 1e-9):
        domain.insert(0, (ZERO, _FINITE))
    return domain, Likelihood.MADE if fractional or exponent.range.point else Likelihood.SETTING


def _usual(numerator: Facts) -> Range:
    """A setting is taken to be positive, so that it gives an infinity and no NaN."""
    return (
        numerator.source <= Source.SETTING and numerator.range & POSITIVE & FINITE
    ) or numerator.range & FINITE


def _find(node: Node, inference: Inference) -> Iterator[Singularity]:
    if node.library == "python":
        return
    position = 1 if node.op in ("div", "xlogy") else 0
    operand = node.operands[position]
    domain, ceiling = _domain(node, inference)
    domain = [(at, value) for at, value in domain if inference(operand).range & at]
    for at, value in domain:
        if at.point is None and inference(operand).dtype is COMPLEX:
            continue
        if not (value or inference(operand).gradient):
            continue
        if not (cause := find_cause(operand, at, node, inference, live=not value)):
            continue
        if cause.likelihood is Likelihood.SETTING and inference.options.min_confidence > Confidence.LOW:
            # It is not shown, and only tells whether callers are worth a look. That needs no more work.
            yield Singularity(position, at, cause, bool(value), True, ())
            continue
        if inference(node).kind is Kind.NUMBER:
            return
        if inference(node).kind is Kind.UNKNOWN:
            ceiling = Likelihood.SETTING
        if node.op == "div":
            value = (
                inference.apply(node, [_usual(inference(node.operand)), inference(operand).range & FINITE])
                & NOT_FINITE
            )
        # A quotient's numerator gets 0/0 whichever way the denominator came by its 0.
        exposed = cause.live or (node.op == "div" and inference(node.operand).gradient)
        exposed &= not (node.op in LOGS and at.point is None)
        breaks_gradient = exposed and flow.gradient_is_used(node, inference)
        fate = flow.fate(node, value or NAN, inference) if value or breaks_gradient else flow.Fate()
        if breaks_gradient or (value and fate.survives):
            cause = cause if breaks_gradient or fate.is_seen else cause.at_most(Likelihood.INPUT)
            found = Singularity(position, at, cause, bool(value) and fate.survives, breaks_gradient, ())
            yield replace(
                found, cause=cause.at_most(ceiling), discards=() if fate.survives else tuple(fate.discards)
            )
