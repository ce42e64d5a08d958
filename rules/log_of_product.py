"""A log of a product or of a determinant.

## Why
Fifty factors of 0.1 underflow to 0 in float32, and the log is -inf where the true answer is an ordinary
-115. A floor would hide that behind a constant with no gradient.

## Example
```python
def log_likelihood(probs):
    return probs.prod(dim=-1).log()
```
It fails on `log_likelihood(torch.full((50,), 0.1))`.

## Use instead
```python
def log_likelihood(probs):
    return probs.clamp_min(1e-12).log().sum(dim=-1)
```

## Fix safety
A log of `det` becomes `logdet`, which is safe. A product has no fix: a sum of logs differs from it where
two factors are negative.
"""

from torchlint.domains.ranges import ZERO
from torchlint.explain.signs import Sign
from torchlint.explain.singularities import LOGS, likeliest
from torchlint.fixes import stable
from torchlint.fixes.hazard import Hazard
from torchlint.model.rules import rule
from torchlint.solve.facts.inference import Inference
from torchlint.solve.graph.nodes import Node


@rule("TL207", "log-of-product", on=LOGS, supersedes=["unguarded-log", "manual-logsumexp"])
def check(log: Node, inference: Inference) -> Hazard | None:
    found = likeliest(log, inference, ZERO)
    product = found.cause.last("product") if found else None
    if not (found and product):
        return None
    return Hazard(
        "this log is -inf once the product underflows",
        found.evidence.noting(Sign.STABLE_FORM, product.node.op == "det"),
        "use `logdet` or `slogdet`" if product.node.op == "det" else "sum the logs of the factors instead",
        [stable.logdet],
    )
