"""An open file's findings follow its callers, wherever they are edited."""

import shutil

import pytest
from lsp_clients import Editor, Notebook, serving
from lsprotocol import types
from samples import HEAD, SAFE_HEAD, USES_HEAD
from samples import notebook as saved

pytestmark = pytest.mark.asyncio(loop_scope="module")
CALLEE = "import torch\n\n\ndef spread(x):\n    return torch.log(x)\n"
HARMLESS = "import torch\nfrom callee import spread\n\ndef step(x): return spread(torch.ones(3))\n"
HARMFUL = HARMLESS.replace("torch.ones(3)", "x.softmax(0)")


@pytest.fixture(autouse=True)
def project(tmp_path):
    (tmp_path / "callee.py").write_text(CALLEE)
    (tmp_path / "main.py").write_text(HARMLESS)


async def test_an_edit_to_an_open_caller(editor):
    assert await editor.codes("callee.py", CALLEE) == []
    editor.type("main.py", HARMFUL)
    await editor.comes_to_show("callee.py", ["TL202"])
    editor.type("main.py", HARMLESS)
    await editor.comes_to_show("callee.py", [])
    editor.type("never saved.py", HARMFUL)
    await editor.comes_to_show("callee.py", ["TL202"])
    editor.close("never saved.py")
    await editor.comes_to_show("callee.py", [])


async def test_an_edit_to_a_notebook_that_calls(editor):
    assert await editor.codes("callee.py", CALLEE) == []
    notebook = Notebook(editor, "a.ipynb", HARMLESS)
    notebook.insert(1, "def other(x):\n    return spread(x.softmax(0))")
    [diagnostic] = await editor.diagnostics("callee.py")
    born = diagnostic.related_information[0].location
    assert (born.uri, str(born.range)) == (notebook.cells[1], "1:18-1:30")
    notebook.delete(1)
    assert await editor.codes("callee.py") == []


async def test_an_edit_to_a_module_that_a_notebook_calls(editor):
    editor.type("head.py", SAFE_HEAD)
    notebook = Notebook(editor, "a.ipynb", *USES_HEAD.split("\n\n\n"))
    assert await notebook.codes() == [[], []]
    editor.type("head.py", HEAD)
    assert await notebook.codes() == [[], ["TL202"]]


async def test_evidence_in_a_closed_notebook_names_its_cell(editor):
    assert await editor.codes("callee.py", CALLEE) == []
    editor.changed_on_disk("a.ipynb", text := saved("x = 1", HARMFUL))
    [diagnostic] = await editor.diagnostics("callee.py")
    born = diagnostic.related_information[0]
    assert (born.location.uri, born.message[:16]) == (editor.uri("a.ipynb"), "cell 2, line 4: ")
    assert "softmax(0)" in text.splitlines()[born.location.range.start.line]


async def test_changes_on_disk_with_a_client_that_watches_nothing(tmp_path):
    (tmp_path / "empty").mkdir()
    async with serving(types.ClientCapabilities(), root_uri=tmp_path.as_uri()) as client:
        editor = Editor(client, tmp_path)
        assert await editor.codes("callee.py", CALLEE) == []
        (tmp_path / "empty/new.ipynb").write_text(saved(HARMFUL))
        await editor.comes_to_show("callee.py", ["TL202"])
        shutil.rmtree(tmp_path / "empty")
        await editor.comes_to_show("callee.py", [])
        (tmp_path / "main.py").write_text(HARMFUL)
        await editor.comes_to_show("callee.py", ["TL202"])
        assert client.registered == []
        # Such a client takes no related information either.
        assert "\nmain.py:4: " in client.diagnostics[editor.uri("callee.py")][0].message
