"""Deciding when a non-finite value matters: in a back-propagated loss, a gradient or a model's state."""

import math
import os
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import torch
from torch.optim.optimizer import register_optimizer_step_post_hook, register_optimizer_step_pre_hook

from torchlint.runtime import internals
from torchlint.runtime.errors import NonFiniteError
from torchlint.runtime.patches import wrapped
from torchlint.runtime.run.compiling import eagerly
from torchlint.runtime.run.history import History
from torchlint.runtime.run.incidents import Incident
from torchlint.runtime.run.loaders import Loaders
from torchlint.runtime.run.modules import ModuleCalls
from torchlint.runtime.run.scalers import Scalers
from torchlint.runtime.run.shortcuts import OptimizerSteps, unwatched_nodes
from torchlint.runtime.run.sightings import Lookout, Sighting, leaves_of, nodes_of, readable
from torchlint.runtime.tracking.watcher import Watcher, read_scalars, totals

MOST_SKIPS = 10
"""A loop that skips this many steps in a row has stopped training."""
_alarms: "weakref.WeakSet[_Alarm]" = weakref.WeakSet()


@dataclass(frozen=True)
class Policy:
    keep_going: bool = False
    """`sound` returns, and is called once for each origin."""
    capturing: bool = False
    """Keep what a replay needs."""
    in_children: bool = False
    """Stay awake in a forked process."""
    skipped: Callable[[Incident], None] = lambda _: None
    """Is told, once for each origin, of a step that the program dropped or repaired by itself."""
    passing: Callable[[bool], None] = lambda _: None
    """Is told of each backward pass and step, and of whether its thread is watched."""


def _after_fork() -> None:
    for alarm in _alarms:
        alarm.forked()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)


@contextmanager
def alarmed(
    sound: Callable[[Incident], None], watcher: Watcher | None = None, policy: Policy | None = None
) -> Iterator[None]:
    """Watches this thread, and calls `sound` with each value that matters."""
    alarm = _Alarm(watcher or Watcher(), sound, policy or Policy())
    _alarms.add(alarm)
    with ExitStack() as stack:
        if isinstance(outer := internals.innermost_mode(), Watcher):
            # A `watch` inside `run`, or inside a watched test, answers for its own block.
            stack.callback(setattr, outer, "asleep", outer.asleep)
            outer.asleep = True
        for following in (alarm.scalers, alarm.modules, Loaders(alarm.watcher)):
            stack.enter_context(following.followed())
        stack.enter_context(eagerly(alarm.watcher))
        stack.enter_context(internals.around_backward(alarm.backward))
        stack.enter_context(wrapped(torch.optim.Optimizer, "add_param_group", alarm.constructing))
        stack.enter_context(wrapped(torch.utils, "swap_tensors", alarm.swapping))
        stack.enter_context(register_optimizer_step_pre_hook(alarm.stepping))
        stack.enter_context(register_optimizer_step_post_hook(alarm.stepped))
        stack.enter_context(alarm.watcher)
        stack.callback(alarm.steps.resume)
        try:
            yield
        except Exception as error:
            alarm.check_error(error)
            raise
        except SystemExit as leaving:
            if leaving.code:
                alarm.check_error(leaving)
            else:
                alarm.finish()
            raise
        alarm.finish()


class _Held(NamedTuple):
    """Bad gradients that the loop may yet drop by itself, before they reach an optimizer."""

    sighting: Sighting
    leaves: list[torch.Tensor]
    inspections: int


