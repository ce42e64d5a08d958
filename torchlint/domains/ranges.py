"""Sets of floating-point values."""

from __future__ import annotations

import math
import sys
from collections.abc import Iterable
from functools import lru_cache, reduce
from weakref import WeakValueDictionary

from torchlint.domains.dtypes import FLOAT32, Dtype

Interval = tuple[float, float]
INF = math.inf
LEAST = math.ulp(0.0)
MOST = sys.float_info.max


class Range:
    """Zero is kept apart from both signs, so a range can have a hole there. Intervals are closed and finite.

    A few ranges recur endlessly, so equal ones are one object and operations on them are remembered.
    """

    negative: Interval | None
    zero: bool
    positive: Interval | None
    minus_inf: bool
    plus_inf: bool
    nan: bool
    pieces: tuple[Interval, ...]
    """In order, without NaN."""
    low: float
    high: float
    point: float | None
    """The value, if there is just one."""
    is_finite: bool

    def __new__(
        cls,
        negative: Interval | None = None,
        zero: bool = False,
        positive: Interval | None = None,
        minus_inf: bool = False,
        plus_inf: bool = False,
        nan: bool = False,
    ) -> Range:
        key = (negative, zero, positive, minus_inf, plus_inf, nan)
        if (self := _INTERNED.get(key)) is None:
            self = _INTERNED[key] = super().__new__(cls)
            self.negative, self.zero, self.positive, self.minus_inf, self.plus_inf, self.nan = key
            pieces = (
                minus_inf and (-INF, -INF),
                negative,
                zero and (0.0, 0.0),
                positive,
                plus_inf and (INF, INF),
            )
            self.pieces = tuple(piece for piece in pieces if piece)
            self.low, self.high = (self.pieces[0][0], self.pieces[-1][1]) if self.pieces else (INF, -INF)
            self.point = self.low if self.low == self.high else None
            self.is_finite = not (minus_inf or plus_inf or nan)
        return self

    def __repr__(self) -> str:
        return (
            " | ".join([*(f"[{low!r}, {high!r}]" for low, high in self.pieces), *["nan"] * self.nan])
            or "none"
        )

    def __bool__(self) -> bool:
        return bool(self.pieces) or self.nan

    def __contains__(self, value: float) -> bool:
        return self.nan if math.isnan(value) else any(low <= value <= high for low, high in self.pieces)

    def __le__(self, other: Range) -> bool:
        return _intersection(self, other) is self

    def __or__(self, other: Range) -> Range:
        return _union(self, other)

    def __and__(self, other: Range) -> Range:
        return _intersection(self, other)

    def __neg__(self) -> Range:
        return covering([(-high, -low) for low, high in self.pieces], nan=self.nan)


_INTERNED: WeakValueDictionary[object, Range] = WeakValueDictionary()
_remembered = lru_cache(maxsize=8192)


@_remembered
def _union(a: Range, b: Range) -> Range:
    return covering(a.pieces + b.pieces, nan=a.nan or b.nan)


@_remembered
def _intersection(a: Range, b: Range) -> Range:
    negative, positive = _overlap(a.negative, b.negative), _overlap(a.positive, b.positive)
    ends = (a.minus_inf and b.minus_inf, a.plus_inf and b.plus_inf)
    return Range(negative, a.zero and b.zero, positive, *ends, a.nan and b.nan)


def _overlap(a: Interval | None, b: Interval | None) -> Interval | None:
    return (max(a[0], b[0]), min(a[1], b[1])) if a and b and a[0] <= b[1] and b[0] <= a[1] else None


def _hull(a: Interval | None, low: float, high: float) -> Interval:
    return (min(a[0], low), max(a[1], high)) if a else (low, high)


def covering(intervals: Iterable[Interval], *, nan: bool = False) -> Range:
    negative = positive = None
    zero = minus_inf = plus_inf = False
    for low, high in intervals:
        if low < 0 and high > -INF:
            negative = _hull(negative, max(low, -MOST), min(high, -LEAST))
        if high > 0 and low < INF:
            positive = _hull(positive, max(low, LEAST), min(high, MOST))
        zero |= low <= 0 <= high
        minus_inf |= low == -INF
        plus_inf |= high == INF
    return Range(negative, zero, positive, minus_inf, plus_inf, nan)


@_remembered
def between(low: float, high: float) -> Range:
    return covering([(float(low), float(high))]) if low <= high else Range()


def exactly(value: float) -> Range:
    return NAN if math.isnan(value) else between(value, value)


def above(value: float) -> Range:
    return between(math.nextafter(value, INF), INF)


@_remembered
def below(value: float) -> Range:
    return -above(-value)


def union(ranges: Iterable[Range]) -> Range:
    return reduce(_union, ranges, Range())


@_remembered
def stored(values: Range, dtype: Dtype) -> Range:
    """Those of `values` that `dtype` can hold."""
    return values & covering([(-dtype.max, -dtype.least), (0, 0), (dtype.least, dtype.max)])


def _wrapped(piece: Interval, least: int, most: int) -> Range:
    low, high = ((end - least) % (most - least + 1) + least for end in piece)
    return between(low, high) if high - low == piece[1] - piece[0] else between(least, most)


@_remembered
def rounded(values: Range, dtype: Dtype, ulps: int = 0) -> Range:
    """`ulps` is the error of a kernel that is not correctly rounded. It still gets 0 and ±1 right."""
    if dtype.span and not values <= between(*dtype.span):
        return union(_wrapped(piece, *dtype.span) for piece in values.pieces)
    if dtype.digits == 53:
        return values

    def end(value: float, direction: int) -> float:
        if ulps and abs(value) != 1 and math.isfinite(value):
            moved = value + direction * abs(value) * ulps * dtype.eps
            if abs(value) < FLOAT32.tiny and direction * value < 0:
                moved = 0.0
            value = math.copysign(1, value) if (abs(value) < 1) != (abs(moved) < 1) else moved
        return dtype.round(value)

    ends = [(end(low, -1), end(high, 1)) for low, high in values.pieces]
    result = covering(ends, nan=values.nan)
    return stored(result, dtype) | (result & NOT_FINITE)


NAN = Range(nan=True)
ZERO = exactly(0)
ONE = exactly(1)
BINARY = ZERO | ONE
UNIT = between(0, 1)
SIGNED_UNIT = between(-1, 1)
FINITE = between(-MOST, MOST)
POSITIVE = above(0)
NEGATIVE = below(0)
NON_NEGATIVE = between(0, INF)
NON_ZERO = POSITIVE | NEGATIVE | NAN
NOT_FINITE = exactly(INF) | exactly(-INF) | NAN
ANYTHING = FINITE | NOT_FINITE
