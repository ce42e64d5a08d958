"""Editors that drive the language server, as a subprocess, through a real LSP client."""

import asyncio
import re
from contextlib import asynccontextmanager
from itertools import count

from lsprotocol import types
from pytest_lsp import ClientServerConfig, make_test_lsp_client
from trees import COMMAND


class Editor:
    def __init__(self, client, folder, encoding="utf-16-le"):
        self.client, self.folder, self.encoding = client, folder, encoding
        self.texts, self.versions, self._numbers = {}, {}, count(1)
        self.notebooks = []

    def uri(self, name):
        return name if ":" in name else (self.folder / name).as_uri()

    def identifier(self, name):
        return types.TextDocumentIdentifier(self.uri(name))

    def type(self, name, text):
        version = self.versions[name] = next(self._numbers)
        if name in self.texts:
            document = types.VersionedTextDocumentIdentifier(version, self.uri(name))
            change = types.TextDocumentContentChangeWholeDocument(text)
            self.client.text_document_did_change(types.DidChangeTextDocumentParams(document, [change]))
        else:
            document = types.TextDocumentItem(self.uri(name), "python", version, text)
            self.client.text_document_did_open(types.DidOpenTextDocumentParams(document))
        self.texts[name] = text

    def close(self, name):
        del self.texts[name]
        self.client.text_document_did_close(types.DidCloseTextDocumentParams(self.identifier(name)))

    def changed_on_disk(self, name, text):
        (self.folder / name).write_text(text)
        event = types.FileEvent(self.uri(name), types.FileChangeType.Changed)
        self.client.workspace_did_change_watched_files(types.DidChangeWatchedFilesParams([event]))

    async def hover(self, name, line=0, character=0):
        params = types.HoverParams(self.identifier(name), types.Position(line, character))
        return await asyncio.wait_for(self.client.text_document_hover_async(params), 60)

    async def diagnostics(self, name, text=None):
        if text is not None:
            self.type(name, text)
        # The server answers a hover only after it has published for the latest text.
        await self.hover(name)
        return self.client.diagnostics[self.uri(name)]

    async def codes(self, name, text=None):
        return [one.code for one in await self.diagnostics(name, text)]

    async def comes_to_show(self, name, codes):
        """Waits, with no word to the server, for it to publish these."""
        while [one.code for one in self.client.diagnostics[self.uri(name)]] != codes:
            published = self.client.wait_for_notification(types.TEXT_DOCUMENT_PUBLISH_DIAGNOSTICS)
            await asyncio.wait_for(published, 60)

    async def actions(self, name, line, only):
        at = types.Position(line, 0)
        context = types.CodeActionContext([], only=[only])
        params = types.CodeActionParams(self.identifier(name), types.Range(at, at), context)
        return await self.client.text_document_code_action_async(params)

    def applied(self, name, action):
        """The text after the action, as a client that counts in `self.encoding` would make it."""
        text, unit = self.texts[name], len("a".encode(self.encoding))
        lines = [line.encode(self.encoding) for line in re.findall(r"[^\n]*\n|[^\n]+", text)]
        data = b"".join(lines)
        if action.edit.document_changes:
            [change] = [
                one for one in action.edit.document_changes if one.text_document.uri == self.uri(name)
            ]
            assert change.text_document.version == self.versions[name]
        edits = change.edits if action.edit.document_changes else action.edit.changes[self.uri(name)]
        for edit in sorted(edits, key=lambda edit: edit.range.start, reverse=True):
            start, end = (
                sum(map(len, lines[: at.line])) + at.character * unit
                for at in (edit.range.start, edit.range.end)
            )
            data = data[:start] + edit.new_text.encode(self.encoding) + data[end:]
        return data.decode(self.encoding)