class _Alarm:
    def __init__(self, watcher: Watcher, sound: Callable[[Incident], None], policy: Policy) -> None:
        self.watcher = watcher
        self.policy = policy
        self.steps = OptimizerSteps(watcher)
        self.scalers = Scalers(watcher, self.steps)
        self.modules = ModuleCalls(watcher, capturing=policy.capturing)
        self._sound = sound
        self._lookout = Lookout(watcher)
        self._history = History()
        self._optimizers: weakref.WeakSet[torch.optim.Optimizer] = weakref.WeakSet()
        self._inner_leaves: list[torch.Tensor] = []
        self._held: _Held | None = None
        self._has_raised = False
        self._skips = 0
        self._hits_checked = 0
        self._told: set[object] = set()

    def forked(self) -> None:
        self.watcher.forked()
        self.watcher.asleep |= not self.policy.in_children
        self._held = None

    def constructing(self, original: internals.Operator, optimizer: Any, *args: Any, **kwargs: Any) -> Any:
        self._optimizers.add(optimizer)
        return original(optimizer, *args, **kwargs)

    def swapping(self, original: internals.Operator, *args: Any, **kwargs: Any) -> Any:
        """torch refuses a tensor of which anyone holds a view, as an unread operation or a capture may."""
        self.watcher.settle()
        self.modules.release()
        return original(*args, **kwargs)

    def backward(self, roots: Sequence[Any], proceed: Callable[[], Any]) -> Any:
        watcher = self.watcher
        self.steps.resume()
        outermost, active = internals.running_node() is None, watcher.is_active()
        if outermost:
            self.policy.passing(active)
        if watcher.is_idle() or not active:
            return proceed()
        if watcher.met_mode_sensitive:
            proceed = unwatched_nodes(watcher, nodes_of(roots))(proceed)
        if not outermost:
            # A re-entrant checkpoint: the outer graph does not lead to the parameters inside it.
            self._inner_leaves += [t for t in leaves_of(roots) if isinstance(t, torch.nn.Parameter)]
            return proceed()
        self._has_raised, watcher.inspected = False, None
        self.steps.differentiated, watcher.between_steps = True, False
        self._review(stepping=False)
        loss, sighting = self._read_loss(roots)
        may_wait = bool(self._optimizers) and not (self.policy.keep_going or self.scalers.active)
        if sighting and may_wait:
            self._held = self._held or _Held(sighting, [], watcher.inspections)
        elif not self._held:
            self._raise(sighting)
            self._check_state(())
        hits, self._inner_leaves = watcher.hits, []
        gradients = self._differentiate(proceed)
        if not gradients:
            self._history.note_loss(watcher.step + 1, loss)
            watcher.between_steps = not (self._optimizers or self.steps.has_begun)
        if watcher.hits > hits or sighting:
            self._check_gradients(roots, gradients, may_wait)
        return gradients

    def _differentiate(self, proceed: Callable[[], Any]) -> Any:
        watcher, calls = self.watcher, self.watcher.scopes.calls
        inside, calls.innermost, watcher.scaled = calls.innermost, None, self.scalers.active is not None
        try:
            gradients = proceed()
        finally:
            calls.innermost, watcher.scaled = inside, False
        watcher.settle()
        return gradients

    def _read_loss(self, roots: Sequence[Any]) -> tuple[float, Sighting | None]:
        with self.watcher.unwatched():
            losses = [tensor for root in roots if (tensor := readable(root)) is not None]
            loss = sum(
                abs(total) / max(t.numel(), 1) for t, total in zip(losses, totals(losses), strict=True)
            )
        sighting = None if math.isfinite(loss) else self._lookout.among(roots, "loss")
        if sighting and self.scalers.explains(sighting.origins):
            sighting = None
        return loss / (self.scalers.scale() or 1), sighting

    def _check_gradients(self, roots: Sequence[Any], results: Sequence[Any], may_wait: bool) -> None:
        # FSDP leaves the gradients on shards, to which the graph does not lead.
        sharded = [
            p
            for optimizer in self._optimizers
            for p in _parameters(optimizer)
            if internals.shard_of(p) is not p
        ]
        leaves = [] if results else [*leaves_of(roots), *self._inner_leaves, *sharded]
        sighting = (
            self._lookout.among(results, "result") if results else self._lookout.among(leaves, "gradient")
        )
        held = self._held
        if self.scalers.active:
            self._raise(self.scalers.beyond_help(sighting))
        elif sighting and leaves and may_wait:
            held = held or _Held(sighting, [], self.watcher.inspections)
            self._held = held._replace(leaves=list({id(t): t for t in (*held.leaves, *leaves)}.values()))
        else:
            # A bad loss whose gradients are sound gives the program nothing to skip.
            self._raise(sighting or (held.sighting if held and not held.leaves else None))

    def stepping(self, optimizer: torch.optim.Optimizer, args: Any, kwargs: Any) -> Any:
        if self.watcher.is_idle() or not self.watcher.is_active():
            return None
        self.policy.passing(True)
        self._optimizers.add(optimizer)
        self.steps.open(optimizer)
        # Lightning, for one, does the forward and the backward pass in the step's closure.
        if callable(closure := kwargs.get("closure")):
            return args, kwargs | {"closure": partial(self._close_over, optimizer, closure)}
        if len(args) == 2 and callable(args[1]):
            return (args[0], partial(self._close_over, optimizer, args[1])), kwargs
        self._check_step(optimizer)
        self.steps.starting(optimizer)
        return None

    def _close_over(self, optimizer: torch.optim.Optimizer, closure: Any, *args: Any, **kwargs: Any) -> Any:
        loss = closure(*args, **kwargs)
        self._check_step(optimizer)
        return loss

    def _check_step(self, optimizer: torch.optim.Optimizer) -> None:
        parameters = _parameters(optimizer)
        with self.watcher.unwatched():
            gradients = [gradient for p in parameters if (gradient := readable(p.grad)) is not None]
            norm = math.hypot(*map(abs, read_scalars(internals.norms(gradients))))
            rates = tuple(dict.fromkeys(_rates(optimizer)))
        # A fused optimizer is handed the scaler's overflows, and skips the step by itself.
        if not math.isfinite(norm) and not self.scalers.will_cope():
            self._raise(self._lookout.among(parameters, "gradient"))
        self._review(stepping=True)
        self._history.note_gradients(self.watcher.step + 1, norm, rates)

    def stepped(self, optimizer: torch.optim.Optimizer, *_: object) -> None:
        self.steps.finished(optimizer)
        if self.watcher.is_idle() or not self.watcher.is_active():
            return
        self._skips = 0
        self._check_state(_parameters(optimizer))
        self.steps.close()

    def _review(self, *, stepping: bool) -> None:
        """Lets go of what is held, if the program has dropped those gradients, or knowingly repaired them."""
        held = self._held
        if held is None or self._lookout.among(held.leaves, "gradient"):
            return
        self._skips += 1
        unnoticed = stepping and self.watcher.inspections == held.inspections
        updated = self._lookout.in_parameters(held.leaves)
        if unnoticed or updated or self._skips >= MOST_SKIPS:
            self._raise(held.sighting)
        self._let_go()

    def _let_go(self) -> None:
        held, self._held = self._held, None
        # The bad batch may have got into a buffer all the same.
        self._check_state(())
        if held and self._is_news(held.sighting, "skipped"):
            with self.watcher.unwatched():
                self.policy.skipped(Incident.of(held.sighting, None))

    def finish(self) -> None:
        self.steps.resume()
        if self.watcher.is_idle():
            return
        self._review(stepping=False)
        if self._held and self.watcher.inspections == self._held.inspections:
            self._raise(self._held.sighting)
        self._let_go()

    def _check_state(self, parameters: Iterable[torch.Tensor]) -> None:
        watcher = self.watcher
        watcher.settle()
        if watcher.hits == self._hits_checked and not watcher.spoilt_leaves:
            return
        suspects = [*parameters, *watcher.spoilt_leaves.values()]
        watcher.spoilt_leaves.clear()
        self._raise(self._lookout.in_parameters(suspects))
        if not self._held:
            self._hits_checked = watcher.hits
            self._raise(self._lookout.in_buffers(self.modules.buffers()))

    def check_error(self, error: BaseException) -> None:
        self.steps.resume()
        if not (isinstance(error, NonFiniteError) or self._has_raised):
            self._raise(self._held.sighting if self._held else self._lookout.behind(error))

    def _raise(self, sighting: Sighting | None) -> None:
        """What is held came first, so that is what is reported."""
        if sighting is None:
            return
        held, self._held = self._held, None
        sighting = held.sighting if held else sighting
        if not self.policy.keep_going or self._is_news(sighting, "sounded"):
            trend, self._history = self._history.trend(), History()
            with self.watcher.unwatched():
                self._has_raised = not self.policy.keep_going
                self._sound(Incident.of(sighting, trend))
        if sighting.role == "parameter":
            self.watcher.ledger.dismissed.update(origin.identity for origin in sighting.origins[:1])

    def _is_news(self, sighting: Sighting, how: str) -> bool:
        # An operation that fails in the forward pass fails in the backward pass too.
        key = how, *(origin.identity[1:] for origin in sighting.origins[:1])
        known = key in self._told
        self._told.add(key)
        return not known


def _parameters(optimizer: torch.optim.Optimizer) -> list[torch.Tensor]:
    return [parameter for group in optimizer.param_groups for parameter in group["params"]]


def _rates(optimizer: torch.optim.Optimizer) -> Iterator[float]:
    rates = (group.get("lr") for group in optimizer.param_groups)
    return (float(rate) for rate in rates if isinstance(rate, (int, float, torch.Tensor)))
