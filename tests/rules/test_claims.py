"""What the rules' pages and messages say of PyTorch, beyond their examples, run with torch."""

import math

import pytest
import torch
import torch.nn.functional as F
from linting import is_finite, observe

from torchlint.domains.dtypes import BY_NAME

DTYPES = ["float16", "bfloat16", "float32", "float64"]


def at(call, value, dtype=torch.float32):
    """The value and the gradient."""
    x = torch.tensor(value, dtype=dtype, requires_grad=True)
    result = call(x)
    result.sum().backward()
    return result.detach(), x.grad


@pytest.mark.parametrize("name", DTYPES)
def test_the_limits_of_each_dtype(name):
    ours, theirs = BY_NAME[name], torch.finfo(getattr(torch, name))
    assert (ours.eps, ours.tiny, ours.max) == (theirs.eps, theirs.tiny, theirs.max)


@pytest.mark.parametrize("name", DTYPES)
def test_the_thresholds_in_messages(name):
    ours, dtype = BY_NAME[name], getattr(torch, name)

    def around(threshold):
        return torch.tensor([threshold - 1, threshold + 1], dtype=dtype)

    assert around(ours.overflows_exp).exp().isinf().tolist() == [False, True]
    assert (around(ours.overflows_exp + 0.5).cosh().isinf()).tolist() == [False, True]
    assert ((-around(ours.underflows_exp)).exp() == 0).tolist() == [False, True]
    assert (F.softplus(-around(ours.underflows_exp)) == 0).tolist() == [False, True]
    assert (around(ours.saturates_sigmoid).sigmoid() == 1).tolist() == [False, True]
    assert ((-around(ours.empties_sigmoid)).sigmoid() == 0).tolist() == [False, True]
    assert (around(ours.saturates_tanh).tanh() == 1).tolist() == [False, True]
    pairs = torch.stack([torch.zeros(2, dtype=dtype), around(ours.underflows_exp)], dim=1)
    assert (pairs.softmax(1)[:, 0] == 0).tolist() == [False, True]
    pairs = torch.stack([torch.zeros(2, dtype=dtype), around(ours.saturates_sigmoid)], dim=1)
    assert (pairs.softmax(1)[:, 1] == 1).tolist() == [False, True]


@pytest.mark.parametrize(
    ("call", "value", "finite"),
    [
        (lambda x: x.sqrt() + 1e-8, 0.0, False),
        (lambda x: x.sqrt().clamp(min=1e-4), 0.0, False),
        (lambda x: x.clamp(min=0).sqrt(), 0.0, False),
        (lambda x: x.relu().sqrt(), 0.0, True),
        (lambda x: x.abs() ** 1.5, 0.0, True),
        (lambda x: x.rsqrt().detach() + x, 0.0, False),
        (lambda x: torch.hypot(x, x), 0.0, False),
        (lambda x: torch.linalg.vector_norm(x), [0.0, 0.0], True),
        (lambda x: torch.linalg.vector_norm(x).sqrt(), [0.0, 0.0], False),
        (lambda x: torch.cdist(x, x).sqrt(), [[1.0, 2.0]], True),
        (lambda x: x.std(), [1.0, 1.0], True),
        (lambda x: x.std().sqrt(), [1.0, 1.0], True),
        (lambda x: x.var().sqrt(), [1.0, 1.0], False),
        (lambda x: x.log() * 0, 0.0, False),
        (lambda x: x.log().nan_to_num(), 0.0, False),
        (lambda x: torch.where(x > 0, x.log(), 0), -1.0, True),
        (lambda x: torch.log(1 + 1e-8 - x), 1.0, False),
        (lambda x: torch.log(1 - x + 1e-8), 1.0, True),
        (lambda x: torch.log(1 - x.clamp(max=1 - 1e-8)), 1.0, False),
        (lambda x: torch.xlogy(x, x), 0.0, False),
        (lambda x: torch.where(x > 0, x, x.exp() - 1), 100.0, False),
        (lambda x: torch.linalg.eigvalsh(x[:, None] * x).sqrt(), [0.1, 0.2, 0.3, 0.7], False),
        (lambda x: x.logit(), 1.0, False),
        (lambda x: x.atanh(), 1.0, False),
        (lambda x: x.acosh(), 1.0, False),
        (lambda x: F.hardtanh(x).acos(), 1.0, True),
        (lambda x: torch.log1p(x.exp()), 100.0, False),
        (lambda x: x.exp() / (1 + x.exp()), 100.0, False),
        (lambda x: torch.atan2(x, x), 0.0, True),
        (lambda x: torch.atan2(x, x), 1e-22, False),
        (lambda x: torch.complex(x, x).angle(), 0.0, True),
        (lambda x: torch.complex(x, x * 0).angle(), 5e-20, False),
        (lambda x: x.angle(), 1e-22, True),
        (lambda x: F.cross_entropy(x, torch.tensor([0]), ignore_index=0), [[1.0, 2.0]], False),
    ],
)
def test_which_guards_work(call, value, finite):
    assert is_finite(at(call, value)) == finite


