"""The server end to end, as a subprocess. One serves most tests, each in a workspace folder of its own."""

import asyncio
import json
import re
from contextlib import asynccontextmanager
from itertools import count

import pytest
import pytest_asyncio
from lsprotocol import types
from pytest_lsp import ClientServerConfig, client_capabilities, make_test_lsp_client
from samples import CLEAN, HEAD, LOG, LOG_FIXED, ROOT, SAFE_HEAD, SOFTMAX, SOFTMAX_FIXED, USES_HEAD
from trees import COMMAND

pytestmark = pytest.mark.asyncio(loop_scope="module")
FIX_ALL = "source.fixAll.torchlint"
WITH_EMOJI = SOFTMAX.replace("\n\n\n", "\n\f\n\n").replace("return", "'🔥é'; return")


class Editor:
    def __init__(self, client, folder, encoding="utf-16-le"):
        self.client, self.folder, self.encoding = client, folder, encoding
        self.texts, self.versions, self._numbers = {}, {}, count(1)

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
            [change] = action.edit.document_changes
            assert change.text_document.version == self.versions[name]
        edits = change.edits if action.edit.document_changes else action.edit.changes[self.uri(name)]
        for edit in sorted(edits, key=lambda edit: edit.range.start, reverse=True):
            start, end = (
                sum(map(len, lines[: at.line])) + at.character * unit
                for at in (edit.range.start, edit.range.end)
            )
            data = data[:start] + edit.new_text.encode(self.encoding) + data[end:]
        return data.decode(self.encoding)


@asynccontextmanager
async def serving(capabilities, **params):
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

    client = await ClientServerConfig([*COMMAND, "server"], factory).start()
    try:
        client.offer = (
            await client.initialize_session(types.InitializeParams(capabilities, **params))
        ).capabilities
        yield client
        await asyncio.wait_for(client.shutdown_session(), 60)
    finally:
        await client.stop()


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def client():
    async with serving(client_capabilities("visual-studio-code")) as client:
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
    for name in list(editor.texts):
        editor.close(name)
    change_folders([], [folder])


async def test_it_asks_for_full_sync_and_watches_the_settings(client, editor):
    await editor.diagnostics("a.py", CLEAN)
    assert client.offer.text_document_sync.change == types.TextDocumentSyncKind.Full
    assert client.offer.text_document_sync.save
    [registration] = client.registered
    assert {"globPattern": "**/pyproject.toml"} in registration.register_options["watchers"]


async def test_open_change_and_close(editor):
    [diagnostic] = await editor.diagnostics("never saved é.py", ROOT)
    assert (diagnostic.code, diagnostic.source, str(diagnostic.range)) == ("TL101", "torchlint", "5:11-5:35")
    evidence = [
        (step.location.uri, step.location.range.start.line) for step in diagnostic.related_information
    ]
    assert (editor.uri("never saved é.py"), 4) in evidence
    assert await editor.codes("never saved é.py", LOG) == ["TL103"]
    editor.close("never saved é.py")
    assert await editor.codes("never saved é.py") == []
    assert list(editor.folder.iterdir()) == []


async def test_a_buffer_with_no_name(editor):
    assert await editor.codes("untitled:Untitled-1", LOG) == ["TL103"]


async def test_results_for_older_text_are_dropped(client, editor):
    await editor.diagnostics("a.py", CLEAN)
    client.published.clear()
    # Where the machine stalls between two changes, the earlier is rightly checked.
    for number in range(20):
        editor.type("a.py", "\n" * number + LOG)
    [diagnostic] = await editor.diagnostics("a.py")
    versions = [params.version for params in client.published]
    assert (diagnostic.range.start.line, versions[-1]) == (23, editor.versions["a.py"])
    assert versions == sorted(versions)
    assert len(versions) < 10


async def test_an_unsaved_import_counts_until_it_is_closed(editor):
    (editor.folder / "head.py").write_text(SAFE_HEAD)
    assert await editor.codes("loss.py", USES_HEAD) == []
    editor.type("head.py", "\n" + HEAD)
    [diagnostic] = await editor.diagnostics("loss.py")
    evidence = [
        (step.location.uri, step.location.range.start.line) for step in diagnostic.related_information
    ]
    assert (editor.uri("head.py"), 5) in evidence
    editor.close("head.py")
    assert await editor.codes("loss.py") == []
    editor.changed_on_disk("head.py", HEAD)
    assert await editor.codes("loss.py") == ["TL202"]


async def test_quick_fixes(editor):
    editor.type("a.py", LOG)
    fix, suppress = await editor.actions("a.py", 4, "quickfix")
    assert ("unsafe" in fix.title, fix.is_preferred, editor.applied("a.py", fix)) == (True, False, LOG_FIXED)
    assert editor.applied("a.py", suppress) == LOG.rstrip() + "  # torchlint: ignore[TL103]\n"
    assert not await editor.actions("a.py", 0, "quickfix")

    editor.type("a.py", SOFTMAX)
    fix, _ = await editor.actions("a.py", 4, "quickfix")
    assert ("unsafe" in fix.title, fix.is_preferred, editor.applied("a.py", fix)) == (
        False,
        True,
        SOFTMAX_FIXED,
    )


