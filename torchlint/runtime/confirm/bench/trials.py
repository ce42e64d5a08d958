"""Running one call, forward and backward, under the watcher."""

import re
import signal
import time
import traceback
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import dataclass, field
from functools import lru_cache
from importlib import import_module
from types import CodeType, ModuleType
from typing import Any, NamedTuple

import torch

from torchlint.runtime.confirm.bench import replay
from torchlint.runtime.confirm.bench.calls import Call, autocast_dtype, storage_dtype
from torchlint.runtime.confirm.bench.regions import Region
from torchlint.runtime.confirm.bench.requests import Extent, Setting
from torchlint.runtime.confirm.bench.restraint import Restrained, restrained_call
from torchlint.runtime.tensors import is_checkable, worst_value
from torchlint.runtime.tracking.operations import Operation
from torchlint.runtime.tracking.origins import Origin
from torchlint.runtime.tracking.sites import Site, place_of
from torchlint.runtime.tracking.watcher import Watcher, operation_of

CALL_FILE = "<call>"
GRADIENT = "the gradient of "
_UNIFORM = ("aten.rand", "aten.rand_like", "aten.uniform_")
_REFUSAL = re.compile(r"singular|positive-definite|satisfy the constraint|between 0 and 1|has negative entry")
_place = lru_cache(maxsize=4096)(lambda code, instruction, _: place_of(code, instruction))


class OutOfTime(BaseException):
    """The search must stop, so that it can still say what it has tried."""


class Spoilt(NamedTuple):
    name: str
    origins: tuple[Origin, ...]


@dataclass
class Outcome:
    reached: bool = False
    error: BaseException | None = None
    progress: tuple[int, ...] = ()
    """How far it got: the stage, then the instruction in each frame."""
    spoilt: list[Spoilt] = field(default_factory=list)
    """The results and gradients that are non-finite, other than by an intended Inf."""
    gradients: tuple[str, ...] = ()
    """The paths of the tensors that received one."""
    draws: bool = False
    """Whether it drew uniform random numbers."""
    is_refused: bool = False
    """Whether the error is the finding's own operation refusing a value."""

    @property
    def healthy(self) -> bool:
        return self.reached and not (self.error or self.spoilt)

    @property
    def origins(self) -> list[Origin]:
        return list(dict.fromkeys(origin for spoilt in self.spoilt for origin in spoilt.origins))


def lies_in(region: Region, site: Site) -> bool:
    for depth, (code, instruction) in enumerate(site.frames):
        if code.co_filename == region.filename:
            # Equal code objects may differ in their positions only if they differ in identity.
            _, row, column, end_row, end_column = _place(code, instruction, id(code))
            if region.holds(
                code.co_filename, Extent((row, column), (end_row, end_column)), innermost=not depth
            ):
                return True
    return False


def is_own(region: Region, origin: Origin) -> bool:
    # A NaN made of another operation's Inf is that operation's fault, unless the two are one formula.
    kinds = ("computed", "uninitialised", "turned", "number") if region.whole else ("computed",)
    return origin.kind in kinds and lies_in(region, origin.site)


class _Probe(Watcher):  # type: ignore[no-untyped-call]
    def __init__(self, region: Region, outcome: Outcome, dirty: bool) -> None:
        super().__init__()
        self._region = region
        self._outcome = outcome
        self._dirty = dirty

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        outcome, operation = self._outcome, operation_of(func)
        outcome.reached = outcome.reached or lies_in(self._region, Site(self.locator.frames()))
        result = super().__torch_dispatch__(func, types, args, kwargs)
        outcome.draws = outcome.draws or (operation.schema.name in _UNIFORM and outcome.progress == (1,))
        if operation.allocates and not self._dirty and is_checkable(result):
            # A verdict must not depend on what the memory last held.
            result.zero_()
        return result

    def copies_before(self, operation: Operation, args: Any) -> bool:
        return True


@lru_cache(maxsize=256)
def _compiled(source: str, mode: str) -> CodeType:
    code: CodeType = compile(source, CALL_FILE, mode)
    return code


