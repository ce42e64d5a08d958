"""Edits inside functions: what stands is kept and moved, and the findings are those of a run from nothing."""

import random
import re
from pathlib import Path

import pytest
from trees import InProcess

from torchlint.engine import surveying
from torchlint.engine.jobs import Job
from torchlint.engine.store import Store
from torchlint.model.findings import Confidence
from torchlint.model.options import Options
from torchlint.program.snapshots import Snapshot

# Each file is a list of slots, and each slot has one of its texts at a time.
SLOTS = {
    "lib.py": [
        ["import torch\n", "import torch\n\nimport torch.nn.functional as F\n"],
        ["EPS = 0.0\n", "EPS = 1e-6\n", "# The floor.\nEPS = 1e-6\n"],
        [
            "def spread(x, eps=EPS):\n    return torch.sqrt((x**2).sum() + eps)\n",
            "def spread(x, eps=EPS):\n    y = (x**2).sum()\n\n    return torch.sqrt(y + eps)\n",
            "def spread(x, eps=1e-3):\n    return (x.abs().sum() + eps).log()\n",
        ],
        [
            "def weights(x):\n    return x.softmax(-1)\n",
            "def weights(x):\n    e = x.exp()\n    return e / e.sum(-1, keepdim=True)\n",
            "def weights(x):\n    def floor(p):\n        return p + 0.1\n    return floor(x.sigmoid())\n",
        ],
        [
            "def entropy(x):\n    p = weights(x)\n    return -(p * p.log()).sum()\n",
            "def entropy(x):\n    return torch.log(torch.softmax(x, 0)).sum()\n",
            "def entropy(x):\n    return weights(x).log().sum()  # torchlint: ignore[TL202]\n",
            "def entropy(x):\n    return spread(x, 0.0)\n",
        ],
        ["class Head(torch.nn.Module):\n"],
        [
            "    def __init__(self):\n        super().__init__()\n        self.t = 0.5\n",
            "    def __init__(self):\n        super().__init__()\n"
            "        self.t = torch.nn.Parameter(torch.zeros(1))\n",
        ],
        ["", "    def reset(self):\n        self.t = 0.0\n", "    def reset(self):\n        pass\n"],
        [
            "    def forward(self, x):\n        return x / self.t\n",
            "    def forward(self, x):\n        x = x / self.t\n        return entropy(x)\n",
        ],
    ],
    "train.py": [
        ["import torch\nfrom lib import Head, entropy, spread\n"],
        [
            "def loss(model, x):\n    return spread(model(x))\n",
            "def loss(model, x):\n    y = model(x)\n    return spread(y, eps=0.0) + entropy(y)\n",
            "def loss(model, x):\n    with torch.no_grad():\n        return spread(model(x), 0.0)\n",
            "def loss(model, x):\n    return spread(model(x\n",
        ],
        [
            "def main():\n    loss(Head(), torch.randn(3)).backward()\n",
            "def main():\n    print(loss(Head(), torch.randn(3)))\n",
            "def main():\n    model = Head().half()\n    loss(model, torch.rand(3).half()).backward()\n",
        ],
        ["main()\n", ""],
    ],
}
FLAGS = ("--min-confidence", "low")
ROOT = Path("/project").absolute()


def documented(text):
    """A short body counts as part of what is around it, and would never be kept by itself."""
    return re.sub(r"(?m)^( *)def .*:\n", r"\g<0>\1    'A line that makes the body long enough.'\n", text)


def versions(seed, count):
    """Each differs from the one before in at most one slot."""
    chance = random.Random(seed)
    chosen = {name: [slot[0] for slot in slots] for name, slots in SLOTS.items()}
    places = [(name, at) for name, slots in SLOTS.items() for at, slot in enumerate(slots) if slot[1:]]
    for _ in range(count):
        yield {name: documented("".join(texts)) for name, texts in chosen.items()}
        name, at = chance.choice(places)
        chosen[name][at] = chance.choice([text for text in SLOTS[name][at] if text != chosen[name][at]])


def snapshot_of(files):
    return Snapshot(ROOT, {ROOT / name: text for name, text in files.items()})


def findings(store, snapshot):
    jobs = [Job(path, text, Options(min_confidence=Confidence.LOW)) for path, text in snapshot.texts.items()]
    results = store.results(jobs, snapshot, ROOT)
    assert [result.failure for result in results] == [None] * len(jobs)
    return [result.findings for result in results]


@pytest.mark.parametrize("seed", [0, pytest.param(1, marks=pytest.mark.slow)])
def test_the_cache_between_runs(tree, seed):
    seen = set()
    for files in versions(seed, 25):
        for name, text in files.items():
            tree.write(name, text)
        found = tree.findings(*FLAGS)
        assert found == tree.findings("--no-cache", *FLAGS)
        seen.add(repr(found))
    assert len(seen) > 10


@pytest.mark.parametrize("seed", [2, pytest.param(3, marks=pytest.mark.slow)])
def test_a_worker_that_stays_and_a_call_graph_that_lags(seed, monkeypatch):
    monkeypatch.setattr("torchlint.program.project._CHARACTERS_SOLVED_AT_ONCE", 0)
    store, solving, lagged = Store(InProcess()), InProcess(), 0
    for number, snapshot in enumerate(map(snapshot_of, versions(seed, 25))):
        store.may_lag = True
        found = findings(store, snapshot)
        if store.behind:
            lagged += 1
            if number % 3 == 0:
                continue  # The next keystroke came first.
            store.catch_up(store.behind, solving)
            found = findings(store, snapshot)
        assert not store.behind
        assert found == findings(Store(InProcess()), snapshot)
    assert lagged > 5


def test_only_the_edited_function_is_examined_again_and_those_below_it_move(monkeypatch):
    def module(first):
        rest = "".join(f"def {name}(x):\n    return x.softmax(0).log()\n" for name in "bc")
        return snapshot_of(
            {"m.py": documented(f"import torch\ndef a(x):\n{first}    return x.log()\n{rest}")}
        )

    def outcome(module, definitions, *rest, outcome=surveying._outcome):
        examined.extend(one.name for one in definitions if one)
        return outcome(module, definitions, *rest)

    store, examined = Store(InProcess()), []
    findings(store, module(""))
    monkeypatch.setattr(surveying, "_outcome", outcome)
    [found] = findings(store, module("    x = x.relu()\n"))
    assert examined == ["a"]
    assert [one.span.start.row for one in found] == [5, 8, 11]
    assert [found] == findings(Store(InProcess()), module("    x = x.relu()\n"))
