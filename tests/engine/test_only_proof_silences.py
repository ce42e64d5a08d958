"""A change that proves nothing leaves each finding at least as sure as it was."""

import ast
import json
import random
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest
from linting import CASES, PROOF_LINE, function, lint, module, verdicts
from rewordings import CHANGES, MAIN

from torchlint.model.findings import Confidence

REPOSITORY = Path(__file__).parents[2]
BAD = sorted(CASES.glob("**/*.bad.py"))


@pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in (1, 2, 3))])
@pytest.mark.parametrize("share", range(4))
def test_each_bad_case_under_random_changes(share, seed):
    compared = 0
    for path in BAD[share::4]:
        chance = random.Random(f"{path.name} {seed}")
        files = {MAIN: ast.unparse(ast.parse(path.read_text().split(PROOF_LINE)[0]))}
        before, changes = lint(files[MAIN]), sorted(chance.sample(CHANGES, 3), key=CHANGES.index)
        for change in changes:
            files = change(files, chance)
        after = lint(files[MAIN], files=files)
        for one in before:
            compared += 1
            kept = [other for other in after if other.code == one.code and other.confidence >= one.confidence]
            assert kept, (path.name, one.code, [change.__name__ for change in changes], files)
    assert compared > 15


LENGTH = "import torch\ndef spread(z):\n    return (z[:, None] - z[None]).pow(2).sum(-1).sqrt().mean()\n"
LAYER = LENGTH.replace("def spread(z):\n", "class Spread(torch.nn.Module):\n  def forward(self, z):\n")
LOOP = (
    "import torch, lib\nfrom main import *\nnet = torch.nn.Linear(4, 4)\nx = torch.load('x')\n{}.backward()\n"
)
SHOWN = "import torch, lib, main\nwith torch.no_grad():\n    print(main.{}(torch.randn(3, 3)))\n"
ADVANTAGES = function("g = x.view(-1, 4)\nreturn (g - g.mean(1, keepdim=True)) / g.std(1, keepdim=True)")
ATTENTION = function("(q @ q.mT).masked_fill(mask[:, None, :] == 0, -math.inf).softmax(-1)", "q, mask")
SCALE = module("""
    class Noise(nn.Module):
        def __init__(self):
            self.weight = nn.Parameter(torch.ones(4))

        def forward(self, x):
            return x + torch.log(self.weight)
""")
KL = "t = F.log_softmax({}, -1)\nreturn (t.exp() * (t - F.log_softmax(s, -1))).sum(-1).mean()"
TOP = "t.masked_fill(t < t.topk(8, -1).values[..., -1:], float('-inf'))"
FIT = "import lib\nclass Fit(lib.{}):\n    def {}(self, z):\n        z.abs().sqrt().sum().backward()\n"
CHAIN = "from main import spread as f0\n" + "".join(
    f"def f{n + 1}(z):\n    return f{n}(z)\n" for n in range(450)
)
BRANCH = function("if cfg.norm == 'l2':\n    return x.relu().log()\nreturn x", "x, cfg")
OPTION = function("if logs:\n    return x.relu().log()\nreturn x", "x, logs=False")
FLAG = "import argparse, main\np = argparse.ArgumentParser()\np.add_argument('--norm', default='l1')\n"
UNSET = module("""
    class Scale(nn.Module):
        def __init__(self):
            self.gain = nn.Parameter(torch.empty(4))
""")
CHANGED = {
    "handed to a library": (LENGTH, {"a.py": SHOWN.format("spread") + "lib.fit(main.spread)"}),
    "its module is handed to one": (LENGTH, {"a.py": SHOWN.format("spread") + "lib.serve(main)"}),
    "named by a string": (LENGTH, {"a.py": SHOWN.format("spread") + "lib.build('main.spread')"}),
    "named by Hydra": (LAYER, {"a.py": SHOWN.format("Spread()"), "c.yaml": "loss:\n  _target_: main.Spread"}),
    "listed in __all__": (LENGTH + "__all__ = ['spread']\n", {"a.py": SHOWN.format("spread")}),
    "imported by a package": (
        LENGTH,
        {"a.py": SHOWN.format("spread"), "p/__init__.py": "from main import *"},
    ),
    "returned by a trainer's hook": (
        LENGTH,
        {
            "a.py": SHOWN.format("spread"),
            "b.py": "import lightning, main\nclass S(lightning.LightningModule):\n"
            "    def training_step(self, batch):\n        return main.spread(self.net(batch))\n",
        },
    ),
    "an argument from nowhere": (LENGTH, {"a.py": LOOP.format("spread(lib.latent())")}),
    "a result that a library takes": (LENGTH, {"a.py": LOOP.format("print(lib.step(spread(net(x))))\nx")}),
    "a number that a library takes": (function("x.log()"), {"a.py": LOOP.format("lib.step(f(x).item())\nx")}),
    "rewards from a list": (
        ADVANTAGES,
        {"a.py": LOOP.format("(f(torch.tensor([float('y' in a) for a in open('a')])) * net(x))")},
    ),
    "a tokenizer's mask": (ATTENTION, {"a.py": LOOP.format("f(net(x), lib.encode('a').attention_mask)")}),
    "a parameter's name": (SCALE, {MAIN: SCALE.replace("weight", "sigma")}),
    "an argument's name": (
        function("y.sum() / x.sum()", "x, y"),
        {MAIN: function("y.sum() / lengths.sum()", "lengths, y")},
    ),
    "another class's clamp": (
        SCALE,
        {
            "a.py": module(
                "class Critic(nn.Linear):\n    def clip(self):\n        self.weight.data.clamp_(min=1)"
            )
        },
    ),
    "a helper": (
        function(KL.format(TOP), "s, t"),
        {MAIN: function(KL.format("top(t)"), "s, t") + f"def top(t):\n    return {TOP}"},
    ),
    "a helper in another file": (
        function(KL.format(TOP), "s, t"),
        {
            MAIN: "from a import top\n" + function(KL.format("top(t)"), "s, t"),
            "a.py": f"def top(t):\n    return {TOP}",
        },
    ),
    "a base named like an optimizer": (
        FIT.format("Solver", "step"),
        {MAIN: FIT.format("PoseOptimizer", "step")},
    ),
    "a base named like autograd's": (
        FIT.format("Solver", "forward"),
        {MAIN: FIT.format("Function", "forward")},
    ),
    "a budget that runs out": (
        LENGTH,
        {"a.py": CHAIN, "b.py": "from a import f450\n" + LOOP.format("f450(net(x))")},
    ),
    "a flag's default": (BRANCH, {"a.py": FLAG + "main.f(x, p.parse_args()).backward()"}),
    "another tool's YAML": (BRANCH, {".github/codecov.yml": "norm: l1\n"}),
    "a default that closes its branch": (OPTION, {"a.py": LOOP.format("f(net(x))")}),
    "some checkpoint is loaded": (UNSET, {MAIN: UNSET + "def resume(other):\n    other.load_state_dict({})"}),
}


