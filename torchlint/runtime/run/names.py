"""The qualified names of modules, parameters and buffers."""

import gc
from collections.abc import Iterator

import torch
from torch import nn

from torchlint.runtime import internals


class Names:
    """As the largest model that holds each would spell it.

    A module does not know its parent, and frameworks call a model's parts without calling the model.
    So this searches the heap, which is slow and is done only for a report.
    """

    def __init__(self) -> None:
        modules = [o for o in gc.get_objects() if issubclass(type(o), nn.Module) and "_modules" in vars(o)]
        children = {id(child) for module in modules for child in module.children()}
        trees = [list(_walk(module, "", set())) for module in modules if id(module) not in children]
        self._names: dict[int, str] = {}
        for tree in sorted(trees, key=len, reverse=True):
            for path, module in tree:
                self._names.setdefault(id(module), path)
                for name, tensor in (*module.named_parameters("", False), *module.named_buffers("", False)):
                    self._names.setdefault(id(tensor), _joined(path, name))

    def of(self, part: nn.Module | torch.Tensor) -> str | None:
        return self._names.get(id(part))

    def innermost(self, running: list[nn.Module]) -> nn.Module | None:
        """A layer that is made on the spot, as in `nn.Softmax(1)(x)`, belongs to no model and has no name."""
        bare = [
            m for m in running if not any(internals.is_wrapper(m, name) for name, _ in m.named_children())
        ]
        return next((module for module in bare if self.of(module)), bare[-1] if bare else None)


def _walk(module: nn.Module, path: str, seen: set[int]) -> Iterator[tuple[str, nn.Module]]:
    seen.add(id(module))
    yield path, module
    for name, child in module.named_children():
        if id(child) not in seen:
            yield from _walk(child, path if internals.is_wrapper(module, name) else _joined(path, name), seen)


def _joined(path: str, name: str) -> str:
    return f"{path}.{name}" if path else name
