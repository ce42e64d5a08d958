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

    root: Path
    paths: set[Path] = field(default_factory=set)
    """All that it holds."""
    changed: dict[Path, bytes] = field(default_factory=dict)
    """What it holds in each file that the analysis reads, if that has since been edited or removed."""


def merge_bases(ref: str, paths: Sequence[Path]) -> list[Base]:
    """Of `ref` and the commit to come, in the repository that holds the paths. Raises UserError."""
    holders = (folder for folder in (paths[0], *paths[0].parents) if os.path.lexists(folder / ".git"))
    root = next((folder for folder in holders if all(path.is_relative_to(folder) for path in paths)), None)
    if not root:
        raise UserError("`--since` needs all the paths to be in one git repository")
    try:
        bases = {commit: Base(root) for commit in _fork_points(root, ref)}
        for commit, base in bases.items():
            _read(root, commit, base)
    except GitFailed as error:
        raise UserError(f"`--since {ref}`: {error}") from None
    return list(bases.values()) or [Base(root)]


def _fork_points(root: Path, ref: str) -> list[str]:
    """One, except for HEAD: a first commit has no parent, and a merge has several."""

    def answer(*question: str, or_else: str) -> str:
        try:
            return git(root, *question).decode().strip()
        except GitFailed as error:
            if str(error):
                raise
            if git(root, "rev-parse", "--is-shallow-repository").strip() == b"true":
                or_else += " in this shallow clone; fetch the history of both, as `fetch-depth: 0` does in CI"
            raise GitFailed(or_else) from None

    parents = _parents(root)
    if ref in ("HEAD", "@"):
        return parents
    unknown = "there is no such branch, tag or commit"
    if ref.startswith(("-", "^")):  # Git would read an option, or a negation.
        raise GitFailed(unknown)
    other = answer("rev-parse", "--verify", "--quiet", ref, or_else=unknown)
    if not parents:
        raise GitFailed("the branch has no commit yet")
    # Given more than two commits, git compares the first with a merge of the others.
    return [answer("merge-base", other, *parents, or_else="it shares no commit with HEAD")]


def _parents(root: Path) -> list[str]:
    """Of the commit to come. Only the file lists all that an unfinished merge takes in."""
    merging = root / os.fsdecode(git(root, "rev-parse", "--git-path", "MERGE_HEAD").rstrip(b"\r\n"))
    head = git(root, "rev-list", "--max-count=1", "--ignore-missing", "HEAD", "--")
    return (head + (merging.read_bytes() if merging.is_file() else b"")).decode().split()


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
