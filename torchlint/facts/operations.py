"""The table of PyTorch's operations. Teaching the analysis another touches this file alone."""

import math
from dataclasses import dataclass
from enum import Enum, auto
from typing import Literal

from torchlint.domains.dtypes import BFLOAT16, BOOL, COMPLEX, FLOAT16, FLOAT32, FLOAT64, INTEGER, Dtype
from torchlint.domains.ranges import (
    ANYTHING,
    BINARY,
    FINITE,
    INF,
    NAN,
    NON_NEGATIVE,
    ONE,
    SIGNED_UNIT,
    UNIT,
    ZERO,
    Range,
    between,
    exactly,
)
from torchlint.facts import transfers as t


class Role(Enum):
    KEEPS = auto()
    """Every element of the operand, at most rearranged or rounded."""
    SELECTS = auto()
    """Some elements of the operands."""
    ELEMENTWISE = auto()
    REDUCES = auto()
    MIXES = auto()
    """Each result depends on many elements."""
    CREATES = auto()
    DRAWS = auto()
    """Random numbers."""
    MEASURES = auto()
    """A Python number that depends on the shape alone."""


class Signature:
    """Names in positional order. `~name` is no operand; `name=` may be left out; `name=1` has a default."""

    def __init__(self, declared: str) -> None:
        words = [word.partition("=") for word in declared.split()]
        self.names = [name.lstrip("~") for name, _, _ in words]
        self.operands = [name for name, _, _ in words if not name.startswith("~")]
        self.defaults = {name: float(value) if value else None for name, mark, value in words if mark}


Result = Dtype | Literal["same", "floating", "real"]


@dataclass(frozen=True)
class Operation:
    signature: Signature
    role: Role
    transfer: t.Transfer
    result: Result
    """The dtype. `floating` turns integers into floats, and `real` does the same for complex numbers too."""
    differentiable: bool
    pure: bool
    ulps: int
    """How far the kernel may stray from the correctly rounded result."""

    @property
    def is_unary(self) -> bool:
        return self.role is Role.ELEMENTWISE and self.signature.names == ["input"]


OPERATIONS: dict[str, Operation] = {}


def _define(
    role: Role,
    names: str,
    signature: str,
    transfer: t.Transfer = t.any_of,
    result: Result = "same",
    *,
    differentiable: bool = True,
    pure: bool = True,
    ulps: int = 0,
) -> None:
    differentiable &= role not in (Role.CREATES, Role.DRAWS, Role.MEASURES) and result not in (BOOL, INTEGER)
    pure &= role is not Role.DRAWS
    for name in names.split():
        OPERATIONS[name] = Operation(Signature(signature), role, transfer, result, differentiable, pure, ulps)


def _curve(names: str, transfer: t.Transfer, signature: str = "input") -> None:
    _define(Role.ELEMENTWISE, names, signature, transfer, "floating", ulps=4)


KEEPS, SELECTS, ELEMENTWISE, REDUCES, MIXES, CREATES, DRAWS, MEASURES = Role
_ALONG = "input ~dim ~keepdim"
_SCATTER = "input ~dim ~index src"
_ANGLES = between(-3.1415928, 3.1415928)
_COSINES = between(-1.0000005, 1.0000005)
_COUNTS = between(0, 2.0**63)

_define(
    KEEPS, "view reshape view_as reshape_as expand expand_as broadcast_to repeat tile flatten ravel", "input"
)
_define(
    KEEPS, "unflatten squeeze unsqueeze permute transpose t swapaxes movedim contiguous clone copy", "input"
)
_define(KEEPS, "cpu cuda pin_memory rearrange repeat_interleave atleast_1d atleast_2d requires_grad", "input")
_define(KEEPS, "expand_dims pixel_shuffle pixel_unshuffle as_tensor Variable to_dense", "input")
_define(KEEPS, "to type astype", "input ~dtype")
_define(KEEPS, "type_as", "input ~like")
_define(
    KEEPS,
    "detach item tolist numpy tensor from_numpy array asarray scalar_tensor",
    "input",
    differentiable=False,
)
_define(KEEPS, "new_tensor", "~like data", differentiable=False)
_define(KEEPS, "half", "input", result=FLOAT16)
_define(KEEPS, "bfloat16", "input", result=BFLOAT16)
_define(KEEPS, "float", "input", result=FLOAT32)
_define(KEEPS, "double", "input", result=FLOAT64)
_define(KEEPS, "Buffer", "data")

