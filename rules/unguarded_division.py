"""A division by something else that the code can make 0.

## Why
A width that is clamped at 0, a `relu`, a saturated sigmoid and a softplus that underflows are all exactly
0 on some input, and the quotient is then infinite or NaN. So is an IoU of empty boxes, or a relative error
at a target of 0. Authors seldom guard a plain `x / y`, so that is of low confidence.

## Example
```python
def aspect(boxes):
    size = (boxes[:, 2:] - boxes[:, :2]).clamp(min=0)
    return torch.atan(size[:, 0] / size[:, 1])
```
It fails on `aspect(torch.tensor([[0.0, 1.0, 2.0, 1.0]]))`.

## Use instead
```python
def aspect(boxes):
    size = (boxes[:, 2:] - boxes[:, :2]).clamp(min=1e-7)
    return torch.atan(size[:, 0] / size[:, 1])
```

## Fix safety
Unsafe: a denominator that cannot be negative gets a floor, if the numerator is 0 with it or the quotient goes
on into a log, an `atan` or the like. Any other has no fix.
"""

from dataclasses import replace
from functools import partial

from torchlint.explain.chain import Step
from torchlint.explain.signs import Sign
from torchlint.explain.singularities import pole
from torchlint.fixes import guards
from torchlint.fixes.hazard import Hazard
from torchlint.model.rules import rule
from torchlint.ops import Family, of_family
from torchlint.solve.facts import formulas
from torchlint.solve.facts.inference import Inference
from torchlint.solve.graph.nodes import Node


@rule("TL107", "unguarded-division", on=of_family(Family.QUOTIENT))
def check(division: Node, inference: Inference) -> Hazard | None:
    if not (found := pole(division, inference)):
        return None
    cause = found.cause
    evidence = found.evidence.noting(Sign.SATURATED, cause.last("softmax", "sigmoid"))
    # Dividing by `exp(log_var)` is everywhere, and takes a log-variance of -104.
    evidence = evidence.noting(
        Sign.RARE_ZERO, cause.steps[0].node.op == "exp" and cause.steps[-1].reason == "underflow"
    )
    if division.op == "div" and formulas.shares_a_term(division, inference):
        evidence = replace(evidence, steps=(*evidence.steps, Step("share", division, "")))
    is_signed = inference.range(division.operands[found.position], division).low < 0
    return Hazard(
        "this divides by a value that can be 0",
        evidence,
        "substitute 1 where the denominator is 0, with `masked_fill`"
        if is_signed
        else "decide what the result is where the denominator is 0, and substitute 1 for it there",
        [partial(guards.mend, cause=cause), partial(guards.floor, position=found.position)],
    )