@pytest.mark.parametrize("kind", [FIX_ALL, "source.fixAll"])
async def test_fix_all_applies_only_safe_fixes_whatever_the_settings(editor, kind):
    def module(source):
        return (source + LOG + source.replace("scores", "other").rstrip()).replace("\n", "\r\n")

    (editor.folder / "torchlint.toml").write_text("unsafe-fixes = true")
    editor.type("a.py", module(SOFTMAX))
    [action] = await editor.actions("a.py", 0, kind)
    assert (action.kind, editor.applied("a.py", action)) == (FIX_ALL, module(SOFTMAX_FIXED))
    editor.type("a.py", LOG)
    assert not await editor.actions("a.py", 0, kind)


async def test_hover_explains_a_finding_and_a_suppressed_rule(editor):
    editor.type("a.py", LOG)
    assert (await editor.hover("a.py", 4, 12)).contents.value.startswith("# unguarded-log (TL103)\n")
    assert await editor.hover("a.py", 4, 5) is None
    editor.type("a.py", LOG.rstrip() + "  # torchlint: ignore[TL103]\n")
    assert "\n## " in (await editor.hover("a.py", 4, 47)).contents.value


async def test_settings_are_per_folder_and_reload(client, editor):
    (editor.folder / "quiet").mkdir()
    editor.changed_on_disk("quiet/torchlint.toml", 'ignore = ["TL103"]')
    assert (await editor.codes("a.py", LOG), await editor.codes("quiet/a.py", LOG)) == (["TL103"], [])
    editor.changed_on_disk("torchlint.toml", 'exclude = ["a.py"]')
    assert await editor.codes("a.py") == []

    (editor.folder / "quiet/torchlint.toml").write_text("")
    client.text_document_did_save(types.DidSaveTextDocumentParams(editor.identifier("quiet/a.py")))
    assert await editor.codes("quiet/a.py") == ["TL103"]


async def test_settings_and_a_baseline_reload_with_no_word_from_the_client(client, editor):
    async def published():
        params = await asyncio.wait_for(
            client.wait_for_notification(types.TEXT_DOCUMENT_PUBLISH_DIAGNOSTICS), 60
        )
        return [one.code for one in params.diagnostics]

    known = {"file": "a.py", "scope": "entropy", "code": "TL103", "expression": "torch.log(x)"}
    (editor.folder / "known.json").write_text(json.dumps({"version": 1, "findings": [known]}))
    assert await editor.codes("a.py", LOG) == ["TL103"]
    (editor.folder / "torchlint.toml").write_text('baseline = "known.json"')
    assert await published() == []
    (editor.folder / "known.json").write_text(json.dumps({"version": 1, "findings": []}))
    assert await published() == ["TL103"]


async def test_broken_settings_show_one_message_and_the_defaults_serve(client, editor):
    (editor.folder / "torchlint.toml").write_text("selct = []")
    for name in ("a.py", "b.py", "a.py"):
        assert await editor.codes(name, LOG) == ["TL103"]
    [shown] = client.messages
    assert "torchlint.toml: unknown setting `selct`; did you mean `select`?" in shown.message
    editor.changed_on_disk("torchlint.toml", "select = []")
    assert await editor.codes("a.py") == []


@pytest.mark.parametrize(
    "text",
    [LOG[:-3], "def f(x:\n    '''", "\0", "x = '\ud800", "x = " + "+".join(["x"] * 20_000)],
    ids=["half-typed", "open-string", "null", "surrogate", "huge-sum"],
)
async def test_no_text_stops_it(editor, text):
    assert await editor.codes("a.py", text) == ["TL001"]
    assert not await editor.actions("a.py", 0, "quickfix")
    assert await editor.codes("a.py", LOG) == ["TL103"]


async def test_a_bom_in_the_buffer_shifts_no_edit(editor):
    one_line = "\ufeffimport torch; f = lambda x: torch.log(torch.softmax(x, dim=-1))"
    editor.type("a.py", one_line)
    actions = [(await editor.actions("a.py", 0, kind))[0] for kind in ("quickfix", FIX_ALL)]
    assert {editor.applied("a.py", action) for action in actions} == {
        "\ufeffimport torch; f = lambda x: torch.log_softmax(x, dim=-1)"
    }


@pytest.mark.parametrize(
    ("negotiated", "encoding", "column"),
    [("utf-8", "utf-8", 21), ("utf-16", "utf-16-le", 18), ("utf-32", "utf-32-le", 17)],
)
async def test_positions_are_in_the_negotiated_encoding(tmp_path, negotiated, encoding, column):
    general = types.GeneralClientCapabilities(position_encodings=[negotiated])
    options = {"settings": {"ignore": ["TL103"]}}
    async with serving(types.ClientCapabilities(general=general), initialization_options=options) as client:
        editor = Editor(client, tmp_path, encoding)
        [diagnostic] = await editor.diagnostics("a.py", WITH_EMOJI + LOG)
        assert (client.offer.position_encoding, diagnostic.range.start) == (
            negotiated,
            types.Position(4, column),
        )
        fix, _ = await editor.actions("a.py", 4, "quickfix")
        expected = WITH_EMOJI.replace("log(torch.softmax(x, dim=-1))", "log_softmax(x, dim=-1)") + LOG
        assert editor.applied("a.py", fix) == expected

        client.workspace_did_change_configuration(types.DidChangeConfigurationParams({"torchlint": {}}))
        assert await editor.codes("a.py") == ["TL202", "TL103"]