_define(SELECTS, "index", "input ~key")
_define(SELECTS, "element", "input", pure=False)
_define(SELECTS, "gather index_select select narrow unfold", "input ~dim ~index ~length")
_define(SELECTS, "take take_along_dim masked_select", "input ~index ~dim")
_define(SELECTS, "split chunk tensor_split topk kthvalue roll", "input ~parts ~dim")
_define(SELECTS, "unbind sort fftshift ifftshift flip rot90 diagonal cummax cummin mode", "input ~dim")
_define(SELECTS, "cat stack hstack vstack column_stack", "tensors ~dim")
_define(SELECTS, "max_pool1d max_pool2d max_pool3d", "input ~size")
_define(SELECTS, "scatter index_copy index_fill", _SCATTER)
_define(SELECTS, "masked_scatter index_put", "input ~mask source")
_define(SELECTS, "pad", "input ~pad ~mode value=", lambda values, value=ZERO: values | value)
_define(SELECTS, "tril triu diag diag_embed", "input ~diagonal", lambda values: values | ZERO)
_define(SELECTS, "real imag view_as_real", "input", lambda z: z | ZERO, "real")
_define(SELECTS, "view_as_complex", "input", result=COMPLEX)
_define(SELECTS, "conj", "input")
_define(SELECTS, "copy_into", "~like src")

_define(ELEMENTWISE, "add", "input other", t.add)
_define(ELEMENTWISE, "sub", "input other", t.subtract)
_define(ELEMENTWISE, "mul", "input other", t.multiply)
_define(ELEMENTWISE, "div", "input other", t.divide, "floating")
_define(ELEMENTWISE, "pow", "input exponent", t.power, ulps=4)
_define(ELEMENTWISE, "floor_divide", "input other", lambda a, b: t.whole(math.floor)(t.divide(a, b)), ulps=1)
_define(ELEMENTWISE, "remainder", "input other", t.remainder)
_define(ELEMENTWISE, "maximum", "input other", t.maximum)
_define(ELEMENTWISE, "minimum", "input other", t.minimum)
_define(ELEMENTWISE, "neg", "input", Range.__neg__)
_define(ELEMENTWISE, "abs", "input", t.absolute, "real")
_define(ELEMENTWISE, "relu", "input", t.rectified)
_define(
    ELEMENTWISE, "hardtanh", "input min_val=-1 max_val=1", lambda x, lo, hi: t.minimum(t.maximum(x, lo), hi)
)
_define(ELEMENTWISE, "threshold", "input threshold value", t.thresholded)
_define(ELEMENTWISE, "nan_to_num", "input nan=0", t.made_finite)
_define(
    ELEMENTWISE, "lerp", "input end weight", lambda a, b, w: t.spanning(a, b) | NAN if w <= UNIT else ANYTHING
)
_define(ELEMENTWISE, "complex", "real imag", t.paired, COMPLEX)
_define(ELEMENTWISE, "polar", "abs ~angle", lambda size: t.paired(size, ZERO), COMPLEX)
_define(ELEMENTWISE, "sign", "input", t.sign)
_define(ELEMENTWISE, "floor", "input", t.whole(math.floor))
_define(ELEMENTWISE, "ceil", "input", t.whole(math.ceil))
_define(ELEMENTWISE, "round", "input ~decimals", t.whole(round))
_define(ELEMENTWISE, "trunc", "input", t.whole(math.trunc))
_define(ELEMENTWISE, "long", "input", t.whole(math.trunc), INTEGER)
_define(ELEMENTWISE, "bool isnan isinf isfinite logical_not not", "input", t.comparison, BOOL)
_define(ELEMENTWISE, "lt le gt ge eq ne isclose isin", "input other", t.comparison, BOOL)
_define(ELEMENTWISE, "logical_and logical_or logical_xor", "input other", t.comparison, BOOL)
_define(ELEMENTWISE, "dropout", "input", t.dropped, pure=False)

