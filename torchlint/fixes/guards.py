"""Guards: floors and substitutes that keep an operand away from its bad values."""

import math

import libcst as cst

from torchlint.causes.chain import Cause
from torchlint.causes.singularities import is_fractional
from torchlint.domains.dtypes import COMPLEX, FLOAT16, Dtype
from torchlint.facts import formulas
from torchlint.facts.inference import Inference
from torchlint.facts.record import Kind
from torchlint.fixes import hoisting, namespaces
from torchlint.fixes.editing import Code, Editor, Patch, Withheld, require
from torchlint.graph.nodes import Node, Site
from torchlint.graph.numbering import before
from torchlint.graph.scope import is_in_place
from torchlint.graph.terms import Term
from torchlint.graph.uses import consumers

_SMALLEST_PHASOR = "1e-10"
_HALF_FLOOR = 1e-4
"""The first power of ten whose reciprocal, the gradient of a log, is finite in float16."""


def literal(value: float) -> str:
    return repr(value).replace("e-0", "e-") if value != _HALF_FLOOR else "1e-4"


def floor_for(editor: Editor, node: Node) -> float:
    dtype = editor.inference.format(editor.inference(node))
    return max(editor.inference.options.epsilon, _HALF_FLOOR if dtype is FLOAT16 else dtype.tiny)


def margin_for(dtype: Dtype) -> str:
    """The smallest power of ten that `dtype` can take from 1."""
    return f"1e-{min(math.floor(-math.log10(dtype.eps / 2)), 7)}"


def floor(editor: Editor, position: int, *, counts: bool = False) -> Patch:
    node = editor.node
    operand, facts = node.operands[position], editor.inference(node.operands[position])
    require(facts.dtype is not COMPLEX)
    if node.op == "div" or (node.op == "pow" and not is_fractional(node, editor.inference)):
        # A negative operand is legal here, and a floor would destroy it.
        require(editor.inference.range(operand, node).low >= 0)
    if node.spelled.startswith("log1p"):
        term, bound = editor.written(operand, 1), f"-1 + {margin_for(editor.inference.format(facts))}"
    else:
        term = editor.written(node, position)
        bound = "1" if counts and facts.integral else literal(floor_for(editor, operand))
    if facts.kind is Kind.NUMBER:
        require(before(operand).op == "long" or operand.op == "item")
        require(namespaces.is_builtin(editor.frame, "max"))
        editor.wrap(term, "max(", f", {bound})")
        return editor.patch(f"floor it: `max({editor.code(term).text}, {bound})`")
    require((facts.is_tensor and not facts.may_be_number) or (position == 0 and node.library != "operator"))
    if term.kind == "operator" and operand.op == "add" and _is_small(editor, operand.operands[1]):
        # An added epsilon has failed here, because the value can be negative. As a floor it works.
        value, epsilon = map(editor.code, term.operands)
        code = Code(f"{value.receiver}.clamp_min({epsilon.text})")
        editor.replace(term, code)
        return editor.patch(f"make the epsilon a floor: `{code.text}`")
    in_place = "_" * (position == 0 and is_in_place(node.spelled))
    return editor.patch(f"floor it: `{editor.call_method(term, f'clamp_min{in_place}({bound})')}`")


def _is_small(editor: Editor, epsilon: Node) -> bool:
    facts = editor.inference(epsilon)
    return (
        not facts.is_tensor and floor_for(editor, editor.node) <= facts.range.low and facts.range.high <= 0.1
    )


def mend(editor: Editor, cause: Cause) -> Patch:
    """Make a guard that fails work, where it stands in the same function."""
    step = cause.last("clamp", "lost-epsilon")
    if step is None or step.node.site.frame is not editor.frame:
        raise Withheld
    guard, inference = step.node, editor.inference
    onward = cause.path[cause.path.index(guard) + 1 :]
    require(
        all(
            node.op in ("given", "sub", "minimum") or before(node, selections=True) is not node
            for node in onward
        )
    )
    # Other code may rely on the very bound, as in `width > 0`.
    require(guard.op != "hardtanh" and (step.reason != "clamp" or all(map(_has_one_use, (guard, *onward)))))
    position = next(at for at, node in enumerate(guard.operands) if inference(node).range.point is not None)
    term, dtype = editor.written(guard, position), inference.format(inference(guard))
    limit = dtype.round(inference(guard.operands[position]).range.low)
    require(step.reason == "lost-epsilon" or term.kind in ("constant", "operator"))
    require(not inference(guard.operands[position]).is_tensor and not inference(guard).integral)
    if limit == 0:
        require(guard.op != "minimum" and guard.spelled not in ("max", "maximum"))
        code = Code(literal(floor_for(editor, guard)), 1)
    elif guard.op == "sub" and position == 0 and (epsilon := _added_epsilon(term)):
        rest = editor.code(editor.written(guard, 1)).within(1)
        code = Code(f"1 - {rest} + {editor.code(epsilon).within(1)}", 2)
        editor.replace(guard.site.term, code)
        return editor.patch(f"add the epsilon last: `{code.text}`")
    else:
        require(abs(limit) == 1 and guard.op in ("minimum", "maximum"))
        code = Code(f"{limit:g} {'-' if guard.op == 'minimum' else '+'} {margin_for(dtype)}", 2)
    editor.replace(term, code)
    return editor.patch(f"make the guard `{code.text}`")


def _has_one_use(node: Node) -> bool:
    return len(list(consumers(node))) <= 1


def _added_epsilon(term: Term) -> Term | None:
    if term.kind == "operator" and term.detail == "add":
        for one, other in (term.operands, term.operands[::-1]):
            if one.kind == "constant" and one.detail == 1:
                return other
    return None


