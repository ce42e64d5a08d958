"""From evidence to a confidence, and to the sign that decides it.

`explain/signs.py` says what each sign means, and what a cause with that sign needs.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple, Protocol, TypeVar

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
    Sign.GUARDED_ELSEWHERE: {Need.INPUT: HIGH},
    Sign.LENGTH: {Need.INPUT: HIGH, Need.LUCK: MEDIUM},
    Sign.BAND: {Need.LUCK: MEDIUM},
    Sign.SIGNED_SUM: {Need.LUCK: MEDIUM},
}
"""Where it starts instead, if a sign shows that the need is readily met, or that mending costs nothing."""

UNLIKELY = (
    *(Sign.BAND, Sign.UNLIKELY_LENGTH, Sign.SIGMOID_ZERO, Sign.SAMPLED, Sign.COUNTED),
    *(Sign.PARTLY_SHIFTED, Sign.BOUNDED_IN_HALF, Sign.RATE, Sign.RIGHT_VALUE),
)
"""The failure is less likely than it looks."""

CEILINGS = {
    # The rest of the program.
    **dict.fromkeys((Sign.ONLY_REPORTED, Sign.OTHER_CALLERS, Sign.IDLE, Sign.CONSTRAINED), LOW),
    **dict.fromkeys((Sign.UNTRACED, Sign.UNTRACED_GRADIENT), LOW),
    **dict.fromkeys((Sign.AVOIDED, Sign.UNUSED, Sign.ACKNOWLEDGED, Sign.MAYBE_LOADED), MEDIUM),
    # Its configuration.
    **dict.fromkeys((Sign.SWITCHED_OFF, Sign.OTHERWISE_CONFIGURED, Sign.EXCLUDED_DEFAULT), LOW),
    Sign.OTHER_PRECISION: LOW,
    Sign.HALF_SUPPORTED: MEDIUM,
    # The operation itself.
    **dict.fromkeys((Sign.RARE_ZERO, Sign.RESULTS_AT_ZERO, Sign.BARE_DIVISOR, Sign.ADDITIVE_MASK), LOW),
    **dict.fromkeys((Sign.USUAL_IGNORE_INDEX, Sign.ONLY_IMPRECISE, Sign.NOT_TRAINED), LOW),
    **dict.fromkeys(UNLIKELY, MEDIUM),
}

PROGRAM_CEILINGS = dict.fromkeys(
    (Sign.WHOLE_TENSOR, Sign.VALIDITY_MASK, Sign.COINCIDENCE, Sign.SIGMOID_ZERO, Sign.UNTRACED_SCORE), LOW
)
"""These count in a training program, whose batches are not a library user's odd inputs."""

GRADIENT_CEILINGS = {Sign.OF_TARGET: MEDIUM, Sign.IN_CONSTRUCTOR: MEDIUM, Sign.WHOLE_TENSOR: HIGH}
"""Where only a gradient suffers. Nobody may ever take it, but training does drive a whole error to 0."""

LIFTED = {
    **{sign: {Sign.SAFE_REWRITE} for sign in UNLIKELY},
    Sign.COINCIDENCE: {Sign.LENGTH, Sign.FORESEEN, Sign.GUARDED_ELSEWHERE},
}
"""With one of these, that ceiling does not count."""

SHOWN_ANYWAY = {
    Sign.IDLE: {Sign.PLAIN, Sign.SOFTMAX, Sign.SAFE_REWRITE},
    Sign.UNTRACED: {Sign.PLAIN, Sign.SOFTMAX, Sign.SAFE_REWRITE, Sign.LENGTH, Sign.FORESEEN},
    Sign.OTHER_CALLERS: {Sign.PLAIN},
    Sign.UNTRACED_SCORE: {Sign.SAFE_REWRITE},
    Sign.UNTRACED_GRADIENT: {Sign.PLAIN, Sign.SAFE_REWRITE},
    Sign.SWITCHED_OFF: {Sign.SOFTMAX, Sign.SAFE_REWRITE},
}
"""With one of these, that ceiling is medium: what is new, or is switched on later, is worth a look."""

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
    needed = next((sign for sign in Sign if sign in signs and sign.need is need), Sign.MADE)
    starts = [
        Verdict(levels[need], sign, needed if levels[need] < HIGH else None)
        for sign, levels in EASED.items()
        if sign in signs and need in levels
    ]
    start = max([Verdict(BY_NEED[need], needed), *starts], key=_level)
    ceilings = CEILINGS | (PROGRAM_CEILINGS if Sign.IN_TRAINING_PROGRAM in signs else {})
    ceilings |= GRADIENT_CEILINGS if evidence.only_gradient else {}
    limits = [
        Verdict(max(level, MEDIUM) if signs & SHOWN_ANYWAY.get(sign, set()) else level, sign)
        for sign, level in ceilings.items()
        if sign in signs and not signs & LIFTED.get(sign, set())
    ]
    found = min([start, *limits], key=_level)
    return max(found, Verdict(MEDIUM, Sign.SAFE_REWRITE), key=_level) if signs >= ALWAYS_SHOWN else found


def _level(one: Verdict) -> Confidence:
    return one.confidence


def confidence(evidence: Evidence) -> Confidence:
    return verdict(evidence).confidence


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
