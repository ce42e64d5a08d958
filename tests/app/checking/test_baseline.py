import json

import pytest
from samples import CLEAN, LOG, SOFTMAX

KNOWN = ("--baseline", "known.json")
SHIFTED = "import torch\n\n\ndef loss(x, d):\n    return torch.log(x * 0.5 - d['a'])\n"


def accept(tree, *paths):
    done = tree.check("--write-baseline", "known.json", *paths)
    assert (done.exit_code, done.stdout) == (0, "")


def test_it_is_versioned_and_sorted_with_a_finding_a_line(tree):
    tree.write("src/b.py", SOFTMAX + LOG)
    tree.write("a.py", LOG)
    accept(tree)
    assert tree.read("known.json").splitlines() == [
        "{",
        '  "version": 1,',
        '  "findings": [',
        '    {"file": "a.py", "scope": "entropy", "code": "TL103", "expression": "torch.log(x)"},',
        '    {"file": "src/b.py", "scope": "entropy", "code": "TL103", "expression": "torch.log(x)"},',
        '    {"file": "src/b.py", "scope": "scores", "code": "TL202", '
        '"expression": "torch.log(torch.softmax(x, dim=-1))"}',
        "  ]",
        "}",
    ]
    done = tree.check(*KNOWN)
    assert (done.exit_code, done.stderr) == (0, "No new findings in 2 files. The baseline holds 3.\n")


@pytest.mark.parametrize(
    "changed",
    [
        "# A new header.\n\n" + CLEAN + SHIFTED,
        SHIFTED.replace("\n", "\r\n").replace("    ", "\t"),
        SHIFTED.replace("x * 0.5 - d['a']", '\n        (x*.5)  # half\n        - d["a"],\n    '),
    ],
    ids=["moved", "resaved", "reformatted"],
)
def test_it_survives(tree, changed):
    tree.write("a.py", SHIFTED)
    accept(tree)
    tree.write("a.py", changed)
    assert (tree.files(), tree.files(*KNOWN)) == (["a.py"], [])


@pytest.mark.parametrize(
    ("name", "source", "expected"),
    [
        ("a.py", LOG.replace("(x):", "(x, y):") + "    \n", []),
        (
            "a.py",
            LOG.replace("return", "first = torch.log(x)\n    x = x - first\n    return"),
            ["a.py:7:12 TL103"],
        ),
        ("a.py", LOG.replace("entropy", "other") + LOG, ["a.py:5:12 TL103"]),
        ("b.py", LOG, ["b.py:5:12 TL103"]),
    ],
    ids=["no-copy", "same-function", "other-function", "other-file"],
)
def test_a_second_copy_is_new(tree, name, source, expected):
    tree.write("a.py", LOG)
    accept(tree)
    tree.write(name, source)
    assert tree.found(*KNOWN) == expected


def test_as_a_setting_it_works_from_any_folder(tree, monkeypatch):
    tree.write("torchlint.toml", 'baseline = "known.json"')
    tree.write("src/a.py", LOG)
    accept(tree)
    monkeypatch.chdir("src")
    assert tree.found() == []


def test_writing_for_some_files_keeps_the_others_that_exist(tree):
    for name in ("a.py", "b.py", "c.py"):
        tree.write(name, LOG)
    accept(tree)
    tree.write("a.py", CLEAN)
    (tree.root / "c.py").unlink()
    accept(tree, "a.py")
    assert [entry["file"] for entry in json.loads(tree.read("known.json"))["findings"]] == ["b.py"]


def test_an_empty_one_and_one_that_windows_saved_are_read(tree):
    tree.write("a.py", CLEAN)
    accept(tree)
    assert tree.found(*KNOWN) == []
    tree.write("a.py", LOG)
    accept(tree)
    tree.write("known.json", tree.read("known.json").replace("\n", "\r\n").encode("utf-8-sig"))
    assert tree.found(*KNOWN) == []


@pytest.mark.parametrize(
    ("saved", "message"),
    [
        ('{"version": 2, "findings": []}', "has version 2, and this torchlint reads 1"),
        ('{"version": 2}', "has version 2, and this torchlint reads 1"),
        ("<<<<<<< HEAD\n{}", "not valid JSON"),
        ("[]", "no `version`"),
        ('{"version": 1, "findings": [{"file": "a.py"}]}', "lacks one of file, scope, code, expression"),
    ],
)
@pytest.mark.parametrize("flag", ["--baseline", "--write-baseline"])
def test_a_file_that_is_no_baseline_is_refused_and_kept(tree, flag, saved, message):
    tree.write("a.py", LOG)
    tree.write("known.json", saved)
    done = tree.check(flag, "known.json")
    assert (done.exit_code, tree.read("known.json")) == (2, saved)
    assert "known.json" in done.stderr
    assert message in done.stderr


def test_writing_it_fixes_only_on_the_flag_and_says_so(tree):
    tree.write("torchlint.toml", "fix = true\n")
    tree.write("a.py", SOFTMAX)
    accept(tree)
    assert tree.read("a.py") == SOFTMAX
    done = tree.check("--write-baseline", "known.json", "--fix")
    assert done.stderr == "Fixed 1 finding.\nWrote 0 findings to known.json.\n"
    assert "log_softmax" in tree.read("a.py")


def test_a_file_that_does_not_parse_is_not_accepted_and_keeps_its_entries(tree):
    tree.write("a.py", LOG)
    accept(tree)
    accepted = tree.read("known.json")
    tree.write("a.py", LOG + "def (\n")
    done = tree.check("--write-baseline", "known.json")
    assert (done.exit_code, done.stderr.startswith("a.py:")) == (1, True)
    assert tree.read("known.json") == accepted
    assert tree.check(*KNOWN).exit_code == 1
