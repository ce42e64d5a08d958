"""Subtracting the maximum, in a softmax that no single call can replace."""

import libcst as cst

from torchlint.fixes import epsilons, hoisting, indifference, reading, syntax, temporaries
from torchlint.fixes.editing import Editor, Patch, require
from torchlint.fixes.effects import effect
from torchlint.fixes.rewriting import Rewrite
from torchlint.fixes.uses import Use
from torchlint.ir import terms as ir
from torchlint.ir.terms import Term, path_of


def subtract_maximum(editor: Editor) -> Patch:
    """Not for terms that are weighted: the largest may be masked out, and the rest would then underflow."""
    formula = Rewrite(editor)
    numerator, denominator = formula.step(editor.term, "div").operands
    divides = editor.term
    if has_epsilon := formula.is_call(denominator, "add"):
        guard = formula.step(denominator, "add")
        (denominator, epsilon), divides = guard.operands, guard.term
        require(epsilons.is_negligible(editor, epsilon) and _users(editor, divides) == {editor.term})
    total = formula.step(denominator, "sum", options="dim keepdim")
    require(_users(editor, total.term) == {divides})
    raised = formula.step(total.input, "exp")
    dim = total.arguments.get("dim")
    require(dim and _is_settled(editor, dim) and formula.literal(total.arguments.get("keepdim")) is True)
    assert dim
    top = formula.origin(numerator)
    if top is not raised.term:
        # Attention may apply its values before it divides.
        require(reading.is_operator(top, "matmul") and formula.origin(top.operands[0]) is raised.term)
        require(formula.literal(dim) == -1 and _users(editor, top) == {editor.term})
        require(formula.origin(top.operands[1]) is not raised.term)
    require(_users(editor, raised.term) == {total.term, editor.term if top is raised.term else top})
    formula.operand(raised.input)  # It must be real and floating.
    tests = indifference.tests(editor, Use.BOUNDS, [raised.input])
    # With an epsilon, a row that is masked was never NaN, and stays as it is.
    require(has_epsilon or all(step.use is Use.UNKNOWN for step in tests))
    logits = hoisting.named(editor, {raised.input: "logits"})[raised.input]
    shift = syntax.method(logits, "amax", dim=editor.code(dim), keepdim=cst.Name("True"))
    if has_epsilon:
        # A row that is masked, or far below 0, stays as it is: there the epsilon is what counts.
        shift = syntax.method(shift, "clamp_min", cst.Integer("0"))
    code = syntax.binary(logits, "-", syntax.method(shift, "detach"))
    editor.replace(raised.input, code)
    return editor.patch("subtract the maximum: {}", code)


def _is_settled(editor: Editor, dim: Term) -> bool:
    """Whether it means the same anywhere in the function."""
    if isinstance(dim, ir.Attribute):
        return (
            _is_settled(editor, dim.owner)
            and path_of(dim) not in editor.body.bindings
            and not effect(editor.site(dim))
        )
    if not isinstance(dim, ir.Read):
        return reading.literal(editor.site(dim)) is not ...
    return (
        isinstance(reading.definition_of(editor.site(dim)), ir.Argument)
        and len(editor.body.bindings[dim.path]) == 1
    )


def _users(editor: Editor, term: Term) -> set[Term]:
    """The expressions that take a value, which nothing out of sight may read."""
    found = set()
    for user in term.users:
        if isinstance(user, ir.Bind):
            reads = temporaries.reads(user)
            require(temporaries.is_read_only_by(editor, user, reads))
            found |= {one for read in reads for one in _users(editor, read)}
        else:
            is_method = isinstance(user, ir.Attribute) and len(user.users) == 1
            found.add(user.users[0] if is_method and isinstance(user.users[0], ir.Call) else user)
    return found
