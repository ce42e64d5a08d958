"""The files as they were where a change began, read from git's objects and not checked out."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from io import BytesIO
from pathlib import Path

from torchlint.app.checking.discovery import SUFFIXES
from torchlint.model.errors import UserError
from torchlint.program.snapshots import CONFIGURATION, LARGEST_CONFIGURATION, METADATA, is_configuration
from torchlint.source.git import GitFailed, git, records

_FILE_MODES = ("100644", "100755")
_SUBMODULE_MODE = "160000"


@dataclass
class Base:
    """One commit, as it differs from the work tree."""

    paths: set[Path] = field(default_factory=set)
    """All that it holds."""
    changed: dict[Path, bytes] = field(default_factory=dict)
    """What it holds in each file that the analysis reads, if that has since been edited or removed."""


def merge_base(ref: str, paths: Sequence[Path]) -> Base:
    """Of `ref` and HEAD, in the repository that holds the paths. Raises UserError."""
    holders = (folder for folder in (paths[0], *paths[0].parents) if os.path.lexists(folder / ".git"))
    root = next((folder for folder in holders if all(path.is_relative_to(folder) for path in paths)), None)
    if not root:
        raise UserError("`--since` needs all the paths to be in one git repository")
    base = Base()
    try:
        _read(root, _fork_point(root, ref), base)
    except GitFailed as error:
        raise UserError(f"`--since {ref}`: {error}") from None
    return base


def _fork_point(root: Path, ref: str) -> str:
    def answer(*question: str, or_else: str) -> str:
        try:
            return git(root, *question).decode().strip()
        except GitFailed as error:
            if str(error):
                raise
            if git(root, "rev-parse", "--is-shallow-repository").strip() == b"true":
                or_else += " in this shallow clone; fetch the history of both, as `fetch-depth: 0` does in CI"
            raise GitFailed(or_else) from None

    def resolved(name: str, or_else: str) -> str:
        if name.startswith(("-", "^")):  # Git would read an option, or a negation.
            raise GitFailed(or_else)
        return answer("rev-parse", "--verify", "--quiet", name, or_else=or_else)

    head = resolved("HEAD", "the branch has no commit yet")
    other = resolved(ref, "there is no such branch, tag or commit")
    return answer("merge-base", other, head, or_else="it shares no commit with HEAD")


def _read(root: Path, commit: str, base: Base) -> None:
    # Unlike `git diff`, this never refreshes the index. So it also names files that were only touched.
    difference = ("diff-index", "-z", "--name-only", "--ignore-submodules", commit, "--")
    suspects = set(records(git(root, *difference)))
    blobs: dict[Path, str] = {}
    for record in records(git(root, "ls-tree", "-r", "-z", commit)):
        details, _, name = record.partition("\t")
        mode, _, key = details.split()
        path = root / name
        if mode == _SUBMODULE_MODE:
            # If it lacks the commit, all that it holds is new.
            with suppress(GitFailed):
                if os.path.lexists(path / ".git"):
                    _read(path, key, base)
        elif name not in suspects:
            base.paths.add(path)
        elif mode in _FILE_MODES and _is_read(path):
            blobs[path] = key
    for path, data in zip(blobs, _contents(root, list(blobs.values())), strict=True):
        if not is_configuration(path) or len(data) <= LARGEST_CONFIGURATION:
            base.paths.add(path)
            if not _still_holds(path, data):
                base.changed[path] = data


def _is_read(path: Path) -> bool:
    return path.name.lower().endswith(SUFFIXES) or path.name.endswith(CONFIGURATION) or path.name in METADATA


def _contents(root: Path, keys: Sequence[str]) -> Iterator[bytes]:
    stream = BytesIO(git(root, "cat-file", "--batch", given="".join(f"{key}\n" for key in keys).encode()))
    for key in keys:
        match stream.readline().split():
            case [_, b"blob", size]:
                yield stream.read(int(size) + 1)[:-1]
            case _:
                raise GitFailed(f"the repository lacks the object {key}")


def _still_holds(path: Path, data: bytes) -> bool:
    """Line ends aside, which git may have changed on the way out."""
    try:
        return path.is_file() and path.read_bytes().splitlines() == data.splitlines()
    except OSError:
        return False
