"""Each requirement of a distribution against real torch."""

import pytest
import torch

from torchlint.ops import OPERATIONS, Breaks
from torchlint.ops.distributions import DISTRIBUTIONS, SQUASHED, SUPPORTS


def one_of(bad):
    return bad.point if bad.point is not None else bad.low + 0.5 if bad.plus_inf else bad.high - 0.5


def made(name, **changed):
    values = {operand.name: 0.5 for operand in OPERATIONS[name].signature.operands}
    values |= {"total_count": 3.0} if "total_count" in values else {}
    tensors = {key: torch.full((2,), float(value)) for key, value in (values | changed).items()}
    return getattr(torch.distributions, name)(**tensors)


def scores(distribution, value):
    pair = [value, 1 - value] if distribution.event_shape else [value] * 2
    try:
        return bool(distribution.log_prob(torch.tensor(pair)).isfinite().all())
    except ValueError:
        return False


@pytest.mark.parametrize("name", DISTRIBUTIONS)
def test_a_parameter_outside_its_domain_raises_or_breaks_the_density(name):
    made(name)
    for requirement in OPERATIONS[name].requires:
        changed = {requirement.operand: one_of(requirement.bad)}
        if requirement.breaks is Breaks.RAISES:
            with pytest.raises(ValueError, match="Expected parameter"):
                made(name, **changed)
        else:
            assert scores(made(name), 1.0)
            assert not scores(made(name, **changed), 1.0)


@pytest.mark.parametrize(("name", "density"), [*SUPPORTS.items(), ("Normal", SQUASHED)])
def test_a_density_breaks_at_the_edge_of_its_support(name, density):
    distribution = made(name)
    if density == SQUASHED:
        transform = torch.distributions.TanhTransform()
        distribution = torch.distributions.TransformedDistribution(distribution, transform)
    assert scores(distribution, 0.5)
    assert not any(scores(distribution, float(one_of(one.bad))) for one in OPERATIONS[density].requires)
