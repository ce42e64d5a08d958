"""What git ignores."""

from __future__ import annotations

import os
import re
from bisect import bisect_left
from codecs import BOM_UTF8
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from torchlint.source.git import GitFailed, git, records
from torchlint.source.wildmatch import translate

_UP_TO_TRAILING_SPACES = re.compile(rb"(?: *(?:\\.?|[^ ]))*")


class _Pattern(NamedTuple):
    regex: re.Pattern[bytes]
    is_negated: bool
    is_for_folders: bool


class _File(NamedTuple):
    folder: Path
    """Where its patterns start from."""
    last_first: list[_Pattern]

    def verdict(self, path: Path, is_folder: bool) -> bool | None:
        relative = os.fsencode("/".join(path.parts[len(self.folder.parts) :]))
        for regex, is_negated, is_for_folders in self.last_first:
            if (is_folder or not is_for_folders) and regex.fullmatch(relative):
                return not is_negated
        return None


@dataclass
class Repository:
    root: Path
    failure: str | None = None
    """Why git, once it was asked, could not say what it tracks."""

    def tracks(self, path: Path) -> bool:
        """The file, or anything in the folder."""
        start = f"{path.relative_to(self.root).as_posix()}/"
        at = bisect_left(self._tracked, start)
        return at < len(self._tracked) and self._tracked[at].startswith(start)

    @cached_property
    def _tracked(self) -> list[str]:
        try:
            return sorted(f"{name}/" for name in records(git(self.root, "ls-files", "-z")))
        except GitFailed as error:
            self.failure = str(error) if os.path.lexists(_git_folder(self.root) / "HEAD") else None
            return []


@dataclass(frozen=True)
class GitIgnore:
    """The rules for the entries of one folder."""

    innermost_first: tuple[_File, ...] = ()
    repository: Repository | None = None
    is_ignored: bool = False
    """Whether the folder itself is, so that no pattern can bring back what it holds."""

    @classmethod
    def above(cls, folder: Path) -> GitIgnore:
        """The user has named `folder`, so a file that ignores it, or a folder above it, is left out."""
        ignore = cls()
        for parent, child in reversed(list(zip(folder.parents, (folder, *folder.parents), strict=False))):
            ignore = ignore.entering(parent)
            if ignore._matches(child, is_folder=True):
                kept = (file for file in ignore.innermost_first if not file.verdict(child, is_folder=True))
                ignore = replace(ignore, innermost_first=tuple(kept))
        return ignore

    def entering(self, folder: Path) -> GitIgnore:
        path = folder / ".gitignore"
        own = () if os.path.islink(path) else _read(path, folder)  # noqa: PTH114
        if os.path.lexists(folder / ".git"):
            return GitIgnore((*own, *_read(_git_folder(folder) / "info/exclude", folder)), Repository(folder))
        return GitIgnore(
            (*own, *self.innermost_first), self.repository, self._matches(folder, is_folder=True)
        )

    def ignores(self, path: Path, *, is_folder: bool) -> bool:
        return self._matches(path, is_folder) and not self.tracks(path)

    def tracks(self, path: Path) -> bool:
        return bool(self.repository and self.repository.tracks(path))

    def _matches(self, path: Path, is_folder: bool) -> bool:
        verdicts = (file.verdict(path, is_folder) for file in self.innermost_first)
        return self.is_ignored or next((verdict for verdict in verdicts if verdict is not None), False)


def _git_folder(root: Path) -> Path:
    """In a submodule or a worktree, `.git` is a file that names it. Worktrees share one."""
    own = root / (_first_line(root / ".git").removeprefix("gitdir: ") or ".git")
    return own / _first_line(own / "commondir")


def _first_line(path: Path) -> str:
    return os.fsdecode(re.split(rb"[\r\n\0]", _content(path))[0])


def _content(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError:
        return b""


def _read(path: Path, folder: Path) -> tuple[_File, ...]:
    lines = re.split(rb"\r?(?:\n|\Z)", _content(path).removeprefix(BOM_UTF8))
    patterns = [_pattern(line) for line in reversed(lines) if line and not line.startswith(b"#")]
    return (_File(folder, patterns),) if patterns else ()


def _pattern(line: bytes) -> _Pattern:
    line = _UP_TO_TRAILING_SPACES.findall(line)[0]
    glob = line.removeprefix(b"!").removesuffix(b"/")
    regex = translate(glob.removeprefix(b"/") if b"/" in glob else b"**/" + glob)
    return _Pattern(re.compile(regex, re.DOTALL), line.startswith(b"!"), line.endswith(b"/"))
