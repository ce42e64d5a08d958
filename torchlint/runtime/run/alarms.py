"""Deciding when a non-finite value matters: in a loss that is back-propagated, a gradient or a parameter."""

import os
import re
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from torch.optim.optimizer import register_optimizer_step_post_hook, register_optimizer_step_pre_hook

from torchlint.runtime import internals
from torchlint.runtime.errors import NonFiniteError
from torchlint.runtime.run.incidents import Incident
from torchlint.runtime.run.shortcuts import OptimizerSteps, unwatched_nodes
from torchlint.runtime.tensors import is_checkable, shape_and_dtype, worst_value
from torchlint.runtime.tracking.watcher import Watcher, finite_flags

LOWEST_HEALTHY_SCALE = 2.0**-4
"""A GradScaler halves its scale at each overflow, so one that sinks this far is not fighting an overflow."""
REFUSED = "code that raised"
_watchers: weakref.WeakSet[Watcher] = weakref.WeakSet()


def _sleep_in_child() -> None:
    # A DataLoader's forked worker inherits the mode, and nobody would read its ledger.
    for watcher in _watchers:
        watcher.asleep = True


os.register_at_fork(after_in_child=_sleep_in_child)


@contextmanager
def alarmed(sound: Callable[[Incident], None], watcher: Watcher | None = None) -> Iterator[None]:
    """Watches this thread, and calls `sound`, which should raise, with the first value that matters."""
    alarm = _Alarm(watcher or Watcher(), sound)
    _watchers.add(alarm.watcher)
    with ExitStack() as stack:
        # A compiled graph hides its operations from the watcher.
        stack.enter_context(torch.compiler.set_stance("force_eager"))
        stack.enter_context(internals.around_backward(alarm.backward))
        stack.enter_context(_noting_scalers(alarm))
        stack.enter_context(register_optimizer_step_pre_hook(alarm.steps.starting))
        stack.enter_context(register_optimizer_step_post_hook(alarm.stepped))
        stack.enter_context(alarm.watcher)
        stack.callback(alarm.steps.resume)
        try:
            yield
        except Exception as error:
            alarm.check_error(error)
            raise
        alarm.check_parameters(())


class _Alarm:
    def __init__(self, watcher: Watcher, sound: Callable[[Incident], None]) -> None:
        self.watcher = watcher
        self.sound = sound
        self.steps = OptimizerSteps(watcher)
        self.scaler: torch.amp.GradScaler | None = None
        """The one that has scaled a loss and has not yet been updated."""
        self._inner_leaves: list[torch.Tensor] = []
        self._hits_at_last_step = 0

    def backward(self, roots: Sequence[Any], proceed: Callable[[], Any]) -> Any:
        watcher = self.watcher
        self.steps.resume()
        if watcher.is_idle() or not watcher.is_active():
            return proceed()
        if watcher.met_mode_sensitive:
            proceed = unwatched_nodes(watcher, _nodes(roots))(proceed)
        if internals.running_node() is not None:
            # A re-entrant checkpoint: the outer graph does not lead to the parameters inside it.
            self._inner_leaves += [t for t in _leaves(roots) if isinstance(t, torch.nn.Parameter)]
            return proceed()
        self._check((root, "the loss") for root in roots)
        self.check_parameters(())
        hits, self._inner_leaves = watcher.hits, []
        gradients = proceed()
        watcher.settle()
        if watcher.hits > hits and not self._scaler_will_cope():
            leaves = [] if gradients else [*_leaves(roots), *self._inner_leaves]
            self._check((gradient, "a result of `torch.autograd.grad`") for gradient in gradients or ())
            self._check((leaf.grad, f"the gradient of {_described(leaf)}") for leaf in leaves)
        return gradients

    def stepped(self, optimizer: torch.optim.Optimizer, *_: object) -> None:
        watcher = self.watcher
        self.steps.finished(optimizer)
        if watcher.is_idle() or not watcher.is_active():
            return
        watcher.settle()
        if watcher.hits > self._hits_at_last_step:
            self._hits_at_last_step = watcher.hits
            self.check_parameters(p for group in optimizer.param_groups for p in group["params"])
        watcher.step += 1

    def check_parameters(self, parameters: Iterable[torch.Tensor]) -> None:
        self.watcher.settle()
        suspects = [*parameters, *self.watcher.spoilt_leaves.values()]
        self.watcher.spoilt_leaves.clear()
        # A parameter may hold -inf on purpose, as a CRF's forbidden transitions do.
        self._check(
            (suspect, _described(suspect))
            for suspect in suspects
            if any(origin.kind != "literal" for origin in self.watcher.origins(suspect))
        )

    def check_error(self, error: Exception) -> None:
        """Some of torch refuses a NaN before it can reach a loss, as a distribution does."""
        self.watcher.settle()
        origins = self.watcher.ledger.latest_nan
        if (
            origins
            and not isinstance(error, NonFiniteError)
            and re.search(r"\bnan\b", str(error), re.IGNORECASE)
        ):
            reached = f"{REFUSED} {type(error).__name__}"
            with self.watcher.unwatched():
                self.sound(Incident.of("NaN", reached, self.watcher.step, origins))

    def _check(self, candidates: Iterable[tuple[Any, str]]) -> None:
        with self.watcher.unwatched():
            named = [(tensor, name) for tensor, name in candidates if is_checkable(tensor)]
            flags = finite_flags(tensor for tensor, _ in named)
            spoilt = [
                (tensor, value, name)
                for (tensor, name), finite in zip(named, flags, strict=True)
                if not finite and (value := worst_value(tensor))
            ]
            if spoilt:
                origins = [origin for tensor, _, _ in spoilt for origin in self.watcher.origins(tensor)]
                _, value, name = spoilt[0]
                self.sound(Incident.of(value, name, self.watcher.step, origins))

    def _scaler_will_cope(self) -> bool:
        with self.watcher.unwatched():
            return self.scaler is not None and self.scaler.get_scale() >= LOWEST_HEALTHY_SCALE


@contextmanager
def _noting_scalers(alarm: _Alarm) -> Iterator[None]:
    kind: Any = torch.amp.GradScaler
    scale, update = kind.scale, kind.update

    def noted_scale(scaler: torch.amp.GradScaler, outputs: Any) -> Any:
        if scaler.is_enabled():
            alarm.scaler = scaler
        return scale(scaler, outputs)

    def noted_update(scaler: torch.amp.GradScaler, new_scale: Any = None) -> Any:
        alarm.scaler = None
        return update(scaler, new_scale)

    kind.scale, kind.update = noted_scale, noted_update
    try:
        yield
    finally:
        kind.scale, kind.update = scale, update


def _leaves(roots: Sequence[Any]) -> list[torch.Tensor]:
    return [node.variable for node in _nodes(roots) if hasattr(node, "variable")]


def _nodes(roots: Sequence[Any]) -> list[Any]:
    nodes = [root.grad_fn if isinstance(root, torch.Tensor) else root.node for root in roots]
    seen = set(nodes)
    for node in nodes:
        for following, _ in node.next_functions if node else ():
            if following not in seen:
                seen.add(following)
                nodes.append(following)
    return [node for node in nodes if node]


def _described(leaf: torch.Tensor) -> str:
    return f"a {shape_and_dtype(leaf)} {'parameter' if isinstance(leaf, torch.nn.Parameter) else 'tensor'}"
