"""Binding an operand to a name first, for a guard that needs it twice."""

import re
from itertools import chain, count

import libcst as cst

from torchlint.fixes import places
from torchlint.fixes.editing import Editor, require
from torchlint.fixes.effects import effect, is_indifferent
from torchlint.fixes.syntax import Code
from torchlint.ir import terms as ir
from torchlint.ir.terms import Term

_LONGEST_REPEATED = 16
_FREE = (ir.Read, ir.Free, ir.Attribute, ir.Index, ir.Constant, ir.Tuple, ir.Slice)


def named(editor: Editor, stems: dict[Term, str]) -> dict[Term, Code]:
    """Code that can be repeated for each operand. A long one is bound on a line before the statement."""
    codes = {term: editor.code(term) for term in stems}
    moved: set[Term] = set()
    for term in sorted(stems, key=lambda term: term.order):
        if _is_short(editor, term):
            continue
        lines, indent, line_end = editor.line_of(term)
        _require_can_run_first(editor, term, moved)
        name = _unused_name(editor, stems[term])
        editor.insert(lines.start, f"{indent}{name} = {editor.standing_alone(codes[term])}{line_end}")
        codes[term] = cst.Name(name)
        moved.update(places.parts(editor.body, term))
    return codes


def _is_short(editor: Editor, term: Term) -> bool:
    """Whether evaluating it again is free: a name, an attribute, or a view by plain indices."""
    sites = map(editor.site, places.parts(editor.body, term))
    is_free = all(
        (isinstance(site.term, _FREE) or is_indifferent(site)) and not effect(site) for site in sites
    )
    return (
        is_free
        and len(editor.text(term)) <= _LONGEST_REPEATED
        and "#" not in editor.text(term, parentheses=True)
    )


def _unused_name(editor: Editor, stem: str) -> str:
    body = editor.body
    require(not (body.definition and body.definition.is_class))
    top = editor.table.top
    start, end = editor.table.extent(top[0]).start, editor.table.extent(top[-1]).end
    words = set(re.findall(r"\w+", editor.graph.module.source.code[start:end])).union(body.bindings)
    candidates = chain([stem, f"{stem}_part"], (f"{stem}{number}" for number in count(2)))
    return next(name for name in candidates if name not in words)


def _require_can_run_first(editor: Editor, term: Term, moved: set[Term]) -> None:
    """It must not leave a condition or a comprehension, or pass anything that could tell."""
    require(places.runs_once(editor.table, term))
    own = places.parts(editor.body, term)
    earlier = [
        editor.site(other)
        for other in editor.body.terms[: own[0].order]
        if other.statement is term.statement and other not in moved
    ]
    if any(effect(editor.site(part)) for part in own):
        bound = {part.path for part in own if isinstance(part, ir.Bind)}
        require(all(is_indifferent(site) and site.term.name not in bound for site in earlier))
    else:
        require(not any(map(effect, earlier)))
