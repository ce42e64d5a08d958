"""A floor under a denominator must give a sane quotient. Where none does, there is only advice."""

import pytest
import torch
from linting import fixed, function, lint, load

PARAMETERS = "x: torch.Tensor, y: torch.Tensor"


@pytest.mark.parametrize(
    "body",
    [
        "x.sum() / (y > 0).sum()",
        "x.sum() / (y > 0).float().sum()",
        "x / torch.zeros(3).index_add(0, torch.zeros(1).long(), torch.ones(1))",
        "x / (y > 0).float().sum().sqrt()",
        "(x * y.abs()).sum() / y.abs().sum()",
        "y / y.norm()",
        "y * y.square().mean().rsqrt()",
        "(y - y.mean()) / y.std()",
        "m = y.mean()\nreturn (y - m) * torch.rsqrt(torch.mean((y - m) ** 2))",
        "(y - y.min()) / (y.max() - y.min())",
        "(x * y).sum() / (x.norm() * y.norm())",
        "torch.atan(y / y.flip(0).clamp(min=0))",
    ],
)
def test_a_floor_gives_an_ordinary_number(body):
    before = function(body, PARAMETERS)
    x, y = torch.tensor([1.0, 2, 3]), torch.zeros(3)
    assert not load(before).f(x, y).isfinite().all()
    after = fixed(before, low=True)
    assert after != before
    assert load(after).f(x, y).abs().max() <= 6


@pytest.mark.parametrize(
    "body",
    [
        "x / y.norm()",
        "x / y.std()",
        "x / y.clamp(min=0)",
        "1 / y.abs().sum()",
        "z = x / y.norm()\nfor _ in x:\n    z = z.view(-1)\nreturn z",
        "x * y.square().mean().rsqrt()",
        "(x - y).abs().sum() / y.abs().sum()",
        "hits = (y > 0).float()\nreturn (0.9 * x + 0.1 * hits) / (0.9 * y.abs() + 0.1 * hits.sum())",
    ],
)
def test_where_it_would_give_a_huge_one_there_is_advice(body):
    source = function(body, PARAMETERS)
    assert not load(source).f(torch.ones(3), torch.zeros(3)).isfinite().all()
    (finding,) = lint(source, low=True)
    assert finding.advice
    assert not finding.fix
