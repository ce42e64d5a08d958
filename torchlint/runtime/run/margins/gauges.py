"""Measuring, at each operation of the user's code, how far its operand is from the value that breaks it."""

import math
import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from types import CodeType
from typing import Any, NamedTuple

import torch
from torch.utils.data import get_worker_info

from torchlint.runtime import internals
from torchlint.runtime.run.margins.ranking import Scale
from torchlint.runtime.tensors import is_dense
from torchlint.runtime.tracking.operations import Operation
from torchlint.runtime.tracking.sites import is_users_file, place_of
from torchlint.runtime.tracking.watcher import Watcher, read_scalars

_BUCKETS = 64
_READ_EVERY = 512


class Distance(NamedTuple):
    scale: Scale
    value: torch.Tensor | float
    of: torch.Tensor


def _from_zero(x: Any) -> Distance | None:
    return Distance("zero", x.abs().amin(), x) if _has_values(x) else None


def _above(x: Any, bound: int = 0) -> Distance | None:
    if x.is_complex():
        return _from_zero(x - bound)
    return Distance("edge", x.amin() - bound, x) if bound else Distance("zero", x.amin(), x)


def _power(base: Any, exponent: Any, *_: Any) -> Distance | None:
    if isinstance(exponent, (int, float)) and exponent >= 0 and (exponent >= 1 or exponent == 0):
        return None if exponent == int(exponent) else _above(base)
    return _from_zero(base) if isinstance(exponent, (int, float)) and exponent % 1 == 0 else _above(base)


def _headroom(x: Any) -> Distance | None:
    if not x.is_floating_point():
        return None
    return Distance("overflow", math.log(torch.finfo(x.dtype).max) - x.amax().float(), x)


def _reduced(x: torch.Tensor, dims: Any) -> int:
    return (
        math.prod(x.shape[int(dim)] for dim in dims)
        if isinstance(dims, list) and dims and x.dim()
        else x.numel()
    )


def _unmasked(x: torch.Tensor, dim: int, *_: Any) -> Distance:
    return Distance("count", (x > -math.inf).sum(dim).amin(), x)


_FAMILIES: dict[str, Callable[..., Distance | None]] = {
    "log log2 log10 sqrt rsqrt": lambda x, *_: _above(x),
    "log1p": lambda x: _above(x, -1),
    "acosh": lambda x: _above(x, 1),
    "xlogy": lambda _, y: _from_zero(y),
    "reciprocal angle": _from_zero,
    "div remainder fmod": lambda _, y, *__: _from_zero(y),
    "addcdiv": lambda _, __, y: _from_zero(y),
    "atan2": lambda y, x: _from_zero(torch.maximum(x.abs(), y.abs())),
    "pow": _power,
    "acos asin atanh erfinv": lambda x: Distance("edge", 1 - x.abs().amax(), x),
    "logit": lambda x, *_: Distance("edge", torch.minimum(x, 1 - x).amin(), x),
    "exp expm1": _headroom,
    "sinh cosh": lambda x: _headroom(x.abs()),
    "mean": lambda x, dims=None, *_: Distance("count", _reduced(x, dims), x),
    "std var std_mean var_mean": lambda x, dims=None, *_: Distance("count", _reduced(x, dims) - 1, x),
    "_softmax _log_softmax": _unmasked,
}
_GAUGES = {name: gauge for names, gauge in _FAMILIES.items() for name in names.split()}


def _has_values(value: Any) -> bool:
    return (
        isinstance(value, torch.Tensor)
        and is_dense(value)
        and value.numel() > 0
        and value.dtype != torch.bool
    )


