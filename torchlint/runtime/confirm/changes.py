"""The ways in which one tensor is pushed towards a hazard, the most natural first."""

import math
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import torch
from torch import Tensor

from torchlint.runtime.confirm.bench.roles import Domain

SATURATING_SCALES = (10, 100, 1e3, 1e4)
SEEDS = 4


class Change(NamedTuple):
    family: str
    words: str
    """With `{}` for the tensors' names."""
    make: Callable[[Tensor], Tensor]
    needs: Domain = Domain.UNIT
    seed: int = 0
    vanishes: bool = False


def noise(like: Tensor) -> Tensor:
    return torch.randn(like.shape, dtype=like.dtype)


def _filled(value: float, index: object = ...) -> Callable[[Tensor], Tensor]:
    def fill(tensor: Tensor) -> Tensor:
        tensor = tensor.clone()
        tensor[index if tensor.dim() else ...] = value  # type: ignore[index]
        return tensor

    return fill


def _one_element(value: float) -> Callable[[Tensor], Tensor]:
    return lambda tensor: _filled(value, (0,) * tensor.dim())(tensor)


def _repeated(axis: int) -> Callable[[Tensor], Tensor]:
    def repeat(tensor: Tensor) -> Tensor:
        tensor = tensor.clone()
        if tensor.dim() > max(axis, 0) + (axis == -1) and tensor.size(axis) > 1:
            tensor.select(axis, 1).copy_(tensor.select(axis, 0))
        return tensor

    return repeat


def _along_axis(column: int, rest: float) -> Callable[[Tensor], Tensor]:
    def align(tensor: Tensor) -> Tensor:
        aligned = tensor * rest
        if tensor.dim() and tensor.size(-1) > column:
            aligned[..., column] = tensor[..., column] if rest else 1
        return aligned

    return align


def _times(scale: float, base: Callable[[Tensor], Tensor] = Tensor.clone) -> Callable[[Tensor], Tensor]:
    return lambda tensor: base(tensor) * scale


def _domain_of(value: float) -> Domain:
    return Domain.SIGNED if value < 0 else Domain.UNIT if value <= 1 else Domain.POSITIVE


def degenerate(constants: Iterable[float]) -> Iterator[Change]:
    """`constants` are those in the finding's own code, as in `log(x - 0.5)`."""
    yield Change("duplicates", "two equal rows in {}", _repeated(0))
    yield Change("duplicates", "two equal columns in {}", _repeated(-1))
    yield Change("duplicates", "two equal slices along dimension 1 of {}", _repeated(1))
    yield Change("zeros", "one element of {} at 0", _one_element(0))
    yield Change("zeros", "one sample of {} all zeros", _filled(0, 0))
    yield Change("zeros", "{} all zeros", _filled(0), vanishes=True)
    yield Change("constants", "one element of {} at 1", _one_element(1))
    for value in dict.fromkeys([1, 0.7, *constants, 0.5, -1]):
        yield Change("constants", f"{{}} constant at {value:g}", _filled(value), _domain_of(value))
    for column in range(3):
        yield Change("unit vectors", f"{{}} one-hot in column {column}", _along_axis(column, 0))
    for seed in range(SEEDS):
        words = "{} made of unit vectors whose elements differ only in sign"
        yield Change("unit vectors", words, _corners, Domain.SIGNED, seed)


def extreme() -> Iterator[Change]:
    for seed in range(SEEDS):
        yield Change("signed values", "{} drawn from a standard normal", noise, Domain.SIGNED, seed)
    yield Change("signed values", "{} negated", _times(-1), Domain.SIGNED)
    for seed in range(1, SEEDS):
        yield Change("other draws", "other ordinary values in {}", _shuffled, seed=seed)
    for scale in SATURATING_SCALES:
        yield Change("scales up to 1e4", f"{{}} scaled by {scale:g}", _times(scale), Domain.POSITIVE)
        yield Change("scales up to 1e4", f"{{}} scaled by {-scale:g}", _times(-scale), Domain.SIGNED)
        for seed in range(SEEDS):
            words = f"{{}} normal at a scale of {scale:g}"
            yield Change("scales up to 1e4", words, _times(scale, noise), Domain.SIGNED, seed)
    # Its mean and its square both round, which leaves a variance just off 0.
    yield Change("constants", "{} constant at 100.7", _filled(100.7), Domain.POSITIVE)
    yield from tiny()
    for column in range(3):
        words = f"all but column {column} of {{}} scaled by 1e-20"
        yield Change("scales down to 1e-30", words, _along_axis(column, 1e-20))


def tiny() -> Iterator[Change]:
    for scale in (1e-3, 1e-8, 1e-20, 1e-22, 1e-30):
        yield Change("scales down to 1e-30", f"{{}} scaled by {scale:g}", _times(scale), vanishes=True)


def _corners(tensor: Tensor) -> Tensor:
    return noise(tensor).sgn() / math.sqrt(tensor.size(-1) if tensor.dim() else 1)


def _shuffled(tensor: Tensor) -> Tensor:
    return tensor.flatten()[torch.randperm(tensor.numel())].reshape(tensor.shape)


def of_masks() -> Iterator[Change]:
    for index, part in ((0, "one row of {}"), (..., "{}")):
        for value in (False, True):
            yield Change("empty and full masks", f"{part} all {value}", _filled(value, index))
    for value in (False, True):
        words = f"a single {value} in {{}}"
        yield Change("empty and full masks", words, lambda t, v=value: _one_element(v)(_filled(not v)(t)))  # type: ignore[misc]


def of_integers(constants: Iterable[float]) -> Iterator[Change]:
    """-100 is the label that torch's losses ignore."""
    for value in dict.fromkeys(
        [0, 1, *(int(c) for c in constants if c == int(c) and abs(c) < 1 << 31), -100]
    ):
        yield Change("equal labels", f"one sample of {{}} at {value}", _filled(value, 0))
        yield Change("equal labels", f"{{}} all {value}", _filled(value))
    yield Change("equal labels", "{} all different", lambda t: torch.arange(t.numel()).reshape(t.shape).to(t))
