"""Keeping `torch.compile` eager, since a compiled graph hides its operations from the watcher."""

import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch

from torchlint.runtime import internals
from torchlint.runtime.patches import wrapped
from torchlint.runtime.run.programs import when_imported
from torchlint.runtime.tensors import tensors_in
from torchlint.runtime.tracking.watcher import Watcher


@contextmanager
def eagerly(watcher: Watcher) -> Iterator[None]:
    def compile_(original: internals.Operator, *args: Any, **kwargs: Any) -> Any:
        compiled = original(*args, **kwargs)
        name = internals.control_flow_in(sys._getframe(2).f_code.co_filename, args)
        return _as_one_operation(watcher, name, compiled) if name else compiled

    def export(original: internals.Operator, *args: Any, **kwargs: Any) -> Any:
        with _unwatched_compiler():
            exporter = original(*args, **kwargs)
        return _unwatched_compiler()(exporter) if callable(exporter) else exporter

    def hold() -> None:
        stack.enter_context(internals.compiler_held_eager())
        stack.enter_context(wrapped(sys.modules[internals.COMPILER], "export", export))

    with ExitStack() as stack:
        stack.enter_context(wrapped(torch, "compile", compile_))
        stack.enter_context(internals.higher_order_operators_allowed())
        # The compiler takes seconds to import, and a launcher or a worker never needs it.
        stack.callback(when_imported(internals.COMPILER, hold))
        yield


@contextmanager
def _unwatched_compiler() -> Iterator[None]:
    """For what is wrong unless it is compiled, which no mode may see."""
    with ExitStack() as stack:
        # To step aside is not enough: some releases of the compiler go by a flag that `__enter__` sets.
        while isinstance(mode := internals.innermost_mode(), Watcher):
            mode.__exit__(None, None, None)  # type: ignore[no-untyped-call]
            stack.callback(mode.__enter__)
        stack.enter_context(internals.compiler_released())
        yield


def _as_one_operation(watcher: Watcher, name: str, compiled: internals.Operator) -> internals.Operator:
    """For `torch.cond` and its kin, which compile their functions."""

    def run(*args: Any, **kwargs: Any) -> Any:
        if internals.innermost_mode() is not watcher:
            return compiled(*args, **kwargs)
        with _unwatched_compiler():
            result = compiled(*args, **kwargs)
        if not watcher.is_idle():
            operands = {f"operands{key}": tensor for key, tensor in tensors_in(args)}
            watcher.record(name, operands, (tensor for _, tensor in tensors_in(result)))
        return result

    return run
