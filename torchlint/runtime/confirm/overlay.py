"""A copy-on-write view of the file system, whose changes are kept in a scratch folder.

Its methods call `os` as it really is. They take and give paths in which no link is left to follow.
"""

import errno
import os
import shutil
from pathlib import Path

_MOST_LINKS = 40
_MOST_BYTES_COPIED = 1 << 30


def failure(number: int, path: Path) -> OSError:
    return OSError(number, os.strerror(number), str(path))


class Overlay:
    def __init__(self, scratch: Path) -> None:
        self.scratch = scratch
        self.upper = scratch / "diverted"
        self._removed: set[Path] = set()

    def is_unchanged(self) -> bool:
        return not (self._removed or os.access(self.upper, os.F_OK))

    def resolved(self, path: Path, *, follow: bool) -> Path:
        """`path` is absolute. Its last part stays a link unless `follow`."""
        done, parts, links = Path("/"), list(reversed(path.parts)), 0
        while parts:
            step = done.parent if (part := parts.pop()) == ".." else done / part
            # The working folder, or an open one, may be a diverted one.
            step = Path("/") if step == self.upper else step
            if (parts or follow) and (place := self.visible(step)).is_symlink():
                if (links := links + 1) > _MOST_LINKS:
                    raise failure(errno.ELOOP, path)
                parts += reversed(place.readlink().parts)
            else:
                done = step
        return done

    def visible(self, path: Path) -> Path:
        """Where to read it."""
        copy = self._copy_of(path)
        changed = os.path.lexists(copy) and not (_is_folder(copy) and _is_folder(path))
        return copy if changed or self._is_hidden(path) else path

    def layers(self, folder: Path) -> dict[str, Path]:
        """For each name in the folder, the folder that really holds it."""
        place, copy = self.visible(folder), self._copy_of(folder)
        names = {child.name: place for child in place.iterdir() if child not in self._removed}
        return names | {child.name: copy for child in (copy.iterdir() if copy.is_dir() else ())}

    def writable(self, path: Path, *, keep: bool = True) -> Path:
        """Where to change it. Unless `keep`, its contents are about to be dropped."""
        place, copy = self.visible(path), self._copy_of(path)
        if _is_stream(place):
            return place
        # The statement that makes the folder may be one of those that were not run.
        copy.parent.mkdir(parents=True, exist_ok=True)
        if _is_folder(place):
            copy.mkdir(exist_ok=True)
        elif place != copy and os.path.lexists(place):
            if keep and place.lstat().st_size > _MOST_BYTES_COPIED:
                raise PermissionError(errno.EACCES, "torchlint will not copy so large a file", str(path))
            if keep:
                shutil.copy2(place, copy, follow_symlinks=False)
            else:
                copy.touch()
        return copy

    def vacant(self, path: Path) -> Path:
        """Where to create it."""
        if os.path.lexists(self.visible(path)):
            raise failure(errno.EEXIST, path)
        return self.writable(path)

    def remove(self, path: Path, *, folder: bool) -> None:
        place, copy = self.visible(path), self._copy_of(path)
        place.lstat()
        if folder != _is_folder(place):
            raise failure(errno.ENOTDIR if folder else errno.EISDIR, path)
        if folder and self.layers(path):
            raise failure(errno.ENOTEMPTY, path)
        if os.path.lexists(copy):
            (copy.rmdir if folder else copy.unlink)()
        self._hide(path)

    def move(self, source: Path, target: Path) -> None:
        place = self.visible(source)
        if (_is_folder(place) and place != self._copy_of(source)) or _is_stream(place):
            # As between two disks, so `shutil.move` copies it.
            raise failure(errno.EXDEV, source)
        place.lstat()
        if source != target:
            moved = self.writable(source)
            if os.path.lexists(self.visible(target)):
                self.remove(target, folder=_is_folder(moved))
            moved.rename(self.writable(target))
            self._hide(source)

    def _hide(self, path: Path) -> None:
        if self._copy_of(path) != path and os.path.lexists(path):
            self._removed.add(path)

    def _is_hidden(self, path: Path) -> bool:
        return bool(self._removed) and not self._removed.isdisjoint((path, *path.parents))

    def _copy_of(self, path: Path) -> Path:
        return path if path.is_relative_to(self.scratch) else self.upper.joinpath(*path.parts[1:])


def _is_folder(path: Path) -> bool:
    return path.is_dir() and not path.is_symlink()


def _is_stream(path: Path) -> bool:
    return not path.is_symlink() and (path.is_char_device() or path.is_fifo())
