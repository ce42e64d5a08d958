"""From what a rule observed to a confidence, and the reason for it."""

from typing import NamedTuple

from torchlint.explain.evidence import Evidence
from torchlint.explain.signs import Need, Sign, birth_of
from torchlint.judge.kinds import Kind, Table, kind_of, rate_of
from torchlint.judge.rates import RATES
from torchlint.model.findings import Confidence

COMMON = 0.2
"""A kind of site that authors guard at least so often is shown."""
_INVITING = (Sign.STABLE_FORM, Sign.FORESEEN, Sign.LENGTH)
"""With one of these an input is enough to make a finding high, and luck to make it medium."""
_PLAIN = {
    "data": ("root-at-zero", "unguarded-log", "division-by-sum"),
    "result": ("angle-at-zero",),  # A whole band around 0 is bad, so it takes no exact hit.
}
"""These are shown whatever their rate."""


class Verdict(NamedTuple):
    confidence: Confidence
    reason: str


def verdict(rule: str, evidence: Evidence) -> Verdict:
    signs, birth = evidence.signs, birth_of(evidence.signs)
    if Sign.ONLY_REPORTED in signs:
        level = Confidence.MEDIUM if Sign.STABLE_FORM in signs else Confidence.LOW
        return Verdict(level, Sign.ONLY_REPORTED.seen)
    if birth.need is Need.NOTHING:
        return Verdict(Confidence.HIGH, birth.seen)
    invitation = next((sign for sign in _INVITING if sign in signs), None)
    if invitation and birth.need is Need.INPUT:
        return Verdict(Confidence.HIGH, invitation.seen)
    if invitation and (birth.need is Need.LUCK or (invitation, birth) == (Sign.STABLE_FORM, Sign.CONFIGURED)):
        return Verdict(Confidence.MEDIUM, f"{invitation.seen}, but {birth.seen}")
    kind = kind_of(rule, evidence)
    rate = rate_of(kind, RATES)
    level = Confidence.MEDIUM if is_shown(kind, RATES) else Confidence.LOW
    return Verdict(level, f"{birth.seen}; {rate}" if rate else birth.seen)


def is_shown(kind: Kind, table: Table) -> bool:
    """Where the table has no rate, an input must be enough."""
    rate = rate_of(kind, table)
    is_common = rate.share >= COMMON if rate else kind.birth == "data"
    return is_common or kind.rule in _PLAIN.get(kind.birth, ())