@pytest.mark.parametrize(("source", "change"), CHANGED.values(), ids=CHANGED)
def test_a_particular_change(source, change):
    before = verdicts(source)
    assert before
    assert verdicts(change.get(MAIN, source), files=change) == before


@pytest.mark.parametrize(("source", "callee"), [(LENGTH, "spread"), (LAYER, "Spread()")])
def test_proof_does_silence(source, callee):
    assert lint(source)
    assert not lint(source, files={"a.py": SHOWN.format(callee)}, low=True)


@pytest.mark.parametrize(
    "made",
    [
        "torch.tensor(x)",
        "torch.tensor([one.reward for one in x])",
        "torch.FloatTensor([score(one) for one in x])",
        "torch.from_numpy(np.array(x))",
    ],
)
def test_a_tensor_that_is_made_from_a_list_is_data(made):
    assert verdicts(function(f"r = {made}\nreturn (r - r.mean()) / r.std()")) == ["division-by-sum medium"]


def test_one_that_is_made_from_a_formula_is_not():
    body = "g = torch.Tensor([math.exp(-((k - x // 2) ** 2) / 4) for k in range(x)])\nreturn g / g.sum()"
    assert not lint(function(body, "x: int"))


@pytest.mark.parametrize(
    ("body", "parameters"),
    [
        ("root / 'logs' / name", "root, name"),
        ("pathlib.Path(root).parent / name", "root, name"),
        ("root / name", "root: pathlib.Path, name"),
        ("root / f'{name}.pt'", "root, name"),
        ("total / count", "total: float, count: int"),
        ("(a.item() - 1) ** 0.5 / float(b)", "a, b"),
    ],
)
def test_a_path_or_a_number_is_no_finding_at_any_confidence(body, parameters):
    assert not lint("import pathlib\n" + function(body, parameters), low=True)


@pytest.mark.parametrize("least", [Confidence.MEDIUM, Confidence.HIGH])
def test_the_least_confidence_only_filters(tree, least):
    for path in BAD[::6]:
        tree.write(path.name.replace(".bad", ""), path.read_text().split(PROOF_LINE)[0])
    tree.write("checked.py", function("y = (x**2).sum().sqrt()\nassert not y.isnan()\nreturn y"))
    tree.write("bare.py", function("x.sum() / y", "x, y"))
    everything = tree.findings("--min-confidence", "low")
    expected = [one for one in everything if Confidence[one["confidence"].upper()] >= least]
    assert 0 < len(expected) < len(everything)
    assert tree.findings("--min-confidence", str(least)) == expected


def test_the_demo_shows_all_six_findings(tree, monkeypatch):
    """As `make demo` runs it: in this repository, among torchlint's own code."""
    make = [shutil.which("make"), "--dry-run", "--no-print-directory", "--old-file=.venv/linter", "demo"]
    _, *arguments = shlex.split(subprocess.check_output(make, cwd=REPOSITORY, text=True))
    monkeypatch.chdir(REPOSITORY)
    done = tree.run(*arguments, "--no-cache", "--output-format", "json")
    assert [(Path(one["filename"]).stem, one["name"]) for one in json.loads(done.stdout)] == [
        ("policy_gradient", "log-of-softmax"),
        ("ratio_mask", "manual-softmax"),
        ("ratio_mask", "root-at-zero"),
        ("speech_enhancement", "angle-at-zero"),
        ("speech_enhancement", "root-at-zero"),
        ("spread_loss", "unguarded-log"),
    ]
