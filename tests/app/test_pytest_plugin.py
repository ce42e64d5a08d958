import os
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest
import tomli

PROJECT = tomli.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
PLUGIN = PROJECT["entry-points"]["pytest11"]["torchlint"]
TESTS = """\
import pytest, torch

class Root(torch.nn.Module):
    def forward(self, x):
        return x.sqrt()

def differentiate(value):
    Root()(torch.tensor(value, requires_grad=True)).backward()

def test_bad(): differentiate(0.0)
def test_good(): differentiate(1.0)
@pytest.mark.no_torchlint
def test_meant(): differentiate(0.0)
"""


def output_of(*arguments):
    command = [sys.executable, "-m", "pytest", "-q", "--strict-markers", "-p", PLUGIN, *arguments]
    environment = os.environ | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    return subprocess.run(command, capture_output=True, text=True, env=environment, timeout=120).stdout


@pytest.mark.skipif(not find_spec("torch"), reason="needs torch")
def test_the_flag_fails_a_test_with_the_report(tree):
    tree.write("test_model.py", TESTS)
    output = output_of("--torchlint", "--torchlint-save=saved")
    for expected in (
        "1 failed, 2 passed",
        "FAILED test_model.py::test_bad",
        "test_model.py:5\n",
        "saved/replay.py",
    ):
        assert expected in output
    assert "During handling" not in output


def test_without_the_flag_next_to_nothing_is_imported(tree):
    loaded = "{name for name in sys.modules if name.startswith('torch')}"
    expected = {"torchlint", "torchlint.app", PLUGIN, "torchlint.runtime", "torchlint.runtime.errors"}
    tree.write("test_plain.py", f"import sys\ndef test_it():\n    assert {loaded} == {expected}\n")
    assert "1 passed" in output_of()


def test_loading_the_plugin_asks_nothing_of_pytest():
    program = f"import sys, types; sys.modules['pytest'] = types.ModuleType('pytest'); import {PLUGIN}"
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0


@pytest.mark.slow
@pytest.mark.skipif(not find_spec("torch"), reason="needs torch")
def test_it_works_in_debian_12_s_pytest(tree, tmp_path_factory, monkeypatch):
    old = tmp_path_factory.mktemp("old")
    install = [sys.executable, "-m", "pip", "install", "-q", f"--target={old}"]
    subprocess.run([*install, "pytest==7.2.1", "pluggy==1.0.0"], check=True)
    monkeypatch.setenv("PYTHONPATH", str(old))
    tree.write("test_model.py", TESTS + "def test_release(): assert pytest.__version__ == '7.2.1'\n")
    assert "4 passed" in output_of()
    assert "1 failed, 3 passed" in output_of("--torchlint")
