"""Finding the files to check."""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

from torchlint.app.checking.leftovers import is_environment, is_leftover
from torchlint.app.settings.merging import Settings
from torchlint.app.settings.resolving import Resolver
from torchlint.model.errors import UserError
from torchlint.program.snapshots import CONFIGURATION, LARGEST_CONFIGURATION, METADATA
from torchlint.source.gitignore import GitIgnore

SUFFIXES = (".py", ".pyw", ".ipynb")
_MOST_ENTRIES_SEARCHED = 2_000
_UNASKED = "all that this matches, even if it is tracked, as git failed: "
_LEFTOVER = "taken for what a run or a build left, and not tracked by git"
_LINK = "a link to a folder, which is followed only if you name it"
_NO_FILE = "a broken link, or no regular file"


def absolute(path: Path | str) -> Path:
    """Without `..`, and with symlinks left as the user knows them."""
    return Path(os.path.abspath(path))  # noqa: PTH100


def find_files(
    paths: Iterable[Path], resolver: Resolver, left_out: dict[Path, str] | None = None
) -> list[Path]:
    """Absolute and sorted. A folder that cannot be listed is among them, so that it is reported.

    `left_out` gets the reason for whatever may hold Python, and was passed over without the user's asking.
    """
    found: set[Path] = set()
    omitted: dict[Path, str] = {}
    for path in map(absolute, paths):
        if resolver.force_excludes(path):
            continue
        is_folder = os.path.isdir(path)  # noqa: PTH112
        found.update(_walk(path, resolver.for_folder, _is_source, omitted) if is_folder else [path])
    if left_out is not None and omitted:
        reached = {
            folder for parent in {path.parent for path in found} for folder in (parent, parent.resolve())
        }
        reached.update([above for folder in reached for above in folder.parents])
        left_out |= {
            path: reason
            for path, reason in sorted(omitted.items())
            if path not in found and _is_missed(path, reason, reached)
        }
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

    return _walk(top, settings_for, is_wanted, {}, enters)


def _walk(
    top: Path,
    settings_for: Callable[[Path], Settings],
    is_wanted: Callable[[os.DirEntry[str]], bool],
    omitted: dict[Path, str],
    enters: Callable[[Path], bool] = lambda _: True,
) -> Iterator[Path]:
    # Whoever names the folder of a run wants all that it holds.
    takes_leftovers = is_leftover(top, top.parent) and not os.path.lexists(top / ".git")
    pending = [(top, GitIgnore.above(top), False)]
    while pending:
        folder, gitignore, only_tracked = pending.pop()
        try:
            entries = list(os.scandir(folder))
        except OSError:
            yield folder
            continue
        settings, gitignore = settings_for(folder), gitignore.entering(folder)
        for entry in entries:
            # Symlinks to folders are not followed, so no loop is either.
            is_folder = entry.is_dir(follow_symlinks=False)
            is_taken = is_folder or is_wanted(entry)
            if entry.name == ".git" or not (is_taken or _obstacle(entry)):
                continue
            path = folder / entry.name
            if settings.excludes(path):
                continue
            if settings.respect_gitignore and gitignore.ignores(path, is_folder=is_folder):
                if gitignore.repository and (failure := gitignore.repository.failure):
                    omitted[gitignore.repository.root / ".gitignore"] = f"{_UNASKED}{failure}"
                continue
            is_made = only_tracked or (
                is_folder and (is_environment(path) or (not takes_leftovers and is_leftover(path, top)))
            )
            if not is_taken:
                omitted[path] = _obstacle(entry)
            elif is_made and not gitignore.tracks(path):
                omitted[path] = _LEFTOVER
            elif not is_folder:
                yield path
            elif enters(path):
                pending.append((path, gitignore, is_made))


def _obstacle(entry: os.DirEntry[str]) -> str:
    """Why what is neither a folder nor a source file may still stand for some. Emacs's lock does not."""
    if entry.is_symlink() and os.path.isdir(entry):  # noqa: PTH112
        return _LINK
    return _NO_FILE if entry.name.lower().endswith(SUFFIXES) and not entry.name.startswith(".#") else ""


def _is_missed(path: Path, reason: str, reached: set[Path]) -> bool:
    """Whether it may hold the user's Python. A large folder is not searched to its end."""
    if not os.path.isdir(path):  # noqa: PTH112
        return True
    if is_environment(path) or (path.resolve() if reason == _LINK else path) in reached:
        return False
    pending, room = [os.fspath(path)], _MOST_ENTRIES_SEARCHED
    for folder in pending:
        with suppress(OSError), os.scandir(folder) as entries:
            for entry in islice(entries, room):
                if _is_source(entry) or not (room := room - 1):
                    return True
                pending += [entry.path] * entry.is_dir(follow_symlinks=False)
    return False


def _is_source(entry: os.DirEntry[str]) -> bool:
    """Not a pipe, which would block, nor the dangling link that Emacs keeps as a lock."""
    # The listing knows a plain file even where the folder's mode forbids a closer look.
    return entry.name.lower().endswith(SUFFIXES) and (
        entry.is_file(follow_symlinks=False) or os.path.isfile(entry)  # noqa: PTH113
    )
