"""Training loops under the watcher, in this process."""

import linecache

import pytest
import torch
from torch import nn

import torchlint


@pytest.fixture(autouse=True)
def no_static_check(monkeypatch):
    monkeypatch.setattr("torchlint.runtime.run.incidents.explained", lambda *_: [])
    # The compiler turns this off for good.
    monkeypatch.setattr(torch.distributions.Distribution, "_validate_args", True)


def incident_in(program, *arguments, **options):
    torch.manual_seed(0)
    with pytest.raises(torchlint.NonFiniteError) as raised, torchlint.watch(**options):
        program(*arguments)
    return raised.value.incident


def line_of(incident):
    return linecache.getline(incident.place.filename, incident.place.row).strip()


def train(model, batches, loss=lambda model, batch: model(batch).mean(), lr=0.01):
    optimizer = torch.optim.SGD(model.parameters(), lr=lr)
    for batch in batches:
        optimizer.zero_grad()
        loss(model, batch).backward()
        optimizer.step()


class Unit(nn.Module):
    """Fails in the forward pass, on a row of zeros."""

    def forward(self, x):
        return x / x.norm(dim=-1, keepdim=True)


class Length(nn.Module):
    """Fails in the backward pass, on a row of zeros."""

    def forward(self, x):
        return x.square().sum(-1).sqrt()


def linear(width=3):
    return nn.Linear(width, width, bias=False)


def table(bad=13, value=0.0, count=24):
    rows = torch.rand(count, 3) + 1
    rows[bad] = value
    return rows
