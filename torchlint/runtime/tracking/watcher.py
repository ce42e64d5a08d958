"""Screens the result of every ATen operation for NaN and Inf, and keeps the ledger of their origins."""

import cmath
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import torch

from torchlint.runtime import internals
from torchlint.runtime.tensors import INEXACT, Value, flattened, is_checkable, worst_value
from torchlint.runtime.tracking.operations import Execution, Operation
from torchlint.runtime.tracking.origins import Ledger, Origin
from torchlint.runtime.tracking.sites import Locator

BATCH_OPERATIONS = 256
BATCH_BYTES = 256 << 20
_operations: dict[int, Operation] = {}


class Watcher(internals.DispatchMode):
    """A result's sum is finite only if all of it is, so one reduction screens an operation.

    Reading a sum waits for its device. So sums on an accelerator are read in batches, and until then their
    operands are held. `batch_on_cpu` treats the CPU in the same way.
    """

    def __init__(self, *, batch_on_cpu: bool = False) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.ledger = Ledger()
        self.locator = Locator()
        self.step = 0
        """Optimizer steps completed."""
        self.hits = 0
        """How many results were non-finite, harmless ones included."""
        self.spoilt_leaves: dict[int, torch.Tensor] = {}
        """Trainable tensors into which a non-finite value was written, by `id`."""
        self.asleep = False
        self.met_mode_sensitive = False
        self._prompt = not batch_on_cpu
        self._pending: list[Execution] = []
        self._sums: list[torch.Tensor] = []
        self._held_bytes = 0
        self._streams: set[torch.Stream] = set()
        """Those on which the sums are being computed."""

    def is_idle(self) -> bool:
        """While a CUDA graph is captured nothing is computed, and to read a value is an error."""
        cuda: Any = torch.cuda
        return self.asleep or bool(cuda.is_initialized() and cuda.is_current_stream_capturing())

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if self.is_idle():
            return func(*args, **kwargs)
        operation = _operations.get(id(func)) or operation_of(func)
        if operation.inert:
            self.locator.passing(operation.schema.name)
            return func(*args, **kwargs)
        if operation.schema.written:
            return self._overwrite(func, operation, args, kwargs)
        self.locator.passing(operation.schema.name)
        self.locator.last_write = None
        result = func(*args, **kwargs)
        if operation.mode_sensitive:
            self.met_mode_sensitive = True
        outputs = _checkable(result if isinstance(result, (tuple, list)) else (result,))
        if outputs and (operation.allocates or not self._plainly_finite(operation, args, outputs)):
            site = self.locator.here(operation.schema.name)
            self.screen(Execution(operation, args, kwargs, site, self.step, outputs, {}))
        elif operation.extracts and isinstance(result, (float, complex)) and not cmath.isfinite(result):
            self.ledger.extracted = self.origins(args[0])
        return result

    def _overwrite(self, func: Any, operation: Operation, args: Any, kwargs: Any) -> Any:
        site = self.locator.here(operation.schema.name, writes=True)
        named = operation.named(args, kwargs)
        outputs = _checkable([named.get(name) for name in operation.schema.written])
        before = {}
        if not operation.unread and self.copies_before(operation, args):
            before = {id(output): output.clone() for output in outputs}
        result = func(*args, **kwargs)
        if not (len(outputs) == 1 and result is outputs[0]):
            outputs += _checkable(result if isinstance(result, (tuple, list)) else (result,))
            outputs = list({id(output): output for output in outputs}.values())
        if outputs and operation.fills_finite and not self._pending:
            self.ledger.wrote_finite(outputs[0])
        elif outputs:
            self.screen(Execution(operation, args, kwargs, site, self.step, outputs, before))
        return result

    def _plainly_finite(self, operation: Operation, args: Any, outputs: list[torch.Tensor]) -> bool:
        """The short way for nearly every operation on the CPU: it needs no site and no record."""
        if self._pending or not (self._prompt and outputs[0].is_cpu):
            return False
        if operation.carries and self._screened(args[0]):
            return True
        return all(cmath.isfinite(_sum(output).item()) for output in outputs)

    def _screened(self, operand: Any) -> bool:
        # What has a place in a graph came from an operation, whereas anything else may be raw data.
        return (
            type(operand) is torch.Tensor
            and (
                (operand.grad_fn is not None and not internals.is_view(operand))
                or internals.running_node() is not None
            )
            and is_checkable(operand)
            and not self.ledger.origins(operand)
        )

    def record(self, name: str, operands: dict[str, Any], outputs: Iterable[Any]) -> None:
        """Accounts for results that were computed out of the watcher's sight."""
        operation, site = Operation.opaque(name, operands), self.locator.here(name)
        with self.unwatched():
            self.screen(Execution(operation, (), operands, site, self.step, _checkable([*outputs]), {}))

    def copies_before(self, operation: Operation, args: Any) -> bool:
        # Dropout divides in place by a number.
        scales = operation.schema.name == "aten.div_" and isinstance(args[1], (int, float)) and args[1] != 0
        return not (operation.routine or scales)

    def screen(self, run: Execution) -> None:
        self._pending.append(run)
        for output in run.outputs:
            if not run.operation.allocates:
                self._sums.append(_sum(output))
            if not (self._prompt and output.is_cpu):
                self._held_bytes += output.nbytes + 1
            if output.is_cuda:
                self._streams.add(torch.accelerator.current_stream(output.get_device()))
        if not 0 < self._held_bytes < BATCH_BYTES or len(self._pending) >= BATCH_OPERATIONS:
            self._settle()

    def origins(self, tensor: torch.Tensor) -> tuple[Origin, ...]:
        self.settle()
        return self.ledger.origins(tensor) if is_checkable(tensor) else ()

    def settle(self) -> None:
        """Brings the ledger up to date."""
        if self._pending:
            with self.unwatched():
                self._settle()

    @contextmanager
    def unwatched(self) -> Iterator[None]:
        asleep, self.asleep = self.asleep, True
        try:
            with torch.no_grad():
                yield
        finally:
            self.asleep = asleep

    def _settle(self) -> None:
        while self._streams:
            self._streams.pop().synchronize()
        pending, sums = self._pending, iter(read_scalars(self._sums))
        self._pending, self._sums, self._held_bytes = [], [], 0
        for index, run in enumerate(pending):
            for output in run.outputs:
                if run.operation.allocates:
                    self.ledger.allocated(run, output)
                elif not cmath.isfinite(total := next(sums)):
                    self._examine(run, output, total, pending[index + 1 :])
                elif run.operation.schema.written:
                    self.ledger.wrote_finite(output)

    def _examine(self, run: Execution, output: torch.Tensor, total: complex, later: list[Execution]) -> None:
        since, itself = _written(later), _written([run])

        def intact(tensor: torch.Tensor) -> torch.Tensor | None:
            lost = id(tensor.untyped_storage()) in since | itself or _is_freed(tensor)
            return run.before.get(id(tensor), None if lost else tensor)

        result = None if id(output.untyped_storage()) in since or _is_freed(output) else output
        screened: Value = "NaN" if cmath.isnan(total) else "Inf"
        if (value := screened if result is None else worst_value(result)) is None:
            self.ledger.wrote_finite(output)
            return
        self.hits += 1
        self.ledger.wrote_non_finite(run, output, result, value, intact)
        if itself and output.requires_grad and output.is_leaf:
            self.spoilt_leaves[id(output)] = output


