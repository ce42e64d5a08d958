"""Knowing when a `GradScaler` is at work, since it overflows on purpose and skips that step."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from torch.amp.grad_scaler import GradScaler

from torchlint.runtime import internals
from torchlint.runtime.patches import wrapped
from torchlint.runtime.run.shortcuts import OptimizerSteps
from torchlint.runtime.run.sightings import Sighting
from torchlint.runtime.tracking.origins import Origin
from torchlint.runtime.tracking.watcher import Watcher

LOWEST_HEALTHY_SCALE = 2.0**-4
"""A GradScaler halves its scale at each overflow, so one that sinks this far is not fighting an overflow."""


class Scalers:
    def __init__(self, watcher: Watcher, steps: OptimizerSteps, judge: Callable[[], None]) -> None:
        """`judge` looks at the backward passes that have not been read yet."""
        self._judge = judge
        self._watcher = watcher
        self._steps = steps
        self._patches = ExitStack()
        self._patched: set[type] = set()
        self.active: GradScaler | None = None
        """The one that has scaled a loss and has not yet been updated."""
        self._overflows: dict[object, Sighting] = {}
        """The first of each origin, in the present run of skipped steps. None has been replayed."""
        self._overflowed = False

    @contextmanager
    def followed(self) -> Iterator[None]:
        with self._patches:
            self._patch_family()
            # `ShardedGradScaler` has methods of its own, and may not have been imported yet.
            self._patches.enter_context(wrapped(GradScaler, "__init__", self._construct))
            yield

    def scale(self) -> float:
        with self._watcher.unwatched():
            return self.active.get_scale() if self.active else 1.0

    def will_cope(self) -> bool:
        return self.active is not None and self.scale() >= LOWEST_HEALTHY_SCALE

    def beyond_help(self, sighting: Sighting | None) -> Sighting | None:
        """Of a scaled gradient that no scale can make finite, the first that was seen."""
        if sighting is None:
            return None
        self._overflowed = True
        self._overflows.setdefault(_root(sighting), sighting)
        if self.will_cope():
            return None
        sighting, earlier = sighting.resolved(), map(Sighting.resolved, self._overflows.values())
        return sighting._replace(origins=next(s.origins for s in earlier if _root(s) == _root(sighting)))

    def explains(self, origins: Iterable[Origin]) -> bool:
        """A gradient penalty puts a scaled gradient, and so its overflow, into the loss."""
        born = [origin for origin in origins if origin.kind not in ("literal", "uninitialised")]
        return bool(born) and min(born, key=lambda origin: origin.serial).scaled and self.will_cope()

    def _patch_family(self) -> None:
        family = [GradScaler]
        for kind in family:
            family += kind.__subclasses__()
            for name, wrapper in {"scale": self._scale, "step": self._step, "update": self._update}.items():
                if kind not in self._patched and name in vars(kind):
                    self._patches.enter_context(wrapped(kind, name, wrapper))
            self._patched.add(kind)

    def _construct(self, original: internals.Operator, *args: Any, **kwargs: Any) -> None:
        self._patch_family()
        original(*args, **kwargs)

    def _scale(self, original: internals.Operator, scaler: GradScaler, *args: Any, **kwargs: Any) -> Any:
        if scaler.is_enabled():
            self.active = scaler
        was, self._watcher.scaled = self._watcher.scaled, True
        try:
            return original(scaler, *args, **kwargs)
        finally:
            self._watcher.scaled = was

    def _step(
        self, original: internals.Operator, scaler: GradScaler, optimizer: Any, *args: Any, **kwargs: Any
    ) -> Any:
        """A step that is skipped has its number all the same."""
        self._steps.open(optimizer)
        result = original(scaler, optimizer, *args, **kwargs)
        self._judge()
        self._steps.close()
        return result

    def _update(self, original: internals.Operator, *args: Any, **kwargs: Any) -> Any:
        self._judge()
        if not self._overflowed:
            self._overflows.clear()
        self.active, self._overflowed = None, False
        return original(*args, **kwargs)


def _root(sighting: Sighting) -> object:
    return sighting.origins and sighting.origins[0].identity
