"""What users stored with 0.1.0 still holds. That release wrote `released/baseline.json`, so leave it."""

import json
import re
from pathlib import Path

RELEASED = Path(__file__).parent / "released"


def restore(tree, name):
    return tree.write(f"src/{name}", (RELEASED / f"{name}.txt").read_bytes())


def test_each_entry_of_its_baseline_excuses_a_finding(tree):
    restore(tree, "accepted.py")
    restore(tree, "accepted.ipynb")
    entries = json.loads(tree.write("baseline.json", (RELEASED / "baseline.json").read_bytes()).read_bytes())
    assert len(tree.found()) == len(entries["findings"]) == 7
    assert tree.found("--baseline", "baseline.json") == []


def test_writing_for_another_file_keeps_its_baseline_whole(tree):
    restore(tree, "accepted.py")
    restore(tree, "accepted.ipynb")
    saved = (RELEASED / "baseline.json").read_text()
    tree.write("baseline.json", saved)
    tree.write("new.py", "x = 1\n")
    assert tree.check("new.py", "--write-baseline", "baseline.json").exit_code == 0
    assert json.loads(tree.read("baseline.json"))["findings"] == json.loads(saved)["findings"]


def test_each_kind_of_comment_silences(tree):
    source = restore(tree, "silenced.py").read_text()
    assert tree.found() == ["src/silenced.py:59:12 TL103"]
    bare = re.sub(r"#.*", "", source)
    tree.write("src/silenced.py", bare)
    assert len(tree.found("--min-confidence", "low")) == 13
    tree.write("src/silenced.py", f"{bare}# torchlint: file-ignore\n")
    assert tree.found() == []
