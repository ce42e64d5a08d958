import re

import pytest
from lsp_clients import Editor, Notebook, serving
from lsprotocol import types
from samples import LOG

from torchlint.app.server.abilities import read_abilities
from torchlint.app.server.hovers import page
from torchlint.engine.catalogue import all_rules


def taking(formats):
    hover = types.HoverClientCapabilities(content_format=formats)
    return types.ClientCapabilities(text_document=types.TextDocumentClientCapabilities(hover=hover))


@pytest.mark.parametrize(
    ("formats", "is_markdown"),
    [(None, False), ([], False), (["plaintext", "markdown"], False), (["markdown", "plaintext"], True)],
)
def test_the_clients_first_choice_counts(formats, is_markdown):
    assert read_abilities(taking(formats)).markdown == is_markdown


@pytest.mark.parametrize("rule", all_rules(), ids=lambda rule: rule.code)
def test_a_plain_page_has_all_the_words_and_no_markup(rule):
    text = page(rule, ["`a_b` is 0"], in_markdown=False).value
    assert not re.search(r"(?m)`|^#", text)
    words = re.findall(r"\w+", re.sub(r"```\w+", "", rule.documentation))
    assert re.findall(r"\w+", text.partition("\n\na_b is 0\n\n")[2]) == words


@pytest.mark.asyncio
async def test_a_client_that_takes_only_plain_text(tmp_path):
    async with serving(taking([types.MarkupKind.PlainText])) as client:
        editor = Editor(client, tmp_path)
        unused, found = await editor.diagnostics("a.py", "# torchlint: ignore[TL101]\n" + LOG)
        assert (unused.code, unused.tags, found.related_information) == ("TL002", None, None)
        page = (await editor.hover("a.py", 5, 12)).contents
        assert (page.kind, page.value.splitlines()[0]) == ("plaintext", "unguarded-log (TL103)")
        assert "\nWhy:\n" in page.value


@pytest.mark.asyncio(loop_scope="module")
async def test_the_innermost_operation_is_explained_from_the_buffer(editor):
    editor.type("a.py", LOG.replace("torch.log(x)", "torch.log((x.abs() + 1).sqrt() - x)"))
    root = await editor.hover("a.py", 4, 36)
    assert str(root.range) == "4:21-4:41"
    assert root.contents.value.startswith("proved safe: in float32, `x.abs() + 1` is never 0 or below 0\n")
    assert "\n- gradient: may flow\n- callers: not needed" in root.contents.value
    log = (await editor.hover("a.py", 4, 18)).contents.value
    assert log.startswith("# unguarded-log (TL103)\n")
    assert "\n- operand: " in log


@pytest.mark.asyncio(loop_scope="module")
async def test_an_unsaved_caller_changes_the_verdict(editor):
    editor.type("a.py", LOG)
    assert "check: reports it" in (await editor.hover("a.py", 4, 12)).contents.value
    editor.type("b.py", "from a import entropy\n\n\ndef f(x):\n    return entropy(x.abs() + 1)\n")
    text = (await editor.hover("a.py", 4, 12)).contents.value
    assert re.match(r"proved safe: .*, given its callers\n", text)
    assert "b.py:5:12: `x` in \\[1, inf)" in text


@pytest.mark.asyncio(loop_scope="module")
async def test_a_suppressed_finding_in_a_cell(editor):
    notebook = Notebook(editor, "a.ipynb", "import torch", "def f(x):\n    return x.log()  # noqa: TL103")
    hover = await editor.hover(notebook.cells[1], 1, 14)
    assert str(hover.range) == "1:11-1:18"
    assert "check: leaves it out, as a comment suppresses it" in hover.contents.value


@pytest.mark.asyncio(loop_scope="module")
@pytest.mark.parametrize(("text", "line"), [(LOG, 0), (LOG, 99), (LOG + "def (", 4), ("", 0)])
async def test_nothing_to_explain(editor, text, line):
    editor.type("a.py", text)
    assert await editor.hover("a.py", line, 12) is None
