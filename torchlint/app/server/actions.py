"""Quick fixes, suppressions and fix-all, as edits to the client's texts."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from difflib import SequenceMatcher

from lsprotocol import types

from torchlint.app.server.buffers import Text
from torchlint.app.server.session import Session
from torchlint.app.server.views import View
from torchlint.model.findings import Edit, Finding, Fix, Position, Span
from torchlint.source.rows import Rows
from torchlint.source.suppression import silencing

_QUICK_FIX = types.CodeActionKind.QuickFix.value
_FIX_ALL = "source.fixAll.torchlint"
_FIX_NOTEBOOK = f"notebook.{_FIX_ALL}"
KINDS = (_QUICK_FIX, _FIX_ALL, _FIX_NOTEBOOK)


async def code_actions(
    session: Session, view: View, text: Text, params: types.CodeActionParams
) -> list[types.CodeAction]:
    context = params.context
    actions: list[types.CodeAction] = []
    if _asks_for(_QUICK_FIX, context):
        actions += await _quick_fixes(session, view, text, params.range)
    # Editors ask at every move of the cursor, and fixing all takes several analyses.
    is_idle = not context.only and context.trigger_kind == types.CodeActionTriggerKind.Automatic
    if _asks_for(_FIX_ALL, context) and not is_idle:
        # On saving a notebook an editor asks this of every cell at once, so each keeps to its own.
        own = {cell: one for cell, one in view.buffer.parts.items() if one is text}
        actions += await _fix_all(session, view, own, _FIX_ALL, " in this cell" if text.is_cell else "")
    if text.is_cell and context.only and _asks_for(_FIX_NOTEBOOK, context):
        actions += await _fix_all(session, view, view.buffer.parts, _FIX_NOTEBOOK, " in this notebook")
    return actions


def _asks_for(kind: str, context: types.CodeActionContext) -> bool:
    """Kinds are hierarchical: `source.fixAll` takes in `source.fixAll.torchlint`."""
    return not context.only or any(f"{kind}.".startswith(asked + ".") for asked in context.only)


async def _quick_fixes(
    session: Session, view: View, text: Text, asked: types.Range
) -> list[types.CodeAction]:
    on_lines = [
        (finding, diagnostic)
        for finding, diagnostic in view.findings(text)
        if asked.start.line <= diagnostic.range.end.line and diagnostic.range.start.line <= asked.end.line
    ]
    faulty: Sequence[Finding] = ()
    if view.answer.checked and (fixable := [finding for finding, _ in on_lines if finding.fix]):
        faulty = await session.in_background(session.linter.faulty_fixes, view.answer.checked, fixable)
    document = view.buffer.document

    def action(title: str, fix: Fix, shown: types.Diagnostic, preferred: bool | None) -> types.CodeAction:
        edit = _workspace_edit(view, [(text, map(document.local_edit, fix.edits))])
        return types.CodeAction(f"{title}: {fix.message}", _QUICK_FIX, [shown], preferred, edit=edit)

    actions = []
    for finding, diagnostic in on_lines:
        if finding.fix and finding not in faulty:
            title = f"torchlint ({finding.code}{'' if finding.has_safe_fix else ', unsafe'})"
            actions.append(action(title, finding.fix, diagnostic, finding.has_safe_fix))
        if finding.code not in ("TL001", "TL002"):
            comment = Fix("safe", "suppress on this line", (silencing(finding, document.rows),))
            actions.append(action(f"torchlint ({finding.code})", document.fitted(comment), diagnostic, None))
    return actions


async def _fix_all(
    session: Session, view: View, parts: Mapping[int | None, Text], kind: str, where: str
) -> list[types.CodeAction]:
    if not any(finding.has_safe_fix for text in parts.values() for finding, _ in view.findings(text)):
        return []
    fixed = await session.in_background(session.linter.fix_all, view.request, view.answer, parts.keys())
    changed = [
        (parts[cell], source)
        for cell, source in (fixed.parts() if fixed else ())
        if cell in parts and source != parts[cell].source
    ]
    if not changed or not all(session.holds(text) for text, _ in changed):
        return []
    edit = _workspace_edit(view, [(text, _differences(text.source, source)) for text, source in changed])
    return [types.CodeAction(f"torchlint: apply all safe fixes{where}", kind, edit=edit)]


def _differences(before: str, after: str) -> Iterator[Edit]:
    """Only the rows that differ, so that the cursor and marks stay where they are."""
    old, new = ([rows.with_end(row + 1) for row in range(len(rows))] for rows in (Rows(before), Rows(after)))
    for change, start, end, first, last in SequenceMatcher(None, old, new).get_opcodes():
        if change != "equal":
            yield Edit("".join(new[first:last]), Span(Position(start + 1, 1), Position(end + 1, 1)))


def _workspace_edit(view: View, changes: Iterable[tuple[Text, Iterable[Edit]]]) -> types.WorkspaceEdit:
    converted = [(text, [text.coordinates.edit(edit) for edit in edits]) for text, edits in changes]
    if not view.abilities.versioned_edits:
        return types.WorkspaceEdit(changes={text.uri: edits for text, edits in converted})
    identifier = types.OptionalVersionedTextDocumentIdentifier
    return types.WorkspaceEdit(
        document_changes=[
            types.TextDocumentEdit(identifier(uri=text.uri, version=text.version), edits)
            for text, edits in converted
        ]
    )
