"""The published hooks under the real pre-commit, with this environment's torchlint: building one is slow."""

import json
import os
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest
from pre_commit.clientlib import load_manifest
from samples import CLEAN, SOFTMAX, SOFTMAX_FIXED, notebook

HOOKS = {hook["id"]: hook for hook in load_manifest(Path(__file__).parents[3] / ".pre-commit-hooks.yaml")}


@pytest.fixture
def commit(tree):
    environment = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")} | {
        "PATH": os.pathsep.join([sysconfig.get_path("scripts"), os.environ["PATH"]]),
        "PRE_COMMIT_HOME": str(tree.root.parent / "pre-commit"),
        "GIT_CONFIG_GLOBAL": os.devnull,
    }

    def run(*command):
        return subprocess.run(command, env=environment, capture_output=True, text=True, timeout=120)

    def commit(hook):
        local = {"repo": "local", "hooks": [HOOKS[hook] | {"language": "system"}]}
        tree.write(".pre-commit-config.yaml", json.dumps({"repos": [local]}))
        run("git", "add", "--all")
        return run("git", "-c", "user.name=test", "-c", "user.email=test@example.com", "commit", "-m", "Test")

    run("git", "init")
    run(sys.executable, "-m", "pre_commit", "install")
    return commit


def test_a_bad_commit_is_refused_and_an_excluded_file_is_let_through(tree, commit):
    tree.write("pyproject.toml", '[tool.torchlint]\nextend-exclude = ["old"]')
    tree.write("old/a.py", SOFTMAX)
    tree.write("b.py", SOFTMAX)
    tree.write("c.ipynb", notebook(SOFTMAX))
    refused = commit("torchlint")
    assert refused.returncode == 1
    assert [word for word in refused.stderr.split() if word.endswith(":12")] == ["b.py:5:12", "1:5:12"]

    tree.write("b.py", CLEAN)
    tree.write("c.ipynb", notebook(CLEAN))
    assert commit("torchlint").returncode == 0


def test_the_fix_hook_rewrites_the_file_and_the_next_commit_passes(tree, commit):
    tree.write("a.py", SOFTMAX)
    assert "files were modified by this hook" in commit("torchlint-fix").stderr
    assert tree.read("a.py") == SOFTMAX_FIXED
    assert commit("torchlint-fix").returncode == 0
