"""Sums, squares and products that readily pass float16's largest value."""

from torchlint.domains.dtypes import FLOAT16
from torchlint.domains.facts import Source, Structure
from torchlint.explain.chain import Step
from torchlint.explain.evidence import Evidence
from torchlint.explain.signs import Sign
from torchlint.ir import terms as ir
from torchlint.ir.terms import Term
from torchlint.solve.facts import formulas, relations
from torchlint.solve.facts.inference import Inference
from torchlint.solve.graph.nodes import Node, Site
from torchlint.solve.graph.numbering import before
from torchlint.solve.graph.uses import consumers

_FARTHEST_SOFTMAX = 4


def in_float16(node: Node, inference: Inference) -> Evidence | None:
    is_square = (node.op == "pow" and inference(node.operands[1]).range.point == 2) or (
        node.op == "mul" and relations.is_square(node, inference)
    )
    if not (is_square or node.op in ("sum", "matmul")):
        return None
    facts = inference(node)
    if not facts.is_tensor or facts.source < Source.DATA or inference.format(facts) is not FLOAT16:
        return None
    if facts.range.high < FLOAT16.max:
        return None
    if is_square and _is_averaged_activation(node):
        return Evidence.seen(Sign.FAR_OUT, Step("overflow", node, "inf once an activation passes 256"))
    if node.op == "sum" and _spans_an_image(node):
        sign = Sign.FAR_OUT if _has_one_sign(node.operand, inference) else Sign.UNEXPLAINED
        return Evidence.seen(sign, Step("overflow", node, "a 256 by 256 image has 65536 terms"))
    if node.op == "matmul" and len(node.sources) == 2 and _is_unscaled(node, inference):
        return Evidence.seen(
            Sign.FAR_OUT, Step("overflow", node, "64 products of features near 32 are enough")
        )
    return None


def _is_averaged_activation(square: Node) -> bool:
    """As in a hand-written layer norm. An error's square is small."""
    is_averaged = any(user and user.op == "mean" and user.literal("dim") == -1 for user in consumers(square))
    return is_averaged and before(square.operand).op != "sub"


def _spans_an_image(total: Node) -> bool:
    dims = total.option("dim")
    return (
        total.spelled == "sum"
        and total.library != "operator"
        and (dims is None or (dims.op == "tuple" and len(dims.sources) > 1))
    )


def _has_one_sign(terms: Node, inference: Inference) -> bool:
    """Probabilities and masks. What one is multiplied by or added to is presumed to be another."""
    terms = before(terms)
    parts = terms.operands if terms.op in ("mul", "add") else [terms]
    return any(
        one.range.low >= 0 and one.source is Source.DATA and not one.peak for one in map(inference, parts)
    )


def _is_unscaled(product: Node, inference: Inference) -> bool:
    """A Gram matrix, or attention scores of which one side comes from no projection."""
    factors = [inference(factor) for factor in product.operands]
    if any(one.source < Source.DATA or one.range.high < FLOAT16.max / 2 for one in factors):
        return False
    if any(before(factor).op in ("mul", "div") for factor in product.operands):
        return False
    if formulas.is_quadratic(product, inference):
        return True
    is_raw = any(
        before(factor).op == "input" and Structure.LAYER_OUTPUT not in facts.structure
        for factor, facts in zip(product.operands, factors, strict=True)
    )
    is_projected = any(Structure.LAYER_OUTPUT in facts.structure for facts in factors)
    return is_raw and is_projected and _feeds_a_softmax(product, _FARTHEST_SOFTMAX)


def _feeds_a_softmax(node: Node, steps: int) -> bool:
    return any(
        user.op == "softmax"
        or (steps and user.op in ("mul", "div", "add", "where") and _feeds_a_softmax(user, steps - 1))
        for user in filter(None, consumers(node))
    )


def cast_of_parameters(parameters: Term, at: Site) -> Site | None:
    """For `model.parameters()`: the call, earlier in the same function, that casts that model to float16."""
    match parameters:
        case ir.Call(ir.Attribute(model, "parameters")) if name := ir.path_of(model):
            made = (
                model.binding.value
                if isinstance(model, ir.Read) and isinstance(model.binding, ir.Bind)
                else None
            )
            statements = [
                term
                for term in at.unit.body.terms[: at.term.order]
                if isinstance(term, ir.Call) and not term.users and term.guard is at.term.guard
                if isinstance(term.callee, ir.Attribute) and ir.path_of(term.callee.owner) == name
            ]
            casts = (cast for term in (*reversed(statements), made) if (cast := _last_cast(term)))
            cast = next(casts, None)
            return at.at(cast) if cast and cast.callee.name != "float" else None
    return None


def _last_cast(term: Term | None) -> ir.Call | None:
    """In a chain such as `Net().half().cuda()`."""
    while isinstance(term, ir.Call):
        names = {term.callee.name, *(argument.name for argument in term.arguments)}
        if names & {"half", "float16"} or term.callee.name == "float":
            return term
        term = term.callee.owner if isinstance(term.callee, ir.Attribute) else None
    return None
