"""The messages that the server answers."""

import sys
from dataclasses import replace
from typing import Any

from lsprotocol import types

from torchlint.app.checking.discovery import SUFFIXES
from torchlint.app.server import actions, hovers
from torchlint.app.server.abilities import read_abilities
from torchlint.app.server.buffers import OpenModule, OpenNotebook, Text, is_python
from torchlint.app.server.linter import Linter
from torchlint.app.server.polling import poll_projects, poll_settings
from torchlint.app.server.session import DEBOUNCE_SECONDS, Session
from torchlint.app.settings.resolving import FILE_NAMES
from torchlint.program.snapshots import CONFIGURATION

_WATCHED = ("setup.cfg", ".gitignore", *FILE_NAMES, *(f"*{end}" for end in (*SUFFIXES, *CONFIGURATION)))

session = Session()


def serve(*, reads_cache: bool) -> int:
    """Gives the exit status."""
    session.linter = Linter(reads_cache=reads_cache)
    # A stray `print` must not reach the protocol's stream.
    protocol_stream, sys.stdout = sys.stdout.buffer, sys.stderr
    try:
        session.start_io(sys.stdin.buffer, protocol_stream)
    finally:
        session.linter.close()
    return session.protocol.exit_status


@session.feature(types.INITIALIZE)
def initialize(params: types.InitializeParams) -> None:
    session.abilities = read_abilities(params.capabilities)
    _take_settings(params.initialization_options, "settings")
    session.unannounced(session.linter.warm_up)
    session.keep_running(poll_settings(session))
    session.keep_running(poll_projects(session))


@session.feature(types.INITIALIZED)
def initialized(params: types.InitializedParams) -> None:
    if session.abilities.watching:
        watchers = [types.FileSystemWatcher(f"**/{pattern}") for pattern in _WATCHED]
        options = types.DidChangeWatchedFilesRegistrationOptions(watchers)
        registration = types.Registration(
            "torchlint-files", types.WORKSPACE_DID_CHANGE_WATCHED_FILES, options
        )
        session.client_register_capability(types.RegistrationParams([registration]))


@session.feature(types.SHUTDOWN)
def shutdown(params: None) -> None:
    session.stop_checking()


@session.feature(types.TEXT_DOCUMENT_DID_OPEN)
def did_open(params: types.DidOpenTextDocumentParams) -> None:
    item = params.text_document
    if is_python(item) or item.uri.endswith(".py"):
        text = Text(item.uri, item.version, item.text, session.workspace.position_codec)
        session.update(item.uri, OpenModule(session.path(item.uri, ".py"), text))


@session.feature(types.TEXT_DOCUMENT_DID_CHANGE)
def did_change(params: types.DidChangeTextDocumentParams) -> None:
    if module := session.buffer(OpenModule, uri := params.text_document.uri):
        text = module.text.changed(params.text_document.version, params.content_changes)
        session.update(uri, replace(module, text=text), is_typed=True)


@session.feature(types.TEXT_DOCUMENT_DID_SAVE)
def did_save(params: types.DidSaveTextDocumentParams) -> None:
    if module := session.buffer(OpenModule, uri := params.text_document.uri):
        session.update(uri, module)


@session.feature(types.TEXT_DOCUMENT_DID_CLOSE)
def did_close(params: types.DidCloseTextDocumentParams) -> None:
    session.close(OpenModule, params.text_document.uri)


@session.feature(types.NOTEBOOK_DOCUMENT_DID_OPEN)
def did_open_notebook(params: types.DidOpenNotebookDocumentParams) -> None:
    opened = params.notebook_document
    for cell in params.cell_text_documents:
        # VS Code first announces as modules the cells that were open before the server started.
        session.close(OpenModule, cell.uri)
    path = session.path(opened.uri, ".ipynb")
    if path.suffix.lower() != ".ipynb":
        # The analysis knows a notebook by its name, and an editor may show other files as notebooks.
        path = path.with_name(f"{path.name}.ipynb")
    notebook = OpenNotebook(path, session.workspace.position_codec, opened.metadata, opened.cells, {})
    session.update(opened.uri, notebook.opening(params.cell_text_documents))


@session.feature(types.NOTEBOOK_DOCUMENT_DID_CHANGE)
def did_change_notebook(params: types.DidChangeNotebookDocumentParams) -> None:
    if notebook := session.buffer(OpenNotebook, uri := params.notebook_document.uri):
        session.update(uri, notebook.changed(params.change), is_typed=True)


@session.feature(types.NOTEBOOK_DOCUMENT_DID_SAVE)
def did_save_notebook(params: types.DidSaveNotebookDocumentParams) -> None:
    if notebook := session.buffer(OpenNotebook, uri := params.notebook_document.uri):
        session.update(uri, notebook)


@session.feature(types.NOTEBOOK_DOCUMENT_DID_CLOSE)
def did_close_notebook(params: types.DidCloseNotebookDocumentParams) -> None:
    session.close(OpenNotebook, params.notebook_document.uri)


@session.feature(types.WORKSPACE_DID_CHANGE_WATCHED_FILES)
def did_change_watched_files(params: types.DidChangeWatchedFilesParams) -> None:
    session.recheck(DEBOUNCE_SECONDS)


@session.feature(types.WORKSPACE_DID_CHANGE_WORKSPACE_FOLDERS)
def did_change_workspace_folders(params: types.DidChangeWorkspaceFoldersParams) -> None:
    session.recheck(0)


@session.feature(types.WORKSPACE_DID_CHANGE_CONFIGURATION)
def did_change_configuration(params: types.DidChangeConfigurationParams) -> None:
    _take_settings(params.settings, "torchlint")
    session.recheck(0)


@session.feature(types.TEXT_DOCUMENT_HOVER)
async def hover(params: types.HoverParams) -> types.Hover | None:
    found = await session.view(params.text_document.uri)
    return await session.unannounced(hovers.hover, *found, params.position) if found else None


@session.feature(types.TEXT_DOCUMENT_CODE_ACTION, types.CodeActionOptions(code_action_kinds=actions.KINDS))
async def code_action(params: types.CodeActionParams) -> list[types.CodeAction]:
    found = await session.view(params.text_document.uri)
    return await actions.code_actions(session, *found, params) if found else []


def _take_settings(sent: Any, key: str) -> None:
    if isinstance(sent, dict) and isinstance(sent.get(key), dict):
        session.overrides = sent[key]
