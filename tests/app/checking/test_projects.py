"""Which files a file is judged among."""

import os

import pytest
from samples import HEAD, USES_HEAD

from torchlint.app.checking.projects import Disk, Projects
from torchlint.app.settings.resolving import Resolver

FOUND = ["TL202"]


def members(tree, name, *, cwd="", isolated=False):
    path, resolver = tree.root / name, Resolver(tree.root / cwd, only=() if isolated else None)
    [(snapshot, _)] = Projects(resolver, Disk()).snapshots([path], {path: ""})
    return sorted(one.relative_to(tree.root).as_posix() for one in snapshot.texts)


def write(tree, *names):
    for name in names:
        tree.write(name, "")


@pytest.mark.parametrize("mark", [".git", "torchlint.toml"])
def test_it_is_the_nearest_marked_folder_wherever_the_command_runs(tree, mark):
    write(tree, "out.py", f"p/{mark}", "p/a/x.py", "p/b/y.py")
    for cwd in ("", "p", "p/a", "elsewhere"):
        assert members(tree, "p/a/x.py", cwd=cwd) == ["p/a/x.py", "p/b/y.py"]


def test_isolated_ignores_a_settings_file(tree):
    write(tree, "out.py", "p/torchlint.toml", "p/x.py")
    assert members(tree, "p/x.py", isolated=True) == ["out.py", "p/x.py"]


def test_the_working_folder_is_widened_to_its_package(tree):
    write(tree, "out.py", "p/__init__.py", "p/a/__init__.py")
    assert members(tree, "p/a/__init__.py", cwd="p/a") == ["p/__init__.py", "p/a/__init__.py"]


def test_outside_the_working_folder_it_is_the_folders_that_hold_python(tree):
    write(tree, "other/z.py", "p/train.py", "p/a/x.py", "q/setup.cfg", "q/src/r/x.py", "q/tools/y.py")
    assert members(tree, "p/a/x.py", cwd="other") == ["p/a/x.py", "p/train.py"]
    assert members(tree, "q/tools/y.py", cwd="other") == ["q/setup.cfg", "q/src/r/x.py", "q/tools/y.py"]


def test_the_home_folder_is_no_project(tree, monkeypatch):
    monkeypatch.setenv("USERPROFILE" if os.name == "nt" else "HOME", str(tree.root))
    write(tree, ".git", "torchlint.toml", "x.py", "p/__init__.py", "work/a.py", "work/b/c.py")
    assert members(tree, "x.py") == ["p/__init__.py", "x.py"]
    assert members(tree, "work/a.py") == ["work/a.py", "work/b/c.py"]


def test_an_installed_package_is_a_project(tree):
    names = ["venv/site-packages/p/__init__.py", "venv/site-packages/p/a/x.py"]
    write(tree, ".git", "main.py", "venv/site-packages/q/__init__.py", *names)
    assert members(tree, names[1]) == names


def test_an_ignored_file_sees_the_project_and_is_not_seen_even_when_named(tree):
    tree.write(".gitignore", "old/\nhead.py\n")
    tree.write("head.py", HEAD)
    tree.write("loss.py", USES_HEAD)
    write(tree, "old/a.py", "old/b/c.py")
    assert members(tree, "old/b/c.py") == ["loss.py", "old/a.py", "old/b/c.py"]
    assert members(tree, "head.py") == ["head.py", "loss.py"]
    assert tree.found("loss.py", "head.py") == tree.found("loss.py") == tree.found()


def test_standard_input_is_judged_in_the_project(tree):
    tree.write("head.py", HEAD)
    for flags in (["-"], ["--stdin-filename", "new/loss.py"]):
        assert [one["code"] for one in tree.findings(*flags, stdin=USES_HEAD)] == FOUND


def test_faults_in_files_that_were_not_asked_for_are_no_error(tree):
    tree.write("head.py", HEAD)
    tree.write("loss.py", USES_HEAD)
    for name, content in {"a.py": "def (", "b.py": b"\xff", "c.ipynb": "{", "d/torchlint.toml": "["}.items():
        tree.write(name, content)
    assert [one["code"] for one in tree.findings("loss.py")] == FOUND
