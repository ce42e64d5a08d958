"""Which files make up the project that a file is judged in. The command line has no say in it."""

import json
import os
import time
from collections.abc import Iterable, Iterator, Mapping
from functools import cache
from itertools import takewhile
from pathlib import Path

from torchlint.app.checking.discovery import SUFFIXES, project_files
from torchlint.app.settings.resolving import Resolver
from torchlint.program.snapshots import METADATA, Snapshot, is_code, is_configuration
from torchlint.source.loading import load_document

_SITES = ("site-packages", "dist-packages")
_NANOSECONDS_OF_DOUBT = 2_000_000_000
"""A file this fresh may be written again without a new time stamp."""


def text_of(path: Path, data: bytes) -> str:
    if is_configuration(path):
        return data.decode(json.detect_encoding(data), errors="replace")  # YAML's encodings are JSON's.
    return load_document(path, data).text


class Disk:
    """The text of files, each read again only once it has changed."""

    def __init__(self) -> None:
        self._read: dict[Path, tuple[tuple[int, ...], str]] = {}

    def holds(self, path: Path) -> bool:
        """Whether a file that a search has found counts."""
        return True

    def text(self, path: Path) -> str:
        try:
            return self._text(path)
        except OSError:
            return ""

    def _text(self, path: Path) -> str:
        status = path.stat()
        stamp = (status.st_mtime_ns, status.st_ctime_ns, status.st_size, status.st_ino)
        if path in self._read and self._read[path][0] == stamp:
            return self._read[path][1]
        is_settled = time.time_ns() - max(stamp[:2]) > _NANOSECONDS_OF_DOUBT
        text = text_of(path, path.read_bytes())
        self._read[path] = stamp if is_settled else (), text
        return text


class Projects:
    """Lists each folder once."""

    def __init__(self, resolver: Resolver, disk: Disk) -> None:
        self._resolver = resolver
        self._disk = disk
        self._home = cache(self._home_of)
        self._listed = cache(self._list)
        self._folders = cache(self._folders_of)

    def snapshots(
        self, paths: Iterable[Path], buffers: Mapping[Path, str]
    ) -> Iterator[tuple[Snapshot, list[Path]]]:
        """Each with those of the paths that are judged in it. `buffers` has the text of all the paths."""
        groups: dict[tuple[Path, Path | None, Path | None], list[Path]] = {}
        for path in paths:
            groups.setdefault(self._project_of(path), []).append(path)
        for (home, annex, lone), members in groups.items():
            files = self._listed(home) | (self._listed(annex) if annex else set())
            files |= {
                path for path in buffers if path == lone or (path not in files and self._is_new(path, home))
            }
            texts = {path: buffers[path] if path in buffers else self._disk.text(path) for path in files}
            yield Snapshot(home, texts), members

    def _project_of(self, path: Path) -> tuple[Path, Path | None, Path | None]:
        """A file that the project leaves out sees the project, and the rest of a folder that is left out."""
        home = self._home(path.parent)
        if path in self._listed(home) or self._is_new(path, home):
            return home, None, None
        outside = list(takewhile(lambda folder: folder not in self._folders(home), path.parents))
        annex = outside[-1] if outside and not _is_shared(home) else None
        return home, annex, None if annex and path in self._listed(annex) else path

    def _is_new(self, path: Path, home: Path) -> bool:
        """Whether it is a buffer that will be listed once it is saved."""
        is_inside = home in path.parents and (path.name.lower().endswith(SUFFIXES) or not is_code(path))
        return is_inside and not os.path.lexists(path) and not self._resolver.excludes(path)

    def _list(self, folder: Path) -> set[Path]:
        found = project_files(folder, self._resolver, only_packages=_is_shared(folder))
        return set(filter(self._disk.holds, found))

    def _folders_of(self, home: Path) -> set[Path]:
        return {home}.union(
            *(folder.parents for folder in {path.parent / "_" for path in self._listed(home)})
        )

    def _home_of(self, folder: Path) -> Path:
        above = list(takewhile(lambda one: not _is_shared(one), (folder, *folder.parents)))
        for one in above:
            if os.path.lexists(one / ".git") or self._resolver.has_settings_in(one):
                return one
        if self._resolver.home in above:
            start = self._resolver.home
            return [start, *takewhile(_is_package, above[above.index(start) :])][-1]
        described = (one for one in above if any(os.path.isfile(one / name) for name in METADATA))  # noqa: PTH113
        return next(described, [folder, *takewhile(_holds_python, above[1:])][-1])


def _is_shared(folder: Path) -> bool:
    """Whether it holds many projects, and so is none."""
    home = os.path.expanduser("~")  # noqa: PTH111
    return folder.name in _SITES or folder == folder.parent or folder in _shared_folders(home)


@cache
def _shared_folders(home: str) -> set[Path]:
    return {Path(home), *Path(home).parents, Path("/tmp"), Path("/var/tmp")}


def _is_package(folder: Path) -> bool:
    return os.path.isfile(folder / "__init__.py")  # noqa: PTH113


def _holds_python(folder: Path) -> bool:
    return any(folder.glob("*.py"))
