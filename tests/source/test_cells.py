"""A cell stands alone: however it ends, and whatever is wrong with it, the others are checked."""

import ast
import json
from pathlib import Path
from textwrap import indent

import pytest
from samples import LOG, SOFTMAX, SOFTMAX_FIXED, notebook

from torchlint.source.cells import MARK
from torchlint.source.loading import load_document

USES = "y = torch.log(p)"
BROKEN = "z = = 3"


@pytest.mark.parametrize(
    "ending",
    [
        "raise SystemExit('stop')",
        "return",
        "break",
        "continue",
        "sys.exit()",
        "assert False, 'stop'",
        "assert 0",
        "if True:\n    raise ValueError",
        "STOP = True\nif STOP:\n    raise ValueError",
        "mode = 'a'\nassert mode == 'b' and f()",
        "path = None\nif path is None:\n    return",
        "if a:\n    raise A\nelse:\n    raise B",
        "try:\n    raise A\nfinally:\n    f()",
        "with torch.no_grad():\n    raise A\n    # indented",
        "while True:\n    raise A",
        "match a:\n    case _:\n        raise A",
    ],
)
def test_the_end_of_a_cell_hides_no_later_cell(tree, ending):
    tree.write("a.ipynb", notebook("import torch", f"p = model(x).softmax(-1)\n{ending}", USES, SOFTMAX))
    assert tree.found() == ["a.ipynb:cell 3:1:5 TL202", "a.ipynb:cell 4:5:12 TL202"]
    tree.check("--fix")
    assert "".join(json.loads(tree.read("a.ipynb"))["cells"][3]["source"]) == SOFTMAX_FIXED


@pytest.mark.parametrize("check", ["assert (p > 0).all()", "if (p <= 0).any():\n    raise ValueError"])
def test_what_a_cell_checked_holds_in_the_next(tree, check):
    start = "import torch\np = torch.relu(model(x))"
    tree.write("checked.ipynb", notebook(start, check, "assert False", USES))
    tree.write("unchecked.ipynb", notebook(start, "assert False", USES))
    assert tree.files() == ["unchecked.ipynb"]


@pytest.mark.parametrize(
    ("cell", "place"),
    [
        ("y = 2\nz = = 3", "2:5"),
        ("y = 2\nz = f(1\nw = 3\n", "2:6"),
        ("z = '''a\nb", "1:5"),
        ("z = 1 + \\", "1:8"),
        ("z = (\n!ls", "1:5"),
        ("def f():", "1:9"),
        ("@decorated\n\n", "1:11"),
        ("else:\n    pass", "1:1"),
        ("a = 1\n    b = 2", "2:1"),
        (">>> z = = 3", "1:9"),
        ("    é = = 3", "1:9"),
        ("(z[0]): int", "1:1"),
        ("z = " + "(" * 101 + ")" * 101, "1:105"),
    ],
    ids=lambda value: value[:20],
)
def test_a_cell_that_does_not_parse_is_reported_and_the_others_checked(tree, cell, place):
    tree.write("a.ipynb", notebook("import torch\nif a:\n    p = f(x).softmax(-1)", cell, USES, cell))
    expected = [f"a.ipynb:cell 2:{place} TL001", "a.ipynb:cell 3:1:5 TL202", f"a.ipynb:cell 4:{place} TL001"]
    assert tree.found() == expected
    assert (tree.found(), tree.analyser.analysed) == (expected, [])


@pytest.mark.parametrize(
    "halves", [("z = (1,", "2)"), ("z = '''", "'''"), ("try:\n  f()", "except A:\n  f()")]
)
def test_two_halves_make_no_whole(tree, halves):
    tree.write("a.ipynb", notebook(halves[0], SOFTMAX, halves[1]))
    tree.write("b.ipynb", notebook(*halves))
    assert [(one["cell"], one["code"]) for one in tree.findings()] == [
        *[(1, "TL001"), (2, "TL202"), (3, "TL001")],
        *[(1, "TL001"), (2, "TL001")],
    ]


@pytest.mark.parametrize(
    "cell",
    [
        "d['a'] = !ls\n(a, b) = !ls\nx.y = %env A",
        "await f()\nasync with a:\n    pass",
        "from __future__ import annotations",
        "type Pair[T] = tuple[T, T]",
        ">>> if a:\n...     !ls\n...\n>>> b\ntensor([1.])",
        "In [9]: a = 1\nIn [10]: if a:\n    ...:     b = 2",
        "In [1]: %%bash\n   ...: if true; then",
        "%%time\n  a = 1\n  b = 2",
        "  a = 1\nb = 2",
        'def f():\n    """\n>>> f(\n    """\n    ...',
        f"z = (\n{MARK}\n)",
    ],
)
def test_valid_ipython_is_no_finding(tree, cell):
    tree.write("a.ipynb", notebook("def g():\n    pass", cell, SOFTMAX))
    assert tree.found() == ["a.ipynb:cell 3:5:12 TL202"]


