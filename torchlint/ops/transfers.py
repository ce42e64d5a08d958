"""What operations do to ranges, before rounding: the combinators that the table is built from."""

import math
import operator
from collections.abc import Callable
from functools import reduce
from itertools import product

from torchlint.domains.dtypes import FLOAT16
from torchlint.domains.ranges import (
    ANYTHING,
    BINARY,
    INF,
    MOST,
    NAN,
    NEGATIVE,
    NON_NEGATIVE,
    NON_ZERO,
    ONE,
    POSITIVE,
    ZERO,
    Range,
    between,
    covering,
    exactly,
    union,
)
from torchlint.ops.spec import Transfer

_INFINITIES = exactly(INF) | exactly(-INF)
NUMBERS = between(-INF, INF)
HUGE = between(FLOAT16.max, MOST) | between(-MOST, -FLOAT16.max)
"""Holds the largest value of every dtype."""
SMALLEST_SHARE = 1e-4
"""Of one element in a window or a vector."""
COSINES = between(-1.0000005, 1.0000005)


def monotone(function: Callable[..., float], domain: Range = ANYTHING) -> Transfer:
    """For a function that is monotone in each operand on either side of 0, so its extremes are at corners."""

    def transfer(*operands: Range) -> Range:
        nan = any(operand.nan for operand in operands) or not operands[0] <= domain
        intervals = []
        for pieces in product((operands[0] & domain).pieces, *(operand.pieces for operand in operands[1:])):
            corners = [function(*corner) for corner in product(*map(set, pieces))]
            values = [value for value in corners if not math.isnan(value)]
            nan |= len(values) < len(corners)
            if values:
                intervals.append((min(values), max(values)))
        return covering(intervals, nan=nan)

    return transfer


def always(values: Range) -> Transfer:
    return lambda *_: values


def within(values: Range) -> Transfer:
    """For an operation that gives one of `values` whenever its operands are finite."""
    return lambda *operands: values if all(operand.is_finite for operand in operands) else values | NAN


def any_of(*operands: Range) -> Range:
    return union(operands)


def exponential(x: float) -> float:
    return math.exp(x) if x < 709.78 else INF


def logistic(x: float) -> float:
    return 1 / (1 + exponential(-x))


def soft_plus(x: float) -> float:
    return x if x > 20 else math.log1p(math.exp(x))


def whole(function: Callable[[float], int]) -> Transfer:
    return monotone(lambda x: float(function(x)) if math.isfinite(x) else x)


def _power(base: float, exponent: float) -> float:
    try:
        return math.pow(base, exponent)
    except OverflowError:
        return -INF if base < 0 and exponent % 2 else INF
    except ValueError:
        return math.nan if base else INF


add = monotone(operator.add)
subtract = monotone(operator.sub)
multiply = monotone(operator.mul)
maximum = monotone(max)
minimum = monotone(min)
absolute = monotone(abs)
truncated = whole(math.trunc)
_quotient = monotone(lambda a, b: a / b if b else a * INF)
_raised = monotone(_power)


def divide(numerator: Range, denominator: Range) -> Range:
    result = _quotient(numerator, denominator)
    # A zero is presumed to be +0.0, unless it may have come from below.
    may_flip = denominator.zero and denominator.low < 0 and numerator & (POSITIVE | NEGATIVE)
    return result | _INFINITIES if may_flip else result


def floor_divide(numerator: Range, denominator: Range) -> Range:
    return whole(math.floor)(divide(numerator, denominator))


def power(base: Range, exponent: Range) -> Range:
    if exponent.point is None and base.low < 0:
        return ANYTHING
    result = _raised(base, exponent)
    if base.zero and base.low < 0 and exponent.low < 0:
        result |= _INFINITIES
    if base.nan or exponent.nan:
        result |= ONE
    return result | NAN if base.minus_inf else result


def square(values: Range) -> Range:
    return power(values, exactly(2))


def average(values: Range) -> Range:
    return total(values) & (between(values.low, values.high) | _INFINITIES | NAN)


def total(values: Range) -> Range:
    """Of one or more elements."""
    low = values.low if values.low >= 0 else -INF
    high = values.high if values.high <= 0 else INF
    return covering([(low, high)] if values.pieces else [], nan=values.nan or (low < 0 < high))


def accumulate(into: Range, values: Range) -> Range:
    return add(into, total(values) | ZERO)


def repeated_product(values: Range) -> Range:
    size = absolute(values)
    sizes = between(size.low if size.low >= 1 else 0, size.high if size.high <= 1 else INF)
    return (sizes if values.low >= 0 else sizes | -sizes) | (NAN if values.nan or sizes.plus_inf else Range())


def inner_product(*factors: Range) -> Range:
    return total(reduce(multiply, factors))


def affine(values: Range, weight: Range, bias: Range = ZERO) -> Range:
    return add(inner_product(values, weight), bias)


def comparison(*_: Range) -> Range:
    return BINARY


def spanning(start: Range, end: Range) -> Range:
    return between(min(start.low, end.low), max(start.high, end.high))


def sign(values: Range) -> Range:
    signs = ((-1, values.low < 0), (0, values.zero or values.nan), (1, values.high > 0))
    return covering([(value, value) for value, possible in signs if possible], nan=values.nan)


def paired(real: Range, imaginary: Range) -> Range:
    """A complex number's range says only whether it can be 0."""
    return ANYTHING if real.zero and imaginary.zero else NON_ZERO


def gated(dip: float) -> Transfer:
    """For `x * gate(x)`, which falls to `dip` and climbs back to 0."""

    def transfer(values: Range) -> Range:
        low = dip if values.low < 0 else 0
        return covering([(low, max(values.high * 2, 0))], nan=not values.is_finite)

    return transfer


def soft_maximum(values: Range) -> Range:
    return covering([(values.low, values.high + 30)], nan=values.nan) if values.pieces else values


LOSS = always(NON_NEGATIVE | NAN)
COUNT = always(between(0, 2.0**63))
