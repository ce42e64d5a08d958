"""Finding the files to check."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from torchlint.app.settings.resolving import Resolver
from torchlint.source.gitignore import GitIgnore

SUFFIXES = (".py", ".pyw", ".ipynb")
_MARKS_OF_AN_ENVIRONMENT = ("pyvenv.cfg", "conda-meta")


def absolute(path: Path | str) -> Path:
    """Without `..`, and with symlinks left as the user knows them."""
    return Path(os.path.abspath(path))  # noqa: PTH100


def find_files(paths: Iterable[Path], resolver: Resolver) -> list[Path]:
    """Absolute and sorted. A folder that cannot be listed is among them, so that it is reported."""
    found: set[Path] = set()
    for path in map(absolute, paths):
        if resolver.force_excludes(path):
            continue
        found.update(_walk(path, resolver) if os.path.isdir(path) else [path])  # noqa: PTH112
    return sorted(found, key=lambda path: path.parts)


def _walk(top: Path, resolver: Resolver) -> Iterator[Path]:
    pending = [(top, GitIgnore.above(top))]
    while pending:
        folder, gitignore = pending.pop()
        try:
            entries = list(os.scandir(folder))
        except OSError:
            yield folder
            continue
        if folder != top and any(entry.name in _MARKS_OF_AN_ENVIRONMENT for entry in entries):
            continue
        settings, gitignore = resolver.for_folder(folder), gitignore.entering(folder)
        for entry in entries:
            # Symlinks to folders are not followed, so no loop is either.
            is_folder = entry.is_dir(follow_symlinks=False)
            if entry.name == ".git" or not (is_folder or _is_source(entry)):
                continue
            path = folder / entry.name
            if settings.excludes(path) or (
                settings.respect_gitignore and gitignore.ignores(path, is_folder=is_folder)
            ):
                continue
            if is_folder:
                pending.append((path, gitignore))
            else:
                yield path


def _is_source(entry: os.DirEntry[str]) -> bool:
    """Not a pipe, which would block, nor the dangling link that Emacs keeps as a lock."""
    # The listing knows a plain file even where the folder's mode forbids a closer look.
    return entry.name.lower().endswith(SUFFIXES) and (
        entry.is_file(follow_symlinks=False) or os.path.isfile(entry)  # noqa: PTH113
    )
