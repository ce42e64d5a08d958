"""Activations, layers, pooling and losses."""

import math
from collections.abc import Callable

from torchlint.domains.dtypes import FLOAT32, INTEGER
from torchlint.domains.ranges import (
    ANYTHING,
    BINARY,
    NAN,
    NEGATIVE,
    NON_NEGATIVE,
    NOT_FINITE,
    ONE,
    POSITIVE,
    SIGNED_UNIT,
    UNIT,
    ZERO,
    Range,
    above,
    between,
    rounded,
)
from torchlint.ops import transfers as t
from torchlint.ops.math import curve
from torchlint.ops.spec import Breaks, Requires, Role, Setting, Spelling, Trait
from torchlint.ops.table import define

ELEMENTWISE, MIXES = Role.ELEMENTWISE, Role.MIXES
_IN_PLACE = "input ~inplace=False"
_SOFT_PLUS = t.monotone(t.soft_plus)


def _soft_plus(values: Range, *, beta: Setting, threshold: Setting) -> Range:
    if beta.range.point == 1 and threshold.range.point == 20:
        return _SOFT_PLUS(values)
    sharpness = beta.range if beta.range.point is not None else beta.range & between(1e-3, 1e3) or beta.range
    curved = _SOFT_PLUS(t.multiply(values, sharpness))
    linear = values & t.divide(above(threshold.range.low), sharpness) | values & t.HUGE
    return t.divide(curved | rounded(curved, FLOAT32, 4), sharpness) | linear


define(
    "relu", ELEMENTWISE, _IN_PLACE, lambda x: t.maximum(x, ZERO), also=["nn.ReLU"], traits=Trait.KEEPS_WHOLE
)
define(
    "hardtanh",
    ELEMENTWISE,
    "input min_val=-1 max_val=1 ~inplace=False",
    lambda x, low, high: t.minimum(t.maximum(x, low), high),
    also=[
        "nn.Hardtanh",
        Spelling("relu6 nn.ReLU6", _IN_PLACE, lambda make, input: make("hardtanh", input, 0, 6)),
    ],
)
define(
    "threshold",
    ELEMENTWISE,
    "input threshold value ~inplace=False",
    lambda x, threshold, value: x & (above(threshold.low) | NAN) | value,
    also=["nn.Threshold"],
)
curve("hardsigmoid", t.within(UNIT), _IN_PLACE, also=["nn.Hardsigmoid"])
curve("logsigmoid", t.monotone(lambda x: -t.soft_plus(-x)), also=["nn.LogSigmoid"])
curve("softplus", _soft_plus, "input ~beta=1 ~threshold=20", also=["nn.Softplus"])
curve("softsign", t.within(SIGNED_UNIT), also=["nn.Softsign"])
curve(
    "elu",
    t.monotone(lambda x, alpha: x if x > 0 else alpha * math.expm1(x)),
    "input alpha=1 ~inplace=False",
    also=["nn.ELU", Spelling("elu_", "input alpha=1")],
)
curve(
    "leaky_relu",
    t.monotone(lambda x, slope: x if x > 0 else x * slope),
    "input negative_slope=0.01 ~inplace=False",
    also=["nn.LeakyReLU"],
)
curve("gelu", t.gated(-0.171), "input ~approximate='none'", also=["nn.GELU"])
curve("silu", t.gated(-0.279), _IN_PLACE, also=["nn.SiLU"])


def _softmin(make: Callable[..., object], input: object) -> object:
    return make("softmax", make("neg", input))


_ALONG = "input ~dim ~dtype="
_FUNCTIONAL = "input ~dim= ~_stacklevel=3 ~dtype="
define(
    "softmax",
    MIXES,
    _ALONG,
    t.always(UNIT | NAN),
    "floating",
    also=[
        Spelling("nn.Softmax", "input ~dim="),
        Spelling("nn.Softmax2d", "input"),
        Spelling("F.softmax", _FUNCTIONAL),
        Spelling("softmin", _FUNCTIONAL, _softmin),
        Spelling("nn.Softmin", "input ~dim=", _softmin),
    ],
    traits=Trait.IGNORES_MINUS_INF,
)
define(
    "log_softmax",
    MIXES,
    _ALONG,
    t.always(-NON_NEGATIVE | NAN),
    "floating",
    also=[Spelling("nn.LogSoftmax", "input ~dim="), Spelling("F.log_softmax", _FUNCTIONAL)],
    traits=Trait.IGNORES_MINUS_INF,
)
define(
    "gumbel_softmax",
    MIXES,
    "logits ~tau=1 ~hard=False ~eps= ~dim=-1",
    t.always(UNIT | NAN),
    "floating",
    traits=Trait.IGNORES_MINUS_INF,
    pure=False,
)
define("one_hot", MIXES, "input ~num_classes=-1", t.always(BINARY), INTEGER)