def move_epsilon_inside(editor: Editor, addition: Node) -> Patch:
    """`sqrt(x) + eps` becomes `sqrt(x + eps)`, unless that would raise the result at 0 beyond 1e-3."""
    root, term = editor.node, addition.site.term
    require(term.kind == "operator" and term.operands[0] is root.site.term and addition.op == "add")
    epsilon, operand = editor.written(addition, 1), editor.written(root, 0)
    require(editor.inference(addition.operands[1]).range.high <= 1e-6)
    require(editor.inference(root.operand).range.low >= 0 and root.spelled == "sqrt")
    require(editor.inference.format(editor.inference(root)) is not FLOAT16)
    require(not isinstance(term.syntax, cst.AugAssign))
    inside = f"{editor.code(operand).within(2)} + {editor.code(epsilon).within(1)}"
    if root.library == "method":
        code = Code(f"({inside}).sqrt()")
    else:
        code = Code(f"{editor.code(root.site.term.operands[0]).text}({inside})")
    editor.replace(term, code)
    return editor.patch(f"move the epsilon inside: `{code.text}`")


def inside_domain(editor: Editor) -> Patch:
    node = editor.node
    require(not is_in_place(node.spelled))
    margin = margin_for(editor.inference.format(editor.inference(node)))
    call = {"acosh": f"clamp_min(1 + {margin})", "logit": f"clamp({margin}, 1 - {margin})"}
    code = editor.call_method(
        editor.written(node, 0), call.get(node.op, f"clamp(-1 + {margin}, 1 - {margin})")
    )
    return editor.patch(f"keep it inside the domain: `{code}`")


def half_epsilon(editor: Editor) -> Patch:
    node, epsilon = editor.node, literal(_HALF_FLOOR)
    syntax = node.site.term.syntax
    require(node.site.term.operands[0].name == node.op and "*" not in node.options)
    if isinstance(given := node.options.get("eps"), Site):
        editor.replace(given.term, Code(epsilon, 1))
    elif isinstance(syntax, cst.Call):
        editor.insert(editor.extent(node.site.term.operands[-1], parentheses=True).end, f", eps={epsilon}")
    return editor.patch(f"pass `eps={epsilon}`")


def mean_of_none(editor: Editor) -> Patch:
    node = editor.node
    require(node.op == "mean" and not node.options and namespaces.is_builtin(editor.frame, "max"))
    term = editor.written(node, 0)
    (name,) = hoisting.named(editor, [term], ["selected"], in_place=False)
    code = Code(f"{name}.sum() / max({name}.numel(), 1)", 1)
    editor.replace(node.site.term, code)
    return editor.patch(f"give 0 for an empty selection: `{code.text}`")


def subtract_maximum(editor: Editor) -> Patch:
    """For a softmax that no single call can replace, such as one whose terms are masked."""
    division, inference = editor.node, editor.inference
    formula = formulas.softmax(division, inference)
    require(formula and len(formula.exponentials) == 1)
    assert formula
    require(all(inference(constant).range.high <= 1e-4 for constant in formula.constants))
    raised = formula.exponentials[0]
    require(raised.site.frame is editor.frame and not is_in_place(raised.spelled))
    dim = _only_normalised(raised, division, inference)
    term = editor.written(raised, 0)
    (name,) = hoisting.named(editor, [term], ["logits"], in_place=False)
    code = Code(f"{name} - {name}.amax(dim={dim}, keepdim=True).detach()", 2)
    editor.replace(term, code)
    return editor.patch(f"subtract the maximum: `{code.text}`")


def _only_normalised(raised: Node, division: Node, inference: Inference) -> int:
    """The sum's dimension, provided that scaling each row of `raised` changes no result."""
    dims, pending, scaled = [], [raised], {raised}
    for node in pending:
        for user in consumers(node):
            if user is division or user in scaled:
                continue
            if user is None or user.op not in ("mul", "add", "sum", "matmul", "maximum"):
                raise Withheld
            require(sum(operand in scaled for operand in user.operands) == 1)
            if user.op == "sum":
                require(user.literal("keepdim") is True)
                dims.append(user.literal("dim"))
            elif user.op != "mul":
                is_guard = inference(user.operands[1]).range.high <= 1e-4 and user is division.operands[1]
                require(
                    user.operand is node and (is_guard or (user.op == "matmul" and user is division.operand))
                )
            scaled.add(user)
            pending.append(user)
    require(len(dims) == 1 and isinstance(dims[0], int) and scaled.issuperset(division.operands))
    require(dims[0] in (1, -1) or division.operand.op != "matmul")
    return int(dims[0])


def lift_phasor(editor: Editor) -> Patch:
    node = editor.node
    require(not is_in_place(node.spelled) and not editor.inference.format(editor.inference(node)).is_half)
    terms = [editor.written(node, position) for position in range(len(node.sources))]
    names = hoisting.named(editor, terms, ["z"] if node.op == "angle" else ["y", "x"])
    if node.op == "angle":
        call = f"masked_fill({names[0]}.abs() < {_SMALLEST_PHASOR}, {_SMALLEST_PHASOR})"
    else:
        call = f"masked_fill({names[1]}.hypot({names[0]}) < {_SMALLEST_PHASOR}, 1.0)"
    editor.insert(
        editor.extent(terms[-1], parentheses=not hoisting.is_short(editor, terms[-1])).end, f".{call}"
    )
    return editor.patch(f"substitute tiny magnitudes: `{names[-1]}.{call}`")
