"""`acos`, `asin`, `atanh`, `acosh`, `erfinv` or `logit` at the edge of its domain, or past it.

## Why
The slope of `acos` and `asin` is infinite at ±1, and one step beyond the value is NaN. A cosine gets there
whenever two vectors are parallel: rounding takes `F.cosine_similarity(x, x)` above 1 for some rows.
`clamp(-1, 1)` mends the value and leaves the gradient infinite.

## Example
```python
def arc(u, v):
    return torch.acos(F.cosine_similarity(u, v).clamp(-1, 1))
```
It fails on `arc(torch.eye(2), torch.eye(2))`.

## Use instead
```python
def arc(u, v):
    return torch.acos(F.cosine_similarity(u, v).clamp(-1 + 1e-7, 1 - 1e-7))
```

## Fix safety
Unsafe: the input is kept inside the domain by the smallest margin that its dtype holds. In float32 an angle
of 0 becomes 4.9e-4.
"""

from functools import partial

from torchlint.explain.singularities import INVERSES, likeliest
from torchlint.fixes import guards
from torchlint.fixes.hazard import Hazard
from torchlint.model.rules import rule
from torchlint.solve.facts.inference import Inference
from torchlint.solve.graph.nodes import Node


@rule("TL106", "inverse-trig-domain", on=INVERSES)
def check(inverse: Node, inference: Inference) -> Hazard | None:
    if not (found := likeliest(inverse, inference)):
        return None
    if not found.is_edge:
        message = f"`{inverse.spelled}` is NaN outside its domain"
    else:
        subject = f"`{inverse.spelled}`" if found.breaks_value else f"the gradient of `{inverse.spelled}`"
        message = f"{subject} is infinite at {found.at.point:g}"
        if found.cause.last("clamp", "lost-epsilon"):
            message += ", which its clamp lets through"
    return Hazard(
        message,
        found.evidence,
        "keep the input strictly inside the domain",
        [partial(guards.mend, cause=found.cause), guards.inside_domain],
    )
