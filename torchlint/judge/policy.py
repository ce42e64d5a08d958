"""From evidence to a confidence, and to the sign that decides it.

`explain/signs.py` says what each sign means, and what a cause with that sign needs.
"""

from typing import NamedTuple

from torchlint.explain.evidence import Evidence
from torchlint.explain.signs import Need, Sign, need_of
from torchlint.model.findings import Confidence

HIGH, MEDIUM, LOW = Confidence.HIGH, Confidence.MEDIUM, Confidence.LOW

BY_NEED = {Need.NOTHING: HIGH, Need.INPUT: MEDIUM, Need.LUCK: LOW, Need.SETTING: LOW}
"""Where a finding starts, by the most that any sign of its cause needs."""

EASED = {
    Sign.SAFE_REWRITE: {Need.INPUT: HIGH},
    Sign.UNCONSTRAINED: {Need.INPUT: HIGH},
    Sign.FORESEEN: {Need.INPUT: HIGH, Need.LUCK: HIGH},
    Sign.LENGTH: {Need.INPUT: HIGH, Need.LUCK: MEDIUM},
    Sign.BAND: {Need.LUCK: MEDIUM},
    Sign.SIGNED_SUM: {Need.LUCK: MEDIUM},
}
"""Where it starts instead, if a sign shows that the need is readily met, or that mending costs nothing."""

UNLIKELY = (
    *(Sign.BAND, Sign.UNLIKELY_LENGTH, Sign.SIGMOID_ZERO, Sign.SAMPLED, Sign.COUNTED),
    *(Sign.PARTLY_SHIFTED, Sign.BOUNDED_IN_HALF, Sign.RIGHT_VALUE),
)
"""The failure is less likely than it looks: at most medium, unless there is a safe rewrite."""

CEILINGS = {
    # What becomes of the result, and what other code does to the operand.
    **dict.fromkeys((Sign.ONLY_REPORTED, Sign.CONSTRAINED), LOW),
    **dict.fromkeys((Sign.CHECKED, Sign.MAYBE_LOADED), MEDIUM),
    # The operation itself.
    **dict.fromkeys((Sign.RARE_ZERO, Sign.RESULTS_AT_ZERO, Sign.BARE_DIVISOR, Sign.ADDITIVE_MASK), LOW),
    **dict.fromkeys((Sign.USUAL_IGNORE_INDEX, Sign.ONLY_IMPRECISE, Sign.NOT_TRAINED), LOW),
}

GRADIENT_CEILINGS = {Sign.OF_TARGET: MEDIUM, Sign.IN_CONSTRUCTOR: MEDIUM}
"""Where only a gradient suffers, which nobody may ever take."""

ALWAYS_SHOWN = frozenset({Sign.SOFTMAX, Sign.SAFE_REWRITE})
"""With all of these it is at least medium, however unlikely."""


class Verdict(NamedTuple):
    confidence: Confidence
    because: Sign
    although: Sign | None = None

    @property
    def reason(self) -> str:
        return self.because.seen + (f", but {self.although.seen}" if self.although else "")


def verdict(evidence: Evidence) -> Verdict:
    signs, need = evidence.signs, need_of(evidence.signs)
    needed = min((sign for sign in signs if sign.need is need), key=_ORDER.index, default=Sign.MADE)
    starts = [
        Verdict(levels[need], sign, needed if levels[need] < HIGH else None)
        for sign, levels in EASED.items()
        if sign in signs and need in levels
    ]
    start = max([Verdict(BY_NEED[need], needed), *starts], key=_level)
    ceilings = CEILINGS | ({} if Sign.SAFE_REWRITE in signs else dict.fromkeys(UNLIKELY, MEDIUM))
    ceilings |= GRADIENT_CEILINGS if evidence.only_gradient else {}
    found = min(
        [start, *(Verdict(level, sign) for sign, level in ceilings.items() if sign in signs)], key=_level
    )
    return max(found, Verdict(MEDIUM, Sign.SAFE_REWRITE), key=_level) if signs >= ALWAYS_SHOWN else found


_ORDER = list(Sign)


def _level(one: Verdict) -> Confidence:
    return one.confidence


def confidence(evidence: Evidence) -> Confidence:
    return verdict(evidence).confidence


def would_change(evidence: Evidence, sign: Sign) -> bool:
    """Whether a sign that is costly to observe is worth looking for."""
    return confidence(evidence.noting(sign)) is not confidence(evidence)