@dataclass(frozen=True)
class Bench:
    """Where the calls for one verdict are run."""

    module: ModuleType
    region: Region
    setting: Setting
    deadline: float

    def screen(self, call: Call) -> Outcome:
        """Most calls stay finite, and are run only once, unwatched. Their `reached` is not known."""
        outcome = self.run(call, watched=False)
        return self.run(call) if outcome.spoilt else outcome

    def run(self, call: Call, *, watched: bool = True) -> Outcome:
        """An exception in the user's code is a rejected input, and becomes part of the outcome."""
        outcome = Outcome(progress=(0,))
        probe = _Probe(self.region, outcome, call.dirty)

        def attempt() -> list[tuple[str, torch.Tensor]]:
            inputs = call.inputs(self.setting)
            with self.conditions(call), probe if watched else nullcontext():
                given = replay.working_copy(inputs)
                self.prepare(call, given)
                outcome.progress = (1,)
                result = self.evaluate(call, given)
                outcome.progress = (2,)
                found = replay.outcomes(result, given, inputs)
                probe.settle()
                return found

        try:
            with _until(self.deadline):
                found = restrained_call(attempt, loading=False) if call.source == "made-up" else attempt()
        except (Exception, SystemExit, Restrained) as error:
            outcome.error = error
            outcome.progress += tuple(trace.tb_lasti for trace in _below_call(error))
            outcome.is_refused = bool(_REFUSAL.search(str(error))) and _is_raised_in(self.region, error)
            traceback.clear_frames(error.__traceback__)
            return outcome
        outcome.gradients = tuple(n.removeprefix(GRADIENT) for n, _ in found if n.startswith(GRADIENT))
        for name, tensor in found:
            if is_checkable(tensor) and (value := worst_value(tensor)):
                origins = probe.origins(tensor)
                if value == "NaN" or not watched or any(origin.kind != "literal" for origin in origins):
                    outcome.spoilt.append(Spoilt(name, origins))
        return outcome

    @contextmanager
    def conditions(self, call: Call) -> Iterator[None]:
        with ExitStack() as stack:
            stack.enter_context(torch.set_grad_enabled(call.grad))
            if call.dirty:
                stack.enter_context(replay.dirty_memory())
            # `torch.manual_seed` queues a callback for each kind of accelerator, which outlasts a trial.
            (torch.default_generator if self.setting.device == "cpu" else torch).manual_seed(call.seed)
            yield

    def prepare(self, call: Call, given: dict[str, Any]) -> None:
        """Adds `subject` to `given`, if the call builds one."""
        if call.setup:
            namespace = self._namespace(given)
            with replay.defaults(self.setting.device, storage_dtype(self.setting)):
                exec(_compiled("\n".join(call.setup), "exec"), namespace)
            given |= {name: namespace[name] for name in ("subject",) if name in namespace}

    def evaluate(self, call: Call, given: dict[str, Any]) -> Any:
        with ExitStack() as stack:
            if lowered := autocast_dtype(self.setting):
                stack.enter_context(torch.autocast(torch.device(self.setting.device).type, lowered))
            return eval(_compiled(call.expression, "eval"), self._namespace(given))

    def _namespace(self, given: dict[str, Any]) -> dict[str, Any]:
        tools = {
            "torch": torch,
            "import_module": import_module,
            "tensors_in": replay.tensors_in,
            "run_excerpt": replay.run_excerpt,
        }
        return tools | given | {"module": self.module, "text": self.region.version.text, "given": given}


def _is_raised_in(region: Region, error: BaseException) -> bool:
    frames = [(trace.tb_frame.f_code, trace.tb_lasti) for trace in _below_call(error)]
    return lies_in(region, Site(tuple(frames[::-1])))


def _below_call(error: BaseException) -> Iterator[Any]:
    trace, below = error.__traceback__, False
    while trace:
        below = below or trace.tb_frame.f_code.co_filename == CALL_FILE
        if below and trace.tb_frame.f_code.co_filename != CALL_FILE:
            yield trace
        trace = trace.tb_next


@contextmanager
def _until(deadline: float) -> Iterator[None]:
    def expire(*_: object) -> None:
        raise OutOfTime

    if (left := deadline - time.monotonic()) <= 0:
        raise OutOfTime
    signal.signal(signal.SIGALRM, expire)
    signal.setitimer(signal.ITIMER_REAL, left)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)


def described(error: BaseException) -> str:
    if isinstance(error, SystemExit):
        return f"it called sys.exit({error.code!r})"
    message = str(error).strip().partition("\n")[0][:200]
    return message if isinstance(error, Restrained) else f"{type(error).__name__}: {message}"
