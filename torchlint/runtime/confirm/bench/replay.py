"""What the worker and a saved script both do. A script gets a copy of this.

So it uses only torch and the standard library.
"""

import ast
import copy
from collections.abc import Iterator
from contextlib import contextmanager
from types import ModuleType
from typing import Any

import torch


def tensors_in(value: Any, path: str = "", depth: int = 8) -> Iterator[tuple[str, torch.Tensor]]:
    """Each tensor that a value holds, with the way to it."""
    if isinstance(value, torch.Tensor):
        yield path, value
    elif isinstance(value, (dict, list, tuple)) and depth:
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from tensors_in(item, f"{path}[{key!r}]", depth - 1)
    elif depth and (isinstance(value, torch.nn.Module) or not isinstance(value, (type, type(torch)))):
        state = dict(getattr(value, "__dict__", {}))
        for table in ("_parameters", "_buffers", "_modules"):
            state |= state.pop(table, None) or {}
        for name, item in state.items():
            yield from tensors_in(item, f"{path}.{name}", depth - (not isinstance(item, torch.nn.Module)))


def working_copy(inputs: dict[str, Any]) -> dict[str, Any]:
    """One that may be changed in place, as a leaf of the graph may not."""
    tensors = [t for _, t in tensors_in(inputs) if not isinstance(t, torch.nn.Parameter)]
    return copy.deepcopy(inputs, {id(tensor): tensor.clone() for tensor in tensors})


def outcomes(result: Any, given: dict[str, Any], inputs: dict[str, Any]) -> list[tuple[str, torch.Tensor]]:
    """The results of a call, then its gradients. It was `given` a working copy of `inputs`."""
    held, originals = ([t for name in d for t in tensors_in(d[name], name)] for d in (given, inputs))
    # What returns nothing works by changing its arguments.
    results = held if result is None else list(tensors_in(result, "result"))
    results += [("result", torch.tensor(result))] if isinstance(result, float) else []
    leaves = {t: name for name, t in held + originals if t.requires_grad and t.is_leaf}
    roots = [t for _, t in results if t.grad_fn is not None]
    gradients: Any = [leaf.grad for leaf in leaves]
    if roots and leaves and all(gradient is None for gradient in gradients):
        # Uneven weights, or a softmax's gradient would be all zero.
        weights = torch.Generator().manual_seed(1 << 31)  # No call has this seed.
        upstream = [(torch.rand(t.shape, generator=weights) + 0.5).to(t.device, t.dtype) for t in roots]
        try:
            gradients = torch.autograd.grad(roots, list(leaves), upstream, allow_unused=True)
        except RuntimeError as error:
            if "a second time" not in str(error):
                raise
            results += held  # It has run its own backward pass, and stepped.
    named = zip(leaves.values(), gradients, strict=True)
    return results + [(f"the gradient of {name}", t) for name, t in named if t is not None]


@contextmanager
def defaults(device: str, dtype: torch.dtype) -> Iterator[None]:
    torch.set_default_dtype(dtype)
    try:
        with torch.device(device):
            yield
    finally:
        torch.set_default_dtype(torch.float32)


@contextmanager
def dirty_memory() -> Iterator[None]:
    """In this mode torch fills new memory with NaN, as a freed tensor may have left it."""
    torch.use_deterministic_algorithms(True, warn_only=True)
    try:
        yield
    finally:
        torch.use_deterministic_algorithms(False)


def run_excerpt(text: str, module: ModuleType, where: tuple[int, int, int], variables: dict[str, Any]) -> Any:
    """Runs some statements of a block, which are counted in a way that a fix does not disturb."""
    statements = blocks_of(ast.parse(text))[where[0]][where[1] : where[2] or None]
    namespace = vars(module) | variables
    exec(compile(ast.Module(statements, []), str(module.__file__), "exec"), namespace)
    bound = [n.id for n in ast.walk(statements[-1]) if isinstance(n, ast.Name) and type(n.ctx) is ast.Store]
    return {name: namespace[name] for name in bound if name in namespace} or None


def blocks_of(tree: ast.Module) -> list[list[ast.stmt]]:
    fields = [value for node in ast.walk(tree) for _, value in ast.iter_fields(node)]
    blocks = [
        value for value in fields if isinstance(value, list) and value and isinstance(value[0], ast.stmt)
    ]
    return [[s for s in block if not isinstance(s, (ast.Import, ast.ImportFrom))] for block in blocks]


def complaint(found: list[tuple[str, torch.Tensor]]) -> str | None:
    spoilt = [
        name for name, tensor in found if tensor.layout is torch.strided and not tensor.isfinite().all()
    ]
    return f"NaN or Inf in: {', '.join(spoilt)}" if spoilt else None
