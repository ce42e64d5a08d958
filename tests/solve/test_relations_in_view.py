"""Triangles, self terms and temperatures: what the code in view settles, each against torch."""

import itertools

import pytest
import torch
from linting import function, lint, load, module

SCORES = torch.arange(9.0).view(3, 3)


@pytest.mark.parametrize(
    ("triangle", "offset", "blocked"),
    list(itertools.product(["triu", "tril"], [-1, 0, 1], ["m.bool()", "m == 0", "~m.bool()", "(m == 1).T"])),
)
def test_a_triangular_mask_is_reported_exactly_where_it_blocks_a_row(triangle, offset, blocked):
    mask = f"m = torch.{triangle}(torch.ones(len(x), len(x)), {offset})"
    source = function(f"{mask}\nreturn x.masked_fill({blocked}, -math.inf).softmax(-1)")
    fails = load(source).f(SCORES).isnan().any().item()
    assert [str(finding.confidence) for finding in lint(source)] == ["high"] * fails


@pytest.mark.parametrize(
    "pairs",
    [
        "y[:, None] == y[None, :]",
        "torch.eq(y.unsqueeze(1), y.unsqueeze(0))",
        "(y[:, None] == y[None, :]) * (1 - torch.eye(len(y)))",
        "y[:, None] > y[None, :]",
    ],
)
def test_a_count_that_holds_a_self_term_is_not_zero(pairs):
    source = function(f"same = ({pairs}).float()\nreturn (x * same).sum(1) / same.sum(1)", "x, y")
    assert bool(lint(source)) == load(source).f(SCORES, torch.arange(3)).isnan().any()


@pytest.mark.parametrize("temperature", [0.005, 0.07])
def test_a_caller_s_temperature_decides_whether_cosines_overflow(temperature):
    source = module(f"""
        def affinity(z, temperature):
            z = F.normalize(z, dim=-1)
            return torch.exp(z @ z.T / temperature).mean()

        def f(x):
            return affinity(x, {temperature})
    """)
    fails = load(source).f(SCORES).isinf().item()
    assert [(one.name, str(one.confidence)) for one in lint(source)] == [("exp-overflow", "high")] * fails
