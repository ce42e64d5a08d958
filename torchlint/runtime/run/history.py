"""The recent losses and gradient norms, and whether they were running away."""

import math
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

_STEPS_KEPT = 512
_FEWEST_STEPS = 3
_RAISED = 10
"""A value this many times the usual one belongs to a rise."""
_LOSS_GROWTH = 1e3
# A gradient also grows, more mildly, as an operand nears a singular point. That is the operation's fault.
_NORM_GROWTH = 1e6
_ABSURD_GROWTH = 1e6
_ADVICE = "help: lower the learning rate, warm it up, or clip the gradients"
_BARS = "▁▂▃▄▅▆▇█"
_PLOT_WIDTH = 48


@dataclass(slots=True)
class Reading:
    step: int
    loss: float | None = None
    """Its magnitude."""
    norm: float | None = None
    rates: tuple[float, ...] = ()


class Rise(NamedTuple):
    what: str
    first: int
    last: int
    usual: float
    peak: float


class Trend(NamedTuple):
    rise: Rise | None
    """If training was diverging."""
    readings: tuple[Reading, ...]

    def lines(self) -> list[str]:
        if (rise := self.rise) is None:
            return _plotted(self.readings)
        shown = [r for r in self.readings if r.step >= rise.first - max(8, (rise.last - rise.first) // 2)]
        return [
            f"Training diverged: the {rise.what} grew from {rise.usual:.3g} to {rise.peak:.3g} "
            f"in steps {rise.first} to {rise.last}.",
            *_plotted(shown),
            _ADVICE,
        ]


def _plotted(readings: Sequence[Reading]) -> list[str]:
    lines = []
    for name, series in _series(readings).items():
        if values := [value for _, value in series]:
            bars = sparkline([math.log(value) for value in values])
            lines.append(f"  {name:<14}{bars}  {values[0]:.3g} to {values[-1]:.3g}")
    if lines:
        lines.append(f"  {'':<14}steps {readings[0].step} to {readings[-1].step}, on a log scale")
    if rates := [", ".join(f"{rate:.3g}" for rate in r.rates) for r in readings if r.rates]:
        lines.append(f"  {'learning rate':<14}{' to '.join(dict.fromkeys((rates[0], rates[-1])))}")
    return lines


class History:
    def __init__(self) -> None:
        self.readings: deque[Reading] = deque(maxlen=_STEPS_KEPT)
        self._first_loss: float | None = None

    def note_loss(self, step: int, loss: float) -> None:
        self._first_loss = loss if self._first_loss is None else self._first_loss
        reading = self._at(step)
        reading.loss = max(reading.loss or 0, loss)

    def note_gradients(self, step: int, norm: float, rates: tuple[float, ...]) -> None:
        reading = self._at(step)
        reading.norm, reading.rates = max(reading.norm or 0, norm), reading.rates or rates

    def trend(self, *, overflowed: bool = False) -> Trend:
        """An overflow at the end is itself the rise's last step, so fewer before it are enough."""
        losses, norms = (series := _series(self.readings)).values()
        rise = _rise("loss", losses, _LOSS_GROWTH) or _rise("gradient norm", norms, _NORM_GROWTH)
        # A loss may also grow manyfold by starting near 0, but then its gradients stay as they were.
        if not rise and (len(norms) < 2 or norms[-1][1] > 3 * min(norm for _, norm in norms[-4:])):
            least = (10, 100) if overflowed else (_LOSS_GROWTH, _NORM_GROWTH)
            rises = (
                _blow_up(*named, growth, overflowed)
                for named, growth in zip(series.items(), least, strict=True)
            )
            rise = next(filter(None, rises), None)
        return Trend(rise, tuple(self.readings))

    def parting_note(self) -> str | None:
        """For a run that has diverged, and has stayed finite."""
        losses, first = _series(self.readings)["loss"], self._first_loss or 0
        if not losses or losses[-1][1] < min(_ABSURD_GROWTH * max(first, 1), 1e20):
            return None
        heading = f"note: the loss is finite, but it ended at {losses[-1][1]:.3g}, from {first:.3g}."
        return "\n".join([heading, *_plotted(self.readings), _ADVICE])

    def _at(self, step: int) -> Reading:
        if not self.readings or self.readings[-1].step != step:
            self.readings.append(Reading(step))
        return self.readings[-1]


def sparkline(values: Sequence[float], width: int = _PLOT_WIDTH, least_span: float = 0) -> str:
    count = min(width, len(values))
    columns = [max(values[len(values) * i // count : len(values) * (i + 1) // count]) for i in range(count)]
    low, span = min(columns), max(max(columns) - min(columns), least_span) or 1
    return "".join(_BARS[round((value - low) / span * (len(_BARS) - 1))] for value in columns)


def _series(readings: Sequence[Reading]) -> dict[str, list[tuple[int, float]]]:
    return {
        "loss": [(r.step, r.loss) for r in readings if r.loss and math.isfinite(r.loss)],
        "gradient norm": [(r.step, r.norm) for r in readings if r.norm and math.isfinite(r.norm)],
    }


def _rise(what: str, series: list[tuple[int, float]], growth: float) -> Rise | None:
    """One spike is not a rise, and nor is a level that is high and steady."""
    values = [value for _, value in series]
    if len(values) <= _FEWEST_STEPS:
        return None
    usual = sorted(values)[(len(values) - 1) // 4]
    start = len(values)
    while start and values[start - 1] > _RAISED * usual:
        start -= 1
    raised = values[start:]
    if len(raised) < _FEWEST_STEPS:
        return None
    peak = max(raised[-max(2, len(raised) // 4) :])
    if peak < growth * usual or peak < _RAISED * raised[0]:
        return None
    # In a long rise the usual value is itself raised, so the report goes back to where it began.
    start -= 1
    while start and min(values[max(0, start - 4) : start]) < values[start] / 1.5:
        start -= 1
    return Rise(what, series[start][0], series[-1][0], values[start], peak)


def _blow_up(what: str, series: list[tuple[int, float]], growth: float, overflowed: bool) -> Rise | None:
    """A rise of a few steps, each higher than all before it. After steady training it takes two of them."""
    values = [value for _, value in series]
    start = len(values) - 1
    while start > 0 and values[start] > 1.2 * max(values[max(0, start - 16) : start]):
        start -= 1
    steps = len(values) - 1 - start
    if steps < (1 if overflowed and len(values) <= _FEWEST_STEPS + 1 else 2):
        return None
    if values[-1] < growth * max(values[max(0, start - 16) : start + 1]):
        return None
    return Rise(what, series[start][0], series[-1][0], values[start], values[-1])
