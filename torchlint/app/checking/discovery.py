"""Finding the files to check."""

import os
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from torchlint.app.settings.merging import Settings
from torchlint.app.settings.resolving import Resolver
from torchlint.model.errors import UserError
from torchlint.program.snapshots import CONFIGURATION, LARGEST_CONFIGURATION, METADATA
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
        found.update(_walk(path, resolver.for_folder, _is_source) if os.path.isdir(path) else [path])  # noqa: PTH112
    return sorted(found, key=lambda path: path.parts)


def project_files(top: Path, resolver: Resolver, *, only_packages: bool) -> Iterator[Path]:
    """Those that a check of `top` finds, metadata and configuration. No fault in a folder is an error."""

    def settings_for(folder: Path) -> Settings:
        try:
            return resolver.for_folder(folder)
        except UserError:
            if folder == folder.parent:
                raise
            return settings_for(folder.parent)

    def is_wanted(entry: os.DirEntry[str]) -> bool:
        if entry.name.endswith(CONFIGURATION):
            return os.path.isfile(entry) and entry.stat().st_size <= LARGEST_CONFIGURATION  # noqa: PTH113
        return _is_source(entry) or (entry.name in METADATA and os.path.isfile(entry))  # noqa: PTH113

    def enters(folder: Path) -> bool:
        return not only_packages or folder.parent != top or os.path.isfile(folder / "__init__.py")  # noqa: PTH113

    return _walk(top, settings_for, is_wanted, enters)


def _walk(
    top: Path,
    settings_for: Callable[[Path], Settings],
    is_wanted: Callable[[os.DirEntry[str]], bool],
    enters: Callable[[Path], bool] = lambda _: True,
) -> Iterator[Path]:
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
        settings, gitignore = settings_for(folder), gitignore.entering(folder)
        for entry in entries:
            # Symlinks to folders are not followed, so no loop is either.
            is_folder = entry.is_dir(follow_symlinks=False)
            if entry.name == ".git" or not (is_folder or is_wanted(entry)):
                continue
            path = folder / entry.name
            if settings.excludes(path) or (
                settings.respect_gitignore and gitignore.ignores(path, is_folder=is_folder)
            ):
                continue
            if not is_folder:
                yield path
            elif enters(path):
                pending.append((path, gitignore))


def _is_source(entry: os.DirEntry[str]) -> bool:
    """Not a pipe, which would block, nor the dangling link that Emacs keeps as a lock."""
    # The listing knows a plain file even where the folder's mode forbids a closer look.
    return entry.name.lower().endswith(SUFFIXES) and (
        entry.is_file(follow_symlinks=False) or os.path.isfile(entry)  # noqa: PTH113
    )
