"""Elementwise arithmetic, functions and tests."""

import math
from collections.abc import Callable
from typing import Any

from torchlint.domains.dtypes import BOOL, COMPLEX, FLOAT32, INTEGER
from torchlint.domains.ranges import (
    ANYTHING,
    FINITE,
    INF,
    NAN,
    NEGATIVE,
    NON_NEGATIVE,
    NOT_FINITE,
    ONE,
    POSITIVE,
    SIGNED_UNIT,
    UNIT,
    ZERO,
    Range,
    above,
    below,
    between,
    exactly,
    rounded,
)
from torchlint.ops import transfers as t
from torchlint.ops.spec import Breaks, Family, Requires, Role, Setting, Spelling, Trait, Transfer
from torchlint.ops.table import define

ELEMENTWISE = Role.ELEMENTWISE
Make = Callable[..., Any]
_ARITHMETIC = Trait.KEEPS_WHOLE | Trait.STAYS_ARBITRARY | Trait.SUMMARISES
_ANGLES = between(-3.1415928, 3.1415928)
_PAIR = "input other"
_CAST = "input * ~memory_format="


def curve(names: str, transfer: Transfer, signature: str = "input", **rest: Any) -> None:
    define(names, ELEMENTWISE, signature, transfer, "floating", ulps=4, **rest)


def _scaled(make: Make, value: object, factor: object) -> object:
    return make("mul", value, factor) if factor else value


def _with_alpha(op: str, names: str) -> list[str | Spelling]:
    def expand(make: Make, input: object, other: object, alpha: object = None) -> object:
        return make(op, input, _scaled(make, other, alpha))

    return [Spelling(names, "input other * alpha=", expand), Spelling(op, "input alpha other", expand)]


def _accumulating(name: str, op: str) -> list[Spelling]:
    def expand(make: Make, input: object, tensor1: object, tensor2: object, value: object) -> object:
        return make("add", input, make("mul", make(op, tensor1, tensor2), value))

    orders = ("input tensor1 tensor2 * value=1", "input value tensor1 tensor2")
    return [Spelling(name, order, expand) for order in orders]


define(
    "add",
    ELEMENTWISE,
    _PAIR,
    t.add,
    spelled=[*_with_alpha("add", "add"), *_accumulating("addcmul", "mul"), *_accumulating("addcdiv", "div")],
    traits=_ARITHMETIC | Trait.ALSO_OF_COLLECTIONS,
)
define(
    "sub",
    ELEMENTWISE,
    _PAIR,
    t.subtract,
    spelled=[
        *_with_alpha("sub", "sub subtract"),
        Spelling(
            "rsub",
            "input other alpha=",
            lambda make, input, other, alpha=None: make("sub", other, _scaled(make, input, alpha)),
        ),
    ],
    traits=_ARITHMETIC,
)
define("mul", ELEMENTWISE, _PAIR, t.multiply, also=["multiply"], traits=_ARITHMETIC | Trait.APPLIES_WEIGHTS)


def _dividing(mode: str, *roundings: str) -> Spelling:
    def expand(make: Make, input: object, other: object) -> object:
        quotient = make("div", input, other)
        results = [make(rounding, quotient) for rounding in roundings]
        return make("join", quotient, *results) if len(results) > 1 else results[0]

    return Spelling("div divide", f"input other * ~rounding_mode{mode}", expand)


define(
    "div",
    ELEMENTWISE,
    _PAIR,
    t.divide,
    "floating",
    spelled=[
        Spelling("div divide", "input other * ~rounding_mode:None="),
        _dividing(":'floor'", "floor"),
        _dividing(":'trunc'", "trunc"),
        _dividing("", "floor", "trunc"),
        "true_divide truediv",
        Spelling("reciprocal", "input", lambda make, input: make("div", 1, input)),
    ],
    traits=Trait.STAYS_ARBITRARY | Trait.AVERAGES,
    requires=[Requires("other", ZERO, Breaks.BOTH | Breaks.OTHER_GRADIENTS, NOT_FINITE)],
    families=[Family.QUOTIENT],
)


def _is_some_whole_number(exponent: Setting) -> bool:
    return exponent.integral and exponent.range.point is None


