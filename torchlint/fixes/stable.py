"""Rewrites of hand-written formulas to their stable equivalents."""

from torchlint.domains.ranges import between
from torchlint.facts import relations
from torchlint.facts.record import Source
from torchlint.fixes.editing import Code, Editor, Patch, Withheld, require
from torchlint.fixes.rewriting import Rewrite
from torchlint.graph.nodes import Node

_EPSILONS = between(0, 1e-4)
_PICKS = ("gather", "index", "index_select", "take_along_dim", "select")
_RESHAPES = ("squeeze", "unsqueeze", "view", "reshape", "flatten", "contiguous", "t", "transpose", "permute")


def softmax(editor: Editor) -> Patch:
    rewrite, division = Rewrite(editor), editor.node
    top = rewrite.step(division, 0, "exp")
    total, exact = _without_epsilon(rewrite, division, 1)
    if total.op == "add":
        return _two_way(rewrite, top, total, exact)
    dim = None
    if total.op == "unsqueeze":
        restored, total = total.site.term.operands[1:], rewrite.step(total, 0, "sum")
        dim = total.literal("dim")
        require(len(restored) == 1 and isinstance(dim, int) and editor.frame.node(restored[0]).detail == dim)
        require(total.literal("keepdim", False) is False)
    else:
        require(total.op == "sum" and (total.literal("keepdim") is True or total.literal("dim", 0) == 0))
    _require_same(rewrite, top, rewrite.step(total, 0, "exp"))
    logits = rewrite.operand(top)
    if (along := total.option("dim")) is None:
        require(logits.text.isidentifier())
        return rewrite.finish(Code(f"{logits.text}.flatten().softmax(0).view_as({logits.text})"), safe=exact)
    require(along.op in ("constant", "input"))
    require(along.op == "constant" or not along.sources or along.operand.op == "constant")
    return rewrite.finish(
        rewrite.call(top, "softmax", logits, f"dim={rewrite.option(total, 'dim')}"), safe=exact
    )


def _two_way(rewrite: Rewrite, top: Node, total: Node, exact: bool) -> Patch:
    terms = [rewrite.step(total, position, "exp") for position in (0, 1)]
    same = rewrite.inference.exact_number
    mine, other = terms if same(terms[0]) == same(top) else terms[::-1]
    _require_same(rewrite, top, mine)
    gap = Code(f"{rewrite.operand(top).within(2)} - {rewrite.operand(other).within(1)}", 2)
    require(rewrite.inference(top).is_tensor)
    return rewrite.finish(rewrite.call(top, "sigmoid", gap), safe=exact)


def log_softmax(editor: Editor) -> Patch:
    """The gathers and reshapes between the two are kept, around the new call."""
    rewrite, inner = Rewrite(editor), editor.node
    require(inner.op == "log" and inner.spelled == "log")
    picks = []
    while (inner := _picked_from(rewrite, inner)).op != "softmax":
        require(inner.op in _PICKS + _RESHAPES)
        picks.append(inner)
    require(inner.spelled == "softmax" and (dim := rewrite.option(inner, "dim")))
    code = rewrite.call(inner, "log_softmax", rewrite.operand(inner), f"dim={dim}")
    for pick in reversed(picks):
        code = _around(rewrite, pick, code)
    return rewrite.finish(code)


def _picked_from(rewrite: Rewrite, node: Node) -> Node:
    # An index holds its container under the condition of its key.
    return rewrite.step(rewrite.step(node, 0) if node.op == "index" else node, 0)


def _around(rewrite: Rewrite, pick: Node, code: Code) -> Code:
    editor, term = rewrite.editor, pick.site.term
    held = editor.written(pick.operand if pick.op == "index" else pick, 0)
    for argument in term.operands[1:]:
        for part in argument.operands if argument.syntax is None else [argument]:
            for leaf in part.operands if part.syntax is None else [part]:
                if leaf is not held and leaf.syntax:
                    rewrite.restate(leaf)
    (start, end), hole = editor.extent(term), editor.extent(held, parentheses=True)
    text = editor.source[start : hole.start] + code.text + editor.source[hole.end : end]
    return Code(text, 3 if "\n" in text else 0)


def logsumexp(editor: Editor) -> Patch:
    rewrite, log = Rewrite(editor), editor.node
    require(log.op == "log" and log.spelled == "log")
    total, exact = _without_epsilon(rewrite, log, 0)
    if total.op == "add":
        terms = [rewrite.step(total, position, "exp") for position in (0, 1)]
        require(all(rewrite.inference(term).is_tensor for term in terms))
        operands = [rewrite.operand(term).text for term in terms]
        return rewrite.finish(rewrite.function(editor.name_of("torch.logaddexp"), *operands), safe=exact)
    require(total.op == "sum" and total.library != "operator")
    raised = rewrite.step(total, 0, "exp")
    logits = rewrite.operand(raised)
    if total.option("dim") is None:
        return rewrite.finish(Code(f"{logits.receiver}.flatten().logsumexp(0)"), safe=exact)
    return rewrite.finish(rewrite.call(raised, "logsumexp", logits, *_along(rewrite, total)), safe=exact)


def logsigmoid(editor: Editor) -> Patch:
    rewrite = Rewrite(editor)
    require(editor.node.op == "log" and editor.node.spelled == "log")
    inner = rewrite.step(editor.node, 0, "sigmoid", "sub")
    if inner.op == "sub":
        require(rewrite.is_literal(inner, 0, 1))
        logits = _negated(rewrite, rewrite.step(inner, 1, "sigmoid"))
    else:
        logits = rewrite.operand(inner)
    return rewrite.finish(rewrite.function(editor.name_of("torch.nn.functional.logsigmoid"), logits.text))


