import os
import subprocess

import pytest
from samples import LOG


def fill(tree, names):
    for name in names.split():
        tree.write(name, LOG)


def test_environments_and_tool_folders_are_skipped(tree):
    fill(tree, "a.py b.pyw c.txt .venv/a.py env/a.py conda/a.py .git/a.py x/.ipynb_checkpoints/a.py")
    tree.write("env/pyvenv.cfg", "")
    tree.write("conda/conda-meta/history", "")
    assert tree.files() == ["a.py", "b.pyw"]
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
