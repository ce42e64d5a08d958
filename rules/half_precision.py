"""A guard or a constant that half precision cannot hold.

## Why
In float16 anything below 3e-8 is 0, so `x + 1e-8` is `x`, and so are the default epsilons of `F.normalize`
and `F.cosine_similarity`. In bfloat16 `1 - 1e-3` is 1. At the other end, float16 stops at 65504: a filler
of `-1e9` raises in `masked_fill`, and is -inf in `where`.

The rule applies where the code casts to a half type, or everywhere if the `precision` setting names one.

## Example
```python
def log_gate(x):
    return torch.log(torch.sigmoid(x.half()) + 1e-8)
```
It fails on `log_gate(torch.tensor([-20.0]))`.

## Use instead
```python
def log_gate(x):
    return torch.log(torch.sigmoid(x.half()) + 1e-4)
```

## Fix safety
Unsafe: the epsilon is raised to one that the dtype holds.
"""

from functools import partial

from torchlint.domains.dtypes import FLOAT16
from torchlint.domains.ranges import INF, ZERO
from torchlint.explain.chain import Step
from torchlint.explain.evidence import Evidence
from torchlint.explain.search import find_cause
from torchlint.explain.signs import Sign
from torchlint.explain.singularities import SINGULAR, singularities
from torchlint.fixes import guards
from torchlint.fixes.hazard import Hazard
from torchlint.model.rules import rule
from torchlint.solve.facts.inference import Inference
from torchlint.solve.graph.nodes import Node
from torchlint.solve.graph.numbering import before

_GUARDED = ["root-at-zero", "unguarded-log", "division-by-sum", "inverse-trig-domain", "unguarded-division"]


@rule(
    "TL401",
    "half-precision",
    on=[*SINGULAR, "normalize", "cosine_similarity", "where"],
    supersedes=[*_GUARDED, "log-of-softmax", "log-of-sigmoid"],
)
def check(node: Node, inference: Inference) -> Hazard | None:
    if node.op == "where":
        return _filler(node, inference)
    if node.op not in SINGULAR:
        return _builtin_epsilon(node, inference)
    for found in singularities(node, inference):
        step = found.cause.last("lost-epsilon")
        if step and (dtype := inference.format(inference(step.node))).is_half:
            return Hazard(
                f"the guard of this operation is lost in {dtype.name}",
                found.evidence,
                "use a larger epsilon, or compute in float32",
                [partial(guards.mend, cause=found.cause)],
            )
    return None


def _builtin_epsilon(node: Node, inference: Inference) -> Hazard | None:
    epsilon = node.option("eps")
    if inference.format(inference(node)) is not FLOAT16 or (
        epsilon and FLOAT16.round(inference(epsilon).range.high)
    ):
        return None
    cause = find_cause(node.operand, ZERO, node, inference)
    return Hazard(
        f"the epsilon of `{node.spelled}` is 0 in float16, so a zero vector gives NaN",
        Evidence.seen(Sign.PARTICULAR, *(cause.steps if cause and cause.is_ordinary else ()), elements="all"),
        "pass `eps=1e-4`, or compute in float32",
        [guards.half_epsilon],
    )


def _filler(node: Node, inference: Inference) -> Hazard | None:
    for filler in map(before, node.operands[1:]):
        size = abs(filler.detail) if filler.op == "constant" and isinstance(filler.detail, int | float) else 0
        if FLOAT16.max < size < INF and inference.format(inference(node)) is FLOAT16:
            return Hazard(
                "this filler does not fit in float16",
                Evidence.seen(Sign.MADE, Step("constant", filler, f"float16 stops at {FLOAT16.max:.0f}")),
                "fill with `torch.finfo(dtype).min`",
            )
    return None
