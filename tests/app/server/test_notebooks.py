"""The server end to end, on notebooks."""

import json

import pytest
from lsp_clients import Notebook
from lsprotocol import types
from samples import notebook as saved
from trees import Tree

pytestmark = pytest.mark.asyncio(loop_scope="module")
IMPORT = "import torch"
PROBABILITIES = "def probabilities(x):\n    return torch.softmax(x, dim=-1)"
LOSS = "def loss(x):\n    return torch.log(probabilities(x))"
SOFTMAX = "def scores(x):\n    return torch.log(torch.softmax(x, dim=-1))"
PROSE = ("markdown", "# 🔥\ndef f(x): return torch.log(x)")
AWKWARD = {
    "plain": SOFTMAX,
    "wide": SOFTMAX.replace("return", "'🔥é'; return"),
    "crlf": f"#\r\n{SOFTMAX}\n".replace(":\n", ":\r\n"),
    "form-feed": f"\f\n{SOFTMAX}",
    "magics": f"%%time\n!ls\n%matplotlib inline\n{SOFTMAX}",
    "prompts": ">>> " + SOFTMAX.replace("\n", "\n... "),
    "indented": "  " + SOFTMAX.replace("\n", "\n  "),
}


def fixed(text):
    return text.replace("log(torch.softmax(x, dim=-1))", "log_softmax(x, dim=-1)")


async def test_it_asks_for_the_python_cells(client):
    [selector] = client.offer.notebook_document_sync.notebook_selector
    assert [cell.language for cell in selector.cells] == ["python"]


@pytest.mark.parametrize("text", AWKWARD.values(), ids=AWKWARD)
@pytest.mark.parametrize("kind", ["quickfix", "source.fixAll", "notebook.source.fixAll"])
async def test_a_finding_is_shown_fixed_and_gone(editor, text, kind):
    notebook = Notebook(editor, "a.ipynb", PROSE, IMPORT, text)
    [], [], [diagnostic] = await notebook.diagnostics()
    lines = text.split("\n")
    row = next(row for row, line in enumerate(lines) if "torch.log" in line)
    column = len(lines[row].partition("torch.log")[0].encode("utf-16-le")) // 2
    assert (diagnostic.code, diagnostic.range.start) == ("TL202", types.Position(row, column))
    assert (await editor.hover(notebook.cells[2], row, column)).range == diagnostic.range

    notebook.apply((await editor.actions(notebook.cells[2], row, kind))[0])
    assert notebook.texts == [PROSE[1], IMPORT, fixed(text)]
    assert await notebook.codes() == [[], [], []]


@pytest.mark.parametrize(
    "text",
    [
        *AWKWARD.values(),
        ">>> def f(x):\r\n...     y = torch.log(x); z = \\\r\n...         1\r\n...     return y",
    ],
    ids=[*AWKWARD, "comment-above"],
)
async def test_a_finding_is_suppressed_in_its_cell(editor, text):
    notebook = Notebook(editor, "a.ipynb", IMPORT, text)
    _, [diagnostic] = await notebook.diagnostics()
    notebook.apply((await editor.actions(notebook.cells[1], diagnostic.range.start.line, "quickfix"))[-1])
    assert await notebook.codes() == [[], []]
    lines = notebook.texts[1].split("\n")
    [row] = [row for row, line in enumerate(lines) if f"# torchlint: ignore[{diagnostic.code}]" in line]
    hover = await editor.hover(notebook.cells[1], row, lines[row].index(diagnostic.code) + 2)
    assert diagnostic.code in hover.contents.value


async def test_an_unused_suppression_on_a_cells_last_line_is_removed(editor):
    notebook = Notebook(editor, "a.ipynb", "import torch\n# torchlint: file-ignore[TL103]", SOFTMAX)
    assert await notebook.codes() == [["TL002"], ["TL202"]]
    notebook.apply(*await editor.actions(notebook.cells[0], 1, "quickfix"))
    assert notebook.texts == ["import torch\n", SOFTMAX]


async def test_findings_and_evidence_follow_cells_that_are_added_moved_and_deleted(client, editor):
    notebook = Notebook(editor, "a.ipynb", IMPORT, PROBABILITIES, LOSS)

    async def evidence(index):
        [diagnostic] = (await notebook.diagnostics())[index]
        born = diagnostic.related_information[0].location
        return notebook.cells.index(born.uri), born.range.start.line

    assert await evidence(2) == (1, 1)
    notebook.insert(0, PROSE)
    notebook.insert(2, "\n\n" + SOFTMAX)
    assert await notebook.codes() == [[], [], ["TL202"], [], ["TL202"]]
    assert await evidence(4) == (3, 1)
    notebook.swap(3)
    assert await evidence(3) == (4, 1)

    deleted = notebook.cells[2]
    notebook.delete(2)
    assert await notebook.codes() == [[], [], ["TL202"], []]
    assert not client.diagnostics[deleted]
    assert await editor.hover(deleted, 3, 12) is None

    notebook.close()
    assert await notebook.codes() == [[], [], [], []]


async def test_the_order_of_the_cells_counts(editor):
    notebook = Notebook(editor, "a.ipynb", IMPORT, "x = logits.softmax(0)", "x = torch.ones(3)", "x.log()")
    before = await notebook.codes()
    notebook.swap(1)
    assert (before[3], (await notebook.codes())[3]) == ([], ["TL202"])


