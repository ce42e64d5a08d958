"""Bad values that reductions and products of many elements make or pass on."""

from dataclasses import replace

from torchlint.domains.facts import Source
from torchlint.domains.ranges import NEGATIVE, POSITIVE, ZERO, above
from torchlint.explain.chain import Cause, Step
from torchlint.explain.search import Search, described, origin
from torchlint.explain.signs import Sign
from torchlint.explain.sources import any_operand, unexplained
from torchlint.solve.facts import flow, formulas, masking, relations
from torchlint.solve.facts.inference import Inference
from torchlint.solve.graph.nodes import Node
from torchlint.solve.graph.numbering import before

_COMPARISONS = frozenset({"lt", "le", "gt", "ge", "eq", "ne"})


@origin("prod", "cumprod", "det")
def _product(search: Search) -> Cause | None:
    if not search.wants(0):
        return search.follow(search.node.operand)
    underflow = search.born(Sign.FAR_OUT, "product", "a product of many small factors underflows to 0")
    factor = search.follow(search.node.operand) if search.node.op == "prod" else None
    return factor if factor and factor.is_ordinary and factor.last("norm", "clamp") else underflow


def _may_select_nothing(mask: Node, inference: Inference) -> bool:
    """A mask seldom does if it drops padding, comes from the caller, or compares two tensors."""
    if mask.op not in _COMPARISONS - {"ne"}:
        return mask.op == "one_hot"
    if mask.op == "ge" and inference(mask.operands[1]).range.point == 0:
        return False  # Padding is often -1.
    return any(inference(side).source <= Source.SETTING for side in mask.operands)


def _total(search: Search, operand: Node) -> Cause | None:
    node, inference = search.node, search.inference
    if search.goal.values.point is None:
        return search.follow(operand)
    if not search.wants(0):
        picks = before(operand).op == "mul" and any(
            flow.is_mask(factor, inference) for factor in before(operand).operands
        )
        return search.follow(operand, whole=False) if picks else None
    if before(operand).op == "one_hot" and node.literal("dim") in (None, -1, 1):
        return None
    if masking.holds_a_self_term(operand, inference):
        return None
    is_within_everything = search.goal.whole and search.goal.along is None
    cause = search.follow(operand, whole=True, along=None if is_within_everything else node.literal("dim"))
    if cause and flow.is_mask(operand, inference) and cause.last("mask"):
        is_made = _may_select_nothing(cause.steps[0].node, inference)
        cause = cause.invited() if is_made and inference(operand).integral else cause
        return cause.then("count", node, "so this count is 0")
    if cause and cause.last("count"):
        cause = cause.noting(Sign.ALL_AT_ONCE)  # Now every count must be 0.
    noun = {"sum": "sum", "amax": "maximum", "mean": "mean"}.get(node.op.removeprefix("nan"), "result")
    signed = ", or when its terms cancel" if search.range(operand).low < 0 and node.op != "amax" else ""
    return search.then(cause, "sum", f"this {noun} is 0 when every term is{signed}")


@origin("sum", "cumsum", "trace", "mean", "amax", "avg_pool1d", "avg_pool2d", "avg_pool3d", "max_pool2d")
@origin("nansum", "nanmean", "adaptive_avg_pool1d", "adaptive_avg_pool2d", "adaptive_avg_pool3d")
def _reduction(search: Search) -> Cause | None:
    if (
        search.goal.values != NEGATIVE
        and not search.wants(0)
        and relations.is_cosine(search.node, search.inference)
    ):
        return cosine(search)
    return _total(search, search.node.operand)


def _empty(search: Search) -> Sign:
    return Sign.ALL_BY_CHANCE if search.goal.whole else Sign.PARTICULAR


@origin("scatter_add", "index_add")
def _scattered_sum(search: Search) -> Cause | None:
    if not search.wants(0):
        return any_operand(search)
    into, values = search.node.operands
    if search.range(values).low > 0 and search.range(into).point == 0:
        step = Step("count", search.node, "this count is 0 for a group with no members")
        return Cause(frozenset({_empty(search)}), (step,), live=False, elements=search.elements)
    return _total(search, values)


@origin("count_nonzero", "bincount")
def _count(search: Search) -> Cause | None:
    return search.born(_empty(search), "count", "this count can be 0") if search.wants(0) else None


@origin("norm", "vector_norm", "matrix_norm")
def _norm(search: Search) -> Cause | None:
    if not search.wants(0):
        cause = search.follow(search.node.operand, above(1)) if search.goal.values.point is None else None
        return cause and cause.noting(Sign.UNEXPLAINED)
    cause = search.follow(search.node.operand, whole=True)
    return search.then(cause, "norm", "this norm is 0 for a zero vector")