def operation_of(function: internals.Operator) -> Operation:
    return _operations.get(id(function)) or _operations.setdefault(id(function), Operation.of(function))


def finite_flags(tensors: Iterable[torch.Tensor]) -> list[bool]:
    """True is certain, and False nearly so. It costs one transfer from each device."""
    return list(map(cmath.isfinite, read_scalars(list(map(_sum, tensors)))))


def _sum(tensor: torch.Tensor) -> torch.Tensor:
    # float16 would overflow in the sum of healthy values.
    return tensor.sum(dtype=torch.float32) if tensor.dtype is torch.float16 else tensor.sum()


def read_scalars(scalars: list[torch.Tensor]) -> list[complex]:
    """With one transfer from each device."""
    if len(scalars) == 1:
        return [scalars[0].item()]
    by_device = defaultdict(list)
    for scalar in scalars:
        by_device[scalar.device].append(scalar)
    read = {device: iter(torch.stack(group).tolist()) for device, group in by_device.items()}
    return [next(read[scalar.device]) for scalar in scalars]


def _is_freed(tensor: torch.Tensor) -> bool:
    """FSDP shrinks the storage under a weight that it has used, and to read that would crash."""
    return tensor.numel() > 0 and tensor.untyped_storage().nbytes() == 0


def _written(runs: list[Execution]) -> set[int]:
    return {
        id(output.untyped_storage()) for run in runs if run.operation.schema.written for output in run.outputs
    }


def _checkable(values: Any) -> list[Any]:
    if len(values) == 1 and type(value := values[0]) is torch.Tensor:
        # The usual case, for which the full test would be a tenth of the watcher's cost.
        dense = value.layout is torch.strided and not (value.is_meta or value.is_nested)
        return [value] if dense and value.dtype in INEXACT else []
    return [value for value in flattened(values) if is_checkable(value)]