@pytest.mark.parametrize("prompt", ["    ", "\t", ">>> ", "  >>> ", "In [12]: "])
def test_a_pasted_cell_is_placed_and_fixed_as_it_is_written(tree, prompt):
    source = (
        "import torch\ndef f(x):\n    p = x.softmax(-1)\n    return torch.log(p)\n"
        "def g(x, y):\n    return torch.atan2(x.sin() * 2, y.cos() * 3)"
    )
    tree.write("plain.ipynb", notebook(source))
    tree.write("pasted.ipynb", notebook(indent(source, prompt)))
    assert tree.found("pasted.ipynb")[0] == f"pasted.ipynb:cell 1:4:{12 + len(prompt)} TL202"
    tree.check("--fix", "--unsafe-fixes", "--min-confidence", "low")
    fixed = "".join(json.loads(tree.read("plain.ipynb"))["cells"][0]["source"])
    assert "log_softmax" in fixed and fixed.split("def g")[1].count("\n") > 1
    assert tree.read("pasted.ipynb") == notebook(indent(fixed, prompt))


def test_comments_silence_beside_a_broken_cell_and_in_it(tree):
    silenced = LOG.rstrip() + "  # torchlint: ignore[TL103]"
    tree.write("a.ipynb", notebook(f"{BROKEN}\n{silenced}", silenced))
    tree.write("b.ipynb", notebook(f"# torchlint: file-ignore[TL103]\n{BROKEN}", LOG))
    tree.write("c.ipynb", notebook("# torchlint: file-ignore", BROKEN, LOG))
    assert tree.found() == [
        "a.ipynb:cell 1:1:5 TL001",
        "b.ipynb:cell 1:2:5 TL001",
        "c.ipynb:cell 2:1:5 TL001",
    ]


def test_no_comment_is_removed_while_a_cell_is_unread(tree):
    tree.write("a.ipynb", notebook("# torchlint: file-ignore[TL103]\na = 1  # noqa: TL202", LOG + BROKEN))
    assert [(one["code"], one["fix"]) for one in tree.findings()] == [("TL002", None), ("TL001", None)]


def test_a_baseline_takes_the_other_cells_and_keeps_the_broken_ones_entries(tree):
    tree.write("a.ipynb", notebook(LOG, LOG))
    tree.check("--write-baseline", "known.json")
    tree.write("a.ipynb", notebook(LOG + BROKEN, LOG, SOFTMAX))
    done = tree.check("--write-baseline", "known.json")
    assert done.exit_code == 1
    assert done.stderr.startswith("a.ipynb:cell 1:6:5: ") and "Wrote 2 findings" in done.stderr
    codes = [entry["code"] for entry in json.loads(tree.read("known.json"))["findings"]]
    assert codes == ["TL103", "TL103", "TL202"]
    assert tree.found("--baseline", "known.json") == ["a.ipynb:cell 1:6:5 TL001"]


def test_python_can_parse_what_is_runnable_with_its_rows_in_place():
    document = load_document(Path("a.ipynb"), notebook("z = (", "a = 1", BROKEN).encode())
    [statement] = ast.parse(document.runnable).body
    assert document.rows.row(statement.lineno) == "a = 1"


@pytest.mark.parametrize(
    "saved",
    [notebook("%%writefile model.py\n" + SOFTMAX), notebook("\n" + SOFTMAX, language="pyspark")],
    ids=["writefile", "pyspark"],
)
def test_python_is_checked_and_fixed_wherever_it_runs(tree, saved):
    tree.write("a.ipynb", saved)
    assert tree.found() == ["a.ipynb:cell 1:6:12 TL202"]
    tree.check("--fix")
    assert tree.read("a.ipynb") == saved.replace("log(torch.softmax(x, dim=-1))", "log_softmax(x, dim=-1)")


@pytest.mark.parametrize(("first", "second"), [("", ""), ("%%writefile a.py", ""), ("", "%%writefile a.py")])
def test_a_fix_takes_no_import_from_another_program(tree, first, second):
    softplus = "import torch\ndef f(x):\n    return torch.log(1 + torch.exp(x))"
    tree.write("a.ipynb", notebook(f"{first}\nimport torch.nn.functional as F", f"{second}\n{softplus}"))
    tree.check("--fix", "--unsafe-fixes")
    assert ("F.softplus" in tree.read("a.ipynb")) == (first == second)


def test_a_notebook_in_another_language_is_named(tree):
    tree.write("a.ipynb", notebook("x <- log(0)", language="R"))
    assert "warning: skipped a.ipynb: a notebook in R\n" in tree.check().stderr


def test_the_other_cells_are_fixed(tree):
    tree.write("a.ipynb", notebook(SOFTMAX + BROKEN, SOFTMAX, "z = ("))
    assert "--- a.ipynb:cell 2" in tree.check("--diff").stdout
    assert tree.check("--fix").exit_code == 1
    assert tree.read("a.ipynb") == notebook(SOFTMAX + BROKEN, SOFTMAX_FIXED, "z = (")
