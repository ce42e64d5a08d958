"""The command, with real workers. Each takes seconds to start, so each run answers several tests."""

import json
import os
import pty
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from trees import COMMAND, Tree

LOG = "import torch\ndef f(x):\n    return torch.log(x)\n"
RMSE = "import torch\ndef rmse(a, b):\n    return ((a - b) ** 2).mean().sqrt()\n"
SCRIPT = """\
import argparse
import torch
from pathlib import Path

def make_floor():
    return torch.zeros(1)

def train():
    Path(__file__).with_name("trained").touch()
    return 1

FLOOR = make_floor()
OFFSET = torch.ones(1)
losses = []
history = train()
Path(__file__).with_name("written").touch()
arguments = argparse.ArgumentParser().parse_args()

def loss(x):
    return torch.log(torch.softmax(x + FLOOR, -1))

def report():
    return history

for step in range(3):
    Path(__file__).with_name("looped").touch()
    losses.append(step)
last = losses[-1]

def later(x, step=step):
    return x
"""
TRAIN = """\
import threading
import torch
from torch import nn

class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.head = nn.Linear(11, 7)
        self.lock, self.hook = threading.Lock(), lambda: None

    def forward(self, batch):
        assert batch["kind"] == KIND
        return torch.log(torch.softmax(self.head(batch["x"]), -1))

KIND = open("kind.txt").read()
print("training", file=open("runs.txt", "a"))
net = Net()
with torch.no_grad():
    net({"kind": KIND, "x": torch.randn(2, 11)})
for step in range(2):
    print("step", step)
    guess = net({"kind": KIND, "x": torch.randn(5, 11)})
    wanted = torch.randn(5, 7)
    error = (guess - wanted) ** 2
    loss = error.mean().sqrt()
    loss.backward()
"""
NOTEBOOK = {
    "nbformat": 4,
    "nbformat_minor": 4,
    "metadata": {},
    "cells": [
        {"cell_type": "code", "metadata": {}, "outputs": [], "execution_count": None, "source": source}
        for source in ("%matplotlib inline\nimport torch", RMSE.partition("\n")[2])
    ],
}
SAVED = {
    "rmse.py": RMSE,
    "script.py": SCRIPT,
    "importer.py": "from script import OFFSET\n" + LOG.replace("log(x)", "log(x * OFFSET)"),
    "package/__init__.py": "from .losses import rmse\n",
    "package/losses.py": "from . import nothing\n" + RMSE,
    "package/nothing.py": "",
    "other/rmse.py": "π = 'é'\n" + RMSE.replace("return", "'é'; return"),
    'it\'s "odd".py': RMSE,
    "cells.ipynb": json.dumps(NOTEBOOK),
}


def confirmed(tree, *arguments):
    done = tree.spawn("confirm", "--output-format=json", "--no-cache", *arguments, cwd=tree.root)
    assert done.returncode in (0, 1), done.stderr
    return done, json.loads(done.stdout)


def replayed(script):
    """Its complaint. `sys.modules` holds None for torchlint, so that importing it would fail."""
    program = (
        "import runpy, sys; sys.modules['torchlint'] = None; runpy.run_path(sys.argv[1], run_name='__main__')"
    )
    done = subprocess.run(
        [sys.executable, "-B", "-c", program, script], capture_output=True, text=True, cwd="/"
    )
    assert done.returncode == bool(done.stderr), done.stderr
    return done.stderr


@pytest.fixture(autouse=True, scope="module")
def own_python():
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("VIRTUAL_ENV", raising=False)
        yield


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    tree = Tree(tmp_path_factory.mktemp("project"))
    files = {
        **SAVED,
        "a_crashes.py": LOG.replace("    return", "    __import__('os').abort()\n    return"),
        "exits.py": LOG.replace("    return", "    __import__('sys').exit(3)\n    return"),
        "prints.py": LOG.replace("    return", "    print('[', open('litter', 'w'))\n    return"),
        "asks.py": LOG.replace("    return", "    input()\n    return"),
        "lacks.py": f"import absent_package\n{LOG}",
        "top.py": "import torch\ny = torch.log(torch.softmax(torch.load('x.pt'), -1))\n",
        "broken.py": "def (",
    }
    for name, text in files.items():
        tree.write(name, text)
    done, findings = confirmed(tree, "--device=cpu", "--save=kept", "--show-graph")
    assert done.returncode == 1
    return tree, {finding["filename"]: finding["confirmation"] for finding in findings}