@dataclass
class _Series:
    """The least distance in each stretch of calls. The stretches double as the run goes on."""

    scale: Scale
    dtype: torch.dtype
    first_step: int
    last_step: int = 0
    least: float = math.inf
    least_step: int = 0
    whole: bool = True
    minima: list[float] = field(default_factory=list)
    stride: int = 1
    count: int = 0

    def add(self, distance: float, step: int) -> None:
        if math.isnan(distance):
            return
        self.last_step, self.whole = step, self.whole and distance % 1 == 0
        if distance < self.least:
            self.least, self.least_step = distance, step
        if self.count == self.stride * _BUCKETS:
            self.minima, self.stride = list(map(min, self.minima[::2], self.minima[1::2])), self.stride * 2
        if self.count % self.stride:
            self.minima[-1] = min(self.minima[-1], distance)
        else:
            self.minima.append(distance)
        self.count += 1

    def note(self) -> dict[str, Any]:
        limits = torch.finfo(self.dtype if self.dtype.is_floating_point else torch.float32)
        # A denominator that takes only whole values is a count, and 1 is then next to 0.
        counts = self.scale == "zero" and self.whole and len(set(self.minima)) > 1
        return {
            "scale": "count" if counts else self.scale,
            "limits": [limits.tiny, limits.eps, limits.max],
            "least": self.least,
            "step": None if get_worker_info() else self.least_step,
            "steps": self.last_step - self.first_step + 1,
            "minima": self.minima,
        }


@dataclass
class _Site:
    code: CodeType
    instruction: int
    is_users: bool
    gradient: bool = False
    series: dict[str, _Series] = field(default_factory=dict)


class Gauges:
    """Which sites have findings is asked only at the end, so the program starts at once."""

    def __init__(self, watcher: Watcher) -> None:
        self._watcher = watcher
        self._sites: dict[tuple[int, int], _Site] = {}
        self._pending: list[tuple[_Series, torch.Tensor, int]] = []
        self._inherited: list[Any] = []
        self._last_node: object = None
        """One of torch's own, whose further operations say nothing new."""

    def forget(self) -> None:
        """In a forked child, which must neither read its parent's device nor free that memory."""
        self._inherited.append(self._pending)
        self._sites, self._pending = {}, []

    def __call__(self, operation: Operation, args: Any, kwargs: Any) -> None:
        locator = self._watcher.locator
        node = internals.running_node()
        running = node and (internals.running_pass(), internals.node_number(node))
        if running and running == self._last_node:
            return
        frames = locator.frames()
        if node is not None and (makers := locator.maker(node).frames):
            self._site(*makers[0]).gradient = True
        if not frames:
            self._last_node = running
            return
        site = self._site(*frames[0])
        name = operation.schema.name.removeprefix("aten.").removesuffix("_")
        if not (site.is_users and (gauge := _GAUGES.get(name))):
            return
        if not (_has_values(args[0]) or name in ("div", "xlogy", "mean")):
            return
        try:
            distance = gauge(*args)
        except (RuntimeError, TypeError, IndexError):
            return  # An unusual dtype or signature. If the arguments are wrong, the operation will say so.
        if distance is None:
            return
        step = self._watcher.step + 1
        series = site.series.get(name) or site.series.setdefault(
            name, _Series(distance.scale, distance.of.dtype, step)
        )
        if isinstance(distance.value, torch.Tensor):
            self._pending.append((series, distance.value, step))
            if len(self._pending) >= _READ_EVERY:
                self._read()
        else:
            series.add(distance.value, step)

    def _site(self, code: CodeType, instruction: int) -> _Site:
        site = self._sites.get(key := (id(code), instruction))
        return site or self._sites.setdefault(key, _Site(code, instruction, is_users_file(code.co_filename)))

    def _read(self) -> None:
        pending, self._pending = self._pending, []
        for device in {value.device for _, value, _ in pending if value.is_cuda}:
            torch.cuda.synchronize(device)  # Some may be on side streams.
        values = read_scalars([value.detach() for _, value, _ in pending])
        for (series, _, step), value in zip(pending, values, strict=True):
            series.add(float(value.real), step)

    def note(self) -> dict[str, Any]:
        """All that was measured, as plain data."""
        with self._watcher.unwatched():
            self._read()
        sites = [site for site in self._sites.values() if site.is_users]
        loaded = (getattr(module, "__dict__", {}).get("__file__") for module in list(sys.modules.values()))
        files = {*(site.code.co_filename for site in sites), *(f for f in loaded if isinstance(f, str))}
        return {
            "files": sorted(file for file in files if file.endswith(".py") and is_users_file(file)),
            "sites": [
                {
                    "place": place_of(site.code, site.instruction),
                    "gradient": site.gradient,
                    "gauges": [series.note() for series in site.series.values() if series.minima],
                }
                for site in sites
            ],
        }
