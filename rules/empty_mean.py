"""The mean of a selection that can be empty.

## Why
The mean of no elements is NaN. A mask selects none in the batch that has no positives, no contacts or no
valid pixels. A loss with `ignore_index` does the same when every target is ignored; that is of low confidence
unless the call names an index of its own.

## Example
```python
def foreground_error(error: torch.Tensor, labels):
    return error[labels > 0].mean()
```
It fails on `foreground_error(torch.ones(2), torch.zeros(2))`.

## Use instead
```python
def foreground_error(error: torch.Tensor, labels):
    chosen = labels > 0
    return error[chosen].sum() / chosen.sum().clamp_min(1)
```

## Fix safety
Unsafe: the mean becomes `(selected / selected.numel()).sum()`, which is 0 for an empty selection and has no
branch for torch.fx to refuse. It is not offered in float16, where the quotients can underflow.
"""

from torchlint.domains.ranges import NAN
from torchlint.explain.chain import Step
from torchlint.explain.evidence import Evidence
from torchlint.explain.signs import Sign
from torchlint.fixes import guards
from torchlint.fixes.hazard import Hazard
from torchlint.model.rules import rule
from torchlint.solve.facts import flow, selections
from torchlint.solve.facts.inference import Inference
from torchlint.solve.graph.nodes import Node

_LOSSES = ["mse_loss", "l1_loss", "smooth_l1_loss", "huber_loss", "cross_entropy", "nll_loss"]
_LOSSES += ["binary_cross_entropy", "binary_cross_entropy_with_logits"]


@rule("TL304", "empty-mean", on=["mean", *_LOSSES])
def check(mean: Node, inference: Inference) -> Hazard | None:
    is_mean = mean.literal("reduction", "mean") == "mean" and mean.literal("dim", 0) == 0
    if not is_mean or False in (mean.literal("size_average"), mean.literal("reduce")):
        return None
    if selection := selections.by_mask(mean, inference):
        step = Step("mask", selection, "empty when the mask is false everywhere")
        message = "this mean is NaN when nothing is selected"
        evidence = Evidence.seen(Sign.MASKED, step, elements="all")
    elif mean.option("ignore_index"):
        message = "this loss is NaN when every target is ignored"
        is_usual = mean.literal("ignore_index") in (-100, ...)
        evidence = Evidence.seen(Sign.USUAL_IGNORE_INDEX if is_usual else Sign.MASKED, elements="all")
    else:
        return None
    if not inference(mean).is_tensor or not flow.fate(mean, NAN, inference).survives:
        return None
    advice = "sum instead, and divide by a count that is floored at 1"
    return Hazard(message, evidence, advice, [guards.mean_of_none])
