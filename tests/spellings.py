"""Calls that are generated from the table of operations: each spelling, with each of its arguments."""

import builtins
import contextlib
import functools
import itertools
import operator
import re
import warnings

import numpy as np
import torch
from torch import nn

from torchlint.ops import NAMESPACES, SPELLINGS
from torchlint.ops.signatures import parse
from torchlint.ops.table import overloads

MODULES = {
    "torch": torch,
    "torch.Tensor": torch.Tensor,
    "torch.nn.functional": nn.functional,
    "torch.linalg": torch.linalg,
    "torch.special": torch.special,
    "torch.fft": torch.fft,
    "torch.nn.init": nn.init,
    "torch.nn": nn,
    "torch.autograd": torch.autograd,
    "torch.nn.parameter": nn.parameter,
    "property": torch.Tensor,
    "builtins": builtins,
    "operator": operator,
    "numpy": np,
}
TENSORS = "xyz"
SHAPES = [(4, 4), (4,), (2, 4, 4), (4, 4, 4, 4), (2, 2, 2, 2, 2), (3, 3), ()]

_INDICES = ["torch.arange(4) // 2", "torch.zeros(4, 4, dtype=torch.long)", "0"]
_FLAG = ["False", "True"]
_BY_NAMES = {
    "dim dim0 axis0 source start_dim dim1": ["0", "-1"],
    "axis1 destination dim2 end_dim": ["1", "-1"],
    "dims": ["(1, 0)", "1"],
    "size repeats": ["2", "4", "(4, 4)", "(16,)"],
    "sizes": ["(2, 2)"],
    "k n m parts step length shifts steps num_samples minlength stride dilation groups": ["1", "2"],
    "kernel_size upscale_factor downscale_factor scale_factor win_length hop_length": ["2", "3"],
    "diagonal offset padding": ["0", "1"],
    "n_fft num_classes": ["4"],
    "s": ["(2, 2)"],
    "pad": ["(1, 1)", "(1, 1, 1, 1)", "(1,) * 6"],
    "index": [*_INDICES, "y > 0.5"],
    "mask": ["y > 0.5", "(torch.arange(4) // 2,)"],
    "condition": ["z > 0.5"],
    "like other angle prepend append data": ["y"],
    "dtype": ["torch.float32", "torch.float16", "torch.float64", "torch.uint8", "torch.long", "torch.bool"],
    "device": ["'cpu'"],
    "layout": ["torch.strided"],
    "memory_format": ["torch.contiguous_format"],
    "generator driver sorter output_size": ["None"],
    "p": ["2", "0", "1", "-2", "0.5", "6", "float('inf')", "'nuc'"],
    "q label_smoothing": ["0.25"],
    "eps rtol atol": ["7e-4", "0.0"],
    "alpha beta value fill_value negative_slope tau delta lambd": ["2.5", "-3", "100", "0.01"],
    "threshold nan posinf neginf min min_val start a": ["0", "-2.5", "0.5"],
    "max max_val end b": ["3", "0.75"],
    "decimals correction ignore_index _stacklevel divisor_override": ["1", "0", "-1", "3"],
    "weight pos_weight weights window": ["x.new_ones(4)", "-x.new_ones(4)", "-x.new_ones(4, 4)"],
    "reduction": ["'mean'", "'sum'", "'none'"],
    "mode": [repr(mode) for mode in ("constant", "reflect", "circular", "replicate")],
    "pad_mode": ["'reflect'", "'constant'"],
    "rounding_mode": ["'floor'", "'trunc'", "None"],
    "interpolation": ["'linear'", "'midpoint'"],
    "approximate": ["'none'", "'tanh'"],
    "compute_mode": ["'use_mm_for_euclid_dist'"],
    "norm": ["'ortho'"],
    "side": ["'left'"],
    "UPLO": ["'U'"],
    "equation": ["'ij->i'"],
    "tensors": ["[x, y]"],
}
SAMPLES = {name: values for names, values in _BY_NAMES.items() for name in names.split()}
"""Values for a parameter, a harmless one first. Other operands are tensors, and other options flags."""
_TARGETS = ["torch.arange(4)", "x.new_full((4, 4), 0.25)"]
_REDUCTIONS = [repr(name) for name in ("sum", "prod", "mean", "amax", "amin", "add", "multiply")]
SAMPLES_OF = {
    ("cross_entropy nll_loss binary_cross_entropy binary_cross_entropy_with_logits", "target"): _TARGETS,
    ("scatter_reduce index_reduce", "reduce"): _REDUCTIONS,
    ("dropout alpha_dropout bernoulli", "p"): ["0.5", "0.0", "0.995"],
    ("inv solve cholesky solve_triangular", "input"): ["(x * 0).nan_to_num() + torch.eye(4)"],
    ("cov", "fweights"): ["torch.arange(4) + 1"],
    ("cov", "aweights"): ["x.new_ones(4)"],
    ("triangle", "mode"): ["'complete'"],
    ("svdvals", "q"): ["2"],
    ("svdvals", "niter"): ["1"],
    ("ctc_loss", "targets"): ["torch.tensor([1])"],
    ("ctc_loss", "input_lengths"): ["(4,)"],
    ("ctc_loss", "target_lengths"): ["(1,)"],
    ("ctc_loss", "blank"): ["2"],
    ("arange", "step"): ["1", "-1", "0.3"],
    ("arange", "start"): ["0", "5", "0.5"],
    ("linear conv1d conv2d conv3d lerp", "weight"): ["y"],
    ("linear conv1d conv2d conv3d", "bias"): ["z.flatten()[: len(y)]"],
    ("conv1d conv2d conv3d", "groups"): ["1"],
    ("matmul", "other"): ["y", "y[0]"],
    ("interpolate", "mode"): ["'bicubic'", "'nearest'", "'linear'", "'bilinear'", "'area'", "'lanczos'"],
    ("matrix_norm", "dim"): ["(0, 1)"],
    ("scalar_tensor", "input"): ["2", "-0.5"],
    ("round", "input"): ["x", "x.item()"],
    ("array astype", "dtype"): ["'float64'"],
    ("array", "order"): ["'C'"],
    ("lerp", "end"): ["z"],
    ("scatter index_copy index_fill", "src"): ["y", "2.5"],
    ("masked_scatter index_put", "source"): ["z"],
    ("bincount", "src"): ["y.float()"],
    ("one_hot bincount", "input"): ["torch.arange(4) // 2"],
    ("imag view_as_real", "input"): ["torch.complex(x, y)"],
    ("view_as_complex", "input"): ["x[:, :2]"],
    ("from_numpy", "input"): ["x.numpy()"],
    ("bernoulli", "like"): ["y.sigmoid()"],
    ("multinomial", "size"): ["torch.ones(4)"],
    ("empty_strided", "stride"): ["(4, 1)"],
    ("stft", "return_complex"): ["True"],
    ("sum", "start"): ["-3"],
    ("add", "alpha"): ["2", "-3"],
    ("hardtanh", "min_val"): ["-2", "0.5"],
    ("pow", "exponent"): ["y", "2", "-1", "0.3"],
    ("to type", "dtype"): [*SAMPLES["dtype"], "'torch.HalfTensor'", "y.double()"],
}
"""Where an operation needs other values."""


