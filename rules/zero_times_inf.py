"""A product of 0 and an infinity that the code puts there.

## Why
`0 * inf` is NaN. It happens when a mask is scaled by `-inf` to make it additive, and in an entropy over
masked logits, where a probability of 0 meets a log-probability of -inf; `nan_to_num` afterwards leaves the
gradient NaN. Nor does a mask of 0 remove a missing label: `0 * nan` is NaN too.

## Example
```python
def weights(scores, mask):
    return torch.exp(scores.tanh() + (1 - mask) * -math.inf)
```
It fails on `weights(torch.ones(2), torch.tensor([1, 0]))`.

## Use instead
```python
def weights(scores, mask):
    return torch.exp(scores.tanh().masked_fill(mask == 0, -math.inf))
```

## Fix safety
There is no fix.
"""

from dataclasses import replace

from torchlint.domains.facts import Source
from torchlint.domains.ranges import NAN, ZERO
from torchlint.explain.chain import Step
from torchlint.explain.evidence import Evidence
from torchlint.explain.search import find_cause
from torchlint.explain.signs import Sign
from torchlint.fixes.hazard import Hazard
from torchlint.model.rules import rule
from torchlint.solve.destinations import gradient_is_used
from torchlint.solve.facts import flow, holes, infinities
from torchlint.solve.facts.inference import Inference
from torchlint.solve.graph.nodes import Node
from torchlint.solve.graph.numbering import before


@rule("TL303", "zero-times-inf", on=["mul"], beside={"mul": "non-finite"})
def check(product: Node, inference: Inference) -> Hazard | None:
    for infinite, other in (product.operands, product.operands[::-1]):
        is_constant = infinities.is_infinity(infinite, inference)
        source = infinite if is_constant else next(infinities.fillings(infinite, inference), None)
        if is_constant and inference.range(infinite, product).is_finite:
            continue  # A test on the way has ruled its default out.
        if not source or not inference.range(other, product).zero:
            continue
        is_probability = (
            before(other, selections=True).op in ("softmax", "exp") and before(infinite).op != "where"
        )
        is_certain = is_constant or is_probability
        is_tensor = inference(product).is_tensor or inference(product).source is Source.DATA
        if not (is_tensor and (is_certain or _can_be_zero(other, product, inference))):
            continue
        step = Step("constant", source, "the infinity comes from here")
        evidence = Evidence.seen(Sign.MADE if is_certain else Sign.ARBITRARY, step)
        fate = flow.fate(product, NAN, inference)
        if fate.survives:
            advice = "select with `masked_fill` or `where` instead of multiplying, or use a finite filler"
            return Hazard("this product is NaN wherever 0 meets an infinity", evidence, advice)
        if fate.discards and inference(other).gradient and gradient_is_used(product, inference):
            return Hazard(
                "the gradient of this product is NaN wherever 0 meets an infinity",
                replace(evidence, only_gradient=True).then(fate.discards[0], "this repairs only the value"),
                "replace the infinity before multiplying",
            )
    return _masked_hole(product, inference)


def _masked_hole(product: Node, inference: Inference) -> Hazard | None:
    for mask, value in (product.operands, product.operands[::-1]):
        tests = holes.tested_by(mask, inference)
        if tests and (found := holes.unrepaired(value, tests, inference)):
            survives = flow.fate(product, NAN, inference).survives
            if survives or (found[1] and gradient_is_used(product, inference)):
                evidence = Evidence.seen(Sign.MADE, Step("note", found[0], "this expects {0} to hold NaN"))
                return Hazard(
                    "a mask of 0 does not remove a NaN from this product"
                    + " or its gradient" * (not survives),
                    replace(evidence, only_gradient=not survives),
                    "replace the NaN with `where` or `nan_to_num` before computing with it",
                )
    return None


def _can_be_zero(factor: Node, product: Node, inference: Inference) -> bool:
    cause = find_cause(factor, ZERO, product, inference)
    return cause is not None and cause.is_ordinary
