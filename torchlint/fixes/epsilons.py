"""When a fix may drop or move an epsilon that is added to a sum of exponentials."""

from torchlint.domains.ranges import between
from torchlint.fixes import places, reading
from torchlint.fixes.editing import Editor
from torchlint.ir.terms import Attribute, Term
from torchlint.ops import OPERATIONS, Role
from torchlint.solve.facts.record import Kind, Source
from torchlint.solve.graph.nodes import Node

_NEGLIGIBLE = between(0, 1e-6)
_LOWEST_ORDINARY_LOGIT = -10
_MOST_VISITS = 64


def is_constant(editor: Editor, term: Term) -> bool:
    """Whether it is a number that no caller, and no subclass, can set."""
    origin = reading.definition_of(editor.site(term))
    parts = places.parts(editor.body, origin) if origin.span else []
    if any(isinstance(part, Attribute) and editor.graph.node(part.owner).op == "instance" for part in parts):
        return False
    facts = editor.inference(editor.graph.node(term))
    return facts.source is Source.CONSTANT and not (facts.presumed or facts.is_tensor)


def is_negligible(editor: Editor, term: Term) -> bool:
    return is_constant(editor, term) and editor.facts(term).range <= _NEGLIGIBLE


def may_be_masked(editor: Editor, logits: Term, *, by_caller: bool) -> bool:
    """Whether all the terms of a sum may be meant to vanish, so that the epsilon is all that is left."""
    nodes = list(dict.fromkeys(graph.node(logits) for graph in editor.graphs))
    for node in nodes:
        if node.op in ("where", "log") or _is_filler(editor, node) or len(nodes) > _MOST_VISITS:
            return True
        is_unseen = node.op in ("attribute", "call", "unknown") or (node.op == "input" and by_caller)
        if is_unseen and editor.inference(node).kind is not Kind.NUMBER:
            return True
        spec = OPERATIONS.get(node.op)
        if node.op in ("join", "given", "loop") or (spec and spec.role not in (Role.MIXES, Role.MEASURES)):
            # A temperature masks nothing.
            operands = node.operands[:1] if node.op == "div" else node.operands
            nodes += [operand for operand in operands if operand not in nodes]
    return False


def _is_filler(editor: Editor, node: Node) -> bool:
    value = editor.inference(node).range.point
    return value is not None and (value < _LOWEST_ORDINARY_LOGIT or value >= 1e3)