def _is_whole(*, exponent: Setting) -> bool:
    power = exponent.range.point
    return exponent.integral if power is None else abs(power) == INF or power % 1 == 0


def _has_no_pole(*, exponent: Setting) -> bool:
    return exponent.range.high >= 0 or _is_some_whole_number(exponent)


def _has_a_slope(*, exponent: Setting) -> bool:
    return not exponent.range & between(1e-9, 1 - 1e-9) or _is_some_whole_number(exponent)


def _hypot(make: Make, input: object, other: object) -> object:
    return make("pow", make("add", make("pow", input, 2), make("pow", other, 2)), 0.5)


define(
    "pow",
    ELEMENTWISE,
    "input exponent",
    t.power,
    also=[
        "power builtins.pow",
        Spelling("sqrt", "input", lambda make, input: make("pow", input, 0.5)),
        Spelling("rsqrt", "input", lambda make, input: make("pow", input, -0.5)),
        Spelling("square", "input", lambda make, input: make("pow", input, 2)),
        Spelling("hypot", _PAIR, _hypot, transfer=t.monotone(math.hypot)),
        Spelling("float_power", implies={"dtype": "float64"}),
    ],
    traits=Trait.SUMMARISES,
    requires=[
        Requires("input", ZERO, Breaks.BOTH, exactly(INF), unless=_has_no_pole),
        Requires("input", ZERO, Breaks.GRADIENT, unless=_has_a_slope),
        Requires("input", NEGATIVE, Breaks.BOTH, unless=_is_whole),
    ],
    families=[Family.ROOT, Family.QUOTIENT],
    ulps=4,
)
define("floor_divide", ELEMENTWISE, _PAIR, t.floor_divide, traits=Trait.MAKES_WHOLE, ulps=1)
define("remainder", ELEMENTWISE, _PAIR, lambda _, divisor: t.spanning(ZERO, divisor) | NAN)
define("neg", ELEMENTWISE, "input", Range.__neg__, also=["negative"], traits=Trait.KEEPS_WHOLE)
define(
    "abs",
    ELEMENTWISE,
    "input",
    t.absolute,
    "real",
    also=["absolute fabs builtins.abs"],
    traits=Trait.KEEPS_WHOLE | Trait.SUMMARISES,
)


def _clamp(make: Make, input: object, min: object = None, max: object = None) -> object:
    floored = make("maximum", input, min) if min else input
    return make("minimum", floored, max) if max else floored if min else make("clone", input)


def _skipping_nan(transfer: Transfer) -> Transfer:
    def skipping(a: Range, b: Range) -> Range:
        return transfer(a & t.NUMBERS, b & t.NUMBERS) | (b if a.nan else Range()) | (a if b.nan else Range())

    return skipping


define(
    "maximum",
    ELEMENTWISE,
    _PAIR,
    t.maximum,
    also=[
        Spelling("max", "input other:tensor"),
        Spelling("clamp clip", "input min|a_min= max|a_max=", _clamp),
        Spelling("clamp_min", "input min", _clamp),
    ],
    traits=Trait.KEEPS_WHOLE,
)
define(
    "minimum",
    ELEMENTWISE,
    _PAIR,
    t.minimum,
    also=[Spelling("min", "input other:tensor"), Spelling("clamp_max", "input max", _clamp)],
    traits=Trait.KEEPS_WHOLE,
)
define("fmax", ELEMENTWISE, _PAIR, _skipping_nan(t.maximum), traits=Trait.KEEPS_WHOLE)
define("fmin", ELEMENTWISE, _PAIR, _skipping_nan(t.minimum), traits=Trait.KEEPS_WHOLE)


def _made_finite(values: Range, nan: Range, *, posinf: Setting, neginf: Setting) -> Range:
    result = values & FINITE | (nan if values.nan else Range())
    for is_there, stand_in, largest in (
        (values.plus_inf, posinf, POSITIVE),
        (values.minus_inf, neginf, NEGATIVE),
    ):
        if is_there:
            result |= stand_in.range if stand_in.is_given else largest & t.HUGE
    return result


