"""Reductions, running totals and scattered ones."""

from torchlint.domains.dtypes import BOOL, INTEGER
from torchlint.domains.ranges import NAN, ZERO, Range, union
from torchlint.ops import transfers as t
from torchlint.ops.spec import Role, Setting, Spelling, Trait
from torchlint.ops.table import define

REDUCES, MIXES = Role.REDUCES, Role.MIXES
_ALONG = "input ~dim= ~keepdim=False"
_NUMPY = "input ~dim|axis= * ~keepdim|keepdims=False"
_TYPED = f"{_ALONG} * ~dtype="
_ONE_DIM = "input ~dim:int ~keepdim=False"
_SUM = Trait.SUMS | Trait.KEEPS_PEAK
_TOTAL = _SUM | Trait.AVERAGES | Trait.SUMMARISES

define(
    "sum",
    REDUCES,
    _TYPED,
    t.total,
    also=[
        Spelling("builtins.sum", "input"),
        Spelling(
            "builtins.sum", "input start", lambda make, input, start: make("add", start, make("sum", input))
        ),
    ],
    traits=_TOTAL | Trait.KEEPS_WHOLE,
)
define("mean", REDUCES, _TYPED, t.average, "floating", traits=_TOTAL, ulps=4)
_SKIPPING = Trait.IGNORES_NAN | Trait.SUMMARISES | Trait.KEEPS_PEAK
define(
    "nansum",
    REDUCES,
    _TYPED,
    lambda x: t.total(x & t.NUMBERS | (ZERO if x.nan else x)),
    traits=_SKIPPING | Trait.KEEPS_WHOLE,
)
define("nanmean", REDUCES, _TYPED, t.average, "floating", traits=_SKIPPING, ulps=4)
define("trace", REDUCES, "input", t.total)
define("prod", REDUCES, _TYPED, t.repeated_product)
define(
    "logsumexp",
    REDUCES,
    "input ~dim ~keepdim=False",
    t.soft_maximum,
    "floating",
    traits=Trait.IGNORES_MINUS_INF,
    ulps=4,
)


def _extremum(name: str) -> list[str | Spelling]:
    return [
        Spelling(f"np.{name}", _NUMPY),
        Spelling(name, _ONE_DIM, gives=f"values=a{name} indices=argmax"),
        Spelling(name, "input"),
    ]


define(
    "amax",
    REDUCES,
    _ALONG,
    also=[
        *_extremum("max"),
        Spelling("aminmax", "input * ~dim= ~keepdim=False", gives="min=amin max=amax"),
        Spelling(
            " ".join(f"F.adaptive_max_pool{n}d nn.AdaptiveMaxPool{n}d" for n in "123"),
            "input ~size|output_size ~return_indices:False=False",
        ),
    ],
    traits=Trait.KEEPS_WHOLE | Trait.SUMMARISES | Trait.KEEPS_PEAK | Trait.RANKS | Trait.IGNORES_MINUS_INF,
)
define(
    "amin",
    REDUCES,
    _ALONG,
    also=_extremum("min"),
    traits=Trait.KEEPS_WHOLE | Trait.SUMMARISES | Trait.IGNORES_PLUS_INF,
)
define(
    "median",
    REDUCES,
    _ALONG,
    spelled=[
        Spelling("np.median", _NUMPY),
        Spelling("median", "input"),
        Spelling("median", "input ~dim ~keepdim=False", gives="values=median indices=argmax"),
    ],
)
define(
    "quantile",
    REDUCES,
    "input ~q ~dim= ~keepdim=False * ~interpolation=",
    t.average,
    traits=Trait.RANKS,
    ulps=4,
)

for _name in ("var", "std"):
    _overloads = ("input ~unbiased:bool", "input ~dim= ~unbiased=True ~keepdim=False * ~correction|ddof=")
    _spelled = [Spelling(_name, signature) for signature in _overloads]
    _spelled += [Spelling(f"{_name}_mean", signature, gives=f"{_name} mean") for signature in _overloads]
    define(_name, REDUCES, _overloads[1], t.LOSS, "real", spelled=_spelled, traits=Trait.SUMMARISES)

define("all", REDUCES, _ALONG, t.comparison, BOOL, also=[Spelling("builtins.all", "input")])
define("any", REDUCES, _ALONG, t.comparison, BOOL, also=[Spelling("builtins.any", "input")])
define("argmax", REDUCES, _ALONG, t.COUNT, INTEGER, traits=Trait.RANKS)
define("argmin", REDUCES, _ALONG, t.COUNT, INTEGER)
define("argsort", REDUCES, "input ~dim=-1 ~descending=False * ~stable=", t.COUNT, INTEGER)
define("nonzero", REDUCES, "input * ~as_tuple=False", t.COUNT, INTEGER, traits=Trait.SUMMARISES)
define("count_nonzero", REDUCES, "input ~dim=", t.COUNT, INTEGER, traits=Trait.SUMMARISES)
define("bincount", REDUCES, "input ~weights:None= ~minlength=0", t.COUNT, INTEGER)
define("bucketize", MIXES, "input other|boundaries * ~out_int32= ~right=", t.COUNT, INTEGER)
_SEARCH = "input|sorted_sequence other|values * ~out_int32= ~right= ~side= ~sorter="
define("searchsorted", MIXES, _SEARCH, t.COUNT, INTEGER)

define("cumsum", MIXES, "input ~dim * ~dtype=", t.total, traits=Trait.KEEPS_WHOLE | Trait.SUMS | Trait.RANKS)
define("cumprod", MIXES, "input ~dim * ~dtype=", t.repeated_product)


def _differences(values: Range, *, n: Setting, prepend: Setting, append: Setting) -> Range:
    values |= union(end.range for end in (prepend, append) if end.is_given)
    first = t.subtract(values, values)
    return first if n.range.point == 1 else values | t.total(first)


def _scattered(into: Range, values: Range, *, reduce: Setting, include_self: Setting) -> Range:
    members = values | into if include_self.may_be(True) else values
    reductions = {
        ("sum", "add"): t.accumulate(into, values)
        | (t.total(values) if include_self.may_be(False) else into),
        ("prod", "multiply"): t.repeated_product(members),
        ("mean",): t.average(members) | NAN,
        ("amax", "amin"): members,
    }
    return into | union(result for names, result in reductions.items() if reduce.may_be(*names))


define("diff", MIXES, "input ~n=1 ~dim=-1 ~prepend= ~append=", _differences)
define(
    "scatter_add",
    MIXES,
    "input ~dim ~index src",
    t.accumulate,
    also=[
        Spelling("index_put", "input ~mask|indices src|values ~accumulate:True"),
        Spelling(
            "bincount", "~index src|weights ~minlength=0", lambda make, src: make("scatter_add", 0.0, src)
        ),
    ],
    traits=_SUM | Trait.KEEPS_WHOLE,
)
define(
    "index_add",
    MIXES,
    "input ~dim ~index src|source * ~alpha=1",
    lambda into, values, *, alpha: t.accumulate(into, t.multiply(values, alpha.range)),
    traits=_SUM | Trait.KEEPS_WHOLE,
)
_REDUCING = "input ~dim ~index src|source ~reduce * ~include_self=True"
_SCATTER = Spelling("scatter", "input ~dim ~index src|value * ~reduce")
define("scatter_reduce", MIXES, _REDUCING, _scattered, also=[_SCATTER], ulps=4)
define("index_reduce", MIXES, _REDUCING, _scattered, ulps=4)
