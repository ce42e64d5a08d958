"""In which module, and on which batch, an operation ran."""

import threading
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary, ref

import torch

from torchlint.runtime import internals
from torchlint.runtime.tensors import flattened, is_dense


class Sample(NamedTuple):
    """The part of a batch that holds a value."""

    rows: tuple[int, ...]
    size: int
    """Of the whole batch."""
    indices: tuple[int, ...] | None = None
    """Of those rows, in the data set."""
    key: str | None = None
    """Where the batch holds the tensor, such as `['image']`. Empty if it is the batch."""


@dataclass(eq=False)
class Batch:
    size: int
    indices: tuple[int, ...] | None = None
    keys: dict[int, str] = field(default_factory=dict)
    """By the `id` of each tensor's storage."""
    shapes: tuple[torch.Size, ...] = ()
    """Of what the model was given."""


class Scope:
    """One call of a module, or with no module the code between such calls. It keeps no tensor alive."""

    __slots__ = ("anchor", "batch", "capture", "module", "outer", "parent", "shape")

    def __init__(
        self,
        module: "ref[torch.nn.Module] | None" = None,
        parent: "Scope | None" = None,
        batch: Batch | None = None,
        shape: torch.Size | None = None,
        anchor: int | None = None,
    ) -> None:
        self.module = module
        self.parent = parent
        self.batch = batch
        self.shape = shape
        """Of the first argument."""
        self.anchor = anchor
        """The `id` of the frame that makes the call."""
        self.outer: Any = None
        """The callers of that frame, once they have been asked for."""
        self.capture: ref[Any] | None = None
        """What a replay of the call needs, for as long as its graph lives."""

    def outwards(self) -> list["Scope"]:
        return [self, *(self.parent.outwards() if self.parent else ())]

    def sample(self, tensor: torch.Tensor) -> Sample | None:
        """The rows of the batch in which `tensor` is non-finite, if its shape says which those are."""
        batch = self.batch
        if batch is None or not batch.size or isinstance(tensor, torch.nn.Parameter):
            return None
        if (by_row := self._by_row(~tensor.isfinite(), batch)) is None:
            return None
        rows = tuple(by_row.reshape(batch.size, -1).any(1).nonzero().flatten().tolist())
        indices = batch.indices and tuple(batch.indices[row] for row in rows)
        key = batch.keys.get(id(tensor.untyped_storage()))
        return Sample(rows, batch.size, indices, key) if rows else None

    def _by_row(self, bad: torch.Tensor, batch: Batch) -> torch.Tensor | None:
        size = batch.size
        if not bad.dim():
            return bad if size == 1 else None
        if len(bad) == size:
            return bad
        shapes = [*(scope.shape for scope in self.outwards() if scope.shape), *batch.shapes]
        if bad.shape[1:2] == (size,) and (bad.dim() > 2 or any(bad.shape == shape[:2] for shape in shapes)):
            return bad.transpose(0, 1)
        # A linear layer, or a loss over tokens, folds the leading dimensions into one.
        for shape in shapes:
            if len(shape) > 1 and len(bad) in (shape[:2].numel(), shape[:-1].numel(), shape.numel()):
                if shape[0] == size:
                    return bad
                if shape[1] == size:
                    return bad.reshape(shape[0], size, -1).transpose(0, 1)
        return None


class _Calls(threading.local):
    innermost: Scope | None = None


class Scopes:
    """A loader may be several batches ahead, so a batch is known by its memory and what is made of it."""

    def __init__(self) -> None:
        self.calls = _Calls()
        self.outside = Scope()
        self.following = False
        """Whether a loader has delivered anything."""
        self._batches: WeakKeyDictionary[torch.UntypedStorage, Batch] = WeakKeyDictionary()

    def deliver(self, batch: Batch, tensors: Iterable[tuple[str, torch.Tensor]]) -> None:
        self.following = True
        for key, tensor in tensors:
            self._batches[storage := tensor.untyped_storage()] = batch
            batch.keys[id(storage)] = key

    def follow(self, args: Iterable[Any], result: Any, reorders: bool) -> None:
        """For each operation. Inside a module, and in a backward pass, the batch is known already."""
        if self.calls.innermost is not None or internals.running_node() is not None:
            return
        for operand in flattened(args):
            if isinstance(operand, torch.Tensor) and (batch := self._batch_of(operand)):
                self._turn_to(batch)
                if not reorders:
                    self.derive(batch, flattened([result]))
                return

    def derive(self, batch: Batch, results: Iterable[Any]) -> None:
        for result in results:
            if isinstance(result, torch.Tensor) and is_dense(result) and batch.size in result.shape[:2]:
                self._batches[result.untyped_storage()] = batch

    def enter_model(self, inputs: list[tuple[str, torch.Tensor]]) -> Batch | None:
        """The batch of an outermost call. A loss, or a second network, stays with that of the first."""
        inputs = [(key, tensor) for key, tensor in inputs if tensor.dim()]
        shapes = tuple(tensor.shape for _, tensor in inputs)
        if not inputs or internals.running_node() is not None:
            return self.outside.batch
        for _, tensor in inputs:
            batch = self._batch_of(tensor)
            if batch and (batch.size in tensor.shape[:2] or tensor.size(0) % batch.size == 0):
                batch.shapes = batch.shapes or shapes
                return self._turn_to(batch)
        if self.outside.batch and any(tensor.grad_fn is not None for _, tensor in inputs):
            return self.outside.batch
        keys = {id(tensor.untyped_storage()): key for key, tensor in inputs if key}
        return self._turn_to(Batch(shapes[0][0], None, keys, shapes))

    def _batch_of(self, tensor: torch.Tensor) -> Batch | None:
        return self._batches.get(tensor.untyped_storage()) if self.following and is_dense(tensor) else None

    def _turn_to(self, batch: Batch) -> Batch:
        if self.outside.batch is not batch:
            self.outside = Scope(batch=batch)
        return batch