def _rounded_to(values: Range, *, decimals: Setting) -> Range:
    if decimals.range.point == 0:
        return t.whole(round)(values)
    if decimals.range.point is None or abs(decimals.range.point) > 30:
        return t.multiply(values, between(0, 2))
    scale = exactly(10**decimals.range.point)
    scaled = t.multiply(t.multiply(values, scale), between(1 - 1e-6, 1 + 1e-6))  # A tie may fall either way.
    overflowed = rounded(scaled, FLOAT32) & NOT_FINITE
    return overflowed | t.divide(t.whole(round)(scaled), scale)


def _lerped(start: Range, end: Range, weight: Range) -> Range:
    return t.spanning(start, end) | NAN if weight <= UNIT else ANYTHING


define("nan_to_num", ELEMENTWISE, "input nan=0 ~posinf= ~neginf=", _made_finite)
define("lerp", ELEMENTWISE, "input end weight", _lerped)
define("complex", ELEMENTWISE, "real imag", t.paired, COMPLEX)
define("polar", ELEMENTWISE, "abs ~angle", lambda size: t.paired(size, ZERO), COMPLEX)
define("angle", ELEMENTWISE, "input", t.within(_ANGLES), "real", ulps=4)
define("sign", ELEMENTWISE, "input", t.sign, also=["sgn"], traits=Trait.MAKES_WHOLE)
define("floor", ELEMENTWISE, "input", t.whole(math.floor), traits=Trait.MAKES_WHOLE)
define("ceil", ELEMENTWISE, "input", t.whole(math.ceil), traits=Trait.MAKES_WHOLE)
define("trunc", ELEMENTWISE, "input", t.truncated, traits=Trait.MAKES_WHOLE)
define("round", ELEMENTWISE, "input ~decimals|ndigits=0", _rounded_to, also=["builtins.round"])
define(
    "long",
    ELEMENTWISE,
    _CAST,
    t.truncated,
    INTEGER,
    also=[
        "int",
        Spelling("short", implies={"dtype": "int16"}),
        Spelling("char", implies={"dtype": "int8"}),
        Spelling("byte", implies={"dtype": "uint8"}),
    ],
    traits=Trait.SUMMARISES,
)

define("bool", ELEMENTWISE, _CAST, t.comparison, BOOL)
define("logical_not", ELEMENTWISE, "input", t.comparison, BOOL)
define("not", ELEMENTWISE, "input", t.comparison, BOOL, spelled=[])
define("isnan isinf isfinite", ELEMENTWISE, "input", t.comparison, BOOL, traits=Trait.DETECTS)
define("eq", ELEMENTWISE, _PAIR, t.comparison, BOOL, traits=Trait.DETECTS)
define("ne", ELEMENTWISE, _PAIR, t.comparison, BOOL, also=["not_equal"], traits=Trait.DETECTS)
define("lt", ELEMENTWISE, _PAIR, t.comparison, BOOL, also=["less"])
define("gt", ELEMENTWISE, _PAIR, t.comparison, BOOL, also=["greater"])
define("le ge logical_and logical_or logical_xor", ELEMENTWISE, _PAIR, t.comparison, BOOL)
define("isclose", ELEMENTWISE, "input other ~rtol= ~atol= ~equal_nan=", t.comparison, BOOL)
_IS_IN = "input|elements other|test_elements * ~assume_unique= ~invert="
define("isin", ELEMENTWISE, _IS_IN, t.comparison, BOOL)

curve(
    "exp",
    t.monotone(t.exponential),
    also=[
        Spelling(
            "expm1",
            expand=lambda make, input: make("sub", make("exp", input), 1),
            transfer=t.monotone(lambda x: math.expm1(x) if x < 709 else INF),
        )
    ],
)
curve("exp2", lambda x: t.power(exactly(2), x))


def _logarithm(name: str, function: Callable[[float], float], *also: Spelling) -> None:
    curve(
        name,
        t.monotone(lambda x: function(x) if x else -INF, NON_NEGATIVE),
        also=also,
        traits=Trait.LOGARITHM,
        requires=[
            Requires("input", ZERO, Breaks.BOTH, exactly(-INF)),
            Requires("input", NEGATIVE, Breaks.VALUE),
        ],
        families=[Family.LOG],
    )


