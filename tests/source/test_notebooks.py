import json
import random
from pathlib import Path

import nbformat
import pytest
from samples import HEAD, LOG, SOFTMAX, SOFTMAX_FIXED, USES_HEAD, notebook

from torchlint.source.loading import Unreadable, load_document

PROSE = {"cell_type": "markdown", "source": ["torch.log(x)"]}
ACROSS = (
    "%matplotlib inline\n!pip install torch\nimport torch",
    PROSE,
    "p = torch.softmax(model(x), -1)",
    "%%bash\necho (",
    "p?\nloss = torch.log(p)",
)


def test_values_are_followed_across_cells_and_placed_by_cell(tree):
    tree.write("a.ipynb", notebook(*ACROSS))
    assert tree.found() == ["a.ipynb:cell 5:2:8 TL202"]
    [finding] = tree.findings()
    assert (3, 1) in [(step["cell"], step["location"]["row"]) for step in finding["evidence"]]
    shown = tree.check().stdout
    assert "--> a.ipynb:cell 5:2:8\n   |\n 2 | loss = torch.log(p)\n" in shown
    assert "--> a.ipynb:cell 3:1:" in shown


def test_imports_beside_it_are_followed_and_comments_silence(tree):
    tree.write("head.py", HEAD)
    tree.write("a.ipynb", notebook(USES_HEAD, LOG.rstrip() + "  # torchlint: ignore[TL103]"))
    assert tree.found() == ["a.ipynb:cell 1:6:12 TL202"]


def test_ci_formats_point_at_the_line_of_the_saved_file(tree):
    saved = tree.write("a.ipynb", notebook(*ACROSS)).read_text().splitlines()
    [issue] = json.loads(tree.check("--output-format", "gitlab").stdout)
    assert saved[issue["location"]["lines"]["begin"] - 1].strip() == '"loss = torch.log(p)"'
    assert "cell 5, line 2" in issue["description"]


def _sources_joined(saved):
    parsed = json.loads(saved)
    for cell in parsed["cells"]:
        cell["source"] = "".join(cell["source"])
    return json.dumps(parsed, indent=2)


@pytest.mark.parametrize(
    "save",
    [
        str.encode,
        lambda saved: saved.replace("\n", "\r\n").encode("utf-8-sig"),
        lambda saved: saved.replace("\\n", "\\r\\n").encode(),
        lambda saved: saved.encode("utf-16"),
        lambda saved: json.dumps(json.loads(saved), separators=(",", ":")).encode(),
        lambda saved: json.dumps(json.loads(saved), indent="\t").encode(),
        lambda saved: _sources_joined(saved).encode(),
        lambda saved: saved.replace("<", "\\u003c").replace('"nbformat"', '"x": 1.10e0, "nbformat"').encode(),
    ],
    ids=["jupyter", "windows", "crlf-cells", "utf-16", "minified", "tabs", "joined", "odd-spellings"],
)
def test_a_fix_changes_only_its_own_cells_source(tree, save):
    def cells(source):
        return notebook(
            "%time x = 1", PROSE, f"# é < 🔥\n{source}", "y = 2", source.replace("scores", "f").rstrip()
        )

    path = tree.write("a.ipynb", save(cells(SOFTMAX)))
    assert tree.found() == ["a.ipynb:cell 3:6:12 TL202", "a.ipynb:cell 5:5:12 TL202"]
    assert tree.check("--fix").exit_code == 0
    assert path.read_bytes() == save(cells(SOFTMAX_FIXED))


def test_what_nbformat_wrote_is_still_what_it_would_write(tree):
    written = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(SOFTMAX)])
    nbformat.write(written, "a.ipynb")
    assert "--- a.ipynb:cell 1" in tree.check("--diff").stdout
    tree.check("--fix")
    written.cells[0].source = SOFTMAX_FIXED
    assert (tree.root / "a.ipynb").read_text("utf-8") == nbformat.writes(written) + "\n"


