"""What a guard must know of the operand that it changes, and of what becomes of the result."""

from collections.abc import Iterator

from torchlint.domains.dtypes import COMPLEX
from torchlint.domains.ranges import INF, between
from torchlint.fixes import epsilons, reading
from torchlint.fixes.editing import Editor, require
from torchlint.fixes.namespaces import resolved
from torchlint.ir import terms as ir
from torchlint.ir.terms import Term
from torchlint.ops import OPERATIONS, Role, Trait, has
from torchlint.solve.graph.nodes import Node
from torchlint.solve.graph.uses import consumers

_FARTHEST_USE = 4
_MOST_VISITS = 64
_EPSILONS = between(1e-45, 0.1)
_PASS_ON = (Role.KEEPS, Role.SELECTS, Role.ELEMENTWISE)


def is_tensor(editor: Editor, term: Term) -> bool:
    """False for what may be another library's array. Withholds the fix for what may be no array at all."""
    site, definition = editor.site(term), editor.body.definition
    every = editor.all_facts(term)
    require(not any(facts.dtype is COMPLEX or facts.may_be_number for facts in every))
    takes_numbers = isinstance(editor.term, ir.Operator)
    require(not (takes_numbers and _may_stay_a_number(editor, term)))
    if reading.is_tensor(site):
        return True
    if isinstance(editor.term, ir.Call) and term in editor.term.callee.operands:
        require(not reading.is_defined_here(site, str(editor.term.callee.name)))
    require(all(facts.is_tensor for facts in every))
    require(not takes_numbers or any(isinstance(one, ir.Call | ir.Index) for one in _sources(term)))
    return bool(definition and definition.name == "forward")


def _sources(term: Term) -> list[Term]:
    """The terms of the arithmetic that gives a value."""
    terms = [term]
    for one in terms:
        if (
            isinstance(one, ir.Read | ir.Bind | ir.Operator | ir.Join | ir.Unpack)
            and len(terms) < _MOST_VISITS
        ):
            terms += [operand for operand in one.operands if operand not in terms]
    return terms


def _may_stay_a_number(editor: Editor, term: Term) -> bool:
    """A total of no terms is still the 0 that it started from."""
    for one in _sources(term):
        if isinstance(one, ir.Loop) and one.carried:
            start = editor.inference(editor.graph.node(one.entry))
            if not start.is_tensor:
                return True
        elif isinstance(one, ir.Call) and resolved(editor.site(one.callee)) == "builtins.sum":
            return True
    return False


def is_root(editor: Editor) -> bool:
    """Whether the exponent is a fraction whatever the caller, so that a negative base gives NaN."""
    if editor.node.op != "pow":
        return False
    written = editor.node.written(1)
    power = editor.inference(editor.node.operands[1]).range.point
    return power is not None and power % 1 != 0 and (written is None or epsilons.is_constant(editor, written))


def is_never_negative(editor: Editor, term: Term) -> bool:
    """For every caller in view, and not by grace of an exponent's default or of a layer in an attribute."""
    inference = editor.inference
    if any(inference.range(graph.node(term), graph.node(editor.term)).low < 0 for graph in editor.graphs):
        return False
    nodes = [editor.graph.node(term)]
    for node in nodes:
        if node.op not in OPERATIONS and node.op not in ("given", "join"):
            continue
        if all(inference(operand).range.low >= 0 for operand in node.operands):
            nodes += [one for one in node.operands if one not in nodes and len(nodes) < _MOST_VISITS]
        elif (node.op == "pow" and inference(node.operands[1]).presumed) or (
            node.site.unit is editor.graph and node.spelled[0].isupper() and not reading.call_at(node.site)
        ):
            return False
    return True


def _onward(editor: Editor) -> Iterator[tuple[Node, int]]:
    """What takes the result, or takes it a few elementwise steps later."""
    reached = [(editor.graph.node(editor.term), 0)]
    for node, steps in reached:
        for user in filter(None, consumers(node)):
            yield user, steps
            if steps < _FARTHEST_USE and user.op in OPERATIONS and OPERATIONS[user.op].role in _PASS_ON:
                reached += [(user, steps + 1)] * (len(reached) < _MOST_VISITS)


def is_tested_for(editor: Editor) -> bool:
    """Whether the code looks for the very value, a NaN, an infinity or a 0, that a guard would take away."""
    for user, steps in _onward(editor):
        if has(user.op, Trait.IGNORES_NAN) or user.op in ("nan_to_num", "isnan", "isinf", "isfinite"):
            return True
        if user.op in ("lt", "le", "gt", "ge", "eq", "ne") and not steps:
            points = {editor.inference(operand).range.point for operand in user.operands}
            if points & {0, INF, -INF} or user.operands[0] is user.operands[1]:
                return True
    return False


def has_an_epsilon_after(editor: Editor) -> bool:
    return any(
        user.op in ("add", "maximum")
        and any(editor.inference(one).range <= _EPSILONS for one in user.operands)
        for user, _ in _onward(editor)
    )
