"""The steps of action.yml, run as a runner would on the checkout of a pull request.

This Python stands in for the one that `setup-python` gives. Installing is slow, so this environment's
torchlint is used unless TEST_ACTION_INSTALL is set.
"""

import os
import re
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest
import yaml
from repositories import ENVIRONMENT, commit, git
from samples import HEAD, LOG, ROOT, SAFE_HEAD, SOFTMAX, USES_HEAD

REPOSITORY = Path(__file__).parents[1]
ACTION = yaml.safe_load((REPOSITORY / "action.yml").read_text())

pytestmark = pytest.mark.skipif(os.name != "posix", reason="needs bash")


def evaluated(text, context):
    """Of GitHub's expressions, only what action.yml uses."""

    def value(match):
        python = re.sub(r"\b\w+(\.[\w-]+)+", r"context['\g<0>']", match[1])
        python = python.replace("&&", "and").replace("||", "or")
        return eval(python, {"context": context, "format": str.format})

    return re.sub(r"\$\{\{ (.*?) \}\}", value, text)


def run_action(workspace, base_ref, **inputs):
    """The last step that ran, and the job's summary."""
    temporary = workspace.parent / "runner temp"
    temporary.mkdir(exist_ok=True)
    summary, outputs = temporary / "summary", temporary / "outputs"
    context = {"github.base_ref": base_ref, "steps.python.outputs.python-path": sys.executable}
    for name, declared in ACTION["inputs"].items():
        context[f"inputs.{name}"] = inputs.get(name, evaluated(declared["default"], context))
    runner = {
        "GITHUB_ACTION_PATH": REPOSITORY,
        "GITHUB_BASE_REF": base_ref,
        "GITHUB_OUTPUT": outputs,
        "GITHUB_STEP_SUMMARY": summary,
        "RUNNER_TEMP": temporary,
        "PYTHONPATH": workspace,
    }
    for step in (step for step in ACTION["runs"]["steps"] if "run" in step):
        if step["id"] == "install" and not os.environ.get("TEST_ACTION_INSTALL"):
            context["steps.install.outputs.torchlint"] = shutil.which(
                "torchlint", path=sysconfig.get_path("scripts")
            )
            continue
        outputs.write_text("")
        summary.write_text("")
        done = subprocess.run(
            [step["shell"], "--noprofile", "--norc", "-eo", "pipefail", "-c", step["run"]],
            cwd=workspace / evaluated(step.get("working-directory", "."), context),
            env=ENVIRONMENT | runner | {name: evaluated(text, context) for name, text in step["env"].items()},
            capture_output=True,
            text=True,
            timeout=600,
        )
        if done.returncode:
            break
        for name, _, text in (line.partition("=") for line in outputs.read_text().splitlines()):
            context[f"steps.{step['id']}.outputs.{name}"] = text
    return done, summary.read_text("utf-8")


def annotated(done):
    return re.findall(r"^::(\w+) .*?file=(.*?),line", done.stdout, re.MULTILINE)


@pytest.fixture
def workspace(tree):
    """The merge of a pull request into a branch that has moved on, fetched to a depth of 1."""
    shadows = dict.fromkeys(("click.py", "pip.py", "venv.py"), "raise SystemExit(9)\n")
    old = {"head.py": SAFE_HEAD, "loss.py": USES_HEAD, "old $(name).py": LOG, "torchlint.toml": "fix = true"}
    commit(tree, old | shadows)
    git(tree.root, "branch", "topic")
    commit(tree, {"theirs.py": SOFTMAX})
    git(tree.root, "switch", "topic")
    commit(tree, {"head.py": HEAD, "a.py": LOG, "z.py": ROOT})
    git(tree.root, "switch", "--detach", "main")
    git(tree.root, "merge", "--no-edit", "topic")
    git(tree.root, "update-ref", "refs/pull/1/merge", "HEAD")
    folder = tree.root.parent / "workspace"
    git(tree.root, "init", folder)
    git(folder, "remote", "add", "origin", tree.root.as_uri())
    git(folder, "fetch", "--depth=1", "origin", "+refs/pull/1/merge:refs/remotes/pull/1/merge")
    git(folder, "switch", "--detach", "pull/1/merge")
    return folder


def test_a_pull_request_fails_for_its_own_findings(workspace):
    done, summary = run_action(workspace, "main")
    assert done.returncode == 1, done.stderr
    assert [name for _, name in annotated(done)] == ["loss.py", "z.py", "a.py"]
    assert "3 findings in 9 files. The merge base with origin/main had 2 more." in summary
    assert git(workspace, "status", "--porcelain", "--ignored") == ""


def test_a_push_is_checked_whole_and_inputs_are_data(workspace):
    inputs = {"paths": "old $(name).py\n\nz.py\n", "args": "--exit-zero\n--extend-exclude *"}
    done, _ = run_action(workspace, "", **inputs)
    assert (done.returncode, annotated(done)) == (0, [("error", "z.py"), ("warning", "old $(name).py")])
    done, _ = run_action(workspace, "main", since='main"; echo $(touch made) "')
    assert done.returncode == 2
    assert '`--since main"; echo $(touch made) "`: there is no such' in done.stderr
    assert not (workspace / "made").exists()


def test_no_expression_is_pasted_into_a_script():
    assert [step["id"] for step in ACTION["runs"]["steps"] if "${{" in step.get("run", "")] == []
