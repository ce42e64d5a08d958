"""A call of the user's code, as source and values, so that it can be changed, run, shown and saved."""

import ast
import copy
import inspect
import re
import zlib
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from types import ModuleType
from typing import Any, Literal

import torch

from torchlint.runtime.confirm.bench.replay import tensors_in
from torchlint.runtime.confirm.bench.requests import Setting
from torchlint.runtime.tensors import is_dense, shape_and_dtype

Source = Literal["factory", "captured", "made-up"]
RESERVED = frozenset({"module", "subject", "torch", "text", "inputs", "given", "result", "globals_"})
STATE = ("subject", "globals_")
"""The values that stand for an object and a module's globals, and are no arguments."""
_COMPLEX = {torch.float64: torch.complex128}


@dataclass(frozen=True)
class Call:
    source: Source
    expression: str
    """It may name the values, `module`, `subject`, and the functions of `replay`."""
    values: Mapping[str, Any]
    setup: tuple[str, ...] = ()
    """Statements to run first, such as the one that builds `subject`."""
    replaced: Mapping[str, torch.Tensor] = field(default_factory=dict)
    """What stands in for some of the values' tensors, by path."""
    seed: int = 0
    grad: bool = True
    dirty: bool = False
    """Whether new memory holds NaN."""
    lends_gradients: bool = False
    """Whether its arguments need a gradient only because torchlint gave them one."""

    def with_tensors(self, tensors: Mapping[str, torch.Tensor]) -> "Call":
        return replace(self, replaced={**self.replaced, **tensors})

    def arguments(self) -> dict[str, torch.Tensor]:
        """The tensors that a caller chooses, by path."""
        return {
            path: self.replaced.get(path, tensor).detach()
            for name, value in self.values.items()
            if name not in STATE and not isinstance(value, (torch.nn.Module, torch.optim.Optimizer))
            for path, tensor in tensors_in(value, name)
            if is_dense(tensor) and tensor.numel()
        }

    def inputs(self, setting: Setting) -> dict[str, Any]:
        """The values on the setting's device and in its dtype."""
        moved: dict[int, Any] = {}
        for name, value in self.values.items():
            for path, tensor in tensors_in(value, name):
                if id(tensor) not in moved or path in self.replaced:
                    moved[id(tensor)] = _moved(self.replaced.get(path, tensor), tensor, setting)
            if isinstance(value, torch.device):
                moved[id(value)] = torch.device(setting.device)
        return copy.deepcopy(dict(self.values), moved)

    def shown(self, setting: Setting) -> str:
        inputs = self.inputs(setting)
        if self.expression.startswith("run_excerpt("):
            return "its statements, with " + ", ".join(f"{k}={_shown(v)}" for k, v in inputs.items())
        built = [s.removeprefix("subject = ") for s in self.setup if s.startswith("subject = ")]
        subject = built[0] if built else type(inputs.get("subject")).__name__ + "(...)"
        tree = ast.parse(re.sub(r"^subject\b", lambda _: subject, self.expression), mode="eval")
        for node in ast.walk(tree):
            if isinstance(node, ast.Call):
                for argument in node.args:
                    if isinstance(argument, ast.Name) and argument.id in inputs:
                        argument.id = f"{argument.id}={_shown(inputs[argument.id])}"
                for keyword in node.keywords:
                    if isinstance(keyword.value, ast.Name) and keyword.value.id in inputs:
                        keyword.value.id = _shown(inputs[keyword.value.id])
        return ast.unparse(tree).removeprefix("module.")


def seed_for(purpose: str, seed: int = 0) -> int:
    """Tensors that are drawn from one seed are equal, so each purpose has its own, apart from the call's."""
    return zlib.crc32(f"{purpose} {seed}".encode())


def variable(name: str, taken: Mapping[str, Any]) -> str:
    """A name for an argument that is free in a call's source."""
    while name in RESERVED or name in taken:
        name += "_"
    return name


def storage_dtype(setting: Setting) -> torch.dtype:
    dtype: torch.dtype = getattr(torch, setting.dtype) if "autocast" not in setting.dtype else torch.float32
    return dtype


def autocast_dtype(setting: Setting) -> torch.dtype | None:
    kind, _, name = setting.dtype.partition("-")
    if kind != "autocast":
        return None
    return getattr(torch, name) if name else torch.get_autocast_dtype(torch.device(setting.device).type)


def _moved(new: torch.Tensor, old: torch.Tensor, setting: Setting) -> torch.Tensor:
    dtype = storage_dtype(setting)
    if not new.is_floating_point():
        dtype = _COMPLEX.get(dtype, torch.complex64) if new.is_complex() else new.dtype
    tensor = new.detach().to(setting.device, dtype)
    if isinstance(old, torch.nn.Parameter):
        return torch.nn.Parameter(tensor, old.requires_grad)
    return tensor.requires_grad_(old.requires_grad)


def _shown(value: Any) -> str:
    if isinstance(value, torch.Tensor):
        return shape_and_dtype(value)
    if isinstance(value, (list, tuple)):
        return f"[{', '.join([*map(_shown, value[:3]), *['...'] * (len(value) > 3)])}]"
    if isinstance(value, dict):
        items = [f"{key!r}: {_shown(item)}" for key, item in value.items()]
        return f"{{{', '.join([*items[:3], *['...'] * (len(items) > 3)])}}}"
    plain = value is None or isinstance(value, (int, float, str, torch.dtype, torch.device))
    return repr(value)[:40] if plain else f"<{getattr(value, '__name__', type(value).__name__)}>"


def call_of(source: Source, function: Any, arguments: Mapping[str, Any], module: ModuleType) -> Call:
    """`arguments` are by parameter name, an instance included."""
    parameters = list(inspect.signature(function).parameters.values())
    owner, _, name = function.__qualname__.rpartition(".")
    values: dict[str, Any] = {}
    home = "module" if function.__module__ == module.__name__ else f"import_module({function.__module__!r})"
    callee = f"{home}.{function.__qualname__}"
    if owner and parameters and parameters[0].name == "self":
        values["subject"] = subject = arguments["self"]
        parameters = parameters[1:]
        found = inspect.getattr_static(subject, name, None)
        if isinstance(found, property):
            return Call(source, f"subject.{name}", values)
        # The flagged method may be one that the instance's own class overrides.
        callee = f"subject.{name}" if found is function else f"{callee}.__get__(subject)"
    elif name == "forward" and parameters and parameters[0].name == "ctx":
        callee, parameters = f"{home}.{owner}.apply", parameters[1:]
    written, by_keyword = [], False
    for parameter in parameters:
        by_keyword = by_keyword or parameter.kind is parameter.KEYWORD_ONLY or parameter.name not in arguments
        if parameter.name in arguments:
            values[free := variable(parameter.name, values)] = arguments[parameter.name]
            stars = {"VAR_POSITIONAL": "*", "VAR_KEYWORD": "**"}.get(parameter.kind.name)
            written.append(f"{stars}{free}" if stars else f"{parameter.name}={free}" if by_keyword else free)
    return Call(source, f"{callee}({', '.join(written)})", values)
