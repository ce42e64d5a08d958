"""Taking the log of a softmax.

## Why
A logit 104 below the largest (17 in float16) gives a probability of exactly 0. Its log is -inf, and the
backward pass turns that into NaN inside the softmax. A confident policy or classifier gets there in
ordinary training. `log(1 - p)` fails much sooner, at a lead of 17.

## Example
```python
def surprise(logits, actions):
    probs = F.softmax(logits, dim=-1)
    return -probs.gather(1, actions).log()
```
It fails on `surprise(torch.tensor([[0.0, 200.0]]), torch.tensor([[0]]))`.

## Use instead
```python
def surprise(logits, actions):
    return -F.log_softmax(logits, dim=-1).gather(1, actions)
```

## Fix safety
Safe where both are in one function, with at most gathers, indices and reshapes between them. Such a finding
is always shown. A softmax that is given a `dtype` is not rewritten under an autocast in view, where the log
would have widened a half type to float32.

A softmax in another function or in a layer stays, since other code needs it or may replace it: the log gets
a floor, which is unsafe.
"""

from functools import partial

from torchlint.explain.signs import Sign
from torchlint.explain.singularities import LOGS, singularities
from torchlint.fixes import guards, stable
from torchlint.fixes.hazard import Fixes, Hazard
from torchlint.model.rules import rule
from torchlint.solve.facts.inference import Inference
from torchlint.solve.graph.nodes import Node
from torchlint.solve.graph.numbering import before


@rule("TL202", "log-of-softmax", on=LOGS, supersedes=["unguarded-log"])
def check(log: Node, inference: Inference) -> Hazard | None:
    for found in singularities(log, inference):
        if step := found.cause.last("softmax"):
            message = "log of a softmax is -inf once a probability rounds to 0"
            if any(node.op in ("sub", "neg") for node in found.cause.path):
                message = "log of 1 minus a softmax is -inf once a probability rounds to 1"
            fixes: Fixes = [
                stable.log_softmax,
                partial(guards.mend, cause=found.cause),
                partial(guards.floor, position=0),
            ]
            evidence = found.evidence.noting(
                Sign.STABLE_FORM, before(log.operand, selections=True) is step.node
            )
            return Hazard(message, evidence, _advice(step.node, log), fixes, names_cure=True)
    return None


def _advice(softmax: Node, log: Node) -> str:
    unit = softmax.site.unit
    if unit is log.site.unit or unit.body.definition is None:
        return "use `log_softmax` on the logits"
    return f"take the logits from `{unit.body.definition.qualname}` and use `log_softmax` on them"
