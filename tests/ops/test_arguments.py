"""Arguments that change what an operation gives. torch shows that each expression breaks, or cannot."""

import pytest
import torch
from linting import function, is_finite, lint, load, observe, trainable, verdicts

IMAGE = torch.zeros(1, 1, 6, 6)
IMAGE[..., 2:4, 2:4] = 1
NOISE = torch.linspace(-3, 3, 32).view(4, 8)
BLANK = torch.zeros(4, 8)
FIRST = "torch.zeros(8, dtype=torch.long)"

HAZARDS = [
    (
        "F.interpolate(x.clamp(1e-3, 1), scale_factor=2, mode='bicubic').pow(1 / 2.2)",
        IMAGE,
        "root-of-negative",
    ),
    ("nn.Upsample(None, 2, 'bicubic')(x.abs() + 1e-3).log()", IMAGE, "unguarded-log"),
    ("F.unfold(x.abs() + 1e-3, 3, padding=1).log()", IMAGE, "unguarded-log"),
    ("(F.avg_pool2d(x.abs() + 1, 3, 1, 1) - 0.9).log()", IMAGE, "unguarded-log"),
    ("(1 - F.avg_pool2d(x.clamp(0, 0.5), 2, divisor_override=1)).log()", IMAGE, "unguarded-log"),
    ("(nn.ConstantPad1d(1, -1.0)(x.abs() + 1) + 1e-6).sqrt()", NOISE, "root-of-negative"),
    ("F.pad(x.abs() + 1, (1, 1)).log()", NOISE, "unguarded-log"),
    ("(x.abs() + 1).tril().log()", NOISE, "unguarded-log"),
    ("(nn.AlphaDropout(0.5)(x.abs()) + 1e-6).sqrt()", NOISE, "root-of-negative"),
    ("F.dropout(x.abs() + 1).log()", NOISE, "unguarded-log"),
    ("F.softplus(5 * x.tanh(), beta=100).log()", NOISE, "unguarded-log"),
    ("nn.Softplus(100)(x.clamp(-5, 5)).log()", NOISE, "unguarded-log"),
    ("F.softplus(x.clamp(-5, 5), beta=-1).log()", NOISE, "unguarded-log"),
    ("F.softplus(x.clamp(-5, 5), threshold=-2).log()", NOISE, "unguarded-log"),
    ("(x.abs() + 1).exp().nan_to_num(1.0, 0.0).log()", NOISE * 100, "unguarded-log"),
    ("1 / F.pairwise_distance(x, x, eps=0)", NOISE, "division-by-sum"),
    ("1 / nn.PairwiseDistance(2, 0)(x, x)", NOISE, "division-by-sum"),
    ("F.cosine_similarity(x, x + 1, eps=0)", BLANK, "division-by-sum"),
    ("torch.lerp(x.abs() + 1, x.abs() + 2, -5.0).log()", BLANK, "unguarded-log"),
    (
        "(torch.add(x.detach().abs(), 1, out=x.detach().half()).sub(1).abs() + 1e-8).log()",
        BLANK,
        "half-precision",
    ),
    ("F.normalize(x, eps=0)", BLANK, "division-by-sum"),
    (f"(F.nll_loss(x.T, {FIRST}) + 1e-6).sqrt()", NOISE.abs(), "root-of-negative"),
    ("torch.ones(8).index_add(0, torch.arange(8), x[0].abs(), alpha=-1).log()", NOISE, "unguarded-log"),
    (f"torch.ones(1).scatter_reduce(0, {FIRST}, x[0].abs() + 1e-8, 'prod').log()", BLANK, "unguarded-log"),
    (
        f"(2 - torch.zeros(1).scatter(0, {FIRST}, x[0].detach().sigmoid(), reduce='add')).log()",
        BLANK,
        "unguarded-log",
    ),
    (
        f"(2 - torch.zeros(1).index_put(({FIRST},), x[0].sigmoid(), accumulate=True)).log()",
        BLANK,
        "unguarded-log",
    ),
    (f"(1 + torch.bincount({FIRST}, weights=x[0].detach())).log()", NOISE, "unguarded-log"),
    ("1 / torch.div(-x.clamp(0.1, 0.5), 1, rounding_mode='trunc')", NOISE, "unguarded-division"),
    ("(0.2 - x.clamp(0.1, 0.4).round(decimals=1)).log()", NOISE, "unguarded-log"),
    ("1 / torch.linalg.matrix_norm(x.abs() + 1, ord=-2)", torch.zeros(16, 16), "unguarded-division"),
    ("(x.abs() + 2).norm(p=0, dim=0).sub(4).log()", NOISE, "unguarded-log"),
    ("torch.rsub(x.sigmoid(), 2, alpha=4).log()", NOISE, "unguarded-log"),
    ("(x.abs().to('cpu', torch.float16) + 1e-8).log()", BLANK, "half-precision"),
    ("(x.abs().to(x.device, torch.float16) + 1e-8).log()", BLANK, "half-precision"),
    ("(x.abs().type('torch.HalfTensor') + 1e-8).log()", BLANK, "half-precision"),
    (
        "(x.abs().type(torch.cuda.HalfTensor if x.is_cuda else torch.HalfTensor) + 1e-8).log()",
        BLANK,
        "half-precision",
    ),
    ("(x.softmax(-1, torch.float16) + 1e-8).log()", NOISE * 100, "half-precision"),
    ("(torch.stft(x, 4, return_complex=False)[..., 0] + 1e-6).sqrt()", NOISE, "root-of-negative"),
    ("torch.zeros(4, 8).addcdiv(-0.1, x.abs() + 1, x.relu())", NOISE, "unguarded-division"),
    ("(2 - torch.empty(64).uniform_(0, to=5)).log()", NOISE, "unguarded-log"),
    ("(x.abs() + 256).clamp(256, 300).byte().float().log()", BLANK, "unguarded-log"),
    ("x.clamp(0.5, 2).to(torch.long).log()", BLANK, "unguarded-log"),
    ("torch.linalg.svd(x).S.log()", BLANK, "unguarded-log"),
    ("x.logit(0.0)", BLANK, "inverse-trig-domain"),
    ("x.logit(eps=1e-12)", BLANK + 1, "inverse-trig-domain"),
    ("x / x.abs().nansum()", BLANK, "division-by-sum"),
    ("x.fmax(x.new_zeros(())).log()", BLANK, "unguarded-log"),
]
SAFE = [
    "F.pad(x.abs() + 1, (1, 1), mode='reflect').log()",
    "F.pad(x.abs() + 1, (1, 1), 'constant', 2.0).log()",
    "nn.ReplicationPad1d(1)(x.abs() + 1).log()",
    "nn.ConstantPad1d(1, 1.0)(x.abs() + 1).log()",
    "F.avg_pool1d(x.abs() + 1e-8, 3, 1, 1).log()",
    "(F.avg_pool1d(x.abs() + 1, 3, 1, 1, count_include_pad=False) - 0.9).log()",
    "F.interpolate(x[None].abs() + 1e-3, scale_factor=2, mode='linear').log()",
    "x / torch.arange(8, 0, -1)",
    "x / torch.linalg.vector_norm(x.abs() + 1, ord=-1)",
    "x / (8 - torch.arange(8))",
    "torch.zeros(4, 8).addcdiv(-0.1, x, x.abs() + 1)",
    "x / torch.div(x.abs() + 1, 2, rounding_mode=None)",
    "x / x.clamp(0.1, 0.4).round(decimals=1)",
    "x / round(0.123, 2)",
    "F.dropout(x.abs() + 1, 0.1, training=False).log()",
    "nn.Dropout(0.0)(x.abs() + 1).log()",
    "(x.detach().half().abs().to(x.device, torch.float32) + 1e-8).log()",
    "(x.half().softmax(-1, torch.float32) + 1e-8).log()",
    "x.var(False).add(1).sqrt()",
    "torch.empty(8).uniform_(1, to=2).log()",
    "torch.float_power(x.abs() + 1e-30, 2).log()",
    "x / torch.log1p(x.abs() + 1e-8)",
    "x / sum([x.abs(), x.abs()], 1)",
    "x.logit(eps=1e-6)",
    "(F.nll_loss(x.log_softmax(1), torch.arange(4)) + 1e-6).sqrt()",
    "F.mse_loss(x[x > 0], x[x > 0] * 2, size_average=False)",
    "nn.MSELoss(reduction='sum')(x[x > 0], x[x > 0] * 2)",
]