def test_no_fix_reaches_into_another_cell_or_a_magic(tree):
    saved = notebook(*ACROSS, "%time a = torch.log(torch.softmax(model(p), -1))")
    tree.write("a.ipynb", saved)
    tree.check("--fix")
    before, after = (json.loads(text)["cells"] for text in (saved, tree.read("a.ipynb")))
    assert (after[:4], after[5]) == (before[:4], before[5])
    assert "a.ipynb:cell 6:1:11 TL202" in tree.found()


def test_standard_input_can_be_a_notebook(tree):
    done = tree.check("--fix", "--stdin-filename", "a.ipynb", stdin=notebook(SOFTMAX))
    assert done.stdout == notebook(SOFTMAX_FIXED)


@pytest.mark.parametrize("saved", [notebook("x <- log(0) %>% y", language="R"), notebook(), ""])
def test_a_notebook_without_python_is_skipped(tree, saved):
    tree.write("a.ipynb", saved)
    assert tree.found() == []


@pytest.mark.parametrize(
    ("saved", "place", "message"),
    [
        ('{\n "cells": [\n<<<<<<< HEAD', "3:1", "invalid JSON"),
        ("[]", "1:1", "no list of cells"),
        ('{"worksheets": []}', "1:1", "format 3"),
        ('{"cells": [{"cell_type": "code"}]}', "1:1", "cell 1 has no type or no source"),
        ("[" * 100_000, "1:1", "not a notebook"),
        (notebook("x = 1", "y = 2\nz = = 3"), "cell 2:2:5", ""),
    ],
    ids=["conflict", "list", "format-3", "no-source", "deep", "syntax"],
)
def test_a_broken_notebook_is_a_finding(tree, saved, place, message):
    tree.write("a.ipynb", saved)
    assert tree.found() == [f"a.ipynb:{place} TL001"]
    assert message in tree.findings()[0]["message"]


def _mutated(value, generator):
    if generator.random() < 0.03:
        return generator.choice([None, 1, "", "\ud800\r", [], {}, [None], ["%%time\r", " x\\"], {"a": []}])
    if isinstance(value, dict):
        return {key: _mutated(item, generator) for key, item in value.items() if generator.random() > 0.02}
    return [_mutated(item, generator) for item in value] if isinstance(value, list) else value


def test_random_damage_gives_a_notebook_or_a_finding():
    generator, saved, readable = random.Random(0), notebook(*ACROSS, SOFTMAX), 0
    for _ in range(2000):
        data = bytearray(json.dumps(_mutated(json.loads(saved), generator), indent=1).encode())
        if generator.random() < 0.3:
            at = generator.randrange(len(data))
            data[at : at + generator.randrange(3)] = generator.randbytes(generator.randrange(3))
        document = load_document(Path("a.ipynb"), bytes(data))
        if isinstance(document, Unreadable):
            continue
        readable += 1
        assert document.encoded() == data
        assert document.text.count("\n") == document.rows.text.count("\n")
        row = generator.randrange(len(document.rows)) + 1
        assert 1 <= document.saved_row(row) <= data.count(b"\n") + 1
    assert 200 < readable < 1800


@pytest.mark.slow
def test_random_cells_never_crash_the_command(tree):
    lines = [
        *SOFTMAX.splitlines(),
        *[
            "%time y = x",
            "!ls \\",
            "%%capture",
            "'''",
            "(",
            ")",
            "x = !ls",
            "  ",
            "\x0c",
            "\r",
            "é?",
            "�",
            "if x:",
        ],
    ]
    generator = random.Random(0)
    for number in range(150):
        cells = ["\n".join(generator.choices(lines, k=generator.randrange(3))) for _ in range(2)]
        cells.insert(generator.randrange(3), SOFTMAX)
        tree.write(f"{number}.ipynb", notebook(*cells).encode(errors="backslashreplace"))
    for output_format in ("full", "sarif"):
        assert tree.check("--output-format", output_format).exit_code == 1
    done = tree.check("--fix")
    assert (done.exit_code, done.stderr[:6]) == (1, "Fixed ")
    assert all(json.loads(path.read_bytes())["nbformat"] == 4 for path in tree.root.glob("*.ipynb"))
