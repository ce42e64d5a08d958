"""Carrying a call's values from the user's own run to the worker. The files last for one `confirm`."""

import io
import pickle
import sys
from collections.abc import Callable, Iterator
from hashlib import sha256
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any

import torch

from torchlint.runtime.confirm.bench.requests import Target


def snapshot_path(folder: Path, target: Target) -> Path:
    return folder / f"{sha256(target.key.encode(errors='surrogatepass')).hexdigest()[:16]}.pt"


class _Freezer(pickle.Pickler):
    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file)
        self.tensors: dict[int, torch.Tensor] = {}
        self.files: dict[str, str] = {}
        self._alive: list[torch.Tensor] = []

    def persistent_id(self, value: Any) -> Any:
        if isinstance(value, torch.Tensor):
            if id(value) not in self.tensors:
                self._alive.append(value)
                copy = value.detach().to("cpu", copy=True).requires_grad_(value.requires_grad)
                parameter = isinstance(value, torch.nn.Parameter)
                self.tensors[id(value)] = torch.nn.Parameter(copy, value.requires_grad) if parameter else copy
            return id(value)
        if isinstance(value, (type, FunctionType)):
            self.files[value.__module__] = getattr(sys.modules.get(value.__module__), "__file__", None) or ""
        return None if _can_be_pickled(value) else "left out"


def _can_be_pickled(value: Any) -> bool:
    """Of the object itself. A model may hold a lambda, a lock or a log file that the call never needs."""
    if isinstance(value, (type, FunctionType)):
        return "<" not in value.__qualname__
    if type(value) in (type(None), bool, int, float, str, bytes, list, tuple, dict, set, frozenset):
        return True
    try:
        value.__reduce_ex__(pickle.DEFAULT_PROTOCOL)
    except Exception:
        return type(value) in pickle.dispatch_table  # type: ignore[attr-defined]
    return not isinstance(value, Iterator) and "<" not in type(value).__qualname__


def frozen(contents: dict[str, Any]) -> dict[str, Any]:
    """A copy as of now, which `torch.save` can write."""
    freezer = _Freezer(file := io.BytesIO())
    freezer.dump(contents)
    return {
        "pickle": file.getvalue(),
        "tensors": freezer.tensors,
        "files": freezer.files,
        "path": list(sys.path),
    }


def thawed(snapshot: dict[str, Any], load: Callable[[str, str], ModuleType]) -> dict[str, Any]:
    """`load` finds a module by its name and its file in the user's run, where a script was `__main__`."""

    class Thawer(pickle.Unpickler):
        def persistent_load(self, key: Any) -> Any:
            return snapshot["tensors"].get(key)

        def find_class(self, module: str, name: str) -> Any:
            if file := snapshot["files"].get(module):
                module = load(module, file).__name__
            return super().find_class(module, name)

    contents: dict[str, Any] = Thawer(io.BytesIO(snapshot["pickle"])).load()
    return contents
