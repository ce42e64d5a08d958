import os
import subprocess

import pytest
from repositories import commit, git
from samples import HEAD, LOG, SAFE_HEAD, SOFTMAX, USES_HEAD


def fill(tree, names):
    for name in names.split():
        tree.write(name, LOG)


def warnings(tree, *arguments):
    lines = tree.check(*arguments).stderr.splitlines()
    return [line.removeprefix("warning: ") for line in lines if line.startswith("warning: ")]


def test_environments_and_tool_folders_are_skipped(tree):
    fill(tree, "a.py b.pyw c.txt .venv/a.py env/a.py conda/a.py .git/a.py x/.ipynb_checkpoints/a.py")
    tree.write("env/pyvenv.cfg", "")
    tree.write("conda/conda-meta/history", "")
    assert tree.files() == ["a.py", "b.pyw"]
    assert warnings(tree) == []
    assert tree.files(".venv", "env") == [".venv/a.py", "env/a.py"]


def test_it_ignores_what_git_ignores(tree):
    subprocess.run(["git", "init", "-q"], check=True)
    fill(tree, "a.py gen_a.py gen_kept.py top.py local.py out/a.py out/kept.py")
    fill(tree, "src/top.py src/gen_a.py src/gen_b.py src/out/a.py src/deep/er/a.py src/deep/b.py")
    tree.write(".gitignore", "\ufeffgen_*\r\n!gen_kept.py\r\n/top.py\nout/\n!out/kept.py\n[\n\\\nsrc/**/er\n")
    tree.write("src/.gitignore", "!gen_b.py\n")
    tree.write(".git/info/exclude", "local.py\n")
    listed = subprocess.check_output(
        ["git", "ls-files", "-o", "--exclude-standard", "*.py"], text=True
    ).split()
    assert tree.files() == listed == ["a.py", "gen_kept.py", "src/deep/b.py", "src/gen_b.py", "src/top.py"]
    assert tree.files("src") == listed[2:]
    assert tree.files("out", "top.py") == ["out/a.py", "out/kept.py", "top.py"]
    assert len(tree.files("--no-respect-gitignore")) == 13


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ("", "a.py dist/a.py src/a.py"),
        ("--exclude src", "a.py dist/a.py old/a.py"),
        ("--extend-exclude ./a.py,dist/", "src/a.py"),
        ("--extend-exclude {src,dist}/*.py", "a.py"),
        ("old/a.py", "old/a.py"),
        ("old/a.py a.py --force-exclude", "a.py"),
        ("old --force-exclude", ""),
    ],
)
def test_exclusion(tree, flags, expected):
    tree.write("torchlint.toml", 'exclude = ["old"]')
    fill(tree, "a.py dist/a.py old/a.py src/a.py src/old/a.py")
    tree.write("dist/__init__.py", "")
    assert tree.files(*flags.split()) == expected.split()


def test_the_folders_above_the_project_are_no_reason_to_exclude(tree, monkeypatch):
    fill(tree, "venv/[draft]/a.py venv/[draft]/src/old.py")
    tree.write("venv/[draft]/torchlint.toml", 'extend-exclude = ["src/old.py"]')
    monkeypatch.chdir("venv/[draft]")
    assert tree.files("--force-exclude", "a.py", "src/old.py") == ["a.py"]


def test_broken_settings_in_an_excluded_folder_are_not_read(tree):
    tree.write("torchlint.toml", 'exclude = ["old"]')
    tree.write("old/torchlint.toml", "broken")
    fill(tree, "a.py old/a.py")
    assert tree.files() == tree.files("--force-exclude", "a.py", "old/a.py") == ["a.py"]


@pytest.mark.skipif(os.name != "posix", reason="needs symlinks and named pipes")
def test_loops_dangling_links_and_pipes_are_passed_over(tree):
    fill(tree, "src/a.py folder.py/a.py")
    (tree.root / "src/up").symlink_to("..")
    (tree.root / "self.py").symlink_to("self.py")
    (tree.root / ".#a.py").symlink_to("user@host.1")
    (tree.root / "link.py").symlink_to("src/a.py")
    os.mkfifo("pipe.py")
    assert tree.files() == ["folder.py/a.py", "link.py", "src/a.py"]
    assert warnings(tree) == ["skipped pipe.py, self.py: a broken link, or no regular file"]