_compiled = functools.lru_cache(lambda code: compile(code, "<call>", "eval"))


def run(code, **tensors):
    with warnings.catch_warnings(action="ignore"):
        return eval(
            _compiled(code),
            {
                "torch": torch,
                "nn": nn,
                "numpy": np,
                "operator": operator,
                **{k: v.clone() for k, v in tensors.items()},
            },
        )


def places(key, spelling):
    """The namespaces and names by which torch offers a spelling, in place too; failing that, NumPy's."""
    name = key.rpartition(".")[2]
    found = [
        (namespace, written)
        for namespace, module in MODULES.items()
        for written in (name, f"{name}_")
        if key in (name, f"{NAMESPACES[namespace]}.{name}") and hasattr(module, written)
        if any(other is spelling for _, other in overloads(namespace, written))
    ]
    return [place for place in found if place[0] not in ("numpy", "operator")] or found


def all_spellings():
    return [(key, spec, spelling) for key, entries in SPELLINGS.items() for spec, spelling in entries]


def _samples(aliases, parameter, position):
    if parameter.only and not re.fullmatch("[a-z]+", parameter.only):
        return [parameter.only]
    for (names, name), values in SAMPLES_OF.items():
        if name == parameter.name and not aliases.isdisjoint(names.split()):
            return values
    if parameter.is_operand and parameter.name in ("other", "data", "source"):
        return [TENSORS[position]]
    if parameter.name == "like":
        return ["x"]
    return SAMPLES.get(parameter.name) or ([TENSORS[min(position, 2)]] if parameter.is_operand else _FLAG)


