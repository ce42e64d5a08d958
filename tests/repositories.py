"""Scratch git repositories."""

import os
import subprocess

ENVIRONMENT = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")} | {
    "GIT_CONFIG_GLOBAL": os.devnull
}
_SETTINGS = (
    *("user.name=test", "user.email=test@example.com"),
    *("init.defaultBranch=main", "protocol.file.allow=always", "maintenance.auto=false"),
)


def git(folder, *arguments):
    command = ["git", *(word for setting in _SETTINGS for word in ("-c", setting)), *map(str, arguments)]
    done = subprocess.run(command, cwd=folder, env=ENVIRONMENT, capture_output=True, text=True, timeout=60)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def commit(tree, files):
    """A file that is given as None is removed."""
    edit(tree, files)
    if not (tree.root / ".git").exists():
        git(tree.root, "init")
    git(tree.root, "add", "--all")
    git(tree.root, "commit", "--allow-empty", "-m", "Edit")


def edit(tree, files):
    for name, text in files.items():
        if text is None:
            (tree.root / name).unlink()
        else:
            tree.write(name, text)
