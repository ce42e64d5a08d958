"""The steps of action.yml, run as a runner would on the checkout of a pull request.

Installing is slow, so unless TEST_ACTION_INSTALL is set a script stands in for `setup-python`'s interpreter,
and its environments hold this one's torchlint.
"""

import os
import re
import shlex
import shutil
import subprocess
import sys
import sysconfig
from collections import defaultdict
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


def interpreter(folder):
    """Like the real one, it and its environments start only if they can find its shared library."""
    if os.environ.get("TEST_ACTION_INSTALL"):
        return sys.executable
    torchlint = shutil.which("torchlint", path=sysconfig.get_path("scripts"))
    python = folder / "bin/python"
    python.parent.mkdir(parents=True, exist_ok=True)
    python.write_text(f"""#!/bin/sh
        [ "${{LD_LIBRARY_PATH%%:*}}" = {shlex.quote(str(folder / "lib"))} ] || exit 127
        [ "$1" != check ] || exec {shlex.quote(torchlint)} "$@"
        [ "$3" != venv ] || {{ mkdir -p "$4/bin"; cp "$0" "$4/bin/python"; cp "$0" "$4/bin/torchlint"; }}
    """)
    python.chmod(0o755)
    return str(python)


def run_action(workspace, base_ref, event=(), env=ENVIRONMENT, **inputs):
    """The last step that ran, and the job's summary."""
    temporary = workspace.parent / "runner temp"
    temporary.mkdir(exist_ok=True)
    summary, outputs = temporary / "summary", temporary / "outputs"
    context = defaultdict(str, event)
    context |= {
        "github.base_ref": base_ref,
        "steps.python.outputs.python-path": interpreter(temporary / "x64"),
    }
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
        outputs.write_text("")
        summary.write_text("")
        done = subprocess.run(
            [step["shell"], "--noprofile", "--norc", "-eo", "pipefail", "-c", step["run"]],
            cwd=workspace / evaluated(step.get("working-directory", "."), context),
            env=env | runner | {name: evaluated(text, context) for name, text in step["env"].items()},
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


@pytest.mark.parametrize("variable", ["GIT_CONFIG_GLOBAL", "XDG_CONFIG_HOME"])
def test_a_checkout_of_another_user_is_read_and_the_jobs_git_settings_hold(tree, workspace, variable):
    settings = tree.write(
        "../settings/git/config", f'[url "{tree.root.as_uri()}"]\ninsteadOf = file:///gone\n'
    )
    git(workspace, "remote", "set-url", "origin", "file:///gone")
    env = {name: value for name, value in ENVIRONMENT.items() if name != "GIT_CONFIG_GLOBAL"} | {
        "GIT_TEST_ASSUME_DIFFERENT_OWNER": "1",
        "HOME": str(tree.root.parent),
        variable: str(settings if variable == "GIT_CONFIG_GLOBAL" else settings.parents[1]),
    }
    done, _ = run_action(workspace, "main", env=env)
    assert [name for _, name in annotated(done)] == ["loss.py", "z.py", "a.py"], done.stderr
    assert (
        "dubious"
        in subprocess.run(["git", "log"], cwd=workspace, env=env, capture_output=True, text=True).stderr
    )


def test_a_merge_queue_fails_only_for_what_its_group_brings(tree, workspace):
    event = {"github.event.merge_group.base_sha": git(tree.root, "rev-parse", "main")}
    done, _ = run_action(workspace, "", event)
    assert [name for _, name in annotated(done)] == ["loss.py", "z.py", "a.py"], done.stderr


def test_pull_request_target_fails_unless_the_pull_request_is_checked_out(tree, workspace):
    event = {
        "github.event_name": "pull_request_target",
        "github.event.pull_request.head.sha": git(tree.root, "rev-parse", "topic"),
    }
    done, _ = run_action(workspace, "main", event)
    assert [name for _, name in annotated(done)] == ["loss.py", "z.py", "a.py"], done.stderr
    git(workspace, "switch", "--detach", "origin/main")
    done, _ = run_action(workspace, "main", event)
    assert done.returncode == 2
    assert done.stdout.startswith("::error title=torchlint::The checkout does not hold the pull request")


def test_no_expression_is_pasted_into_a_script():
    assert [step["id"] for step in ACTION["runs"]["steps"] if "${{" in step.get("run", "")] == []