def _written(namespace, name, positional, named):
    keywords = [f"{keyword}={value}" for keyword, value in named.items()]
    if namespace == "property":
        return f"({positional[0]}).{name}"
    if namespace == "torch.Tensor":
        return f"({positional[0]}).{name}({', '.join(positional[1:] + keywords)})"
    if namespace == "numpy":
        positional = [f"{value}.numpy()" if value in tuple(TENSORS) else value for value in positional]
    if namespace == "torch.nn" and name not in ("Parameter", "Buffer"):
        inputs = 2 if name.endswith(("Loss", "Similarity", "Distance")) else 1
        inputs = {"GaussianNLLLoss": 3, "CTCLoss": 4}.get(name, inputs)
        return f"nn.{name}({', '.join(positional[inputs:] + keywords)})({', '.join(positional[:inputs])})"
    return f"{namespace}.{name}({', '.join(positional + keywords)})".removeprefix("builtins.")


def _accepted(codes, shapes):
    """The first of `codes` that torch runs, and a shape with which it does."""
    for code, shape in itertools.product(dict.fromkeys(filter(None, codes)), shapes):
        with contextlib.suppress(Exception):
            run(code, **dict.fromkeys(TENSORS, torch.full(shape, 0.75)))
            return code, shape
    return None


class Calls:
    def __init__(self, spec, spelling, namespace, name):
        self.place, self.settings = (namespace, name), spec.settings
        self._is_copy_in_place = (
            name.endswith("_") and hasattr(MODULES[namespace], name[:-1]) and hasattr(torch, name[:-1])
        )
        self.parameters = [p for p in parse(spelling.signature or spec.declared).parameters if p.stars < 2]
        tensors = [
            p for p in self.parameters if p.is_operand and p.name not in SAMPLES.keys() - {"other", "source"}
        ]
        self.samples = {
            p: _samples({spec.name, name}, p, tensors.index(p) if p in tensors else 1)
            for p in self.parameters
        }

    def __iter__(self):
        """Each call that torch accepts, with a shape for its tensors, and the parameters that it tries.

        First comes the shortest. Then each parameter gets each of its samples, and each of its keywords.
        Last come all combinations of those that the transfer reads.
        """
        for base in self._shortest():
            if found := _accepted(self._codes(base), SHAPES):
                break
        else:
            return
        yield *found, set(base)
        if self._is_copy_in_place:
            return
        self._seen, self._shapes = {found[0]}, dict.fromkeys([found[1], *SHAPES[:4]])
        for parameter in self.parameters:
            if varied := list(self._varied(base, parameter)):
                yield from varied
            elif parameter not in base:  # torch takes it only with some other argument, or without one.
                others = [{p: v for p, v in base.items() if p.is_required}]
                others += [base | {p: value} for p in self.parameters for value in self.samples[p]]
                yield from next(filter(None, (list(self._varied(other, parameter)) for other in others)), ())
        settings = [p for p in self.parameters if p.name in self.settings]
        for values in itertools.product(*map(self.samples.get, settings)):
            yield from self._tried(base | dict(zip(settings, values, strict=True)))

    def _varied(self, base, parameter):
        for at, sample in enumerate(self.samples[parameter]):
            for keyword in (None, *(parameter.keywords if at == 0 else ())):
                yield from self._tried(base | {parameter: sample}, parameter, keyword)

    def _tried(self, values, parameter=None, keyword=None):
        codes = list(self._codes(values, parameter, keyword))
        if self._seen.isdisjoint(codes) and (found := _accepted(codes, self._shapes)):
            self._seen.add(found[0])
            yield *found, {parameter}

    def _shortest(self):
        required = [p for p in self.parameters if p.is_required]
        for extra in [[], *([p] for p in self.parameters if not p.is_required)]:
            for values in itertools.product(*map(self.samples.get, required + extra)):
                yield dict(zip(required + extra, values, strict=True))

    def _codes(self, values, renamed=None, keyword=None):
        """Parameters that are skipped get their defaults or, where torch refuses None, a sample."""
        named = {
            p: keyword if keyword and p is renamed else p.name
            for p in values
            if p.keyword_only or (keyword and p is renamed)
        }
        count = max(
            (at + 1 for at, p in enumerate(self.parameters) if p in values and p not in named), default=0
        )
        if named.keys().isdisjoint(self.parameters[:count]) and (
            count or self.place[0] not in ("torch.Tensor", "property")
        ):
            keywords = {name: values[p] for p, name in named.items()}
            for filler in (lambda p: repr(p.default), lambda p: self.samples[p][0]):
                yield _written(
                    *self.place, [values.get(p) or filler(p) for p in self.parameters[:count]], keywords
                )
