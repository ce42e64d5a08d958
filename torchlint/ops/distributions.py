"""`torch.distributions`: the domains of parameters, and the edges of a support at which `log_prob` breaks.

A distribution checks its parameters and raises. With `validate_args=False` it gives NaN instead.
"""

from torchlint.domains.ranges import FINITE, NEGATIVE, NOT_FINITE, ONE, ZERO, Range, above, below
from torchlint.ops import transfers as t
from torchlint.ops.spec import Breaks, Requires, Role, Spelling, Trait
from torchlint.ops.table import define

_POSITIVE = (ZERO, NEGATIVE)
_PROBABILITY = (NEGATIVE, above(1))
_NO_LOGITS = "~logits:None="

SUPPORTS: dict[str, str] = {}
"""The operation that `log_prob` is, for each distribution that cannot score an end of its support."""
DISTRIBUTIONS: list[str] = []


def _distribution(names: str, signature: str, support: str = "", **bad: tuple[Range, ...]) -> None:
    for name in names.split():
        define(
            name,
            Role.MIXES,
            f"{signature} ~validate_args=",
            t.always(FINITE),
            "floating",
            spelled=[f"distributions.{name}"],
            requires=[Requires(operand, one, Breaks.RAISES) for operand in bad for one in bad[operand]],
        )
        DISTRIBUTIONS.append(name)
        SUPPORTS.update({name: support} if support else {})


def _density(name: str, *bad: Range) -> str:
    define(
        name,
        Role.MIXES,
        "distribution value",
        t.always(FINITE),
        "floating",
        spelled=["Distribution.log_prob"],
        requires=[Requires("value", one, Breaks.VALUE, NOT_FINITE) for one in bad],
    )
    return name


_ABOVE_ZERO = _density("log_prob_above_zero", *_POSITIVE)
_IN_UNIT = _density("log_prob_in_unit", ZERO, ONE, *_PROBABILITY)
SQUASHED = _density("log_prob_squashed", ONE, -ONE, above(1), below(-1))
"""That of a distribution with a `TanhTransform`."""
DENSITIES = (_ABOVE_ZERO, _IN_UNIT, SQUASHED)

_distribution("Normal Laplace Cauchy Gumbel", "loc scale", scale=_POSITIVE)
_distribution("LogNormal", "loc scale", _ABOVE_ZERO, scale=_POSITIVE)
_distribution("HalfNormal HalfCauchy", "scale", scale=_POSITIVE)
_distribution("StudentT", "df loc=0 scale=1", df=_POSITIVE, scale=_POSITIVE)
_distribution("VonMises", "loc concentration", concentration=_POSITIVE)
_distribution("Exponential", "rate", rate=_POSITIVE)
_distribution(
    "Gamma InverseGamma", "concentration rate", _ABOVE_ZERO, concentration=_POSITIVE, rate=_POSITIVE
)
_distribution("Chi2", "df", _ABOVE_ZERO, df=_POSITIVE)
_distribution("Weibull", "scale concentration", _ABOVE_ZERO, scale=_POSITIVE, concentration=_POSITIVE)
_distribution("Pareto", "scale alpha", scale=_POSITIVE, alpha=_POSITIVE)
_distribution("Dirichlet", "concentration", _ABOVE_ZERO, concentration=_POSITIVE)
_distribution(
    "Beta Kumaraswamy",
    "concentration1 concentration0",
    _IN_UNIT,
    concentration1=_POSITIVE,
    concentration0=_POSITIVE,
)
_distribution("Bernoulli", f"probs {_NO_LOGITS}", probs=_PROBABILITY)
_distribution("Geometric", f"probs {_NO_LOGITS}", probs=(ZERO, *_PROBABILITY))
_distribution("Binomial", f"total_count probs {_NO_LOGITS}", probs=_PROBABILITY)

# These accept a 0, and then give any count above 0 a log-probability of -inf.
_NO_EVENTS = Breaks.VALUE, NOT_FINITE
define(
    "Poisson",
    Role.MIXES,
    "rate ~validate_args=",
    t.always(FINITE),
    "floating",
    spelled=["distributions.Poisson"],
    requires=[Requires("rate", ZERO, *_NO_EVENTS), Requires("rate", NEGATIVE, Breaks.RAISES)],
)
define(
    "NegativeBinomial",
    Role.MIXES,
    "total_count probs=0.5 ~logits= ~validate_args=",  # Any valid `probs` stands for `logits`.
    t.always(FINITE),
    "floating",
    spelled=["distributions.NegativeBinomial"],
    requires=[
        Requires("total_count", ZERO, *_NO_EVENTS),
        Requires("total_count", NEGATIVE, Breaks.RAISES),
        *(Requires("probs", one, Breaks.RAISES) for one in (ONE, *_PROBABILITY)),
    ],
)
DISTRIBUTIONS += "Poisson", "NegativeBinomial"

# Its one operand is whichever of `probs` and `logits` it is given.
define(
    "categorical",
    Role.MIXES,
    "weights",
    t.always(FINITE),
    "floating",
    spelled=[Spelling("Distribution.Categorical Distribution.OneHotCategorical")],
)
define(
    "MultivariateNormal",
    Role.MIXES,
    "loc covariance_matrix|precision_matrix * ~validate_args=",
    t.always(FINITE),
    "floating",
    spelled=["distributions.MultivariateNormal"],
    traits=Trait.NEEDS_FULL_RANK,
)
