"""Asking git about a repository. Nothing here writes to one."""

import os
from pathlib import Path

# `check` runs nothing of the user's, and a repository's settings can name a monitor for git to run.
_COMMAND = ("git", "-c", "core.fsmonitor=")
_SET_FOR_HOOKS = ("GIT_DIR", "GIT_INDEX_FILE", "GIT_WORK_TREE")


class GitFailed(Exception):
    """The message is git's own, and is empty where git only answers no."""


def git(root: Path, *arguments: str, given: bytes = b"") -> bytes:
    import subprocess

    env = {name: value for name, value in os.environ.items() if name not in _SET_FOR_HOOKS}
    try:
        done = subprocess.run([*_COMMAND, *arguments], cwd=root, env=env, input=given, capture_output=True)
    except OSError as error:
        raise GitFailed(f"git cannot be run: {error.strerror}") from None
    if done.returncode:
        raise GitFailed(" ".join(done.stderr.decode(errors="replace").split()))
    return done.stdout


def records(listing: bytes) -> list[str]:
    """Of a command that was given `-z`."""
    return [os.fsdecode(record) for record in listing.split(b"\0")[:-1]]