def test_a_verdict_names_the_trigger_and_its_evidence(project):
    verdict = project[1]["rmse.py"]
    expected = {
        "verdict": "confirmed",
        "device": "cpu",
        "dtype": "float32",
        "direction": "backward",
        "trigger": "`a` equal to `b`",
        "inputs": "made-up",
        "cured": True,
        "traced": True,
    }
    assert {key: verdict[key] for key in expected} == expected
    (culprit,) = [line for line in verdict["graph"].splitlines() if line.startswith(">>")]
    assert "rmse.py:3 SqrtBackward0" in culprit


@pytest.mark.parametrize("name", [name for name, text in SAVED.items() if "torch" in text])
def test_files_of_every_layout_are_confirmed(project, name):
    assert project[1][name]["verdict"] == "confirmed"


@pytest.mark.parametrize(
    ("name", "reason"),
    [
        ("a_crashes.py", "killed"),
        ("exits.py", "sys.exit(3)"),
        ("asks.py", "EOFError"),
        ("lacks.py", "absent_package"),
        ("top.py", "--inputs-from"),
    ],
)
def test_unruly_code_costs_one_verdict(project, name, reason):
    assert project[1][name]["verdict"] == "not-run"
    assert reason in project[1][name]["reason"]


def test_an_unreadable_file_has_no_verdict(project):
    assert project[1]["broken.py"] is None


def test_scripts_are_not_run_and_nothing_is_left_in_the_project(project):
    tree, verdicts = project
    assert verdicts["prints.py"]["verdict"] == "confirmed"
    assert {path.name for path in tree.root.iterdir() if not path.suffix} == {"package", "other", "kept"}


def test_the_tensors_are_saved_bit_for_bit(project):
    saved = torch.load(Path(project[1]["rmse.py"]["script"]).with_suffix(".pt"))
    assert saved["version"] == 1
    assert torch.equal(saved["inputs"]["a"], saved["inputs"]["b"])


@pytest.mark.slow
@pytest.mark.parametrize("name", ["importer.py", "cells.ipynb"])
def test_a_saved_script_fails_before_the_fix_and_passes_after(project, name):
    tree, verdicts = project
    assert replayed(verdicts[name]["script"]).startswith("NaN or Inf in: ")
    tree.spawn("check", "--fix", "--unsafe-fixes", "--no-cache", name, cwd=tree.root)
    assert replayed(verdicts[name]["script"]) == ""
    assert not (tree.root / "written").exists()


def test_a_users_names_stay_text_in_a_script(project):
    compile(Path(project[1]['it\'s "odd".py']["script"]).read_text(), "script", "exec")


@pytest.mark.slow
def test_a_hang_costs_one_verdict(tree):
    deaf = "    import signal\n    signal.signal(signal.SIGALRM, signal.SIG_IGN)\n"
    tree.write("a.py", LOG.replace("    return", f"{deaf}    while x is not None: pass\n    return"))
    tree.write("b.py", LOG)
    _, (hung, sound) = confirmed(tree, "--timeout=3", "--device=cpu")
    assert (hung["confirmation"]["verdict"], sound["confirmation"]["verdict"]) == ("not-run", "confirmed")
    assert "--timeout" in hung["confirmation"]["reason"]


@pytest.mark.slow
def test_inputs_are_captured_from_the_users_own_run(tree):
    tree.write("train.py", TRAIN)
    tree.write("kind.txt", "real")
    done, findings = confirmed(tree, "--inputs-from", "train.py", "--save=kept", "--device=cpu")
    method, top_level = (finding["confirmation"] for finding in findings)
    assert (method["verdict"], method["inputs"], method["cured"]) == ("confirmed", "captured", True)
    assert "float32[5, 11]" in method["call"]
    assert (top_level["trigger"], top_level["cured"]) == ("`guess` equal to `wanted`", True)
    assert "step 1" in done.stderr
    assert replayed(method["script"]).startswith("NaN or Inf in: ")
    assert replayed(top_level["script"]).startswith("NaN or Inf in: ")
    assert not (tree.root / "runs.txt").exists()


