"""Whatever is edited, what was kept gives the findings of a run from nothing."""

import random

import pytest
from linting import ROOT
from samples import HEAD, LOG, SAFE_HEAD, USES_HEAD

from torchlint.program import scopes
from torchlint.program.project import Project

SPREAD = "import torch\ndef spread(x, eps={}):\n    return torch.sqrt((x**2).sum() + eps)\n"
USES = "import torch\nfrom lib import spread\nx = torch.nn.Parameter(torch.zeros(3))\n"
CALLERS = [
    f"{USES}spread(x).backward()\n",
    f"{USES}spread(x, eps=0.0).backward()\n",
    f"{USES}spread(x, eps=1e-6).backward()\n",
    f"{USES}with torch.no_grad():\n    spread(x, 0.0)\n",
    f"{USES}import other\nother.run(spread)\n",
    f"{USES}spread(x\n",
    f"{USES}spread(x, config.eps).backward()\n",
    f"{USES}print(spread(x, 0.0))\n",
]
CONTENTS = {
    "lib.py": [SPREAD.format("1e-6"), SPREAD.format("0.0"), "from inner import spread\n"],
    "lib/__init__.py": [SPREAD.format("1e-6"), SPREAD.format("0.0")],
    "inner.py": [SPREAD.format("1e-6"), SPREAD.format("0.0"), HEAD, SAFE_HEAD],
    "head.py": [HEAD, SAFE_HEAD, "from inner import *\n"],
    "loss.py": [USES_HEAD],
    "train.py": CALLERS,
    "tools/run.py": CALLERS,
    "test_lib.py": CALLERS,
    "pyproject.toml": ["[project]\n", "[tool.torchlint]\nextend-exclude = ['tools', 'head.py']\n", ""],
    "tools/torchlint.toml": ["", "epsilon = 1e-3\n"],
    "config.yaml": ["_target_: lib.spread\n", "eps: [\n"],
    ".gitignore": ["train.py\n", "inner.py\n"],
}
FLAGS = ("--min-confidence", "low")


def edit(tree, chance):
    name = chance.choice(list(CONTENTS))
    path, action = tree.root / name, chance.random()
    if not path.exists() or action < 0.55:
        tree.write(name, chance.choice(CONTENTS[name]))
    elif action < 0.7:
        tree.write(name, "\n" + tree.read(name))
    elif action < 0.85 and name.endswith(".py"):
        path.replace(tree.root / chance.choice(["train.py", "test_lib.py", "inner.py", "head.py"]))
    else:
        path.unlink()


@pytest.mark.parametrize("room", [scopes.MOST_CHARACTERS, 150], ids=["one scope", "bounded scopes"])
@pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in (1, 2, 3))])
def test_random_edits(tree, seed, room, monkeypatch):
    monkeypatch.setattr(scopes, "MOST_CHARACTERS", room)
    chance, seen, spared = random.Random(seed), set(), 0
    for name in ("lib.py", "head.py", "loss.py", "train.py"):
        tree.write(name, CONTENTS[name][0])
    for _ in range(30):
        edit(tree, chance)
        expected = tree.findings("--no-cache", *FLAGS)
        everything = len(tree.analyser.analysed)
        if expected and chance.random() < 0.3:
            name = chance.choice(expected)["filename"]
            assert tree.findings(name, *FLAGS) == [one for one in expected if one["filename"] == name]
        else:
            assert tree.findings(*FLAGS) == expected
            spared += everything - len(tree.analyser.analysed)
        seen.add(repr(expected))
    assert len(seen) > 3
    assert spared > 10


def test_a_new_caller_has_its_callee_analysed_again_and_no_file_of_another_scope(tree, monkeypatch):
    monkeypatch.setattr(scopes, "MOST_CHARACTERS", 200)
    tree.write("lib.py", SPREAD.format("1e-6"))
    tree.write("other.py", LOG + "#" * 200)
    tree.check()
    tree.write("train.py", CALLERS[3])
    tree.check()
    assert tree.analyser.analysed == ["lib.py", "train.py"]
    tree.check()
    assert tree.analyser.calls == 0


def test_an_edit_that_moves_no_object_is_not_solved_again():
    def project(caller, earlier=None):
        made = Project({ROOT / "lib.py": SPREAD.format("1e-6"), ROOT / "train.py": caller}, ROOT, earlier)
        return made, made.call_graph(made.scopes.of(ROOT / "lib.py"))

    first, graph = project(CALLERS[2])
    assert project("\n" + CALLERS[1], first)[1] is graph
    assert project(CALLERS[4], first)[1] != graph
