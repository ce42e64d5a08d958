"""The user's own inputs: `INPUTS` maps a qualified name to a function that returns its arguments."""

import inspect
import pkgutil
import sys
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from types import ModuleType
from typing import Any

import torch

from torchlint.runtime.confirm.bench import roles
from torchlint.runtime.confirm.bench.calls import Call, call_of, seed_for
from torchlint.runtime.confirm.bench.replay import tensors_in
from torchlint.runtime.confirm.bench.requests import CannotConfirm
from torchlint.runtime.confirm.bench.trials import described


def read_factories(path: Path) -> Mapping[str, Callable[[], Any]]:
    module = sys.modules.get(path.stem)
    if module is None or getattr(module, "__file__", None) != str(path):
        spec = spec_from_file_location(path.stem, path)
        if not (spec and spec.loader):
            raise CannotConfirm(f"--inputs: {path.name} is not a .py file")
        module = module_from_spec(spec)
        sys.modules.setdefault(path.stem, module)
        try:
            spec.loader.exec_module(module)
        except (Exception, SystemExit) as error:
            raise CannotConfirm(f"--inputs: {path.name} could not be imported: {described(error)}") from error
    table = getattr(module, "INPUTS", None)
    if not (isinstance(table, dict) and all(isinstance(k, str) and callable(v) for k, v in table.items())):
        raise CannotConfirm(f'--inputs: {path.name} must define INPUTS = {{"module.function": factory, ...}}')
    return table


def check_names(factories: Mapping[str, object]) -> None:
    """A misspelt name must not fall back on made-up inputs."""
    for name in factories:
        try:
            pkgutil.resolve_name(name)
        except (Exception, SystemExit) as error:
            absent = isinstance(error, ModuleNotFoundError) and name.startswith(f"{error.name}")
            if absent or isinstance(error, (AttributeError, ValueError)):
                raise CannotConfirm(
                    f"--inputs: `{name}` names no `module.function`: {described(error)}"
                ) from error


def factory_calls(
    factories: Mapping[str, Callable[[], Any]], module: ModuleType, own: str
) -> Iterator[tuple[Call | BaseException, bool]]:
    """Each with whether it is for the function `own`, which comes first. Any other may be a caller of it."""
    direct = {
        f"{module.__name__}.{name}" for name in (own, own.removesuffix(".forward").removesuffix(".__call__"))
    }
    for name in sorted(factories, key=lambda name: name not in direct):
        try:
            torch.manual_seed(seed_for("factory"))
            yield _call(pkgutil.resolve_name(name), factories[name](), module), name in direct
        except (Exception, SystemExit) as error:
            yield error, name in direct


def _call(function: Any, made: Any, module: ModuleType) -> Call:
    if isinstance(function, type):
        function = getattr(function, "forward", None) or function.__call__
    args, kwargs = (
        ((), made) if isinstance(made, dict) else (made if isinstance(made, (tuple, list)) else (made,), {})
    )
    arguments = inspect.signature(function).bind(*args, **kwargs).arguments
    tensors = [pair for name, value in arguments.items() for pair in tensors_in(value, name)]
    if lends := not any(tensor.requires_grad for _, tensor in tensors):
        for path, tensor in tensors:
            tensor.requires_grad_(
                tensor.is_floating_point() and not roles.says(path, roles.TARGET | roles.MASK)
            )
    return replace(call_of("factory", function, arguments, module), lends_gradients=lends)
