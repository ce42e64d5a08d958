"""A copy-on-write view of the file system, whose changes are kept in a scratch folder.

Its methods call `os` as it really is, and take paths that are `resolved`. Every read goes through `resolved`
and `readable`, so these work on strings: `pathlib` would make an import many times slower.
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
        self._scratch, self._upper = f"{scratch}/", f"{scratch}/diverted"
        self._removed: set[str] = set()
        self._access, self._readlink = os.access, os.readlink

    def is_unchanged(self) -> bool:
        return not (self._removed or self._access(self._upper, os.F_OK))

    def resolved(self, path: str, *, follow: bool) -> str:
        """`path` is absolute. Its last part stays a link unless `follow`."""
        done, parts, links = "", path.rstrip("/").split("/")[::-1], 0
        while parts:
            if (part := parts.pop()) in ("", "."):
                continue
            step = done.rpartition("/")[0] if part == ".." else f"{done}/{part}"
            try:
                target = self._readlink(self.readable(step)) if parts or follow else None
            except OSError:
                target = None
            if target is None:
                # The working folder, or an open one, may be a diverted one.
                done = "" if step == self._upper else step
            elif (links := links + 1) > _MOST_LINKS:
                raise failure(errno.ELOOP, Path(path))
            else:
                done = "" if target.startswith("/") else done
                parts += target.split("/")[::-1]
        return done or "/"

    def readable(self, path: str) -> str:
        """Where to read it."""
        if f"{path}/".startswith(self._scratch):
            return path
        copy, above = self._upper + path, path
        while above and self._removed:
            if above in self._removed:
                return copy
            above = above.rpartition("/")[0]
        if not self._access(copy, os.F_OK, follow_symlinks=False):
            return path
        # Only a folder can be named with a slash at its end.
        return path if self._access(f"{copy}/", os.F_OK) and self._access(f"{path}/", os.F_OK) else copy

    def visible(self, path: Path) -> Path:
        return Path(self.readable(str(path)))

    def is_untouched(self, folder: Path) -> bool:
        return self.visible(folder) == folder and not self._copy_of(folder).exists()

    def layers(self, folder: Path) -> dict[str, Path]:
        """For each name in the folder, the folder that really holds it."""
        place, copy = self.visible(folder), self._copy_of(folder)
        names = {child.name: place for child in place.iterdir() if str(child) not in self._removed}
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
            self._removed.add(str(path))
            self.writable(path.parent)

    def _copy_of(self, path: Path) -> Path:
        return path if path.is_relative_to(self._scratch) else Path(f"{self._upper}{path}")


def _is_folder(path: Path) -> bool:
    return path.is_dir() and not path.is_symlink()


def _is_stream(path: Path) -> bool:
    return not path.is_symlink() and (path.is_char_device() or path.is_fifo())