class Notebook:
    """In an editor, whose methods take a cell's URI for a name. A cell is Python, or (language, text)."""

    def __init__(self, editor, name, *cells, metadata=None):
        self.editor, self.uri = editor, editor.uri(name)
        self._numbers, self._kinds = count(1), {}
        items = list(map(self._item, cells))
        self.cells = [item.uri for item in items]
        document = types.NotebookDocument(self.uri, "jupyter-notebook", 0, self._listed(self.cells), metadata)
        editor.client.notebook_document_did_open(types.DidOpenNotebookDocumentParams(document, items))
        editor.notebooks.append(self)

    def insert(self, index, cell):
        item = self._item(cell)
        self._splice(index, 0, [item.uri], did_open=[item])

    def delete(self, index):
        self._splice(index, 1, [], did_close=[self.editor.identifier(self.cells[index])])

    def swap(self, index):
        """With the next."""
        self._splice(index, 2, self.cells[index : index + 2][::-1])

    def set_language(self, index, language):
        uri = self.cells[index]
        item = types.TextDocumentItem(uri, language, self.editor.versions[uri], self.editor.texts[uri])
        self._splice(index, 1, [uri], did_open=[item], did_close=[self.editor.identifier(uri)])

    def type(self, index, *edits):
        """Each is a start, an end and the new text, and applies to what the one before it leaves."""
        self._send_edits(
            self.cells[index],
            [types.TextEdit(types.Range(types.Position(*a), types.Position(*b)), new) for a, b, new in edits],
        )

    def apply(self, action):
        for change in action.edit.document_changes:
            assert change.text_document.version == self.editor.versions[change.text_document.uri]
            self._send_edits(change.text_document.uri, change.edits[::-1])

    def change(self, **event):
        document = types.VersionedNotebookDocumentIdentifier(next(self._numbers), self.uri)
        params = types.DidChangeNotebookDocumentParams(document, types.NotebookDocumentChangeEvent(**event))
        self.editor.client.notebook_document_did_change(params)

    def close(self):
        cells = list(map(self.editor.identifier, self.cells))
        params = types.DidCloseNotebookDocumentParams(types.NotebookDocumentIdentifier(self.uri), cells)
        self.editor.client.notebook_document_did_close(params)
        self.editor.notebooks.remove(self)

    @property
    def texts(self):
        return [self.editor.texts[uri] for uri in self.cells]

    async def diagnostics(self):
        """For each cell."""
        for uri in self.cells:
            await self.editor.hover(uri)
        return [self.editor.client.diagnostics.get(uri, []) for uri in self.cells]

    async def codes(self):
        return [[one.code for one in own] for own in await self.diagnostics()]

    def _item(self, cell):
        language, text = ("python", cell) if isinstance(cell, str) else cell
        uri = f"vscode-notebook-cell:{self.uri.partition(':')[2]}#{next(self._numbers)}"
        is_markup = language == "markdown"
        self._kinds[uri] = types.NotebookCellKind.Markup if is_markup else types.NotebookCellKind.Code
        self.editor.texts[uri], self.editor.versions[uri] = text, 1
        return types.TextDocumentItem(uri, language, 1, text)

    def _listed(self, uris):
        return [types.NotebookCell(self._kinds[uri], uri) for uri in uris]

    def _splice(self, start, deleted, uris, **texts):
        self.cells[start : start + deleted] = uris
        array = types.NotebookCellArrayChange(start, deleted, self._listed(uris))
        structure = types.NotebookDocumentCellChangeStructure(array, **texts)
        self.change(cells=types.NotebookDocumentCellChanges(structure))

    def _send_edits(self, uri, edits):
        editor = self.editor
        for edit in edits:
            action = types.CodeAction("", edit=types.WorkspaceEdit({uri: [edit]}))
            editor.texts[uri] = editor.applied(uri, action)
        editor.versions[uri] += 1
        typed = types.NotebookDocumentCellContentChanges(
            types.VersionedTextDocumentIdentifier(editor.versions[uri], uri),
            [types.TextDocumentContentChangePartial(edit.range, edit.new_text) for edit in edits],
        )
        self.change(cells=types.NotebookDocumentCellChanges(text_content=[typed]))


@asynccontextmanager
async def serving(capabilities, *flags, **params):
    def factory():
        client = make_test_lsp_client()
        client.published, client.registered = [], []
        publish = client.protocol.fm.features.pop(types.TEXT_DOCUMENT_PUBLISH_DIAGNOSTICS)

        @client.feature(types.TEXT_DOCUMENT_PUBLISH_DIAGNOSTICS)
        def record(params):
            client.published.append(params)
            publish(params)

        @client.feature(types.CLIENT_REGISTER_CAPABILITY)
        def register(params):
            client.registered += params.registrations

        return client

    client = await ClientServerConfig([*COMMAND, "server", *flags], factory).start()
    try:
        client.offer = (
            await client.initialize_session(types.InitializeParams(capabilities, **params))
        ).capabilities
        yield client
        await asyncio.wait_for(client.shutdown_session(), 60)
    except BaseException:
        client.exit(None)  # Stopping waits for the server to end.
        raise
    finally:
        await client.stop()