async def test_typing_in_one_cell_changes_the_finding_in_another(editor):
    wide = PROBABILITIES.replace("return", "'🔥'; return").replace("\n", "\r\n\f\r\n")
    notebook = Notebook(editor, "a.ipynb", IMPORT, wide, LOSS)
    assert await notebook.codes() == [[], [], ["TL202"]]
    notebook.type(1, ((2, 17), (2, 17), "1 + "), ((0, 0), (0, 0), "# 🔥\r\n"))
    assert "return 1 + torch.softmax" in notebook.texts[1]
    assert await notebook.codes() == [[], [], []]
    notebook.type(1, ((3, 17), (3, 21), ""))
    assert await notebook.codes() == [[], [], ["TL202"]]


async def test_a_broken_cell_spoils_no_other(editor):
    notebook = Notebook(editor, "a.ipynb", IMPORT, "x = 1\ny = (", SOFTMAX)
    _, [broken], [found] = await notebook.diagnostics()
    assert (broken.code, broken.range.start.line, found.code) == ("TL001", 1, "TL202")


async def test_only_python_is_checked(editor):
    notebook = Notebook(editor, "a.ipynb", IMPORT, ("sql", "select (*"), "%%bash\nls (", SOFTMAX)
    assert await notebook.codes() == [[], [], [], ["TL202"]]
    notebook.set_language(3, "julia")
    assert await notebook.codes() == [[], [], [], []]
    notebook.set_language(3, "python")
    assert await notebook.codes() == [[], [], [], ["TL202"]]
    prose = types.NotebookCell(types.NotebookCellKind.Markup, notebook.cells[3])
    notebook.change(cells=types.NotebookDocumentCellChanges(data=[prose]))
    assert await notebook.codes() == [[], [], [], []]


async def test_a_notebook_is_skipped_while_its_kernel_is_not_python(editor):
    def kernel(language):
        return {"metadata": {"kernelspec": {"language": language}, "tool": {"jsonrpc": "2.0", "id": 1}}}

    notebook = Notebook(editor, "a.ipynb", IMPORT, SOFTMAX, metadata=kernel("R"))
    assert await notebook.codes() == [[], []]
    notebook.change(metadata=kernel("python"))
    assert await notebook.codes() == [[], ["TL202"]]


@pytest.mark.parametrize("name", ["untitled:Untitled-1", "paired.py"])
async def test_a_notebook_by_any_name_is_read_cell_by_cell(editor, name):
    notebook = Notebook(editor, name, IMPORT, "y = (", SOFTMAX)
    editor.type(name, "import torch\n")
    editor.close(name)
    assert await notebook.codes() == [[], ["TL001"], ["TL202"]]


async def test_a_cell_that_was_first_opened_as_a_module_is_one_no_longer(editor):
    cell = f"vscode-notebook-cell:{editor.uri('a.ipynb').removeprefix('file:')}#2"
    assert await editor.codes(cell, SOFTMAX + "\ny = (") == ["TL001"]
    notebook = Notebook(editor, "a.ipynb", IMPORT, SOFTMAX)
    assert (notebook.cells[1], await notebook.codes()) == (cell, [[], ["TL202"]])
    assert await editor.actions(cell, 1, "quickfix")


async def test_fix_all_keeps_to_the_cell_unless_the_notebook_is_asked_for(editor):
    cells = [SOFTMAX.replace("scores", name) for name in "abc"]
    notebook = Notebook(editor, "a.ipynb", IMPORT, *cells)
    assert not await editor.actions(notebook.cells[0], 0, "source.fixAll.torchlint")
    notebook.apply(*await editor.actions(notebook.cells[2], 0, "source.fixAll.torchlint"))
    assert notebook.texts == [IMPORT, cells[0], fixed(cells[1]), cells[2]]
    notebook.apply(*await editor.actions(notebook.cells[0], 0, "notebook.source.fixAll.torchlint"))
    assert notebook.texts == [IMPORT, *map(fixed, cells)]


async def test_the_findings_and_fixes_are_those_of_the_command(editor, monkeypatch):
    texts = [text.replace("scores", f"f{n}") for n, text in enumerate(AWKWARD.values()) if "🔥" not in text]
    texts += ["y = (", PROBABILITIES, "", LOSS, "%time y = torch.load(name).softmax(0).log()"]
    prose = {"cell_type": "markdown", "source": PROSE[1]}
    tree = Tree(editor.folder)
    tree.write("a.ipynb", saved(prose, IMPORT, *texts))
    monkeypatch.chdir(tree.root)
    expected = tree.found("--no-cache")

    notebook = Notebook(editor, "a.ipynb", PROSE, IMPORT, *texts)
    assert len(expected) == 9
    assert expected == [
        f"a.ipynb:cell {number}:{one.range.start.line + 1}:{one.range.start.character + 1} {one.code}"
        for number, own in enumerate(await notebook.diagnostics(), 1)
        for one in own
    ]
    notebook.apply(*await editor.actions(notebook.cells[1], 0, "notebook.source.fixAll"))
    tree.check("--no-cache", "--fix")
    assert ["".join(cell["source"]) for cell in json.loads(tree.read("a.ipynb"))["cells"]] == notebook.texts