_curve("exp", t.monotone(t.exponential))
_curve("exp2", lambda x: t.power(exactly(2), x))
_curve("log", t.monotone(t.logarithm, NON_NEGATIVE))
_curve("log2", t.monotone(lambda x: math.log2(x) if x else -INF, NON_NEGATIVE))
_curve("log10", t.monotone(lambda x: math.log10(x) if x else -INF, NON_NEGATIVE))
_curve("sigmoid", t.monotone(t.logistic))
_curve("hardsigmoid", t.within(UNIT))
_curve("logsigmoid", t.monotone(lambda x: -t.soft_plus(-x)))
_curve("softplus", t.monotone(t.soft_plus), "input ~beta")
_curve("tanh", t.monotone(math.tanh))
_curve("erf", t.monotone(math.erf))
_curve("softsign sin cos", t.within(SIGNED_UNIT))
_curve("cosh", t.monotone(lambda x: math.cosh(x) if abs(x) < 88 else INF))
_curve("elu", t.monotone(lambda x, alpha: x if x > 0 else alpha * math.expm1(x)), "input alpha=1")
_curve("leaky_relu", t.monotone(lambda x, slope: x if x > 0 else x * slope), "input negative_slope=0.01")
_curve("gelu", t.gated(-0.171))
_curve("silu", t.gated(-0.279))
_curve("acos", t.monotone(math.acos, SIGNED_UNIT))
_curve("asin", t.monotone(math.asin, SIGNED_UNIT))
_curve("atan", t.monotone(math.atan))
_curve("asinh", t.monotone(math.asinh))
_curve("acosh", t.monotone(math.acosh, between(1, INF)))
_curve("atanh", t.monotone(lambda x: math.atanh(x) if abs(x) < 1 else x * INF, SIGNED_UNIT))
_curve("logit", t.always(ANYTHING), "input ~eps")
_curve("atan2", t.within(_ANGLES), "input other")
_curve("xlogy", t.always(ANYTHING), "input other")
_curve("logaddexp", lambda a, b: t.soft_maximum(t.maximum(a, b)), "input other")
_curve("deg2rad", t.monotone(math.radians))
_curve("rad2deg", t.monotone(math.degrees))
_define(ELEMENTWISE, "angle", "input", t.within(_ANGLES), "real", ulps=4)

_define(REDUCES, "sum trace", _ALONG, t.total)
_define(REDUCES, "mean", _ALONG, t.average, "floating", ulps=4)
_define(REDUCES, "amax amin median", _ALONG)
_define(REDUCES, "quantile", "input ~q ~dim ~keepdim", t.average, ulps=4)
_define(REDUCES, "prod", _ALONG, t.repeated_product)
_define(REDUCES, "logsumexp", _ALONG, t.soft_maximum, "floating", ulps=4)
_define(REDUCES, "norm vector_norm", "input ~p ~dim ~keepdim", t.length, "real", ulps=4)
_define(REDUCES, "var std", "input ~dim ~unbiased ~keepdim", t.LOSS, "real")
_define(REDUCES, "all any", _ALONG, t.comparison, BOOL)
_define(REDUCES, "argmax argmin argsort nonzero count_nonzero bincount", _ALONG, t.always(_COUNTS), INTEGER)

_define(MIXES, "matmul", "input other", t.inner_product)
_define(MIXES, "outer", "input vec2", t.multiply)
_define(MIXES, "linear conv1d conv2d conv3d", "input weight bias=", t.affine)
_define(MIXES, "cumsum", "input ~dim", t.total)
_define(MIXES, "cumprod", "input ~dim", t.repeated_product)
_define(MIXES, "det eigvalsh", "input", t.always(ANYTHING))
_define(MIXES, "svdvals", "input", t.LOSS)
_define(MIXES, "basis", "input", t.always(ANYTHING), pure=False)
_define(MIXES, "scatter_add index_add", _SCATTER, t.accumulate)
_define(
    MIXES,
    "scatter_reduce index_reduce",
    f"{_SCATTER} ~reduce",
    lambda a, b: t.accumulate(a, b) | t.average(b),
)
_define(MIXES, "softmax", "input ~dim", t.always(UNIT | NAN), "floating")
_define(MIXES, "gumbel_softmax", "logits", t.always(UNIT | NAN), "floating", pure=False)
_define(MIXES, "log_softmax", "input ~dim", t.always(-NON_NEGATIVE | NAN), "floating")
_define(MIXES, "normalize", "input ~p ~dim ~eps", t.scaled_to_unit, "floating")
_define(MIXES, "cosine_similarity", "x1 x2 ~dim ~eps", t.always(_COSINES | NAN), "floating", ulps=2)
_define(MIXES, "cdist dist", "x1 x2 ~p", t.LOSS, "floating")
_define(MIXES, "pdist", "input ~p", t.LOSS, "floating")
_define(MIXES, "pairwise_distance", "x1 x2", t.always(between(1e-7, INF) | NAN), "floating")
_define(MIXES, "avg_pool1d avg_pool2d avg_pool3d interpolate", "input ~size", t.average, ulps=4)
_define(
    MIXES, "adaptive_avg_pool1d adaptive_avg_pool2d adaptive_avg_pool3d", "input ~size", t.average, ulps=4
)
_define(
    MIXES, "stft fft fft2 fftn rfft rfft2 rfftn ifft ifft2 ifftn", "input ~n", t.always(ANYTHING), COMPLEX
)
_define(MIXES, "diff", "input ~n ~dim", lambda x: t.subtract(x, x))
_define(MIXES, "cross", "input other ~dim", t.always(ANYTHING))
_define(MIXES, "bucketize searchsorted", "input other", t.always(_COUNTS), INTEGER)
_define(MIXES, "one_hot", "input", t.always(BINARY), INTEGER)
_define(MIXES, "mse_loss l1_loss smooth_l1_loss huber_loss", "input target", t.LOSS, "floating")
_define(MIXES, "binary_cross_entropy binary_cross_entropy_with_logits", "input target", t.LOSS, "floating")
_CLASSIFIER = "input target ~weight ~size_average ~ignore_index ~reduce ~reduction"
_define(MIXES, "cross_entropy nll_loss", _CLASSIFIER, t.LOSS, "floating")
_define(MIXES, "kl_div", "input target", t.always(ANYTHING), "floating")

