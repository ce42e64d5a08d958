import re

import pytest
from lsp_clients import Editor, serving
from lsprotocol import types
from samples import LOG

from torchlint.app.server.abilities import read_abilities
from torchlint.app.server.hovers import rule_page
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
    page = rule_page(rule, "`a_b` is 0", in_markdown=False).value
    assert not re.search(r"(?m)`|^#", page)
    words = re.findall(r"\w+", re.sub(r"```\w+", "", rule.documentation))
    assert re.findall(r"\w+", page.partition("\n\na_b is 0\n\n")[2]) == words


@pytest.mark.asyncio
async def test_a_client_that_takes_only_plain_text(tmp_path):
    async with serving(taking([types.MarkupKind.PlainText])) as client:
        editor = Editor(client, tmp_path)
        unused, found = await editor.diagnostics("a.py", "# torchlint: ignore[TL101]\n" + LOG)
        assert (unused.code, unused.tags, found.related_information) == ("TL002", None, None)
        page = (await editor.hover("a.py", 5, 12)).contents
        assert (page.kind, page.value.splitlines()[0]) == ("plaintext", "unguarded-log (TL103)")
        assert "\nWhy:\n" in page.value