@pytest.mark.skipif(os.name != "posix", reason="needs symlinks")
def test_a_linked_folder_of_source_is_named(tree):
    fill(tree, "a.py ../library/deep/a.py ../data/a.txt ../env/a.py ../env/pyvenv.cfg")
    for name in ("library", "data", "env"):
        (tree.root / name).symlink_to(f"../{name}")
    assert warnings(tree) == ["skipped library: a link to a folder, which is followed only if you name it"]
    assert tree.files(".", "library") == ["a.py", "library/deep/a.py"]
    assert warnings(tree, ".", "library") == warnings(tree, "--extend-exclude=library") == []


def test_a_file_that_can_be_listed_and_not_looked_at_is_not_passed_over(tree, monkeypatch):
    fill(tree, "a.py")
    monkeypatch.setattr(os.path, "isfile", lambda path: False)
    assert tree.files() == ["a.py"]


def test_a_folder_that_cannot_be_listed_is_reported(tree, monkeypatch):
    scandir = os.scandir

    def guarded(folder):
        # Permissions would not stop a test that runs as root.
        if str(folder).endswith("private"):
            raise PermissionError(13, "Permission denied")
        return scandir(folder)

    fill(tree, "private/a.py z.py")
    monkeypatch.setattr(os, "scandir", guarded)
    assert tree.found() == ["private:1:1 TL001", "z.py:5:12 TL103"]


@pytest.mark.parametrize("name", ["dist", "venv", "outputs", "build/lib"])
def test_what_git_tracks_is_source_whatever_its_folder_is_called(tree, name):
    commit(tree, {f"pkg/{name}/deep/a.py": LOG, f"{name}/node_modules/a.py": LOG})
    fill(tree, f"pkg/{name}/deep/copy.py new/{name}/a.py")
    tree.write(f"new/{name}/__init__.py", "")
    assert tree.files() == [f"new/{name}/a.py", f"pkg/{name}/deep/a.py"]
    assert tree.files("--force-exclude", f"pkg/{name}/deep/a.py") == [f"pkg/{name}/deep/a.py"]
    assert [line.partition(":")[0] for line in warnings(tree)] == [f"skipped pkg/{name}/deep/copy.py"]


@pytest.mark.parametrize(
    ("folder", "inside"),
    [
        ("wandb", "run-20240101_120000-abc123/files/code"),
        ("outputs", "2024-01-01/12-00-00"),
        ("build/lib", "."),
        ("logs/baseline", "code"),
        ("exp/search-EXP-20240101-120000", "scripts"),
        ("exp/2024-01-01/12-00-00", "."),
    ],
)
def test_a_saved_copy_is_neither_fixed_nor_a_caller(tree, folder, inside):
    floored = "import torch\n\ndef _floored(x, eps):\n    return torch.log(torch.relu(x) + eps)\n"
    caller = "from floor import _floored\n\ndef loss(x):\n    return _floored(x, %s)\n"
    commit(tree, {"floor.py": floored, "train.py": caller % "1e-6"})
    tree.write(f"{folder}/{inside}/train.py", caller % "0")
    copy = tree.write(f"{folder}/{inside}/scores.py", SOFTMAX)
    assert tree.files("--fix") == tree.files("floor.py") == []
    assert copy.read_text() == SOFTMAX
    assert warnings(tree) == [
        f"skipped {folder}: taken for what a run or a build left, and not tracked by git"
    ]
    assert tree.files(folder) == [copy.relative_to(tree.root).as_posix()]
    git(tree.root, "add", "--all")
    assert "floor.py" in tree.files()


def test_a_run_that_is_named_is_judged_with_its_own_files(tree):
    commit(tree, {"a.py": SAFE_HEAD})
    tree.write("wandb/run-20240101_120000-a/head.py", HEAD)
    tree.write("wandb/run-20240101_120000-a/loss.py", USES_HEAD)
    assert tree.found("wandb") == ["wandb/run-20240101_120000-a/loss.py:6:12 TL202"]


def test_only_leftovers_that_hold_python_are_named_and_not_all_of_many(tree):
    fill(tree, "runs/train.py outputs/a.png " + " ".join(f"runs/{number}/a.py" for number in range(7)))
    assert tree.files() == ["runs/train.py"]
    [warning] = warnings(tree)
    assert warning.startswith("skipped runs/0, runs/1, runs/2, runs/3, runs/4 and 2 more: ")


def test_it_says_when_git_cannot_tell_which_ignored_files_it_tracks(tree, monkeypatch):
    commit(tree, {"data/a.py": LOG})
    tree.write(".gitignore", "data/")
    assert (tree.files(), warnings(tree)) == (["data/a.py"], [])
    monkeypatch.setenv("PATH", str(tree.root))
    [warning] = warnings(tree)
    assert warning.startswith("skipped .gitignore: all that this matches") and "git cannot be run" in warning
