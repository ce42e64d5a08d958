"""Looking at the tensors that matter: which hold a NaN or Inf that nobody meant, and where that came from."""

import cmath
import re
from collections.abc import Iterable, Sequence
from typing import Any, Literal, NamedTuple

import torch

from torchlint.runtime import internals
from torchlint.runtime.tensors import Value, is_checkable, is_freed, worst_value
from torchlint.runtime.tracking.origins import Origin, ranked
from torchlint.runtime.tracking.watcher import Watcher, totals

Role = Literal["loss", "result", "gradient", "parameter", "buffer", "error"]


class Sighting(NamedTuple):
    value: Value
    role: Role
    holder: Any
    """The tensor, the leaf whose gradient it is, or the error."""
    step: int
    origins: tuple[Origin, ...]


class Lookout:
    def __init__(self, watcher: Watcher) -> None:
        self._watcher = watcher

    def among(self, candidates: Iterable[Any], role: Role) -> Sighting | None:
        watcher = self._watcher
        watcher.settle()
        with watcher.unwatched():
            pairs = [
                (holder, tensor)
                for holder in candidates
                if (tensor := readable(holder.grad if role == "gradient" else holder)) is not None
            ]
            spoilt = [
                (holder, tensor, value)
                for (holder, tensor), total in zip(pairs, totals(tensor for _, tensor in pairs), strict=True)
                if not cmath.isfinite(total) and (value := worst_value(tensor))
            ]
            origins = ranked(o for _, tensor, value in spoilt for o in watcher.ledger.traced(tensor, value))
        return Sighting(spoilt[0][2], role, spoilt[0][0], watcher.step + 1, origins) if spoilt else None

    def in_parameters(self, parameters: Iterable[torch.Tensor]) -> Sighting | None:
        """A parameter may hold -inf on purpose, as a CRF's forbidden transitions do."""
        origins = self._watcher.origins
        suspects = [p for p in parameters if any(o.kind != "literal" for o in origins(internals.shard_of(p)))]
        return self.among(suspects, "parameter")

    def in_buffers(self, buffers: Iterable[tuple[torch.Tensor, int]]) -> Sighting | None:
        """A buffer may start out non-finite on purpose, as a log-mask or a best score so far does.

        So each comes with the serial from which its module was in use.
        """
        return self.among([buffer for buffer, since in buffers if self._has_turned(buffer, since)], "buffer")

    def _has_turned(self, buffer: torch.Tensor, since: int) -> bool:
        origins = self._watcher.origins(buffer)
        if not origins or not self._watcher.ledger.was_written(buffer):
            return False
        return any(
            origin.kind not in ("literal", "uninitialised")
            and (origin.sample is not None or (origin.serial > since and origin.kind != "number"))
            for origin in origins
        )

    def behind(self, error: BaseException) -> Sighting | None:
        """A distribution, a kernel or the loop itself may refuse a NaN before it is back-propagated."""
        watcher = self._watcher
        if watcher.inspected is not None and (sighting := self.among([watcher.inspected], "loss")):
            return sighting._replace(role="error", holder=error)
        message, origins = watcher.refusal
        if message != str(error) or not origins:
            if not re.search(r"\bnan\b|non-finite", str(error), re.IGNORECASE):
                return None
            watcher.settle()
            origins = watcher.ledger.latest_nan
        if all(origin.kind == "literal" for origin in origins):
            return None
        value = "NaN" if origins == watcher.ledger.latest_nan else origins[0].value
        return Sighting(value, "error", error, watcher.step + 1, ranked(origins))


def readable(value: Any) -> torch.Tensor | None:
    """This rank's part of it, if that can hold a NaN and can be read."""
    local: torch.Tensor = internals.shard_of(value)
    return local if is_checkable(local) and not is_freed(local) else None


def leaves_of(roots: Sequence[Any]) -> list[torch.Tensor]:
    return [node.variable for node in nodes_of(roots) if hasattr(node, "variable")]


def nodes_of(roots: Sequence[Any]) -> list[Any]:
    nodes = [root.grad_fn if isinstance(root, torch.Tensor) else root.node for root in roots]
    seen = set(nodes)
    for node in nodes:
        for following, _ in node.next_functions if node else ():
            if following not in seen:
                seen.add(following)
                nodes.append(following)
    return [node for node in nodes if node]
