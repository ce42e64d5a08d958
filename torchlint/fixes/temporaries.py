"""Who reads the name that holds a part of a formula, and removing it once nobody does."""

import libcst as cst

from torchlint.fixes import places
from torchlint.fixes.editing import Editor
from torchlint.ir.terms import Term
from torchlint.source.positions import Extent

_LOOK_AT_LOCALS = {"locals", "vars", "eval", "exec", "breakpoint"}


def is_removable(editor: Editor, binding: Term) -> bool:
    """Whether it is all that its line does, in the block where the formula ends."""
    statement = binding.statement
    assert editor.term.statement
    if not (statement and statement.line and statement.block is editor.term.statement.block):
        return False
    match statement.syntax:
        case cst.Assign(targets=[cst.AssignTarget(target=target)]) | cst.AnnAssign(target=target):
            return target is binding.syntax and "#" not in editor.text(binding.operands[0], parentheses=True)
    return False


def is_read_only_by(editor: Editor, binding: Term, readers: set[Term]) -> bool:
    """A mention of its name that the lowering does not explain, as in a handler or a closure, may read it."""
    body, name = editor.body, binding.detail
    # A module's name may be read by another module, or by a notebook's user.
    if body.definition is None or body.definition.is_class or not binding.syntax or "." in name:
        return False
    can_be_cut_short = any(
        isinstance(node, cst.Try | cst.TryStar | cst.With) for node in places.ancestors(body, binding)
    )
    reached = reads(binding)
    explained = {
        id(term.syntax)
        for term in body.terms
        if term.kind in ("bind", "read") and term.detail == name
        if term in readers
        or term.kind == "bind"
        or (term not in reached and not (can_be_cut_short and term.order > binding.order))
    }
    mentioned = places.mentions(body.statements, {name, *_LOOK_AT_LOCALS})
    return reached <= readers and all(id(node) in explained for node in mentioned)


def reads(binding: Term) -> set[Term]:
    found, carriers = set(), [binding]
    for carrier in carriers:
        for user in carrier.users:
            if user.kind == "read":
                found.add(user)
            elif user not in carriers:
                carriers.append(user)
    return found


def remove(editor: Editor, binding: Term) -> None:
    """A comment after it stays, on a line of its own."""
    lines, _, _ = editor.line_of(binding.statement)
    assert binding.statement and binding.statement.line
    start, end = editor.body.fragment.extent(binding.statement.syntax, parentheses=True)
    if binding.statement.line.trailing_whitespace.comment:
        lines = Extent(start, editor.source.index("#", end))
    editor.edit(lines, "")
