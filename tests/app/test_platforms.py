"""Each command works or refuses clearly: on an imitation of Windows, and beside an older Python."""

import json
import os
import subprocess
import sys
from importlib.util import find_spec

import pytest
from samples import SOFTMAX, SOFTMAX_FIXED

import torchlint
from torchlint.runtime.interpreters import interpreter

WITHOUT_POSIX = """\
import os, signal, subprocess, sys
for name in '''chown fchmod fchown fork geteuid getuid killpg mkfifo register_at_fork sched_getaffinity setsid
               wait4 O_NOFOLLOW O_PATH SIGALRM SIGCHLD SIGHUP SIGPIPE setitimer'''.split():
    vars(os).pop(name, None), vars(signal).pop(name, None)
sys.modules.update(dict.fromkeys(["fcntl", "resource", "termios"]))
"""
# On Linux torch itself uses some of them as it loads.
WATCHED = f"""\
import torch, torch._dynamo, torchlint
{WITHOUT_POSIX}
class Root(torch.nn.Module):
    def forward(self, x):
        return x.sqrt()

with torchlint.watch(save="saved", report="report.json"):
    Root()(torch.zeros((), requires_grad=True)).backward()
"""


@pytest.fixture
def without_posix(tree):
    start = WITHOUT_POSIX + "open('started', 'a').write('x')"
    return os.environ | {"PYTHONPATH": str(tree.write("../site/sitecustomize.py", start).parent)}


def test_check_and_its_worker_need_no_posix(tree, without_posix):
    tree.write("a.py", SOFTMAX)
    done = tree.spawn("check", "--fix", env=without_posix)
    assert (done.returncode, tree.read("a.py"), tree.read("started")) == (0, SOFTMAX_FIXED, "xx")


def test_every_command_loads_without_posix(tree, without_posix):
    done = tree.spawn("--help", env=without_posix)
    assert (done.returncode, done.stderr) == (0, "")


@pytest.mark.parametrize("command", ["run a.py", "confirm", "check --confirm --fix"])
def test_what_needs_posix_refuses_before_it_does_anything(tree, monkeypatch, command):
    tree.write("a.py", SOFTMAX)
    monkeypatch.delattr(os, "fork", raising=False)
    monkeypatch.delattr(os, "execv")
    done = tree.run(*command.split())
    assert (done.exit_code, done.stdout, tree.read("a.py")) == (2, "", SOFTMAX)
    assert "needs Linux or macOS. On Windows use WSL" in done.stderr


@pytest.mark.skipif(not find_spec("torch"), reason="needs torch")
@pytest.mark.slow
def test_watch_needs_no_posix(tree):
    script = tree.write("train.py", WATCHED)
    done = subprocess.run([sys.executable, script], capture_output=True, text=True, timeout=120)
    assert "torchlint.NonFiniteError" in done.stderr
    [incident] = json.loads(tree.read("report.json"))
    assert incident["location"]["row"] == WATCHED.splitlines().index("        return x.sqrt()") + 1
    assert (tree.root / "saved/replay.py").is_file()


@pytest.mark.parametrize("layout", ["Scripts/python.exe", "python.exe"])
def test_the_python_of_a_windows_environment_is_found(tree, monkeypatch, layout):
    python = tree.write(f"env/{layout}", "")
    python.chmod(0o755)
    monkeypatch.setenv("VIRTUAL_ENV", str(tree.root / "env"))
    assert interpreter(None) == interpreter("env") == str(python)


def test_watch_says_that_it_needs_a_newer_python(monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(ImportError, match=r"older than Python 3\.11"):
        patch.setattr(sys, "version_info", (3, 10, 12))
        torchlint.watch()
