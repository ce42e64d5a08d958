"""What only a real process shows: its imports, its workers, signals, pipes and terminals."""

import json
import os
import re
import signal
import subprocess
import sys
from functools import partial

import pytest
from samples import HEAD, LOG, ROOT, SOFTMAX, USES_HEAD
from trees import COMMAND

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals and terminals")
PADDING = "# A file long enough to be worth a worker of its own.\n" * 1000


def imported(tree, *arguments):
    """By the command and its workers together, as each module's `__pycache__` entry shows."""
    compiled = tree.root.parent / "compiled"
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
    done = tree.spawn(*arguments, env=environment | {"PYTHONPYCACHEPREFIX": str(compiled)})
    assert done.returncode == 1, done.stderr
    return {part for path in compiled.rglob("*.pyc") for part in (path.parent.name, path.name.split(".")[0])}


def test_neither_torch_nor_the_checked_code_is_imported(tree):
    for name in ("libcst", "click", "pickle", "head"):
        tree.write(f"{name}.py", f"{HEAD}raise SystemExit(9)\n")
    tree.write("loss.py", USES_HEAD)
    modules = imported(tree, "check")
    assert "libcst" in modules
    assert not modules & {"torch", "head", "loss", "pygls"}


def test_a_run_from_the_cache_starts_no_worker_and_imports_no_parser(tree):
    tree.write("a.py", ROOT)
    tree.write("pyproject.toml", '[tool.torchlint]\nselect = ["TL1", "log-of-softmax"]')
    cold = tree.check()
    warm = tree.spawn("check", env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"})
    modules = set(re.findall(r"^import time:.*\| +([\w.]+)$", warm.stderr, re.MULTILINE))
    assert warm.stdout == cold.stdout
    assert "torchlint.engine.cache" in modules
    assert not modules & {"libcst", "torchlint.engine.pool"}


def test_the_output_is_the_same_whatever_the_job_count(tree):
    for number, source in enumerate([ROOT, LOG, USES_HEAD, SOFTMAX, "def broken(:\n", USES_HEAD] * 2):
        tree.write(f"m{number}.py", source + PADDING * (number % 2))
    tree.write("head.py", HEAD)
    expected = tree.check("--no-cache").stdout
    assert len(tree.found()) == 12
    for jobs in ("1", "3"):
        assert tree.spawn("check", "--no-cache", "--jobs", jobs).stdout == expected


def test_a_sum_that_would_kill_the_parser_is_a_finding(tree):
    tree.write("a.py", LOG)
    tree.write("b.py", "total = " + " + ".join(["x"] * 20_000))
    tree.write("c.py", LOG)
    done = tree.spawn("check", "--output-format", "json")
    findings = json.loads(done.stdout)
    assert (done.returncode, [one["code"] for one in findings]) == (1, ["TL103", "TL001", "TL103"])
    assert "limit" in findings[1]["message"]


def test_a_console_that_cannot_show_the_source_still_gets_the_report(tree):
    tree.write("損失.py", LOG)
    tree.check()
    done = tree.spawn("check", "--output-format", "concise", env=os.environ | {"PYTHONIOENCODING": "cp1252"})
    assert (done.returncode, done.stdout.split()[0]) == (1, "\\u640d\\u5931.py:5:12:")


@posix_only
def test_a_worker_that_was_started_ahead_for_nothing_is_ended(tree):
    tree.write("a.py", LOG)
    tree.check()
    process = subprocess.Popen([*COMMAND, "check", "a.py"], start_new_session=True)
    assert process.wait(timeout=60) == 1
    with pytest.raises(ProcessLookupError):
        os.killpg(process.pid, 0)


@posix_only
def test_a_closed_pipe_ends_quietly(tree):
    tree.write("a.py", LOG)
    tree.check()
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run([*COMMAND, "check"], stdout=writer, stderr=subprocess.PIPE, timeout=60)
    os.close(writer)
    assert (done.returncode, done.stderr) == (1, b"")


@posix_only
@pytest.mark.parametrize(("closing", "status"), [("a.py >&-", 1), ("a.py 2>&-", 1), ("- <&-", 0)])
def test_a_closed_stream_changes_no_status(tree, closing, status):
    tree.write("a.py", LOG)
    done = subprocess.run(["sh", "-c", f'"$@" {closing}', "sh", *COMMAND, "check"], capture_output=True)
    assert done.returncode == status, done.stderr


@pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/full")
def test_a_full_disk_under_the_report_is_an_error(tree):
    tree.write("a.py", LOG)
    tree.check()
    with open("/dev/full", "wb") as full:  # noqa: PTH123
        done = subprocess.run([*COMMAND, "check"], stdout=full, stderr=subprocess.PIPE, timeout=60)
    assert (done.returncode, done.stderr) == (2, b"error: No space left on device\n")


@posix_only
def test_ctrl_c_ends_the_run_and_its_workers(tree):
    tree.write("a.py", SOFTMAX + PADDING * 3)
    # Reading a pipe as it starts holds the worker, at a moment that the test can know.
    os.mkfifo(tree.root / "pipe")
    hold = "import sys\nif sys.orig_argv[-1].endswith('worker.py'):\n    open('pipe').read()\n"
    env = os.environ | {"PYTHONPATH": str(tree.write("site/sitecustomize.py", hold).parent)}
    command = [*COMMAND, "check", "--fix", "--jobs", "1"]
    # A shell's background job ignores Ctrl-C, and hands that on.
    listen = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    process = subprocess.Popen(
        command, stderr=subprocess.PIPE, start_new_session=True, env=env, preexec_fn=listen
    )
    with (tree.root / "pipe").open("w"):
        os.killpg(process.pid, signal.SIGINT)
        _, errors = process.communicate(timeout=60)
        assert (process.returncode, errors) == (130, b"Interrupted.\n")
        with pytest.raises(ProcessLookupError):
            os.killpg(process.pid, 0)
    assert tree.read("a.py") == SOFTMAX + PADDING * 3


@posix_only
@pytest.mark.parametrize(("no_color", "is_coloured"), [("", True), ("1", False)])
def test_colour_on_a_terminal(tree, no_color, is_coloured):
    tree.write("a.py", LOG)
    tree.check()
    screen, terminal = os.openpty()
    environment = os.environ | {"TERM": "xterm", "NO_COLOR": no_color}
    subprocess.run([*COMMAND, "check", "-q"], stdout=terminal, env=environment, timeout=60)
    shown = os.read(screen, 10_000)
    os.close(terminal)
    os.close(screen)
    assert b"TL103" in shown
    assert (b"\x1b[" in shown) == is_coloured
