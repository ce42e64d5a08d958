"""Subtracting the maximum, in a softmax that no single call can replace."""

import libcst as cst

from torchlint.fixes import epsilons, hoisting, indifference, lineage, reading, syntax, temporaries
from torchlint.fixes.editing import Editor, Patch, Withheld, require
from torchlint.fixes.effects import effect
from torchlint.fixes.reading import Call
from torchlint.fixes.uses import Use
from torchlint.ir import terms as ir
from torchlint.ir.terms import Term, path_of


def subtract_maximum(editor: Editor) -> Patch:
    """Not for terms that are weighted: the largest may be masked out, and the rest would then underflow."""
    numerator, denominator = _call(editor, editor.term, "div").operands
    has_epsilon = False
    if (guard := reading.call_at(editor.site(_origin(editor, denominator)))) and guard.name == "add":
        denominator, epsilon = _only_use(editor, _call(editor, denominator, "add"), editor.term).operands
        require(epsilons.is_negligible(editor, epsilon))
        has_epsilon = True
    total = _call(editor, denominator, "sum", "dim", "keepdim")
    _only_use(editor, total, guard.term if guard and has_epsilon else editor.term)
    raised = _call(editor, total.input, "exp")
    dim = total.arguments.get("dim")
    require(
        dim
        and _is_settled(editor, dim)
        and reading.literal(editor.site(total.arguments.get("keepdim", dim))) is True
    )
    assert dim
    top = _origin(editor, numerator)
    if top is not raised.term:
        # Attention may apply its values before it divides.
        require(reading.is_operator(top, "matmul") and _origin(editor, top.operands[0]) is raised.term)
        require(reading.literal(editor.site(dim)) == -1 and _users(editor, top) == {editor.term})
        require(_origin(editor, top.operands[1]) is not raised.term)
    require(_users(editor, raised.term) == {total.term, editor.term if top is raised.term else top})
    require(not any((facts.dtype and facts.dtype.is_integer) for facts in editor.all_facts(raised.input)))
    require(not lineage.may_be_complex(editor, raised.input))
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


def _origin(editor: Editor, term: Term) -> Term:
    return reading.definition_of(editor.site(term))


def _call(editor: Editor, term: Term, name: str, *options: str) -> Call:
    call = reading.call_at(editor.site(_origin(editor, term)))
    if (
        call is None
        or call.name != name
        or call.writes
        or call.arguments.keys() - {"input", "other", *options}
    ):
        raise Withheld
    return call


def _only_use(editor: Editor, call: Call, user: Term) -> Call:
    require(_users(editor, call.term) == {user})
    return call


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
    return isinstance(_origin(editor, dim), ir.Argument) and len(editor.body.bindings[dim.path]) == 1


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
