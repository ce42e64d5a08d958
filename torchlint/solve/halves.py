"""Whether a function may run in half precision: under a caller's autocast, or in a model that was cast."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

from torchlint.domains.dtypes import BFLOAT16, BY_NAME, FLOAT16, Dtype
from torchlint.ir.definitions import Definition
from torchlint.program import library
from torchlint.program.configuration import Configuration
from torchlint.solve.graph.nodes import Site
from torchlint.solve.identities import identity

if TYPE_CHECKING:
    from torchlint.solve.solver import Solver


class Regime(NamedTuple):
    dtype: Dtype
    is_autocast: bool
    """Otherwise every floating-point tensor has the dtype."""
    reason: str
    origin: Site | None = None
    """The call that stands under the autocast."""
    on_cpu: bool = False

    @property
    def kind(self) -> tuple[Dtype, bool, bool]:
        return self.dtype, self.is_autocast, self.on_cpu


def regimes(solver: Solver, definition: Definition) -> tuple[Regime, ...]:
    """One of each kind that the function's callers, or its class, may put it under."""

    def compute() -> tuple[Regime, ...]:
        project = solver.project
        found = list(_of_trainer(solver.configuration)) if definition.name in _HOOKS else []
        if (
            definition.owner
            and definition.name != "__init__"
            and project.is_halved(identity(definition.owner))
        ):
            found.append(Regime(FLOAT16, False, f"the project casts `{definition.owner.name}` to float16"))
        for call in solver.contexts.calls_of(definition):
            if not (project.may_run_in_half(call.caller) or any(_of_trainer(solver.configuration))):
                continue
            if call.caller == identity(definition) or (site := solver.contexts.site(call)) is None:
                continue
            mode, caller = site.term.mode, site.unit.body.definition
            if mode.autocast and mode.half:
                reason = f"this runs under {mode.half} autocast"
                found.append(Regime(BY_NAME[mode.half], True, reason, site, mode.on_cpu))
            inherited = regimes(solver, caller) if caller and not caller.is_class else ()
            found += [one for one in inherited if mode.autocast is None or not one.is_autocast]
        return tuple({one.kind: one for one in reversed(found)}.values())

    return solver.queries.ask(("regimes", definition), compute, ())


def is_configured(configuration: Configuration) -> bool:
    return any(_of_trainer(configuration))


_HOOKS = library.TRAINING_HOOKS | library.EVALUATION_HOOKS
_TRAINER_SETTINGS = {
    ("precision", 16): (FLOAT16, True),
    ("precision", "16"): (FLOAT16, True),
    ("precision", "16-mixed"): (FLOAT16, True),
    ("precision", "16-true"): (FLOAT16, False),
    ("precision", "bf16"): (BFLOAT16, True),
    ("precision", "bf16-mixed"): (BFLOAT16, True),
    ("precision", "bf16-true"): (BFLOAT16, False),
    ("fp16", True): (FLOAT16, True),
    ("bf16", True): (BFLOAT16, True),
}


def _of_trainer(configuration: Configuration) -> list[Regime]:
    """As Lightning's and Hugging Face's trainers are told."""
    return [
        Regime(*_TRAINER_SETTINGS[name, value], f"the trainer is configured with `{name}={value!r}`")
        for name, value in _TRAINER_SETTINGS
        if (setting := configuration.get(name)) and value in setting.values
    ]
