"""One call of a program with real torch, and everything that can be observed of it."""

import functools
import math
from typing import NamedTuple

import numpy as np
import torch


class Observation(NamedTuple):
    result: object
    arguments: list
    """As the call left them."""
    gradients: list
    second_derivatives: list
    log: list
    random_state: torch.Tensor


@functools.cache
def inputs(kind):
    """Two cubes, so that every dimension broadcasts, with no element near 0 unless the kind says so."""
    generator = torch.Generator().manual_seed(0)
    positive = 0.2 + 0.6 * torch.rand(2, 3, 3, 3, generator=generator, dtype=torch.float64)
    signs = torch.tensor([1, -1]).repeat(27)[torch.randperm(54, generator=generator)].view_as(positive)
    signed = 2.5 * positive * signs
    match kind:
        case "positive":
            return positive
        case "matrices":
            return positive / 2 + torch.eye(3)
        case "tiny":
            return signed * 5e-5
        case "zeros":
            signed[:, 0] = 0
        case "masked":
            signed[0, 0] = signed[0, 1, 1, 1] = -math.inf
        case "spiked":
            signed[0, 1, 1, 2] = 25
        case "filled":
            signed[0, 0] = -1e9
        case "apart":
            signed[0, 1, 1, 1] = -1e4
        case "permuted":
            return signed.transpose(2, 3)
        case "complex":
            return torch.complex(signed, positive)
        case "unsigned":
            return (5 * positive).byte()
    return signed


def _with_softplus(module, name):
    setattr(module, name, torch.nn.Softplus())
    return module


@functools.lru_cache(maxsize=4)
def _compiled(source):
    return compile(source, "program.py", "exec")


def _evaluated(source, expression, **arguments):
    names = {"__name__": "program"}
    exec(_compiled(source), names)
    value = eval(expression, names | arguments | {"with_softplus": _with_softplus})
    return value, names.get("LOG", [])


def tensors(value):
    if isinstance(value, list | tuple):
        return [tensor for item in value for tensor in tensors(item)]
    return [value] if isinstance(value, torch.Tensor) else []


def observe(source, call, kind, dtype, mode):
    """`mode` is "twice", "backward", "forward", or "arrays" for a caller that passes NumPy's."""
    leaves = [
        cube.to(dtype, copy=True).requires_grad_(mode in ("twice", "backward")) for cube in inputs(kind)
    ]
    # A leaf would refuse the in-place writes that an activation takes.
    x, y = (leaf.numpy() if mode == "arrays" else leaf.clone() for leaf in leaves)
    torch.default_generator.manual_seed(0)
    with np.errstate(all="ignore"):
        result, log = _evaluated(source, call, x=x, y=y)
    roots = [tensor for tensor in tensors(result) if tensor.requires_grad]
    # Uneven, because the gradient of a softmax's plain sum is 0.
    weights = [(1 + torch.arange(root.numel()).cos() / 2).to(root.dtype).view(root.shape) for root in roots]
    second = _second_derivatives(roots, weights, leaves) if mode == "twice" else []
    torch.autograd.backward(roots, weights)
    gradients = [torch.zeros_like(leaf) if leaf.grad is None else leaf.grad for leaf in leaves]
    gradients += [tensor.grad for tensor in tensors(log) if tensor.retains_grad]
    return Observation(result, [x, y], gradients, second, log, torch.get_rng_state())


def _second_derivatives(roots, weights, leaves):
    first = torch.autograd.grad(roots, leaves, weights, create_graph=True, materialize_grads=True)
    penalty = sum(gradient.square().sum() for gradient in first)
    return list(torch.autograd.grad(penalty, leaves, retain_graph=True, materialize_grads=True))


def trace(source, entry):
    torch.fx.symbolic_trace(_evaluated(source, entry)[0])