def test_the_angle_s_gradient_just_above_its_band_overflows_when_squared():
    _, gradient = at(lambda y: torch.complex(torch.tensor(1e-19), y).angle() * 2, 0.0)
    assert 1e19 < gradient < math.inf == gradient**2


@pytest.mark.parametrize(("size", "finite"), [(2.5e-4, False), (3.8e-3, False), (5e-3, True)])
def test_the_band_of_atan2_in_float16(size, finite):
    assert is_finite(at(lambda y: torch.atan2(y, torch.zeros_like(y)), size, torch.float16)) == finite


def test_rounding_takes_a_cosine_past_1():
    x = torch.randn(100, 64, generator=torch.Generator().manual_seed(0))
    assert F.cosine_similarity(x, x).max() > 1
    assert (F.normalize(x) @ F.normalize(x).T).max() > 1


def test_a_uniform_sample_is_0_about_once_in_17_million():
    samples = torch.rand(100_000, generator=torch.Generator().manual_seed(0)) * 2**24
    assert torch.equal(samples, samples.floor())
    assert samples.min() < 2**24 / 10_000


def test_a_confident_prediction_has_a_loss_and_a_log_probability_of_exactly_0():
    logits = torch.tensor([[30.0, 0.0]])
    assert F.cross_entropy(logits, torch.tensor([0])) == 0 == logits.log_softmax(1)[0, 0]
    assert F.elu(torch.tensor(-18.0)) == -1


def test_half_precision_loses_epsilons_and_fillers():
    zero = torch.zeros(1, 2, dtype=torch.float16)
    assert (zero + 2e-8).eq(0).all() and (zero + 4e-8).ne(0).all()
    assert torch.ones((), dtype=torch.bfloat16) - 1e-3 == 1
    assert F.normalize(zero).isnan().all() and F.cosine_similarity(zero, zero).isnan().all()
    assert torch.where(zero == 0, -1e9, zero).isinf().all()
    with pytest.raises(RuntimeError, match="overflow"):
        zero.masked_fill(zero == 0, -1e9)


def test_baddbmm_ignores_its_input_when_beta_is_0():
    x = torch.ones(1, 2, 2)
    assert torch.baddbmm(x * math.nan, x, x, beta=0).eq(2).all()


def test_fused_attention_gives_0_for_a_masked_row():
    x = torch.ones(1, 2, 2, requires_grad=True)
    nothing = torch.zeros(2, 2, dtype=torch.bool)
    result, gradient = observe(lambda x: F.scaled_dot_product_attention(x, x, x, nothing), x)
    assert result.eq(0).all() and gradient.eq(0).all()


def test_what_fixes_change():
    assert torch.tensor(1 - 1e-7).acos() == pytest.approx(4.9e-4, rel=0.01)
    x = torch.linspace(19, 40, 400, dtype=torch.float64)
    assert (F.softplus(x) - torch.log(1 + x.exp())).abs().max() < 2.1e-9
    pair = torch.tensor([0.0, 1.0])
    assert 1 - pair.std(correction=0) / pair.std() == pytest.approx(0.29, abs=0.005)
    assert torch.full((50,), 0.1).log().sum() == pytest.approx(-115, abs=0.2)
    assert torch.log(1 + torch.tensor(1e-10)) == 0 == torch.tensor(1e-10).exp() - 1


def test_a_probability_of_0_is_never_drawn():
    torch.manual_seed(0)
    p = (torch.randn(20_000, 4) * 200).softmax(1)
    assert p.eq(0).any()
    for drawn in (p.multinomial(1), torch.distributions.Categorical(p).sample()[:, None]):
        assert p.gather(1, drawn).gt(0).all()


def test_rounding_keeps_the_order_of_two_squares():
    torch.manual_seed(0)
    smaller = torch.rand(20_000)
    larger = torch.nextafter(smaller, torch.tensor(2.0))
    assert (larger**2 - smaller**2).ge(0).all()
