"""`released` holds what torchlint 0.1.0 saved for LOSS and for `failing_step`."""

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
