import pytest
from samples import LOG, ROOT, SOFTMAX

from torchlint.app.settings.selection import rule_names
from torchlint.engine.catalogue import all_rules

ALL = ["TL101", "TL103", "TL202"]


@pytest.mark.parametrize(
    ("settings", "flags", "expected"),
    [
        ("", "", ALL),
        ("", "--select TL1", ["TL101", "TL103"]),
        ("", "--select root-at-zero,TL202", ["TL101", "TL202"]),
        ("", "--select TL101 --select TL202", ["TL101", "TL202"]),
        ("", "--select ALL --ignore TL1", ["TL202"]),
        ("", "--select TL103 --ignore TL1", ["TL103"]),
        ("", "--select TL103 --ignore unguarded-log", []),
        ("select = ['TL2']", "--extend-select TL103", ["TL103", "TL202"]),
        ("select = ['TL2']", "--select TL103", ["TL103"]),
        ("ignore = ['TL103']", "--select TL1", ["TL101", "TL103"]),
        ("ignore = ['TL103']", "--ignore TL101", ["TL202"]),
        ("select = []", "", []),
    ],
)
def test_the_closer_selector_and_the_later_source_win(tree, settings, flags, expected):
    tree.write("torchlint.toml", settings)
    tree.write("a.py", ROOT + LOG + SOFTMAX)
    assert [one["code"] for one in tree.findings(*flags.split())] == expected


def test_an_unreadable_file_is_reported_until_its_own_rule_is_ignored(tree):
    tree.write("a.py", "def broken(:\n")
    assert tree.files("--select", "TL103", "--ignore", "TL0") == ["a.py"]
    assert tree.files("--ignore", "TL001") == []


@pytest.mark.parametrize(
    ("pattern", "left"),
    [
        ("tests/*", ["a.py", "src/a.py", "src/b.py"]),
        ("tests", ["a.py", "src/a.py", "src/b.py"]),
        ("a.py", ["src/b.py", "tests/unit/b.py"]),
        ("src/**/b.py", ["a.py", "src/a.py", "tests/unit/b.py"]),
        ("{src,tests}/*", ["a.py"]),
        ("!src/*", ["src/a.py", "src/b.py"]),
    ],
)
def test_per_file_ignores(tree, monkeypatch, pattern, left):
    tree.write("torchlint.toml", f"[per-file-ignores]\n'{pattern}' = ['TL1']")
    for name in ("a.py", "src/a.py", "src/b.py", "tests/unit/b.py"):
        tree.write(name, LOG)
    tree.write("tests/z.py", SOFTMAX)
    assert tree.files() == [*left, "tests/z.py"]
    monkeypatch.chdir(tree.root.parent)
    assert tree.files() == [f"project/{name}" for name in [*left, "tests/z.py"]]


def test_the_names_read_from_the_rules_source_are_those_of_the_rules():
    assert rule_names() == {rule.code: rule.name for rule in all_rules()}
