"""What is known of one value."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Flag, IntEnum, auto
from functools import reduce
from operator import and_

from torchlint.domains.dtypes import Dtype, promote
from torchlint.domains.ranges import FINITE, Range, union


class Kind(IntEnum):
    """The higher wins when two meet in an operation."""

    NUMBER = 0
    """Python's or NumPy's, or anything else that is no tensor."""
    UNKNOWN = 1
    TENSOR = 2


class Source(IntEnum):
    """The least predictable thing that a value depends on."""

    CONSTANT = 0
    STATE = 1
    """A size, or what an object or a module holds."""
    SETTING = 2
    """A parameter that is presumed to be no data. A caller may show otherwise."""
    RANDOM = 3
    LEARNED = 4
    DATA = 5


class Structure(Flag):
    """What reshaping, picking and joining keep of a tensor, beyond its range."""

    NONE = 0
    UNIT_VECTORS = auto()
    MASK = auto()
    """By its name."""
    LAYER_OUTPUT = auto()
    TEXT = auto()
    """A string or a path, which is no operand of a tensor's operation."""


@dataclass(frozen=True, slots=True)
class Peak:
    """Along `dim`, at least one element lies in `range`: after `x - x.max()`, one is 0."""

    range: Range
    dim: object

    def lies_along(self, dim: object) -> bool:
        """Shapes are not known, so two dimensions differ only if they plainly do."""
        if not (isinstance(dim, int) and isinstance(self.dim, int)) or dim == self.dim:
            return True
        return dim * self.dim < 0


@dataclass(slots=True, unsafe_hash=True)
class Facts:
    kind: Kind = Kind.UNKNOWN
    range: Range = FINITE
    source: Source = Source.STATE
    dtype: Dtype | None = None
    """None where the code does not show it: it is then presumed real and floating."""
    gradient: bool = False
    integral: bool = False
    """Whether every value is a whole number, whatever the dtype."""
    presumed: bool = False
    """Whether the range rests on a name or a default, which a caller is free to contradict."""
    peak: Peak | None = None
    may_be_number: bool = False
    """Whether one way to it gives a Python number, although another gives a tensor."""
    structure: Structure = Structure.NONE

    @property
    def is_tensor(self) -> bool:
        return self.kind is Kind.TENSOR

    @property
    def is_text(self) -> bool:
        return Structure.TEXT in self.structure


TEXT = Facts(Kind.NUMBER, structure=Structure.TEXT)


def either(alternatives: Sequence[Facts]) -> Facts:
    if len(alternatives) < 2:
        return alternatives[0] if alternatives else Facts()
    typed = [facts for facts in alternatives if facts.kind is not Kind.NUMBER] or alternatives
    peaks = [facts.peak for facts in alternatives if facts.peak]
    return Facts(
        max(facts.kind for facts in alternatives),
        union(facts.range for facts in alternatives),
        max(facts.source for facts in alternatives),
        reduce(promote, (facts.dtype for facts in typed)),
        any(facts.gradient for facts in alternatives),
        all(facts.integral for facts in alternatives),
        any(facts.presumed for facts in alternatives),
        Peak(union(peak.range for peak in peaks), peaks[0].dim) if len(peaks) == len(alternatives) else None,
        len(typed) < len(alternatives) or any(facts.may_be_number for facts in alternatives),
        reduce(and_, (facts.structure for facts in typed)),
    )
