"""Binding an operand to a name first, for a guard that needs it twice."""

from itertools import chain, count

from torchlint.fixes.editing import Editor, require
from torchlint.graph.scope import is_in_place
from torchlint.graph.terms import Term, path_of
from torchlint.ops import OPERATIONS

_LONGEST_REPEATED = 16


def is_short(editor: Editor, term: Term) -> bool:
    return _is_plain(term) and len(editor.code(term).text) <= _LONGEST_REPEATED


def _is_plain(term: Term) -> bool:
    """Whether evaluating it again is free: a name, an attribute, or a view by constant indices."""
    if term.kind == "index":
        return _is_plain(term.operands[0]) and _is_constant(term.operands[1])
    return path_of(term) is not None or (term.kind == "attribute" and _is_plain(term.operands[0]))


def _is_constant(key: Term) -> bool:
    return key.kind in ("constant", "tuple", "slice", "operator") and all(map(_is_constant, key.operands))


def named(editor: Editor, terms: list[Term], stems: list[str], *, in_place: bool = True) -> list[str]:
    """Bind each operand that is more than a name on a line of its own, before the statement."""
    names = []
    for term, stem in zip(terms, stems, strict=True):
        if is_short(editor, term):
            names.append(editor.code(term).text)
            continue
        lines, indent, line_end = editor.line_of(term.statement)
        _require_runs_first(editor, term, terms)
        candidates = chain([stem, f"{stem}_part"], (f"{stem}{number}" for number in count(2)))
        name = next(name for name in candidates if not _is_taken(editor, name))
        code = editor.code(term)
        editor.insert(lines.start, f"{indent}{name} = {code.within(3)}{line_end}")
        if in_place:
            editor.edits.append((editor.extent(term, parentheses=True), name))
        names.append(name)
    return names


def _is_taken(editor: Editor, name: str) -> bool:
    return name in editor.body.bindings or name in editor.body.free_names


def _require_runs_first(editor: Editor, term: Term, moved: list[Term]) -> None:
    """Hoisting it must not take it out of a condition or a comprehension, or past a call with effects."""
    own = [other for other in editor.body.terms if other.statement is term.statement]
    require(
        own[0].guard is term.guard
        and not any(other.kind == "bind" for other in own if other.order < term.order)
    )
    extents = [editor.extent(one) for one in moved]
    for other in own:
        if other.kind == "call" and other.order < term.order:
            start, end = editor.extent(other)
            if not any(outer.start <= start and end <= outer.end for outer in extents):
                operation = OPERATIONS.get(editor.frame.node(other).op)
                require(operation and operation.pure and not is_in_place(other.operands[0].name))
