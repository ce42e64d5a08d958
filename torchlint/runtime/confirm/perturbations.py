"""From a healthy call to the calls that might break it, the most natural first."""

import ast
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from functools import cache
from itertools import combinations, permutations
from typing import NamedTuple

import torch
from torch import Tensor

from torchlint.runtime.confirm import changes
from torchlint.runtime.confirm.bench.calls import Call, seed_for
from torchlint.runtime.confirm.bench.regions import enclosing, parsed
from torchlint.runtime.confirm.bench.requests import Target
from torchlint.runtime.confirm.bench.roles import TARGET, Domain, named_domain, says
from torchlint.runtime.confirm.bench.trials import Bench, Outcome
from torchlint.runtime.confirm.changes import Change

_MOST_ARGUMENTS = 8
_MOST_PAIRED = 5
_MOST_CONSTANTS = 6
_LONG = 256
_LARGEST = 1 << 16


class Perturbation(NamedTuple):
    family: str
    words: str
    call: Call


def perturbations(target: Target, bench: Bench, call: Call, baseline: Outcome) -> Iterator[Perturbation]:
    if target.name == "uninitialized-tensor":
        yield Perturbation(
            "dirty memory", "a NaN left in the memory by an earlier tensor", replace(call, dirty=True)
        )
        return
    yield from _of_inputs(target, bench, call, baseline)
    if target.name == "masked-softmax" and call.grad and call.expression.startswith("subject"):
        served = replace(call, grad=False, setup=(*call.setup, "getattr(subject, 'eval', bool)()"))
        for family, words, changed in _of_inputs(target, bench, served, baseline):
            yield Perturbation(family, f"{words}, in `eval()` under `no_grad`", changed)


def _of_inputs(target: Target, bench: Bench, call: Call, baseline: Outcome) -> Iterator[Perturbation]:
    names, constants = _clues(target, bench)
    ordered = sorted(call.arguments().items(), key=lambda item: item[0].partition("[")[0] not in names)
    tensors = {path: tensor.cpu() for path, tensor in ordered[:_MOST_ARGUMENTS]}
    masks = {path: t for path, t in tensors.items() if _is_mask(t)}
    reals = {path: t for path, t in tensors.items() if _is_inexact(t)}
    integers = {path: t for path, t in tensors.items() if path not in reals and path not in masks}
    domains = {path: _domain(target, bench, call, path, tensor) for path, tensor in reals.items()}
    if target.name == "lost-precision":
        yield from _applied(call, changes.tiny(), reals, domains)
        return
    if target.name == "distribution-parameter":
        yield from _of_state(call, baseline)  # Its parameters are usually the model's.
    yield from _pairs(call, tensors, "equal arguments", "`{}` equal to `{}`", 1)
    yield from _applied(call, changes.of_masks(), masks, {})
    yield from _resized(call, tensors, "batches of one", lambda size: [1], (0,))
    yield from _applied(call, changes.degenerate(constants), reals, domains)
    yield from _applied(call, changes.of_integers(constants), integers, {})
    empty = [0] if target.name == "empty-mean" else []
    yield from _resized(call, tensors, "other sizes", lambda size: [size + 1], (0,))
    signed = {path: tensor for path, tensor in reals.items() if domains[path] is Domain.SIGNED}
    yield from _pairs(call, signed, "opposite arguments", "`{}` opposite to `{}`", -1)
    yield from _applied(call, changes.extreme(), reals, domains)
    yield from _resized(call, tensors, "other sizes", lambda size: [1, _LONG, *empty], (0, 1, -1))
    yield from _of_state(call, baseline)


def _is_inexact(tensor: Tensor) -> bool:
    return tensor.is_floating_point() or tensor.is_complex()


def _is_mask(tensor: Tensor) -> bool:
    binary = tensor.is_floating_point() and bool(((tensor == 0) | (tensor == 1)).all())
    return tensor.dtype is torch.bool or (binary and bool(tensor.min() < tensor.max()))


def _clues(target: Target, bench: Bench) -> tuple[set[str], list[float]]:
    """The names and the numbers in the finding's expression and in its evidence."""
    text, extents = target.original.text, (target.original.extent, *target.evidence)
    nodes = [
        node for extent in extents for holder in enclosing(text, extent)[-1:] for node in ast.walk(holder)
    ]
    names = {node.id for node in nodes if isinstance(node, ast.Name)}
    numbers = [node.value for node in nodes if isinstance(node, ast.Constant)]
    numbers += [vars(bench.module).get(name) for name in sorted(names)]
    # A label that is ignored or stands for padding is mostly set far from where it is used.
    for node in ast.walk(parsed(text)):
        if isinstance(node, ast.keyword) and node.arg == "ignore_index":
            numbers.append(getattr(node.value, "value", None))
    found = [float(n) for n in numbers if isinstance(n, (int, float)) and 1e-4 <= abs(n) <= 1e4]
    return names, list(dict.fromkeys(value for n in found for value in (n, -n)))[: 2 * _MOST_CONSTANTS]


