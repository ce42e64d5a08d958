"""The stretches of torch's own code that run unwatched, and whose results are checked afterwards."""

import cmath
import threading
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch

from torchlint.runtime import internals
from torchlint.runtime.tensors import Notes, Value, is_checkable, worst_value
from torchlint.runtime.tracking.operations import MODE_SENSITIVE_NODES
from torchlint.runtime.tracking.watcher import Watcher, totals


class OptimizerSteps:
    """The step of a built-in optimizer can be a third of all operations, with no line to blame."""

    def __init__(self, watcher: Watcher) -> None:
        self._watcher = watcher
        self._aside_in: int | None = None
        """The thread whose step is under way."""
        self._values = Notes[Value | None]()
        """For each parameter, its worst value before its first step."""
        self.differentiated = False
        """Whether a backward pass has run since the last step."""
        self._number = 0
        self._partners: set[int] = set()

    @property
    def has_begun(self) -> bool:
        return bool(self._partners)

    def open(self, optimizer: object) -> None:
        """Optimizers that share a backward pass, or that wrap one another, share a step."""
        # Until the first of them shows up, the watcher has counted backward passes instead.
        if self.has_begun and (self.differentiated or id(optimizer) in self._partners):
            self._number, self._partners = self._watcher.step, set()
        self.differentiated = self._watcher.between_steps = False
        self._partners.add(id(optimizer))
        self._watcher.step = self._number

    def close(self) -> None:
        self._watcher.step, self.differentiated = self._number + 1, False

    def starting(self, optimizer: torch.optim.Optimizer) -> None:
        watcher = self._watcher
        own_code = not type(optimizer).step.__module__.startswith("torch.optim.")
        stepped = [parameter for _, parameter in _stepped(optimizer)]
        if own_code or not all(is_checkable(internals.shard_of(t)) for p in stepped for t in (p, p.grad)):
            return
        if watcher.step_aside():
            self._aside_in = threading.get_ident()
            watcher.settle()
            for parameter in stepped:
                values = self._values.beside(shard := internals.shard_of(parameter))
                if id(parameter) not in values:
                    values[id(parameter)] = worst_value(shard)

    def resume(self) -> bool:
        """A step that raises an error never reaches `finished`."""
        if self._aside_in != threading.get_ident():
            return False
        self._aside_in = None
        self._watcher.step_in()
        return True

    def finished(self, optimizer: torch.optim.Optimizer) -> None:
        if self._aside_in != threading.get_ident():
            return
        stepped = list(_stepped(optimizer))
        with torch.no_grad():
            shards = [internals.shard_of(parameter) for _, parameter in stepped]
            for (group, parameter), shard, total in zip(stepped, shards, totals(shards), strict=True):
                if cmath.isfinite(total):
                    continue
                if worst_value(shard) != self._values.beside(shard).get(id(parameter)):
                    self._record(optimizer, group, parameter)
        self.resume()

    def _record(
        self, optimizer: torch.optim.Optimizer, group: dict[str, Any], parameter: torch.Tensor
    ) -> None:
        # Whatever is known to be non-finite already was made earlier, and keeps its origin.
        shard = internals.shard_of(parameter)
        known = self._watcher.origins(shard) if self._watcher.ledger.is_suspect(shard) else ()
        if any(origin.kind != "literal" for origin in known) or (known and worst_value(shard) == "Inf"):
            return
        operands: dict[str, Any] = {"grad": internals.shard_of(parameter.grad)}
        operands |= {name: value for name, value in group.items() if isinstance(value, float) and value}
        state = optimizer.state.get(parameter, {})
        operands |= {
            name: value for name, value in state.items() if is_checkable(value) and not worst_value(value)
        }
        self._watcher.record(f"{type(optimizer).__name__}.step", operands, [shard])


def _stepped(optimizer: torch.optim.Optimizer) -> Iterator[tuple[dict[str, Any], torch.Tensor]]:
    for group in optimizer.param_groups:
        yield from ((group, parameter) for parameter in group["params"] if parameter.grad is not None)


@contextmanager
def unwatched_nodes(watcher: Watcher, nodes: Iterable[Any]) -> Iterator[None]:
    """Under a dispatch mode torch differentiates a product by another formula, which rounds differently."""
    aside = threading.local()

    def before(_: Any) -> None:
        aside.now = watcher.step_aside()

    def after(gradients: Any, upstream: Any) -> None:
        if aside.now:
            watcher.record("the gradient of a product", {"upstream": upstream[0]}, gradients)
            watcher.step_in()

    with ExitStack() as hooks:
        for node in nodes:
            if node.name().startswith(MODE_SENSITIVE_NODES):
                hooks.enter_context(node.register_prehook(before))
                hooks.enter_context(node.register_hook(after))
        yield