_logarithm(
    "log",
    math.log,
    Spelling(
        "log1p",
        expand=lambda make, input: make("log", make("add", 1, input)),
        transfer=t.monotone(lambda x: math.log1p(x) if x > -1 else -INF, between(-1, INF)),
    ),
)
_logarithm("log2", math.log2)
_logarithm("log10", math.log10)
curve(
    "xlogy",
    t.always(ANYTHING),
    _PAIR,
    requires=[Requires("other", ZERO, Breaks.GRADIENT)],
    families=[Family.LOG],
)
curve("logaddexp", lambda a, b: t.soft_maximum(t.maximum(a, b)), _PAIR, traits=Trait.IGNORES_MINUS_INF)
curve("sigmoid", t.monotone(t.logistic), also=["expit nn.Sigmoid"])
curve("tanh", t.monotone(math.tanh), also=["nn.Tanh"])
curve("erf", t.monotone(math.erf))
curve("sin cos", t.within(SIGNED_UNIT))
curve("cosh", t.monotone(lambda x: math.cosh(x) if abs(x) < 88 else INF))
curve("atan", t.monotone(math.atan), also=["arctan"])
curve("asinh", t.monotone(math.asinh), also=["arcsinh"])
curve("atan2", t.within(_ANGLES), _PAIR, also=["arctan2"])
curve("deg2rad", t.monotone(math.radians))
curve("rad2deg", t.monotone(math.degrees))


def _inverse(name: str, function: Callable[[float], float], domain: Range, *requires: Requires) -> None:
    curve(
        name,
        t.monotone(function, domain),
        also=[f"arc{name[1:]}"],
        requires=requires,
        families=[Family.INVERSE],
    )


_STEEP_AT_ONE = [Requires("input", edge, Breaks.GRADIENT) for edge in (ONE, -ONE)]
_PAST_ONE = [Requires("input", beyond, Breaks.BOTH) for beyond in (above(1), below(-1))]
_POLES_AT_ONE = [Requires("input", exactly(edge), Breaks.BOTH, exactly(edge * INF)) for edge in (1, -1)]
_inverse("acos", math.acos, SIGNED_UNIT, *_STEEP_AT_ONE, *_PAST_ONE)
_inverse("asin", math.asin, SIGNED_UNIT, *_STEEP_AT_ONE, *_PAST_ONE)
_inverse("acosh", math.acosh, between(1, INF), _STEEP_AT_ONE[0], Requires("input", below(1), Breaks.BOTH))
_inverse(
    "atanh",
    lambda x: math.atanh(x) if abs(x) < 1 else x * INF,
    SIGNED_UNIT,
    *_POLES_AT_ONE,
    *(Requires("input", beyond, Breaks.VALUE) for beyond in (above(1), below(-1))),
)
curve(
    "logit",
    t.always(ANYTHING),
    "input ~eps=",
    requires=[
        Requires(
            "input", ZERO, Breaks.BOTH, exactly(-INF), lambda *, eps: eps.is_given and eps.range.high > 0
        ),
        # Below that, `1 - eps` is 1.
        Requires(
            "input", ONE, Breaks.BOTH, exactly(INF), lambda *, eps: eps.is_given and eps.range.high > 2**-25
        ),
    ],
    families=[Family.INVERSE],
)
curve(
    "erfinv",
    t.always(ANYTHING),
    requires=[*_POLES_AT_ONE, *_PAST_ONE],
    families=[Family.INVERSE],
)
# The poles of the next two at the negative whole numbers are left out.
curve(
    "lgamma",
    t.always(ANYTHING),
    also=["gammaln"],
    requires=[Requires("input", ZERO, Breaks.BOTH, exactly(INF))],
    families=[Family.LOG],
)
curve(
    "digamma",
    t.always(ANYTHING),
    also=["psi"],
    requires=[Requires("input", ZERO, Breaks.BOTH, exactly(-INF))],
    families=[Family.LOG],
)
curve(
    "entr",
    t.always(ANYTHING),
    requires=[
        Requires("input", ZERO, Breaks.GRADIENT),
        Requires("input", NEGATIVE, Breaks.BOTH, exactly(-INF)),
    ],
    families=[Family.LOG],
)