def breaks(expression, x):
    torch.manual_seed(0)
    return not is_finite(observe(load(function(expression)).f, *trainable(x)))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(("expression", "x", "rule"), HAZARDS, ids=[row[0] for row in HAZARDS])
def test_a_hazard_that_an_argument_makes_is_found(expression, x, rule):
    assert breaks(expression, x)
    assert rule in [finding.name for finding in lint(function(expression), low=True)]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("expression", SAFE)
def test_one_that_an_argument_rules_out_is_not(expression):
    assert not any(breaks(expression, x) for x in (NOISE, BLANK))
    assert verdicts(function(expression), low=True) == []


@pytest.mark.parametrize(
    "call", ["F.softplus(x.sigmoid(){})", "(x.abs() + 1).sum(0{})", "nn.Sigmoid({})(x.tanh())"]
)
def test_an_argument_that_the_table_does_not_know_makes_the_result_unknown(call):
    unknown = "novel=True" if call.startswith("nn") else ", novel=True"
    assert verdicts(function(f"{call.format('')}.log()"), low=True) == []
    assert [finding.name for finding in lint(function(f"{call.format(unknown)}.log()"), low=True)] == [
        "unguarded-log"
    ]


def test_an_option_that_is_not_in_view_may_be_any_but_is_not_presumed_bad():
    source = function("F.interpolate(x.abs() + 1e-3, 8, mode=mode).log()", "x, mode")
    assert verdicts(source, low=True) == ["unguarded-log low"]


def test_a_focal_loss_s_probability_does_not_overflow():
    assert verdicts(function("torch.exp(-F.nll_loss(x, y, reduction='none'))", "x, y")) == []
