"""Which operations a function cannot settle by itself, and which of its arguments they rest on."""

from collections.abc import Iterable

from torchlint.ir import terms as ir
from torchlint.ir.definitions import Definition
from torchlint.ir.terms import Guard, Term
from torchlint.ops import OPERATIONS, Role
from torchlint.solve.facts.inference import Inference
from torchlint.solve.facts.record import Kind, Source
from torchlint.solve.graph.nodes import Node
from torchlint.solve.graph.numbering import before
from torchlint.solve.graph.objects import captured_names

_HANDED_IN = frozenset({"input", "attribute"})
_LOCAL = (Role.KEEPS, Role.SELECTS, Role.ELEMENTWISE)
_NEAREST = 12


def is_open(node: Node, inference: Inference) -> bool:
    """Of an operation that is sound for an unknown caller: whether a known one may still break it."""
    return _takes_an_argument(node) or _rests_on_a_presumption(node, inference)


def _rests_on_a_presumption(node: Node, inference: Inference) -> bool:
    """Whether data may pass it safely only by a default or a name, which a caller is free to contradict."""
    if node.op == "exp" and (scores := before(node.operand)).op == "div":
        return inference(scores).source is Source.DATA and before(scores.operands[1]).op in _HANDED_IN
    positions = {OPERATIONS[node.op].position(one.operand) for one in OPERATIONS[node.op].requires}
    guarded = [inference(node.operands[at]) for at in positions if at is not None]
    takes_data = any(one.source >= Source.LEARNED and one.kind is not Kind.NUMBER for one in guarded)
    is_exponent = node.op == "pow" and inference(node.operands[1]).presumed
    return takes_data and (is_exponent or any(one.presumed for one in guarded))


def _takes_an_argument(node: Node) -> bool:
    """Whether what a caller has masked, selected or filled reaches it, element by element."""
    reached = list(node.operands)
    for one in reached:
        spec = OPERATIONS.get(one.op)
        if one.op == "input" and not one.sources:
            return True
        if (one.op == "given" or (spec and spec.role in _LOCAL)) and len(reached) < _NEAREST:
            reached += [operand for operand in one.operands if operand not in reached]
    return False


def may_be_changed(node: Node, birth: Node, inference: Inference) -> bool:
    """Whether a caller may make an unlikely finding likely, by passing data where a setting is presumed."""
    return inference(node).kind is not Kind.NUMBER and inference(birth).source >= Source.SETTING


def arguments_behind(terms: Iterable[Term], definition: Definition) -> frozenset[str]:
    """The parameters and captured variables that decide the operands of `terms`, or whether they run."""
    captured, names = captured_names(definition), set()
    reached: list[Term | Guard] = list(terms)
    seen = set(reached)
    for one in reached:
        earlier = [one.test, one.outer] if isinstance(one, Guard) else [*one.operands, one.guard]
        match one:
            case ir.Join(_, guards):
                earlier += guards
            case ir.Define():
                earlier += one.captured.values()
            case ir.Argument(parameter):
                names.add(parameter.name)
            case ir.Free(name) if name in captured:
                names.add(name)
            case ir.Free("super") if definition.takes_instance:
                names.add(definition.parameters[0].name)
        reached += (fresh := [other for other in dict.fromkeys(earlier) if other and other not in seen])
        seen.update(fresh)
    return frozenset(names)
