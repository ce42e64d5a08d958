"""A softmax over a row that a mask can fill with -inf.

## Why
The softmax of a row that is all -inf is NaN. With a padding mask that takes one empty sequence, or one
padded query. A causal mask leaves the diagonal, and a threshold taken from the scores leaves the best of
them, so neither is reported. `F.scaled_dot_product_attention` gives 0 for such a row.

## Example
```python
def attend(scores, padding_mask):
    return scores.masked_fill(padding_mask, float("-inf")).softmax(dim=-1)
```
It fails on `attend(torch.ones(1, 2), torch.tensor([[True, True]]))`.

## Use instead
```python
def attend(scores, padding_mask):
    return scores.masked_fill(padding_mask, torch.finfo(scores.dtype).min).softmax(dim=-1)
```

## Fix safety
There is no fix. A finite filler spreads the row's attention evenly over the masked keys, and whether that
or a row of zeros is right depends on the model.
"""

from torchlint.domains.ranges import NAN
from torchlint.explain.chain import Step
from torchlint.explain.evidence import Evidence
from torchlint.explain.signs import Sign
from torchlint.fixes.hazard import Hazard
from torchlint.model.rules import rule
from torchlint.solve.facts import flow, infinities
from torchlint.solve.facts.conditions import is_tested
from torchlint.solve.facts.inference import Inference
from torchlint.solve.graph.nodes import Node


@rule("TL302", "masked-softmax", on=["softmax", "log_softmax"])
def check(softmax: Node, inference: Inference) -> Hazard | None:
    for filling in infinities.fillings(softmax.operand, inference):
        mask = flow.selector(filling, inference)
        if not mask or not infinities.can_cover_a_row(mask, filling, inference):
            continue
        if is_tested(mask, softmax, inference) or not flow.fate(softmax, NAN, inference).survives:
            continue
        step = Step("mask", filling, "this can fill a whole row with -inf")
        return Hazard(
            "this softmax is NaN for a row that is wholly masked",
            Evidence.seen(Sign.MASKED, step, elements="all"),
            "fill with `torch.finfo(dtype).min`, and zero the masked weights afterwards if such rows matter",
        )
    return None
