"""Why a value can be bad: the chain of steps from where it is born."""

from __future__ import annotations

from dataclasses import dataclass, replace
from enum import IntEnum
from typing import Literal

from torchlint.model.findings import Confidence
from torchlint.solve.graph.nodes import Node

Reason = Literal[
    "input",
    "network",
    "result",
    "setting",
    "constant",
    "random",
    "tested",
    "difference",
    "cancellation",
    "square",
    "magnitude",
    "rectifier",
    "clamp",
    "lost-epsilon",
    "softmax",
    "sigmoid",
    "tanh",
    "cosine",
    "underflow",
    "overflow",
    "product",
    "mask",
    "sum",
    "count",
    "norm",
    "deviation",
    "spread",
    "note",
]


class Likelihood(IntEnum):
    SETTING = 0
    """It takes a bad setting, or the code already tests for it."""
    LUCK = 1
    """It takes a network's output that hits one exact value."""
    INPUT = 2
    MADE = 3
    """The code itself makes the value."""

    @property
    def confidence(self) -> Confidence:
        return Confidence(max(self, Confidence.LOW))


SETTING, LUCK, INPUT, MADE = Likelihood


@dataclass(frozen=True)
class Step:
    reason: Reason
    node: Node
    message: str
    """`{0}` and `{1}` stand for the source of the node's operands, and `{it}` for its own."""


@dataclass(frozen=True)
class Cause:
    likelihood: Likelihood
    steps: tuple[Step, ...]
    """Birth first."""
    live: bool
    """Whether a gradient gets back through the steps to something that needs one."""
    path: tuple[Node, ...] = ()

    def then(self, reason: Reason, node: Node, message: str) -> Cause:
        return replace(self, steps=(*self.steps, Step(reason, node, message)))

    def at_most(self, likelihood: Likelihood) -> Cause:
        return replace(self, likelihood=min(self.likelihood, likelihood))

    def last(self, *reasons: Reason) -> Step | None:
        return next((step for step in reversed(self.steps) if step.reason in reasons), None)

    @property
    def confidence(self) -> Confidence:
        return self.likelihood.confidence