@pytest.mark.slow
def test_factories_come_first_and_each_dtype_has_a_verdict(tree):
    tree.write("loss.py", "import torch\ndef f(x):\n    return torch.log(x.sigmoid())\n")
    tree.write("inputs.py", "import torch\nINPUTS = {'loss.f': lambda: (torch.full((13,), -20.0),)}\n")
    _, (finding,) = confirmed(
        tree, "loss.py", "--inputs=inputs.py", "--dtype=float32,float16", "--dtype=autocast", "--device=cpu"
    )
    single, half, mixed = finding["confirmations"]
    assert (half["dtype"], half["inputs"], half["trigger"]) == ("float16", "factory", "the inputs as given")
    assert (single["call"], single["trigger"]) == ("f(x=float32[13])", "`x` scaled by 10")
    assert (mixed["dtype"], mixed["verdict"]) == ("autocast", "confirmed")


@pytest.mark.slow
def test_check_confirm_adds_verdicts_and_a_terminal_shows_progress(tree):
    tree.write("loss.py", RMSE)
    ours, theirs = pty.openpty()
    environment = os.environ | {"TERM": "xterm"}
    done = subprocess.run(
        [*COMMAND, "check", "--confirm"], stdout=subprocess.PIPE, stderr=theirs, env=environment
    )
    os.close(theirs)
    with os.fdopen(ours, "rb") as terminal:
        assert b"Confirming" in terminal.read1()
    assert b"confirmed in float32 on cpu: with `a` equal to `b`" in done.stdout


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--device=cuda:99"], "no device `cuda:99`"),
        (["--dtype=int8"], "int8"),
        (["--python=nowhere"], "no Python"),
        (["--inputs-from=python train.py"], "without `python`"),
        (["--inputs-from=absent.py --steps 1"], "no readable file absent.py"),
        (["--inputs=misspelt.py"], "loss.g"),
        (["-"], "standard input"),
    ],
)
@pytest.mark.slow
def test_bad_usage_is_refused(tree, arguments, message):
    tree.write("loss.py", LOG)
    tree.write("misspelt.py", "INPUTS = {'loss.g': tuple}\n")
    done = tree.run("confirm", *arguments)
    assert (done.exit_code, done.stdout) == (2, "")
    assert message in done.stderr


def test_the_help_says_that_it_runs_code(tree):
    assert "RUNS YOUR CODE" in tree.run("confirm", "--help").stdout


def test_without_findings_it_needs_no_worker(tree):
    tree.write("fine.py", "x = 1\n")
    done = tree.run("confirm", "--output-format=json")
    assert (done.exit_code, done.stdout) == (0, "[]\n")


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_by_default_it_runs_on_the_gpu_too(tree):
    tree.write("loss.py", RMSE)
    _, (finding,) = confirmed(tree, "--dtype=float32,float16,autocast")
    on_gpu = [one for one in finding["confirmations"] if one["device"] == "cuda:0"]
    assert [(one["verdict"], one["traced"]) for one in on_gpu] == [("confirmed", True)] * 3


@pytest.mark.parametrize(
    ("sources", "flags", "status", "warns"),
    [
        ([f"import absent_package\n{LOG}"], [], 0, True),
        ([f"import absent_package\n{LOG}"], ["--exit-non-zero-on-not-run"], 1, True),
        (["def ("], ["--exit-non-zero-on-not-run"], 1, True),
        (["def ("], ["--exit-non-zero-on-not-run", "--exit-zero"], 0, True),
        (["x = 1\n"], ["--exit-non-zero-on-not-run"], 0, False),
        (
            ["def (", LOG.replace("    return", "    x = eval('x * 0 + 1')\n    return")],
            ["--exit-non-zero-on-not-run"],
            0,
            False,
        ),
    ],
)
@pytest.mark.slow
def test_it_says_when_nothing_could_be_run(tree, sources, flags, status, warns):
    for number, source in enumerate(sources):
        tree.write(f"file{number}.py", source)
    done = tree.run("confirm", "--min-confidence=low", *flags)
    assert (done.exit_code, "nothing was tested" in done.stderr) == (status, warns)
    assert ("1 not reproduced" in done.stderr) == (len(sources) == 2)


@pytest.mark.slow
def test_lost_precision_is_confirmed_in_the_division_that_it_breaks(tree):
    tree.write("a.py", "import torch\ndef f(x):\n    return 1e-10 / (torch.exp(x) - 1)\n")
    _, (finding,) = confirmed(tree, "a.py", "--device=cpu")
    assert (finding["name"], finding["confirmation"]["verdict"]) == ("lost-precision", "confirmed")
