"""What the rules for hand-written formulas share: whether their exponentials leave the dtype's range."""

from typing import NamedTuple

from torchlint.explain.chain import Step
from torchlint.model.findings import Confidence
from torchlint.solve.facts import formulas
from torchlint.solve.facts.formulas import ExponentialSum
from torchlint.solve.facts.inference import Inference
from torchlint.solve.facts.record import Source
from torchlint.solve.graph.nodes import Node
from torchlint.solve.graph.numbering import before


class Risk(NamedTuple):
    confidence: Confidence
    evidence: list[Step]


def _is_held(operand: Node) -> bool:
    """A tensor that is handed to a constructor is a parameter, which stays near where it starts."""
    source = before(operand, selections=True)
    definition = source.site.frame.body.definition
    return source.op == "input" and definition is not None and definition.name == "__init__"


def overflow(formula: ExponentialSum, inference: Inference, *, or_underflow: bool = True) -> Risk | None:
    """Underflow counts only where it can take every term, and no constant is added to them."""
    unshifted = [node for node in formula.exponentials if not formulas.is_shifted(node, inference)]
    or_underflow &= not formula.constants and len(unshifted) == len(formula.exponentials)
    or_underflow &= all(inference(node).range.zero for node in unshifted)
    overflowing = [node for node in unshifted if inference.range(node, node).plus_inf]
    if not (culprits := overflowing or (unshifted if or_underflow else [])):
        return None
    dtype = inference.format(inference(culprits[0]))
    if overflowing:
        message = f"inf once {{0}} passes {dtype.overflows_exp:.0f}"
    else:
        message = f"exactly 0 once {{0}} is below -{dtype.underflows_exp:.0f}"
    unbounded = [node for node in culprits if not formulas.is_bounded(node.operand, inference)]
    if not unbounded:
        overflows_half = dtype.is_half and overflowing and inference(culprits[0]).source is Source.DATA
        confidence = Confidence.MEDIUM if overflows_half else Confidence.LOW
    else:
        is_sure = bool(overflowing) and inference(unbounded[0]).source is Source.DATA
        # With a maximum subtracted from some terms, the others are likely bounded by it too.
        is_sure &= len(unshifted) == len(formula.exponentials)
        is_sure &= not _is_held(unbounded[0].operand)
        is_tempered = all(formulas.is_tempered(node.operand, inference) for node in unbounded)
        confidence = Confidence.HIGH if is_sure and not is_tempered else Confidence.MEDIUM
    distinct = {inference.number(node): node for node in reversed(unbounded or culprits)}
    return Risk(confidence, [Step("overflow", node, message) for node in reversed(distinct.values())])