def _dropped(values: Range, *, p: Setting, training: Setting) -> Range:
    if not training.may_be(True) or p.range.point == 0:
        return values
    return t.multiply(values, ZERO | between(1, max(100, 2 / (1 - p.range.high) if p.range.high < 1 else 0)))


_DROPOUT = "input ~p=0.5 ~training|train=True ~inplace=False"
_DROPOUT_LAYER = "input ~p=0.5 ~inplace=False"
define(
    "dropout",
    ELEMENTWISE,
    _DROPOUT,
    _dropped,
    also=[
        "dropout1d dropout2d dropout3d",
        Spelling("nn.Dropout nn.Dropout1d nn.Dropout2d nn.Dropout3d", _DROPOUT_LAYER),
    ],
    pure=False,
)
define(
    "alpha_dropout",
    MIXES,
    _DROPOUT.replace("True", "False"),
    lambda values, *, training: ANYTHING if training.may_be(True) else values,
    also=[
        "feature_alpha_dropout",
        Spelling("nn.AlphaDropout nn.FeatureAlphaDropout", _DROPOUT_LAYER, implies={"training": True}),
    ],
    pure=False,
)

_WEIGHTED = Trait.APPLIES_WEIGHTS | Trait.STAYS_ARBITRARY
define("linear", MIXES, "input weight bias=", t.affine, traits=_WEIGHTED)
_CONVOLUTION = "input weight bias= ~stride=1 ~padding=0 ~dilation=1 ~groups=1"
define("conv1d conv2d conv3d", MIXES, _CONVOLUTION, t.affine, traits=_WEIGHTED | Trait.AVERAGES)


def _pooled(
    values: Range, *, padding: Setting, count_include_pad: Setting, divisor_override: Setting
) -> Range:
    if divisor_override.is_given:
        return t.divide(t.total(values), divisor_override.range & between(1, 1e9) or divisor_override.range)
    is_diluted = padding.range.point != 0 and count_include_pad.may_be(True)
    return t.multiply(t.average(values), between(t.SMALLEST_SHARE, 1) if is_diluted else ONE)


def _interpolated(values: Range, *, mode: Setting) -> Range:
    if (
        mode.value in ("nearest", "nearest-exact", "area", "linear", "bilinear", "trilinear")
        or not values.pieces
    ):
        return t.average(values)
    # Cubic and Lanczos kernels have negative lobes, which overshoot at an edge.
    hull = t.spanning(values, values)
    return t.average(values) | t.add(hull, t.subtract(hull, hull)) | NAN


for _n in "123":
    _WINDOW = "input ~size|kernel_size ~stride= ~padding=0"
    define(
        f"max_pool{_n}d",
        Role.SELECTS,
        f"{_WINDOW} ~dilation=1 ~ceil_mode=False ~return_indices:False=False",
        also=[
            Spelling(
                f"nn.MaxPool{_n}d", f"{_WINDOW} ~dilation=1 ~return_indices:False=False ~ceil_mode=False"
            )
        ],
    )
    define(
        f"avg_pool{_n}d",
        MIXES,
        f"{_WINDOW} ~ceil_mode=False ~count_include_pad=True" + " ~divisor_override=" * (_n != "1"),
        _pooled,
        also=[f"nn.AvgPool{_n}d"],
        traits=Trait.AVERAGES,
        ulps=4,
    )
    define(
        f"adaptive_avg_pool{_n}d",
        MIXES,
        "input ~size|output_size",
        t.average,
        also=[f"nn.AdaptiveAvgPool{_n}d"],
        ulps=4,
    )
_SIZED = "input ~size= ~scale_factor="
_RESIZED = f"{_SIZED} ~mode='nearest' ~align_corners= ~recompute_scale_factor="
define(
    "interpolate",
    MIXES,
    f"{_RESIZED} ~antialias=False",
    _interpolated,
    also=[
        Spelling("nn.Upsample", _RESIZED),
        Spelling("nn.UpsamplingNearest2d nn.UpsamplingBilinear2d", _SIZED),
    ],
    ulps=4,
)


def _weighted(losses: Range, *weights: Setting) -> Range:
    """Targets are presumed to be probabilities, and weights not to be negative if they can be positive."""
    is_negated = any(weight.range & NEGATIVE and not weight.range & POSITIVE for weight in weights)
    return ANYTHING if is_negated else losses | ZERO | NAN


def _loss(*_: Range, weight: Setting, pos_weight: Setting) -> Range:
    return _weighted(NON_NEGATIVE, weight, pos_weight)


def _picked(log_probabilities: Range, _: Range, *, weight: Setting) -> Range:
    return _weighted(t.total(-log_probabilities | ZERO), weight)


def _takes_log_target(*, log_target: Setting) -> bool:
    return log_target.may_be(True)


