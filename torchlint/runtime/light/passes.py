"""A backward pass through unwatched calls. Only the nodes outside them run under the watcher."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from operator import attrgetter, is_not
from typing import Any

import torch

from torchlint.runtime import internals
from torchlint.runtime.light.calls import FINITE, MARK, Calls, Mark, Visit, held_by
from torchlint.runtime.light.hidden import Question
from torchlint.runtime.light.replaying import Call, Exit, Origins, Outcome, replayed
from torchlint.runtime.tensors import Value, checkable, is_checkable, worst_value
from torchlint.runtime.tracking.origins import Origin, next_serial
from torchlint.runtime.tracking.sites import Site
from torchlint.runtime.tracking.watcher import Spoilt

_PLAIN_NODES = tuple(
    f"{name}Backward"
    for name in (
        "NllLoss",
        "LogSoftmax",
        "Mean",
        "Sum",
        "View",
        "UnsafeView",
        "Squeeze",
        "Transpose",
        "Slice",
    )
)
"""They only spread a gradient, so if a loss is made of these alone, its backward pass needs no watcher."""
_gradient = attrgetter("grad")


@dataclass
class Measurement:
    leaves: set[int] = field(default_factory=set)
    """The `id` of each whose gradient was read."""
    norm: float = 0
    """Of all those gradients, once the watcher has settled."""


class Pass:
    def __init__(self, calls: Calls, request: internals.Backward) -> None:
        self._calls, self._watcher, self._request = calls, calls.watcher, request
        self.live: list[Any] = []
        """The nodes that were made under the watcher."""
        self.spoilt: list[tuple[torch.Tensor, Value, Origins]] = []
        """Once the watcher has settled: the leaves whose gradients are bad, or the bad results."""
        self.measurement = Measurement()
        self.nbytes = 0
        self._exits: list[tuple[Any, list[Mark]]] = []
        self._leaves: list[torch.Tensor] = []
        self._upstream: dict[Call, dict[Exit, torch.Tensor]] = defaultdict(dict)
        self._serials: dict[Call, float] = {}
        self._arrivals: list[tuple[int | None, torch.Tensor]] = []
        """What live nodes gave to a call, or to a leaf with this `id`. The engine's sums lose origins."""
        self._outcomes: dict[Call, Outcome] = {}
        self._trials: set[Visit] = set()
        if calls.has_marked:
            self._survey()
        self.is_light = bool(self._exits)

    def _survey(self) -> None:
        visits: set[Visit] = set()
        self.live, self._exits = self._walk(through_trials=True)
        visits.update(mark.visit for _, marks in self._exits for mark in marks)
        outside = self._walk(through_trials=False)[0] if self._trials else self.live
        for number in map(internals.node_number, outside) if internals.running_node() is None else ():
            for nodes, record in self._calls.interiors:
                if number in nodes:
                    self._calls.object_to(record, "keeps a part of its graph outside its result")
        for visit in visits | self._trials:
            if self._request.creates_graph:
                self._calls.object_to(visit.record, "is differentiated twice")
            elif not (visit.call or visit.is_trial):
                self._calls.object_to(visit.record, "has its results differentiated far apart")
            elif visit.call and not visit.call.capture.is_intact:
                self._calls.object_to(visit.record, "has its inputs overwritten before the backward pass")
            elif self._request.accumulates:
                visit.record.pass_trial(visit.manner)

    def _walk(self, *, through_trials: bool) -> tuple[list[Any], list[tuple[Any, list[Mark]]]]:
        nodes = internals.nodes_at(self._request.roots)
        live, exits, seen = [], [], set(nodes)
        self._leaves = [root for root in self._request.roots if getattr(root, "is_leaf", False)]
        for node in nodes:
            if hasattr(node, "variable"):
                self._leaves.append(node.variable)
                continue
            marks: list[Mark] = node.metadata.get(MARK, ())
            self._trials.update(mark.visit for mark in marks if mark.visit.is_trial)
            if stops := [mark for mark in marks if not (mark.visit.is_trial and through_trials)]:
                exits.append((node, stops))
                following = stops[-1].visit.entries
            else:
                live.append(node)
                following = [other for other, _ in node.next_functions if other]
            nodes += [other for other in dict.fromkeys(following) if other not in seen]
            seen.update(following)
        return live, exits

    def run(self, proceed: Any, parameters: list[torch.Tensor]) -> Any:
        """`parameters` may get gradients by ways that no snapshot shows."""
        watcher = self._watcher
        self._site, self._step, self._scaled = watcher.locator.here(""), watcher.step, watcher.scaled
        kept = [mark.visit for _, marks in self._exits for mark in marks if mark.visit.call]
        calls = list(dict.fromkeys(visit.call for visit in kept if visit.call))
        for call in calls:
            self._leaves += call.capture.parameters
            self._leaves += [
                tensor for tensor in call.capture.tensors if tensor.requires_grad and tensor.is_leaf
            ]
        leaves = self._leaves
        if len(leaves) != len(parameters) or any(map(is_not, leaves, parameters)):
            leaves = list({id(leaf): leaf for leaf in leaves + parameters}.values())
        # Another pass may have left a bad gradient, which the program is yet to drop.
        stale = {id(leaf): _stamp(leaf.grad) for leaf in leaves if leaf.grad is not None}
        hooks = list(self._hooks({node for visit in kept for node in visit.entries}))
        aside, stance = watcher.step_aside(), internals.release_compiler(programs_stance=True)
        try:
            results = proceed()
        finally:
            internals.hold_compiler(stance)
            if aside:
                watcher.step_in()
            for hook in hooks:
                hook.remove()
        for call in calls:
            call.upstream = self._upstream[call] = _without_views(self._upstream[call])
        self.nbytes = sum(map(held_by, calls)) + sum(gradient.nbytes for _, gradient in self._arrivals)
        self._calls.used.update(() if self._request.keeps_graph else kept)
        self._exits, self.live = [], []
        if stale:
            leaves = [leaf for leaf in leaves if stale.get(id(leaf)) != _stamp(leaf.grad)]
        if self._request.accumulates:
            self._screen(leaves, list(map(_gradient, leaves)))
        else:
            self._screen(list(self._request.inputs), list(results))
        return results

    def _hooks(self, entries: set[Any]) -> Iterator[Any]:
        live = set(self.live)
        is_plain = not self._scaled and all(node.name().startswith(_PLAIN_NODES) for node in live)
        for node in () if is_plain else self.live:
            # The engine sets the thread's modes anew for each node, so the watcher need not leave again.
            yield node.register_prehook(partial(self._enter, node in entries))
            sinks = [
                (slot, id(other.variable) if hasattr(other, "variable") else None)
                for slot, (other, _) in enumerate(node.next_functions)
                if other and other not in live
            ]
            if sinks:
                yield node.register_hook(partial(self._leave, sinks))
        for node, marks in self._exits:
            yield node.register_prehook(partial(self._reach, marks))

    def _enter(self, follows_a_call: bool, gradients: Sequence[Any]) -> None:
        if follows_a_call:
            self._watcher.screen_later(checkable(gradients), [], self._relay)
        if internals.innermost_mode() is not self._watcher:
            self._watcher.step_in()

    def _relay(self, spoilt: Spoilt, _: float = 0) -> None:
        for gradient, value in spoilt:
            self._watcher.spoil(gradient, (self._hidden(value, Question(self._between_calls)),), value)

    def _leave(self, sinks: list[tuple[int, int | None]], gradients: Sequence[Any], _: Any) -> None:
        watcher = self._watcher
        for slot, sink in sinks:
            if is_checkable(gradients[slot]) and (
                watcher.is_behind or watcher.ledger.origins(gradients[slot])
            ):
                self._arrivals.append((sink, gradients[slot]))

    def _reach(self, marks: list[Mark], gradients: Sequence[Any]) -> None:
        for visit, exit_, slot in marks:
            if (call := visit.call) and gradients[slot] is not None:
                self._upstream[call][exit_] = gradients[slot]
                with self._watcher.unwatched():
                    self._watcher.later([], partial(self._stamp_time, call))

    def _stamp_time(self, call: Call, _: object) -> None:
        self._serials.setdefault(call, next_serial())

    def _screen(self, leaves: list[Any], given: list[Any]) -> None:
        gradients = checkable([gradient for gradient in given if gradient is not None])
        if len(gradients) < len(given):
            readable = set(map(id, gradients))
            leaves = [leaf for leaf, gradient in zip(leaves, given, strict=True) if id(gradient) in readable]
        self.measurement.leaves = set(map(id, leaves))

        def found(spoilt: Spoilt, norm: float) -> None:
            self.measurement.norm = norm
            if not spoilt:
                return
            owners = dict(zip(map(id, gradients), leaves, strict=True))
            wanted = [id(owners[id(gradient)]) for gradient, _ in spoilt]
            question = self._calls.questions.add(Question(partial(self._at_leaves, wanted), self.nbytes))
            ledger = self._watcher.ledger
            for gradient, value in spoilt:
                earlier = ledger.origins(gradient) if ledger.is_suspect(gradient) else ()
                origins = (*earlier, self._hidden(value, question))
                self._watcher.spoil(gradient, origins, value)
                self.spoilt.append(
                    (owners[id(gradient)] if self._request.accumulates else gradient, value, origins)
                )

        self._watcher.screen_later([], gradients, found)

    def _hidden(self, value: Value, question: Question) -> Origin:
        site = Site(self._site.frames, "the model's", self._site.scope)
        return Origin("hidden", value, "backward", site, self._step, scaled=self._scaled, question=question)

    def _outcome(self, call: Call) -> Outcome:
        if call not in self._outcomes:
            watcher, upstream = self._watcher, self._upstream[call]
            with watcher.unwatched():
                for gradient in checkable(upstream.values()):
                    if (value := worst_value(gradient)) and not watcher.ledger.is_suspect(gradient):
                        self._relay([(gradient, value)])
            self._outcomes[call] = replayed(watcher, call, upstream, self._serials.get(call, 0))
        return self._outcomes[call]

    def _arrived(self, sinks: set[int] | set[None]) -> Iterator[Origin]:
        for sink, gradient in self._arrivals:
            yield from self._watcher.ledger.origins(gradient) if sink in sinks else ()

    def _between_calls(self) -> Origins | str:
        """The origins of a gradient that went into or out of a call, and passed no watched operation."""
        origins = list(self._arrived({None}))
        origins += [
            origin for root in checkable(self._request.roots) for origin in self._watcher.origins(root)
        ]
        for call in list(self._upstream):
            inputs = [id(tensor) for tensor in call.capture.tensors if not tensor.is_leaf]
            origins += [origin for key in inputs for origin in self._outcome(call).gradients.get(key, ())]
        return tuple(origins) or self._failure()

    def _at_leaves(self, wanted: list[int]) -> Origins | str:
        origins = list(self._arrived(set(wanted)))
        for call in list(self._upstream):
            origins += [origin for key in wanted for origin in self._outcome(call).gradients.get(key, ())]
        if not (origins or self._request.accumulates):
            return self._between_calls()
        distributed = torch.distributed.is_available() and torch.distributed.is_initialized()
        if (
            not origins
            and self._failure() == FINITE
            and distributed
            and torch.distributed.get_world_size() > 1
        ):
            origin = self._hidden("NaN", Question(tuple))
            return (replace(origin, kind="remote", operation="c10d.allreduce_", question=None),)
        return tuple(origins) or self._failure()

    def _failure(self) -> str:
        return next((outcome.obstacle for outcome in self._outcomes.values() if outcome.obstacle), FINITE)


def _without_views(upstream: dict[Exit, torch.Tensor]) -> dict[Exit, torch.Tensor]:
    """A base's gradient includes that of its views."""
    return {
        exit_: g
        for exit_, g in upstream.items()
        if exit_.at_base or Exit(exit_.position, True) not in upstream
    }


def _stamp(gradient: torch.Tensor | None) -> tuple[int, int] | None:
    return None if gradient is None else (id(gradient), internals.version_of(gradient))
