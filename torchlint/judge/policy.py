"""From evidence to a confidence. A finding is high unless a sign holds it down.

`explain/signs.py` says what each sign means, and what a cause with that sign needs.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Protocol, TypeVar

from torchlint.explain.evidence import Evidence
from torchlint.explain.signs import Need, Sign, need_of
from torchlint.model.findings import Confidence

HIGH, MEDIUM, LOW = Confidence.HIGH, Confidence.MEDIUM, Confidence.LOW

BY_NEED = {Need.NOTHING: HIGH, Need.INPUT: MEDIUM, Need.LUCK: LOW, Need.SETTING: LOW}
"""Where a finding starts, by the most that any sign of its cause needs."""

EASED = {
    Sign.LENGTH: {Need.INPUT: HIGH, Need.LUCK: MEDIUM},
    Sign.BAND: {Need.LUCK: MEDIUM},
    Sign.SIGNED_SUM: {Need.LUCK: MEDIUM},
    Sign.FORESEEN: {Need.LUCK: MEDIUM},
}
"""Where it starts instead, if a sign shows that the need is readily met."""

CEILINGS = {
    Sign.RARE_ZERO: LOW,
    Sign.BARE_DIVISOR: LOW,
    Sign.ADDITIVE_MASK: LOW,
    Sign.USUAL_IGNORE_INDEX: LOW,
    Sign.ONLY_IMPRECISE: LOW,
    Sign.NOT_TRAINED: LOW,
    Sign.EXCLUDED_DEFAULT: LOW,
    Sign.BAND: MEDIUM,
    Sign.UNLIKELY_LENGTH: MEDIUM,
    Sign.SIGMOID_ZERO: MEDIUM,
    Sign.SAMPLED: MEDIUM,
    Sign.COUNTED: MEDIUM,
    Sign.PARTLY_SHIFTED: MEDIUM,
    Sign.BOUNDED_IN_HALF: MEDIUM,
    Sign.RATE: MEDIUM,
    Sign.RIGHT_VALUE: MEDIUM,
    Sign.MAYBE_LOADED: MEDIUM,
    Sign.ACKNOWLEDGED: MEDIUM,
    Sign.AVOIDED: MEDIUM,
    Sign.UNUSED: MEDIUM,
}

GRADIENT_CEILINGS = {Sign.OF_TARGET: MEDIUM, Sign.IN_CONSTRUCTOR: MEDIUM}
"""These count too where only a gradient suffers, since nobody may ever take it."""

ALWAYS_SHOWN = frozenset({Sign.SOFTMAX, Sign.SAFE_REWRITE})
"""With all of these it is at least medium, however unlikely: mending it costs nothing."""


def confidence(evidence: Evidence) -> Confidence:
    signs, need = evidence.signs, need_of(evidence.signs)
    start = max([BY_NEED[need], *(EASED.get(sign, {}).get(need, LOW) for sign in signs)])
    ceilings = CEILINGS | GRADIENT_CEILINGS if evidence.only_gradient else CEILINGS
    level = min([start, *(ceilings.get(sign, HIGH) for sign in signs)])
    return max(level, MEDIUM) if signs >= ALWAYS_SHOWN else level


def would_change(evidence: Evidence, sign: Sign) -> bool:
    """Whether a sign that is costly to observe is worth looking for."""
    return confidence(evidence.noting(sign)) is not confidence(evidence)


class Judged(Protocol):
    @property
    def evidence(self) -> Evidence: ...
    def on(self: "Case", evidence: Evidence) -> "Case": ...


Case = TypeVar("Case", bound=Judged)


def worst(cases: Sequence[Case]) -> Case | None:
    """The first of the surest."""
    return max(cases, key=lambda case: confidence(case.evidence), default=None)


def among_callers(
    alone: Case | None, called: Sequence[Case | None], *, has_unknown: bool, is_unused: bool
) -> Case | None:
    """The worst that any caller makes of it. `alone` is what an unknown one does; None is no hazard."""
    cases = [case for case in called if case]
    if alone and has_unknown:
        is_avoided = called and all(confidence(case.evidence) < HIGH for case in cases)
        evidence = alone.evidence.noting(Sign.AVOIDED, is_avoided).noting(Sign.UNUSED, is_unused)
        cases.insert(0, alone.on(evidence))
    found = worst(cases)
    if found and alone and confidence(found.evidence) <= confidence(alone.evidence):
        return found.on(replace(found.evidence, call=None))  # The call is not to blame.
    return found
