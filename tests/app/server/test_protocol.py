"""The server end to end, on modules."""

import asyncio
import json
from dataclasses import replace

import pytest
from lsp_clients import Editor, serving
from lsprotocol import types
from samples import CLEAN, HEAD, LOG, LOG_FIXED, ROOT, SAFE_HEAD, SOFTMAX, SOFTMAX_FIXED, USES_HEAD

from torchlint.engine.text import answer

pytestmark = pytest.mark.asyncio(loop_scope="module")
FIX_ALL = "source.fixAll.torchlint"
WITH_EMOJI = SOFTMAX.replace("\n\n\n", "\n\f\n\n").replace("return", "'🔥é'; return")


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


@pytest.mark.parametrize(("flags", "codes"), [([], []), (["--no-cache"], ["TL103"])])
async def test_the_cache_is_read_unless_it_is_turned_off(tree, monkeypatch, flags, codes):
    def finding_nothing(request, project):
        return replace(answer(request, project), findings=())

    monkeypatch.setattr("trees.answer", finding_nothing)
    tree.write("a.py", LOG)
    assert tree.found() == []
    async with serving(types.ClientCapabilities(), *flags, root_uri=tree.root.as_uri()) as client:
        assert await Editor(client, tree.root).codes("a.py", LOG) == codes