def _domain(target: Target, bench: Bench, call: Call, path: str, tensor: Tensor) -> Domain:
    if tensor.is_complex() or (tensor < 0).any():
        return Domain.SIGNED
    if domain := named_domain(path):
        return Domain.POSITIVE if domain is Domain.UNIT and tensor.max() > 1 else domain
    if target.name == "root-of-negative":
        return Domain.SIGNED
    if says(path, TARGET):
        return Domain.POSITIVE
    # Code that fails on ordinary signed values was written for magnitudes.
    torch.default_generator.manual_seed(seed_for("trigger"))
    outcome = bench.screen(call.with_tensors({path: changes.noise(tensor)}))
    from_nothing = any(origin.value == "NaN" and origin.kind == "computed" for origin in outcome.origins)
    return Domain.POSITIVE if from_nothing and outcome.spoilt[0].name.startswith("result") else Domain.SIGNED


def _applied(
    call: Call, ways: Iterable[Change], tensors: Mapping[str, Tensor], domains: Mapping[str, Domain]
) -> Iterator[Perturbation]:
    """To one tensor at a time, and then to all at once."""
    for way in ways:
        torch.default_generator.manual_seed(seed_for("trigger", way.seed))
        allowed = {path: t for path, t in tensors.items() if way.needs <= domains.get(path, Domain.SIGNED)}
        made = {path: way.make(tensor) for path, tensor in allowed.items()}
        made = {path: tensor for path, tensor in made.items() if not torch.equal(tensor, tensors[path])}
        # Two parts of one value, such as x and y, vanish together.
        sizes = {1, 2, len(made)} if way.vanishes and len(made) <= _MOST_PAIRED else {1, len(made)}
        for paths in (group for size in sorted(sizes - {0}) for group in combinations(made, size)):
            changed = replace(
                call.with_tensors({path: made[path] for path in paths}), seed=call.seed + way.seed
            )
            yield Perturbation(way.family, way.words.format(_listed(paths)), changed)


def _pairs(
    call: Call, tensors: Mapping[str, Tensor], family: str, words: str, sign: int
) -> Iterator[Perturbation]:
    for first, second in permutations(tensors, 2):
        old, new = tensors[first], tensors[second]
        narrower = (named_domain(first) or Domain.SIGNED) < (named_domain(second) or Domain.SIGNED)
        if (
            old.shape == new.shape
            and old.dtype == new.dtype
            and _is_mask(old) == _is_mask(new)
            and not narrower
        ):
            yield Perturbation(
                family, words.format(first, second), call.with_tensors({first: -new if sign < 0 else new})
            )


def _resized(
    call: Call,
    tensors: Mapping[str, Tensor],
    family: str,
    sizes: Callable[[int], list[int]],
    axes: Iterable[int],
) -> Iterator[Perturbation]:
    """The tensors that agree in a dimension change together."""
    for axis in axes:
        having = {path: t for path, t in tensors.items() if t.dim() > abs(axis)}
        for size in dict.fromkeys(tensor.size(axis) for tensor in having.values()):
            group = {path: tensor for path, tensor in having.items() if tensor.size(axis) == size}
            for new in sizes(size):
                grown = max(tensor.numel() for tensor in group.values()) * new // size
                if new != size and (new <= size + 1 or grown <= _LARGEST):
                    kept = torch.arange(new) % size
                    changed = call.with_tensors(
                        {path: t.index_select(axis, kept) for path, t in group.items()}
                    )
                    what = f"a batch of {new}" if axis == 0 else f"a size of {new} along dimension {axis}"
                    yield Perturbation(family, f"{what} in {_listed(group)}", changed)


def _of_state(call: Call, baseline: Outcome) -> Iterator[Perturbation]:
    if call.expression.startswith("subject") and call.grad:
        for scale in (0, 100, -100):
            step = f"for _, t in tensors_in(subject): t.requires_grad and t.data.mul_({scale})"
            words = f"the parameters scaled by {scale}" if scale else "the parameters all zeros"
            yield Perturbation("other parameters", words, replace(call, setup=(*call.setup, step)))
    if baseline.draws:
        chosen, drawn = _before_a_zero()
        steps = (f"torch.manual_seed({chosen})", f"torch.rand({drawn}, dtype=torch.float32)")
        words = "a uniform random number that is exactly 0, as one in 17 million is"
        yield Perturbation("a random 0", words, replace(call, setup=(*call.setup, *steps)))


@cache
def _before_a_zero() -> tuple[int, int]:
    """A seed, and how many numbers the CPU's generator draws from it before a 0."""
    chosen = 0
    while not len(
        zeros := (torch.rand(1 << 20, generator=torch.Generator().manual_seed(chosen)) == 0).nonzero()
    ):
        chosen += 1
    return chosen, int(zeros[0])


def _listed(paths: Iterable[str]) -> str:
    *others, last = (f"`{path}`" for path in paths)
    return f"{', '.join(others)} and {last}" if others else last