def softplus(editor: Editor) -> Patch:
    rewrite = Rewrite(editor)
    require(editor.node.op == "log")
    logits = rewrite.operand(_added_to_one(rewrite, rewrite.step(editor.node, 0, "add"), "exp"))
    return rewrite.finish(rewrite.function(editor.name_of("torch.nn.functional.softplus"), logits.text))


def sigmoid(editor: Editor) -> Patch:
    rewrite, division = Rewrite(editor), editor.node
    raised = _added_to_one(rewrite, rewrite.step(division, 1, "add"), "exp")
    if rewrite.is_literal(division, 0, 1):
        return rewrite.finish(rewrite.call(raised, "sigmoid", _negated(rewrite, raised)))
    if rewrite.inference.exact_number(division.operand) == rewrite.inference.exact_number(raised):
        rewrite.step(division, 0, "exp")
        return rewrite.finish(rewrite.call(raised, "sigmoid", rewrite.operand(raised)))
    scale = rewrite.operand(division, 0, real=False)
    gate = rewrite.call(raised, "sigmoid", _negated(rewrite, raised))
    return rewrite.finish(Code(f"{scale.within(1)} * {gate.text}", 1))


def logdet(editor: Editor) -> Patch:
    rewrite = Rewrite(editor)
    require(editor.node.op == "log" and editor.node.spelled == "log")
    determinant = rewrite.step(editor.node, 0, "det")
    return rewrite.finish(rewrite.call(editor.node, "logdet", rewrite.operand(determinant)))


def log1p(editor: Editor) -> Patch:
    rewrite = Rewrite(editor)
    total = rewrite.step(editor.node, 0, "add")
    return rewrite.finish(
        rewrite.call(editor.node, "log1p", rewrite.operand(total, _beside_one(rewrite, total)))
    )


def expm1(editor: Editor) -> Patch:
    rewrite = Rewrite(editor)
    require(rewrite.is_literal(editor.node, 1, 1))
    raised = rewrite.step(editor.node, 0, "exp")
    return rewrite.finish(rewrite.call(raised, "expm1", rewrite.operand(raised)))


def vector_norm(editor: Editor) -> Patch:
    rewrite = Rewrite(editor)
    total = _under_root(rewrite, "sum")
    square = rewrite.step(total, 0, "pow", "mul")
    require(
        rewrite.is_literal(square, 1, 2)
        if square.op == "pow"
        else relations.is_square(square, rewrite.inference)
    )
    require(total.library != "operator")
    vectors = rewrite.operand(square).text
    return rewrite.finish(
        rewrite.function(editor.name_of("torch.linalg.vector_norm"), vectors, *_along(rewrite, total))
    )


def std(editor: Editor) -> Patch:
    rewrite = Rewrite(editor)
    variance = _under_root(rewrite, "var")
    term = variance.site.term
    require(variance.spelled == "var" and term.operands[0].kind == "attribute")
    text, callee = rewrite.restate(term).text, editor.code(term.operands[0]).text
    require(text.startswith(callee))
    return rewrite.finish(Code(callee.removesuffix("var") + "std" + text.removeprefix(callee)))


def _under_root(rewrite: Rewrite, op: str) -> Node:
    root = rewrite.editor.node
    require(rewrite.is_literal(root, 1, 0.5))
    inner = rewrite.step(root, 0, op)
    is_torch = root.library != "operator" or inner.library == "torch" or "dim" in inner.site.term.detail
    require(is_torch or rewrite.inference(inner.operand).is_tensor)
    return inner


def _along(rewrite: Rewrite, reduction: Node) -> list[str]:
    return [f"{name}={text}" for name in ("dim", "keepdim") if (text := rewrite.option(reduction, name))]


def _without_epsilon(rewrite: Rewrite, node: Node, position: int) -> tuple[Node, bool]:
    """The operand, less an epsilon that is added to it, and whether there was none."""
    total = rewrite.step(node, position)
    if total.op == "add":
        for at, term in enumerate(total.operands):
            facts = rewrite.inference(term)
            if facts.source <= Source.SETTING and facts.range <= _EPSILONS and not facts.is_tensor:
                return rewrite.step(total, 1 - at), False
    return total, True


def _beside_one(rewrite: Rewrite, total: Node) -> int:
    for position in (0, 1):
        if rewrite.is_literal(total, position, 1):
            return 1 - position
    raise Withheld


def _added_to_one(rewrite: Rewrite, total: Node, op: str) -> Node:
    return rewrite.step(total, _beside_one(rewrite, total), op)


def _negated(rewrite: Rewrite, node: Node) -> Code:
    term = rewrite.editor.written(node, 0)
    if term.kind == "operator" and term.detail == "neg":
        return rewrite.operand(node.operand)
    code = rewrite.operand(node)
    if term.detail in ("mul", "div") and code.text.startswith("-") and term.operands[0].detail == "neg":
        return Code(code.text[1:].lstrip(), 1)
    return Code(f"-{code.within(1)}", 1)


def _require_same(rewrite: Rewrite, one: Node, other: Node) -> None:
    """Equal as written: one caller may pass the same tensor for two parameters, and another not."""
    editor, same = rewrite.editor, rewrite.inference.exact_number
    if one is not other:
        require(same(one) == same(other))
        texts = {"".join(editor.code(editor.written(node, 0)).text.split()) for node in (one, other)}
        require(len(texts) == 1)
