"""`released` holds what torchlint 0.1.0 saved for LOSS, for `failing_step` and for TRAIN."""

import json
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import torch

import torchlint

RELEASED = Path(__file__).with_name("released")
STEM = "loss_5_TL101_cpu_float32"
LOSS = "import torch\n\n\ndef rmse(a, b):\n    return torch.sqrt(((a - b) ** 2).mean())\n"
TRAIN = """\
import torch


class Spread(torch.nn.Module):
    def forward(self, x):
        return x.square().mean(1).sqrt()


Spread()(torch.zeros(2, 3, requires_grad=True)).sum().backward()
"""


def failing_step():
    torch.tensor([1e-45, 0.0], requires_grad=True).log().sum().backward()


def test_a_released_trigger_is_kept_and_fails_until_todays_fix(tree):
    tree.write("loss.py", LOSS)
    text = (RELEASED / f"{STEM}.py.txt").read_text().replace("'/tmp/torchlint-release'", repr(str(tree.root)))
    script = tree.write(f"saved/{STEM}.py", text)
    shutil.copy(RELEASED / f"{STEM}.pt", script.parent)

    tree.run("confirm", "loss.py", "--device=cpu", "--save=saved", f"--python={sys.executable}")
    old, new = (torch.load(script.with_name(f"{STEM}{end}.pt")) for end in ("", "-2"))
    assert torch.equal(old["inputs"]["a"], old["inputs"]["b"])
    assert old.pop("inputs").keys() == new.pop("inputs").keys()
    assert (old.items() <= new.items(), script.read_text()) == (True, text)

    def replayed():
        done = subprocess.run([sys.executable, "-B", script], capture_output=True, text=True)
        return done.returncode, done.stderr

    assert replayed() == (1, "NaN or Inf in: the gradient of a, the gradient of b\n")
    tree.check("loss.py", "--fix", "--unsafe-fixes")
    assert replayed() == (0, "")


def test_released_operands_are_kept_and_read_like_todays(tmp_path, monkeypatch):
    monkeypatch.setattr("torchlint.runtime.run.incidents.explained", lambda *_: [])
    shutil.copy(RELEASED / "operands.pt", tmp_path)
    with pytest.raises(torchlint.NonFiniteError), torchlint.watch(save=tmp_path):
        failing_step()
    old, new = (torch.load(tmp_path / name) for name in ("operands.pt", "operands-2.pt"))
    (was,), (now,) = old.pop("origins"), new.pop("origins")
    assert was.pop("places")[0].keys() <= now.pop("places")[0].keys()
    for origin in (was, now):
        assert origin.pop("operands")["self"].view(torch.int32).tolist() == [1, 0]
    assert old.items() <= new.items()
    assert was.items() <= now.items()


def test_a_released_report_and_replay_are_read_like_todays(tree, monkeypatch):
    monkeypatch.setattr("torchlint.runtime.run.incidents.explained", lambda *_: [])
    monkeypatch.setattr(sys, "path", list(sys.path))
    script, report = tree.write("train.py", TRAIN), Path(shutil.copy(RELEASED / "report.json", tree.root))
    with pytest.raises(torchlint.NonFiniteError), torchlint.watch(save="saved", report=report):
        runpy.run_path(str(script), run_name="__main__")
    (old,), (new,) = (json.loads(path.read_text()) for path in (RELEASED / "report.json", report))
    assert old.pop("stack") == new.pop("stack")[:2]
    assert old.items() <= new.items()

    # The project has moved. A pickle has the length of each string, so the new path is given the same.
    contents, was = torch.load(RELEASED / "replay.pt"), "/tmp/torchlint-release/train.py"
    now = "train.py".rjust(len(was), "/").replace("/", ".", 1)
    contents["call"] = contents["call"].replace(was.encode(), now.encode())
    torch.save(contents | {"globals": {now: {}}, "packages": {now: ""}}, tree.root / "saved" / "replay.pt")
    tree.write("saved/released.py", (RELEASED / "replay.py.txt").read_text())
    shutil.copy(tree.root / "saved" / "replay.pt", tree.root / "saved" / "released.pt")

    def statuses():
        return [runpy.run_path(f"saved/{name}.py")["main"]() for name in ("released", "replay")]

    assert statuses() == [1, 1]
    tree.write("train.py", TRAIN.replace(".sqrt()", ".clamp_min(1e-9).sqrt()"))
    assert statuses() == [0, 0]
