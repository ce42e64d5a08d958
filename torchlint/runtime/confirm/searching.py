"""The search for a trigger, and the verdict that comes of it."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

from torchlint.runtime.confirm.baselines import Baselines
from torchlint.runtime.confirm.bench import roles
from torchlint.runtime.confirm.bench.calls import Call
from torchlint.runtime.confirm.bench.regions import Region
from torchlint.runtime.confirm.bench.requests import Target
from torchlint.runtime.confirm.bench.trials import GRADIENT, Bench, Outcome, OutOfTime, described, is_own
from torchlint.runtime.confirm.patching import patched
from torchlint.runtime.confirm.perturbations import Perturbation, perturbations
from torchlint.runtime.tracking.origins import Origin
from torchlint.runtime.verdicts import Confirmation, Verdict

SUPPLY = "Supply inputs with --inputs or --inputs-from"
GRACE = 5
"""Seconds beyond the search for running the fix."""
_HITS_COMPARED = 12
_ENOUGH_CALLS = 1500
"""After so many, no further baseline is begun."""
_OTHERS_SHOWN = 3


class Hit(NamedTuple):
    words: str
    call: Call
    origin: Origin
    outcome: Outcome

    @property
    def reached(self) -> list[str]:
        return [spoilt.name for spoilt in self.outcome.spoilt if self.origin in spoilt.origins]

    @property
    def lent(self) -> list[str]:
        """The arguments whose made-up gradients are all that it spoils."""
        paths = [name.removeprefix(GRADIENT) for name in self.reached if name.startswith(GRADIENT)]
        is_all = len(paths) == len(self.reached) and self.call.arguments().keys() >= set(paths)
        return paths if is_all and self.call.lends_gradients else []


class Cure(NamedTuple):
    cured: bool | None = None
    note: str | None = None
    masked: bool = False
    """The fix works, and another hazard on the same trigger hides that."""


@dataclass
class Search:
    target: Target
    bench: Bench
    baselines: Baselines
    others: Sequence[Region]
    """The regions of all the findings."""
    tried: dict[str, int] = field(default_factory=dict)
    first: tuple[Call, Outcome] | None = None
    uncovered: dict[str, str] = field(default_factory=dict)
    out_of_time: bool = False
    hit: Hit | None = None
    refusal: str | None = None
    objection: str | None = None
    """Why the first failure that was seen does not count."""

    def run(self) -> Iterator[Confirmation]:
        """The verdict, then any improvement on it: the fixed code may hang or crash."""
        hits = self._hits()
        if (hit := next(hits, None)) is None:
            yield self._unconfirmed()
            return
        yield self._confirmed(hit, Cure())
        cure = self._cure(hit)
        # A trigger that breaks nothing else shows the fix at work, in a saved script too.
        for _, other in zip(range(_HITS_COMPARED * cure.masked), hits, strict=False):
            if not (other_cure := self._cure(other)).masked:
                hit, cure = (other, other_cure) if other_cure.cured else (hit, cure)
                break
        self.hit = hit
        yield self._confirmed(hit, cure)

    def _hits(self) -> Iterator[Hit]:
        try:
            for call, baseline in self.baselines:
                if sum(self.tried.values()) > _ENOUGH_CALLS:
                    return
                self.first = self.first or (call, baseline)
                if baseline.healthy:
                    ways = perturbations(self.target, self.bench, call, baseline)
                else:
                    words = "ordinary values" if call.source == "made-up" else "the inputs as given"
                    ways = iter([Perturbation(words, words, call)])
                for family, words, changed in ways:
                    outcome = self.bench.screen(changed)
                    self.tried[family] = self.tried.get(family, 0) + (not outcome.error)
                    self._note_others(words, outcome)
                    if outcome.error and outcome.is_refused and not self.refusal:
                        self.refusal = f"with {words} it raises {described(outcome.error)}"
                    own = [origin for origin in outcome.origins if is_own(self.bench.region, origin)]
                    hits = [Hit(words, changed, origin, outcome) for origin in own]
                    yield from [hit for hit in hits if self._counts(hit)][:1]
        except OutOfTime:
            self.out_of_time = True

    def _counts(self, hit: Hit) -> bool:
        """A failure proves nothing if it is there only because plain data was given a gradient."""
        if not (lent := hit.lent):
            return True
        is_model = not hit.call.arguments().keys() >= set(hit.outcome.gradients)
        plain = roles.TRUTH | roles.RAW if is_model else roles.TRUTH
        # torch's own nodes are numbered. In a custom `backward` the value is the gradient.
        if self.target.breaks_value and re.search(r"Backward\d+$", hit.origin.site.node or ""):
            doubt = "and the finding is of the value"
        elif all(roles.says(_last_name(path), plain) for path in lent):
            doubt = "which by its name is data and needs none"
        else:
            return True
        self.objection = self.objection or f"with {hit.words} only the gradient of `{lent[0]}` fails, {doubt}"
        return False

    def _note_others(self, words: str, outcome: Outcome) -> None:
        for origin in outcome.origins[:1]:
            if origin.kind == "computed" and not any(is_own(region, origin) for region in self.others):
                place = _where(origin)
                self.uncovered.setdefault(
                    place, f"{place}: {origin.operation} gives {origin.value} with {words}"
                )

    def _cure(self, hit: Hit) -> Cure:
        target, fixed = self.target, self.target.fixed
        if fixed is None:
            return Cure()
        region = Region(target.path, fixed, whole=True)
        bench = replace(self.bench, region=region, deadline=self.bench.deadline + GRACE)
        try:
            with patched(bench.module, target.path, target.original.text, fixed.text):
                outcome = bench.run(hit.call)
        except (Exception, OutOfTime) as error:
            outcome = Outcome(error=error)
        if outcome.error:
            return Cure(None, f"the fixed code could not be run: {described(outcome.error)}")
        if not outcome.spoilt:
            return Cure(True, "the fix cures it on this trigger")
        roots = [origin for origin in outcome.origins if origin.kind == "computed"]
        earlier = {_kind(o) for o in hit.outcome.origins if not is_own(self.bench.region, o)}
        if roots and all(_kind(origin) in earlier and not is_own(region, origin) for origin in roots):
            return Cure(
                True,
                f"the fix cures it here, but this trigger also breaks {roots[0].operation} elsewhere",
                True,
            )
        return Cure(False, "the fix does not cure it on this trigger")

    def _confirmed(self, hit: Hit, cure: Cure) -> Confirmation:
        reaches, lent = hit.reached[0], " or ".join(f"`{path}`" for path in hit.lent)
        return replace(
            self._verdict("confirmed", None, hit.call),
            direction=hit.origin.site.direction,
            trigger=hit.words,
            seed=hit.call.seed,
            operation=hit.origin.site.node or hit.origin.operation,
            value=hit.origin.value,
            reaches=f"the {reaches}" if reaches.startswith("result") else reaches,
            assumes=f"{lent} needs a gradient" if lent else None,
            cured=cure.cured,
            fix_note=cure.note,
        )

    def _unconfirmed(self) -> Confirmation:
        late = "the time ran out (--timeout)"
        if self.first:
            call, baseline = self.first
            families = ", ".join(family for family, count in self.tried.items() if count)
            notes = [
                f"tried {families} ({sum(self.tried.values())} calls)"
                if families
                else "it has no input to vary"
            ]
            notes = [*filter(None, (self.refusal, self.objection)), *notes]
            notes += [late] * self.out_of_time + ["no gradient was tested"] * (not baseline.gradients)
            notes += ["lost precision is not a NaN or Inf"] * (self.target.name == "lost-precision")
            half = self.target.name == "half-precision" and self.bench.setting.dtype == "float32"
            return self._verdict("not-reproduced", "; ".join(notes + ["see --dtype float16"] * half), call)
        if self.baselines.nearest is None:
            if self.out_of_time:
                return self._verdict("not-run", f"it did not finish in time (--timeout). {SUPPLY}", None)
            reason = "it is in a script's own code, which is not run. Capture its values with --inputs-from"
            return self._verdict("not-run", reason, None)
        nearest, outcome = self.baselines.nearest
        if outcome.error:
            reason = f"no call succeeded: {described(outcome.error)}"
        elif outcome.reached:
            born = f", born at {_where(outcome.origins[0])}" if outcome.origins else ""
            reason = f"there is no finite call to start from: ordinary inputs give NaN or Inf{born}"
        else:
            reason = "no call that was tried runs a torch operation in this expression"
        verdict: Verdict = "not-run" if outcome.error or outcome.reached else "not-reached"
        return self._verdict(verdict, f"{reason}{f'; {late}' * self.out_of_time}. {SUPPLY}", nearest)

    def _verdict(self, verdict: Verdict, reason: str | None, call: Call | None) -> Confirmation:
        return Confirmation(
            verdict,
            *self.bench.setting,
            reason=reason,
            inputs=call.source if call else None,
            call=call.shown(self.bench.setting) if call else None,
            also=tuple(self.uncovered.values())[:_OTHERS_SHOWN],
        )


def _last_name(path: str) -> str:
    """`batch['logits']` is no more data than `logits` is."""
    return str([path, *re.findall(r"[A-Za-z]\w*", path)][-1])


def _kind(origin: Origin) -> tuple[str, ...]:
    """What stays the same when a fix moves its line."""
    return origin.operation, origin.site.node or "", *(code.co_qualname for code, _ in origin.site.frames[:1])  # type: ignore[attr-defined]


def _where(origin: Origin) -> str:
    places = origin.site.places()
    if not places:
        return "an unknown line"
    # A notebook's rows are counted through all its cells here, which would mean nothing to its author.
    path = Path(places[0].filename)
    return path.name if path.suffix == ".ipynb" else f"{path.name}:{places[0].row}"
