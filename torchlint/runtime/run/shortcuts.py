"""The stretches of torch's own code that run unwatched, and whose results are checked afterwards."""

import threading
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from torch.utils.weak import WeakIdKeyDictionary

from torchlint.runtime.tensors import is_checkable, worst_value
from torchlint.runtime.tracking.operations import MODE_SENSITIVE_NODES
from torchlint.runtime.tracking.watcher import Watcher, finite_flags


class OptimizerSteps:
    """The step of a built-in optimizer can be a third of all operations, with no line to blame."""

    def __init__(self, watcher: Watcher) -> None:
        self._watcher = watcher
        self._aside_in: int | None = None
        """The thread whose step is under way."""
        self._values: Any = WeakIdKeyDictionary()
        """For each parameter, its worst value before its first step."""

    def starting(self, optimizer: torch.optim.Optimizer, args: Any, kwargs: Any) -> None:
        watcher = self._watcher
        # A closure runs the user's model inside the step.
        own_code = not type(optimizer).step.__module__.startswith("torch.optim.") or any(
            (*args[1:], *kwargs.values())
        )
        stepped = [parameter for _, parameter in _stepped(optimizer)]
        if own_code or watcher.is_idle() or not all(is_checkable(parameter.grad) for parameter in stepped):
            return
        if watcher.step_aside():
            self._aside_in = threading.get_ident()
            watcher.settle()
            self._values.update({new: worst_value(new) for new in stepped if new not in self._values})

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
            flags = finite_flags(parameter for _, parameter in stepped)
            for (group, parameter), finite in zip(stepped, flags, strict=True):
                if not finite and worst_value(parameter) != self._values.get(parameter):
                    self._record(optimizer, group, parameter)
        self.resume()

    def _record(
        self, optimizer: torch.optim.Optimizer, group: dict[str, Any], parameter: torch.Tensor
    ) -> None:
        # Whatever is known to be non-finite already was made earlier, and keeps its origin.
        known = self._watcher.origins(parameter)
        if any(origin.kind != "literal" for origin in known) or (known and worst_value(parameter) == "Inf"):
            return
        operands: dict[str, Any] = {"grad": parameter.grad}
        operands |= {name: value for name, value in group.items() if isinstance(value, float) and value}
        state = optimizer.state.get(parameter, {})
        operands |= {
            name: value for name, value in state.items() if is_checkable(value) and not worst_value(value)
        }
        self._watcher.record(f"{type(optimizer).__name__}.step", operands, [parameter])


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
