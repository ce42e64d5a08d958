"""Following the calls of `nn.Module`s: which is running, which buffers they own, and what a replay needs."""

import copy
import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field
from functools import partial, wraps
from typing import Any
from weakref import ref

import torch
from torch import nn
from torch.nn.modules.module import register_module_buffer_registration_hook
from torch.utils.hooks import unserializable_hook

from torchlint.runtime import internals
from torchlint.runtime.run.replay.constructions import note_settings, noting_constructions
from torchlint.runtime.tensors import is_checkable, tensors_in
from torchlint.runtime.tracking.origins import next_serial
from torchlint.runtime.tracking.scopes import Scope
from torchlint.runtime.tracking.watcher import Watcher


@dataclass(eq=False)
class Capture:
    """One call of a module, as it began."""

    module: nn.Module
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    versions: list[tuple[torch.Tensor, int]]
    random: dict[str, torch.Tensor]
    """The generator's state, by device."""
    autocast: dict[str, torch.dtype]
    grad: bool
    buffers: dict[tuple[int, str], torch.Tensor]
    """Copies from when the outermost call began, by the `id` of the owner and the name."""
    upstream: dict[int, torch.Tensor] = field(default_factory=dict)
    """The gradient that each result received."""

    @property
    def is_intact(self) -> bool:
        return all(internals.version_of(tensor) == version for tensor, version in self.versions)


class ModuleCalls:
    def __init__(self, watcher: Watcher, *, capturing: bool) -> None:
        self._watcher = watcher
        self._capturing = capturing
        self._in_use: dict[int, tuple[ref[nn.Module], int]] = {}
        """Each module, and the serial from which a change to its buffers is no longer its construction."""
        self._new: dict[int, ref[nn.Module]] = {}
        self._differentiated: list[list[Capture]] = []

    @contextmanager
    def followed(self) -> Iterator[None]:
        with (
            internals.around_module_calls(self._stand_in),
            register_module_buffer_registration_hook(self._built),
            noting_constructions() if self._capturing else nullcontext(),
        ):
            yield

    def buffers(self) -> Iterator[tuple[torch.Tensor, int]]:
        for module, since in list(self._in_use.values()):
            if (owner := module()) is not None:
                yield from ((b, since) for b in internals.own_buffers(owner).values() if b is not None)

    def release(self) -> None:
        """Lets go of the inputs of the calls that have been differentiated."""
        while self._differentiated and internals.running_node() is None:
            self._differentiated.pop().clear()

    def _stand_in(self, original: internals.Operator) -> internals.Operator:
        watcher, scopes, calls = self._watcher, self._watcher.scopes, self._watcher.scopes.calls

        @wraps(original)
        def call(module: nn.Module, /, *args: Any, **kwargs: Any) -> Any:
            if torch.compiler.is_compiling() or watcher.asleep:
                return original(module, *args, **kwargs)
            parent = calls.innermost
            if parent is None and not watcher.is_active():
                return original(module, *args, **kwargs)
            batch = parent.batch if parent else self._enter_model(module, args, kwargs)
            plain = args and type(args[0]) is torch.Tensor and not args[0].is_nested
            scope = Scope(ref(module), parent, batch, args[0].shape if plain else None, id(sys._getframe()))
            capture = self._capture(scope, module, args, kwargs) if self._capturing else None
            calls.innermost = scope
            try:
                result = original(module, *args, **kwargs)
            finally:
                calls.innermost = parent
            if capture:
                self._keep_with_graph(capture, result)
            if scopes.following and batch and not parent:
                scopes.derive(batch, (tensor for _, tensor in tensors_in(result)))
            return result

        return call

    def _built(self, module: nn.Module, *_: object) -> None:
        self._new[id(module)] = ref(module, partial(self._new.pop, id(module)))

    def _enter_model(self, model: nn.Module, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        self._watcher.begin_forward()
        if self._new or id(model) not in self._in_use:
            self._begin_using(model)
        self.release()
        inputs = [pair for argument in args for pair in tensors_in(argument)]
        return self._watcher.scopes.enter_model([*inputs, *tensors_in(kwargs)])

    def _begin_using(self, model: nn.Module) -> None:
        built, self._new = [module() for module in list(self._new.values())], {}
        modules = [*built, *(() if id(model) in self._in_use else model.modules())]
        new = [module for module in modules if module is not None and id(module) not in self._in_use]
        if new and not self._watcher.is_idle():
            self._watcher.settle()
            for module in new:
                note_settings(module)
                forget = partial(self._in_use.pop, id(module))
                self._in_use[id(module)] = ref(module, forget), next_serial()

    def _capture(
        self, scope: Scope, module: nn.Module, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> Capture | None:
        if self._watcher.is_idle():
            return None
        inputs = [tensor for _, tensor in tensors_in((args, kwargs), depth=5)]
        devices = {tensor.device for tensor in inputs if not tensor.is_cpu}
        outer = scope.parent and scope.parent.capture and scope.parent.capture()
        with self._watcher.unwatched():
            random = {
                str(device): torch.get_device_module(device).get_rng_state(device) for device in devices
            }
            random["cpu"] = torch.get_rng_state()
            buffers = outer.buffers if outer else _copied_buffers(module)
        kinds = [kind for kind in {"cpu", *(d.type for d in devices)} if torch.is_autocast_enabled(kind)]
        capture = Capture(
            module,
            # A model may take entries out of its batch.
            tuple(copy.copy(argument) if type(argument) in (dict, list) else argument for argument in args),
            dict(kwargs),
            [(tensor, internals.version_of(tensor)) for tensor in inputs],
            random,
            {kind: torch.get_autocast_dtype(kind) for kind in kinds},
            torch.is_grad_enabled(),
            buffers,
        )
        scope.capture = ref(capture)
        return capture

    def _keep_with_graph(self, capture: Capture, result: Any) -> None:
        """The hooks own the capture, until its graph dies or has been used."""
        holder = [capture]

        def note(position: int, gradient: torch.Tensor | None) -> None:
            if holder and gradient is not None and not torch.is_grad_enabled():
                holder[0].upstream[position] = gradient
                self._differentiated.append(holder)

        for position, (_, output) in enumerate(tensors_in(result)):
            # A hook on an input would close a circle that the garbage collector cannot see.
            if output.grad_fn is not None and not any(output is given for given, _ in capture.versions):
                output.register_hook(unserializable_hook(partial(note, position)))  # type: ignore[no-untyped-call]


def _copied_buffers(model: nn.Module) -> dict[tuple[int, str], torch.Tensor]:
    return {
        (id(module), name): buffer.clone()
        for module in model.modules()
        for name, buffer in internals.own_buffers(module).items()
        if is_checkable(buffer)
    }
