"""One server serves most tests of a module, each in a workspace folder of its own."""

import pytest_asyncio
from lsp_clients import Editor, serving
from lsprotocol import types
from pytest_lsp import client_capabilities


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def client():
    capabilities = client_capabilities("visual-studio-code")
    synchronisation = types.NotebookDocumentSyncClientCapabilities()
    capabilities.notebook_document = types.NotebookDocumentClientCapabilities(synchronisation)
    async with serving(capabilities) as client:
        yield client


@pytest_asyncio.fixture(loop_scope="module")
async def editor(client, tmp_path):
    def change_folders(added, removed):
        event = types.WorkspaceFoldersChangeEvent(added, removed)
        client.workspace_did_change_workspace_folders(types.DidChangeWorkspaceFoldersParams(event))

    folder, editor = types.WorkspaceFolder(tmp_path.as_uri(), "test"), Editor(client, tmp_path)
    change_folders([folder], [])
    client.messages.clear()
    yield editor
    for notebook in list(editor.notebooks):
        notebook.close()
    for name in list(editor.texts):
        editor.close(name)
    change_folders([], [folder])