_REDUCTION = "~size_average= ~reduce= ~reduction='mean'"
_CLASSES = "input target ~weight= ~size_average= ~ignore_index=-100 ~reduce= ~reduction='mean'"
for _name, _layer, _signature in (
    ("mse_loss", "MSELoss", f"input target {_REDUCTION} ~weight="),
    ("l1_loss", "L1Loss", f"input target {_REDUCTION} ~weight="),
    ("smooth_l1_loss", "SmoothL1Loss", f"input target {_REDUCTION} ~beta=1"),
    ("huber_loss", "HuberLoss", "input target ~reduction='mean' ~delta=1 ~weight="),
    (
        "binary_cross_entropy_with_logits",
        "BCEWithLogitsLoss",
        f"input target ~weight= {_REDUCTION} ~pos_weight=",
    ),
    ("cross_entropy", "CrossEntropyLoss", f"{_CLASSES} ~label_smoothing=0"),
):
    define(
        _name,
        MIXES,
        _signature,
        _loss,
        "floating",
        also=[Spelling(f"nn.{_layer}", _signature.removesuffix(" ~weight="))],
    )
define(
    "binary_cross_entropy",
    MIXES,
    f"input target ~weight= {_REDUCTION}",
    _loss,
    "floating",
    also=["nn.BCELoss"],
    requires=[
        Requires(name, beyond, Breaks.RAISES)
        for name in ("input", "target")
        for beyond in (NEGATIVE, above(1))
    ]
    + [Requires("input", edge, Breaks.OTHER_GRADIENTS) for edge in (ZERO, ONE)],
)
define("nll_loss", MIXES, _CLASSES, _picked, "floating", also=["nn.NLLLoss"])
define(
    "kl_div",
    MIXES,
    f"input target {_REDUCTION} ~log_target=False",
    t.always(ANYTHING),
    "floating",
    also=["nn.KLDivLoss"],
    requires=[
        Requires("target", ZERO, Breaks.GRADIENT, unless=_takes_log_target),
        Requires("target", NEGATIVE, Breaks.VALUE, unless=_takes_log_target),
    ],
)
define(
    "poisson_nll_loss",
    MIXES,
    "input target ~log_input=True ~full=False ~size_average= ~eps=1e-8 ~reduce= ~reduction='mean'",
    t.always(ANYTHING),
    "floating",
    spelled=["F.poisson_nll_loss nn.PoissonNLLLoss"],
    requires=[
        Requires("input", NEGATIVE, Breaks.VALUE, unless=lambda *, log_input: log_input.may_be(True)),
        Requires(
            "input",
            ZERO,
            Breaks.BOTH,
            NOT_FINITE,
            lambda *, log_input, eps: log_input.may_be(True) or eps.range.high > 0,
        ),
    ],
)
define(
    "gaussian_nll_loss",
    MIXES,
    "input target var ~full=False ~eps=1e-6 ~reduction='mean'",
    t.always(ANYTHING),
    "floating",
    also=["nn.GaussianNLLLoss"],
    requires=[
        Requires("var", NEGATIVE, Breaks.RAISES),
        Requires("var", ZERO, Breaks.BOTH, unless=lambda *, eps: eps.range.high > 0),
    ],
)
define(
    "ctc_loss",
    MIXES,
    "log_probs ~targets ~input_lengths ~target_lengths ~blank=0 ~reduction='mean' ~zero_infinity=False",
    t.always(ANYTHING),
    "floating",
    spelled=["F.ctc_loss nn.CTCLoss"],
)

_BLOCK = (
    "~d_model ~nhead ~dim_feedforward= ~dropout= ~activation= ~layer_norm_eps= ~batch_first= ~norm_first="
)
ATTENTION_LAYERS = {
    "MultiheadAttention": (
        "~embed_dim ~num_heads ~dropout= ~bias= ~add_bias_kv= ~add_zero_attn= ~kdim= ~vdim= ~batch_first=",
        "~query ~key ~value ~padding|key_padding_mask= ~need_weights= ~mask|attn_mask=",
    ),
    "TransformerEncoderLayer": (
        _BLOCK,
        "~query|src ~mask|src_mask= ~padding|src_key_padding_mask=",
    ),
    "TransformerDecoderLayer": (
        _BLOCK,
        "~query|tgt ~memory ~mask|tgt_mask= ~memory_mask= ~padding|tgt_key_padding_mask=",
    ),
    "TransformerEncoder": (
        "~block|encoder_layer ~num_layers ~norm= ~enable_nested_tensor=",
        "~query|src ~mask= ~padding|src_key_padding_mask=",
    ),
    "TransformerDecoder": (
        "~block|decoder_layer ~num_layers",
        "~query|tgt ~memory ~mask|tgt_mask= ~memory_mask= ~padding|tgt_key_padding_mask=",
    ),
}
"""The leading parameters of each one's constructor and call."""
# The softmax within such a layer. Its options are the layer's and the call's.
define(
    "attention",
    MIXES,
    "query",
    t.always(ANYTHING),
    spelled=[" ".join(f"Layer.{name}" for name in ATTENTION_LAYERS)],
)
