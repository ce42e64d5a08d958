"""The messages that the server answers."""

import sys
from typing import Any

from lsprotocol import types

from torchlint.app.server.session import DEBOUNCE_SECONDS, Session
from torchlint.app.server.views import FIX_ALL, Buffer
from torchlint.app.settings.resolving import FILE_NAMES
from torchlint.program.snapshots import CONFIGURATION

_WATCHED = ("*.py", "*.ipynb", "setup.cfg", ".gitignore", *FILE_NAMES, *(f"*{end}" for end in CONFIGURATION))
_KINDS = (types.CodeActionKind.QuickFix.value, FIX_ALL)

session = Session()


def serve() -> None:
    # A stray `print` must not reach the protocol's stream.
    protocol_stream, sys.stdout = sys.stdout.buffer, sys.stderr
    try:
        session.start_io(sys.stdin.buffer, protocol_stream)
    finally:
        session.linter.close()


@session.feature(types.INITIALIZE)
def initialize(params: types.InitializeParams) -> None:
    _take_settings(params.initialization_options, "settings")
    session.in_background(session.linter.warm_up)


@session.feature(types.INITIALIZED)
def initialized(params: types.InitializedParams) -> None:
    session.poll_settings()
    workspace = session.client_capabilities.workspace
    if (
        workspace
        and workspace.did_change_watched_files
        and workspace.did_change_watched_files.dynamic_registration
    ):
        watchers = [types.FileSystemWatcher(f"**/{pattern}") for pattern in _WATCHED]
        options = types.DidChangeWatchedFilesRegistrationOptions(watchers)
        registration = types.Registration(
            "torchlint-files", types.WORKSPACE_DID_CHANGE_WATCHED_FILES, options
        )
        session.client_register_capability(types.RegistrationParams([registration]))


@session.feature(types.TEXT_DOCUMENT_DID_OPEN)
def did_open(params: types.DidOpenTextDocumentParams) -> None:
    document = params.text_document
    if document.language_id.lower().startswith("python") or document.uri.endswith(".py"):
        session.update(Buffer(document.uri, document.version, document.text), 0)


@session.feature(types.TEXT_DOCUMENT_DID_CHANGE)
def did_change(params: types.DidChangeTextDocumentParams) -> None:
    document = params.text_document
    if session.buffer(document.uri) and params.content_changes:
        session.update(
            Buffer(document.uri, document.version, params.content_changes[-1].text), DEBOUNCE_SECONDS
        )


@session.feature(types.TEXT_DOCUMENT_DID_SAVE)
def did_save(params: types.DidSaveTextDocumentParams) -> None:
    if buffer := session.buffer(params.text_document.uri):
        session.update(buffer, 0)


@session.feature(types.TEXT_DOCUMENT_DID_CLOSE)
def did_close(params: types.DidCloseTextDocumentParams) -> None:
    session.close(params.text_document.uri)


@session.feature(types.WORKSPACE_DID_CHANGE_WATCHED_FILES)
def did_change_watched_files(params: types.DidChangeWatchedFilesParams) -> None:
    for change in params.changes:
        session.recheck(DEBOUNCE_SECONDS, having_read=change.uri if change.uri.endswith(".py") else None)


@session.feature(types.WORKSPACE_DID_CHANGE_WORKSPACE_FOLDERS)
def did_change_workspace_folders(params: types.DidChangeWorkspaceFoldersParams) -> None:
    session.recheck(0)


@session.feature(types.WORKSPACE_DID_CHANGE_CONFIGURATION)
def did_change_configuration(params: types.DidChangeConfigurationParams) -> None:
    _take_settings(params.settings, "torchlint")
    session.recheck(0)


@session.feature(types.TEXT_DOCUMENT_HOVER)
async def hover(params: types.HoverParams) -> types.Hover | None:
    view = await session.view(params.text_document.uri)
    return view.hover(params.position) if view else None


@session.feature(types.TEXT_DOCUMENT_CODE_ACTION, types.CodeActionOptions(code_action_kinds=_KINDS))
async def code_action(params: types.CodeActionParams) -> list[types.CodeAction]:
    if not (view := await session.view(params.text_document.uri)) or not view.answer.checked:
        return []
    context = params.context
    actions: list[types.CodeAction] = []
    if _asks_for(types.CodeActionKind.QuickFix.value, context):
        fixable = [finding for finding, _ in view.on_lines(params.range) if finding.fix]
        faulty = fixable and await session.in_background(
            session.linter.faulty_fixes, view.answer.checked, fixable
        )
        actions += view.quick_fixes(params.range, faulty)
    # Editors ask at every move of the cursor, and fixing all takes several analyses.
    is_idle = not context.only and context.trigger_kind == types.CodeActionTriggerKind.Automatic
    if (
        _asks_for(FIX_ALL, context)
        and not is_idle
        and any(f.has_safe_fix for f in view.answer.checked.findings)
    ):
        fixed = await session.in_background(session.linter.fix_all, view.request, view.answer)
        if fixed and (latest := await session.view(view.buffer.uri)) and latest.buffer == view.buffer:
            actions.append(view.fix_all(fixed))
    return actions


def _asks_for(kind: str, context: types.CodeActionContext) -> bool:
    """Kinds are hierarchical: `source.fixAll` takes in `source.fixAll.torchlint`."""
    return not context.only or any(f"{kind}.".startswith(asked + ".") for asked in context.only)


def _take_settings(sent: Any, key: str) -> None:
    if isinstance(sent, dict) and isinstance(sent.get(key), dict):
        session.overrides = sent[key]
