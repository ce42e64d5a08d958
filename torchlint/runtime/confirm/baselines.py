"""The healthy calls that a search starts from, by the best source that has any, or why there is none."""

import ast
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import islice, product
from typing import Any

import torch

from torchlint.runtime.confirm.bench.calls import Call
from torchlint.runtime.confirm.bench.requests import Target
from torchlint.runtime.confirm.bench.trials import Bench, Outcome, is_own
from torchlint.runtime.confirm.inputs.entries import Entry, entries_for, entry_at
from torchlint.runtime.confirm.inputs.factories import factory_calls
from torchlint.runtime.confirm.inputs.inventing import attempts, openings, standing
from torchlint.runtime.confirm.inputs.signatures import signatures

_FOR_EACH_OPENING = 6
_OF_EACH_RANK = 2
_LENGTHS = (1, 2, 4, 8, 16)


@dataclass
class Baselines:
    target: Target
    bench: Bench
    factories: Mapping[str, Callable[[], Any]]
    captured: Callable[[], Call | None]
    nearest: tuple[Call | None, Outcome] | None = None
    """The failure that came closest to a healthy call."""

    def __iter__(self) -> Iterator[tuple[Call, Outcome]]:
        """Each is healthy, or real and already broken by the finding."""
        entry = entry_at(self.target.original.text, self.target.original.extent)
        decided = False
        for call, direct in factory_calls(self.factories, self.bench.module, entry.name if entry else ""):
            outcome = self.bench.run(call) if isinstance(call, Call) else Outcome(error=call)
            if direct or outcome.reached:
                decided = True
                yield from self._accepted(call if isinstance(call, Call) else None, outcome)
        if decided:
            return
        if captured := self.captured():
            yield from self._accepted(captured, self.bench.run(captured))
        elif entry and not (entry.takes_nothing and _is_program(entry)):
            for tier in entries_for(self.target):
                for call in (call for entry in tier for call in self._made_up(entry)):
                    decided = True
                    yield from self._accepted(call, self.bench.run(call))
                if decided:
                    return
            # Where the code's own infinite constant turns into NaN on every input, no finite call exists.
            near, failure = self.nearest or (None, Outcome())
            if near and any(
                origin.source and is_own(self.bench.region, origin) for origin in failure.origins
            ):
                yield near, self.bench.run(near)
            elif near and self.target.name == "loss-input-domain":
                yield from islice(self._with_other_lengths(near), 1)

    def _with_other_lengths(self, call: Call) -> Iterator[tuple[Call, Outcome]]:
        """Lengths must suit each other, as a CTC loss's do, and random ones seldom will."""
        lengths = {path: t for path, t in call.arguments().items() if t.dtype is torch.int64 and t.dim() == 1}
        for values in islice(product(_LENGTHS, repeat=len(lengths)), len(_LENGTHS) ** 3):
            filled = {
                path: torch.full_like(lengths[path], n) for path, n in zip(lengths, values, strict=True)
            }
            if (outcome := self.bench.run(changed := call.with_tensors(filled))).healthy:
                yield changed, outcome

    def _accepted(self, call: Call | None, outcome: Outcome) -> Iterator[tuple[Call, Outcome]]:
        if call and (outcome.healthy or any(is_own(self.bench.region, origin) for origin in outcome.origins)):
            yield call, outcome
        else:
            self.nearest = call, outcome

    def _made_up(self, entry: Entry) -> Iterator[Call]:
        # They are found in float32, so that ordinary values can be the trigger in another dtype.
        bench = replace(self.bench, setting=self.bench.setting._replace(dtype="float32"))
        try:
            candidates = list(signatures(entry, bench.module, self.target.original.text))
        except (AttributeError, TypeError, ValueError) as error:
            # It is defined only under a condition, or a decorator has made something else of it.
            self.nearest = self.nearest or (None, Outcome(error=error))
            return
        for signature in candidates:
            found = False
            firsts = openings(signature, with_complex=self.target.name == "angle-at-zero")
            for call in _in_turn([self._healthy(attempts(signature, bench, first)) for first in firsts]):
                found = True
                yield call
            if found:
                return

    def _healthy(self, tried: Iterator[tuple[Call, Outcome]]) -> Iterator[Call]:
        ranks: Counter[tuple[int, ...]] = Counter()
        for call, outcome in tried:
            if outcome.healthy:
                ranks[rank := tuple(tensor.dim() for tensor in call.arguments().values())] += 1
                if ranks[rank] <= _OF_EACH_RANK:
                    yield call
            elif not self.nearest or standing(outcome) > standing(self.nearest[1]):
                self.nearest = call, outcome


def _in_turn(sources: list[Iterator[Call]]) -> Iterator[Call]:
    for _ in range(_FOR_EACH_OPENING):
        for source in sources:
            yield from islice(source, 1)


def _is_program(entry: Entry) -> bool:
    """A `main` is a script's top level under another name."""
    return entry.node.name == "main" or any(
        getattr(node, "attr", "") == "backward" for node in ast.walk(entry.node)
    )