_define(CREATES, "zeros", "~size", t.always(ZERO))
_define(CREATES, "ones", "~size", t.always(ONE))
_define(CREATES, "zeros_like new_zeros zero", "~like", t.always(ZERO))
_define(CREATES, "ones_like new_ones", "~like", t.always(ONE))
_define(CREATES, "full", "~size fill_value")
_define(CREATES, "full_like fill", "~like fill_value")
_define(CREATES, "new_full", "~like ~size fill_value")
_define(CREATES, "eye", "~size", t.always(BINARY))
_define(CREATES, "arange", "start end= step=", t.counting)
_define(CREATES, "linspace", "start end ~steps", t.spanning)
_define(CREATES, "hann_window", "~size", t.always(UNIT))
_define(CREATES, "empty empty_strided Tensor", "~size", t.always(FINITE), pure=False)
_define(CREATES, "empty_like new_empty", "~like", t.always(FINITE), pure=False)
_define(CREATES, "Parameter", "~data ~requires_grad", t.always(FINITE), pure=False)

_define(DRAWS, "rand", "~size", t.always(between(0, 1 - 2**-24)))
_define(DRAWS, "rand_like", "~like", t.always(between(0, 1 - 2**-24)))
_define(DRAWS, "uniform", "~like a=0 b=1", lambda a, b: between(a.low, b.high - abs(b.high) * 2**-24))
_define(DRAWS, "randn", "~size", t.always(between(-7, 7)))
_define(DRAWS, "randn_like", "~like", t.always(between(-7, 7)))
_define(DRAWS, "exponential", "~like", t.always(between(1e-20, 1e20)))
_define(DRAWS, "bernoulli", "~like", t.always(BINARY))
_define(DRAWS, "randperm multinomial", "~size", t.always(_COUNTS), INTEGER)

_define(MEASURES, "size", "input ~dim", t.always(between(1, 2.0**40)), INTEGER)

_SYNONYMS = {
    "abs": "absolute fabs",
    "acos": "arccos",
    "acosh": "arccosh",
    "addmm": "baddbmm",
    "amax": "adaptive_max_pool1d adaptive_max_pool2d adaptive_max_pool3d",
    "asin": "arcsin",
    "asinh": "arcsinh",
    "atan": "arctan",
    "atan2": "arctan2",
    "atanh": "arctanh",
    "cat": "concat concatenate",
    "clamp": "clip",
    "div": "divide true_divide truediv",
    "dropout": "dropout1d dropout2d dropout3d",
    "fill": "constant",
    "long": "int short byte",
    "matmul": "mm bmm mv dot vdot inner vecdot tensordot",
    "maximum": "fmax",
    "mean": "nanmean",
    "minimum": "fmin",
    "mul": "multiply",
    "neg": "negative",
    "norm": "matrix_norm",
    "pow": "power float_power",
    "sigmoid": "expit",
    "sign": "sgn",
    "size": "numel nelement dim ndimension",
    "std": "std_mean",
    "sub": "subtract",
    "sum": "nansum",
    "Tensor": "FloatTensor DoubleTensor HalfTensor",
    "var": "var_mean",
    "gt": "greater",
    "lt": "less",
    "ne": "not_equal",
}
ALIASES = {alias: name for name, aliases in _SYNONYMS.items() for alias in aliases.split()}