@origin("cdist", "dist", "pdist", "pairwise_distance", "mse_loss", "l1_loss", "smooth_l1_loss", "huber_loss")
def _distance(search: Search) -> Cause | None:
    if not search.wants(0):
        return None
    if not search.node.op.endswith("_loss"):
        return search.born(Sign.PARTICULAR, "norm", "this distance is 0 between equal points", live=False)
    cause = search.born(Sign.PARTICULAR, "sum", "0 when {0} equals {1}")
    return cause.then("square", search.node, "") if search.node.op == "mse_loss" else cause


@origin("cross_entropy", "nll_loss", "binary_cross_entropy", "binary_cross_entropy_with_logits")
def _classification_loss(search: Search) -> Cause | None:
    if search.wants(0):
        return search.born(
            Sign.PARTICULAR, "note", "this loss is exactly 0 for a confident, right prediction"
        )
    return unexplained(search)


@origin("var", "std")
def _deviation(search: Search) -> Cause | None:
    if not search.wants(0):
        return None
    constant_input = search.follow(search.node.operand, ZERO, whole=True)
    is_live = search.node.op == "var"
    cause = search.born(Sign.PARTICULAR, "deviation", "0 when all the values are equal", live=is_live)
    signs = cause.signs.union(constant_input.signs if constant_input else ())
    return replace(cause, signs=signs, elements="all")


def cosine(search: Search) -> Cause:
    if search.goal.values.high < 0:
        return search.born(Sign.EXACT_HIT, "cosine", "-1 for opposite vectors, or by rounding below it")
    if search.goal.values.point is not None:
        return search.born(
            search.made(), "cosine", f"exactly {described(search.goal.values)} for parallel vectors"
        )
    if search.goal.values == POSITIVE:
        return search.born(Sign.ARBITRARY, "note", "a cosine can be positive")
    return search.born(Sign.MADE, "cosine", "rounding takes this just past 1 for parallel vectors")


@origin("matmul", "linear", "conv1d", "conv2d", "conv3d", "cosine_similarity")
def _inner_product(search: Search) -> Cause | None:
    node, inference = search.node, search.inference
    if relations.is_cosine(node, inference):
        if search.goal.values == NEGATIVE:
            return search.born(Sign.ARBITRARY, "note", "a cosine can be negative")
        return search.born(Sign.EXACT_HIT, "note", "a cosine can be 0") if search.wants(0) else cosine(search)
    if not search.wants(0):
        cause = any_operand(search) if search.goal.values.point is None else None
        return cause and cause.noting(Sign.UNEXPLAINED, formulas.is_quadratic(node, inference))
    if formulas.is_quadratic(node, inference) and search.range(node.operand).low < 0:
        cause = search.then(search.follow(node.operand, whole=True), "square", "0 for a zero vector")
        return cause and cause.noting(Sign.EXACT_HIT, not relations.is_square(node, inference))
    factors = node.operands if node.op == "matmul" else node.operands[:2]
    if len(factors) < len(node.operands) and search.range(node.operands[2]).point != 0:
        return search.born(Sign.EXACT_HIT, "network", "this result can be 0")
    if any(search.range(factor).low >= 0 for factor in factors):
        return search.best(_total(search, factor) for factor in factors if search.range(factor).low >= 0)
    # A filter's response to a blank input is 0. A product of two signed matrices seldom is.
    cause = search.then(search.follow(node.operand, whole=True), "note", "so this is 0 too")
    return cause and cause.noting(Sign.EXACT_HIT, node.op == "matmul")


@origin("eigvalsh", "svdvals")
def _spectrum_of_matrix(search: Search) -> Cause | None:
    if search.wants(0) and search.goal.whole:
        return search.follow(search.node.operand)
    if search.wants(0) or search.goal.values == NEGATIVE:
        rounding = ", or by rounding below 0" * (search.node.op == "eigvalsh")
        return search.born(Sign.PARTICULAR, "note", f"0 for a matrix that is not of full rank{rounding}")
    return unexplained(search)


@origin("normalize")
def _normalised(search: Search) -> Cause | None:
    if search.wants(1, -1):
        return search.born(Sign.PARTICULAR, "cosine", "exactly ±1 for a vector along an axis")
    return search.follow(search.node.operand)


@origin("stft", "fft", "fft2", "fftn", "rfft", "rfft2", "rfftn", "ifft", "ifft2", "ifftn")
def _spectrum(search: Search) -> Cause | None:
    if not search.wants(0):
        return search.born(Sign.ARBITRARY, "note", "a spectrum has both signs")
    return search.then(search.follow(search.node.operand, whole=True), "note", "the spectrum of silence is 0")


@origin("diff", "cross")
def _neighbours(search: Search) -> Cause | None:
    when = "neighbours are equal" if search.node.op == "diff" else "the vectors are parallel"
    return search.born(
        Sign.PARTICULAR, "difference", f"0 wherever {when}" if search.wants(0) else "this has both signs"
    )
