"""Keeping every write of this process inside a scratch folder.

The usual ways to write are diverted, so that the code works. An audit hook refuses Python's other ways, and
the kernel the rest. A saved script gets a copy of this module and of the two that it imports.
"""

import atexit
import errno
import io
import os
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial, update_wrapper
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any
from urllib.parse import quote, unquote

from torchlint.runtime.confirm.bench.landlock import ANY_CHANGE, WRITE_FILE, restrict
from torchlint.runtime.confirm.bench.overlay import Overlay

_WRITING = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC
# What is compiled into these folders is then loaded by C code, which would not find a diverted file.
_FOLDER_VARIABLES = ("TMPDIR", "TRITON_CACHE_DIR", "TORCH_EXTENSIONS_DIR", "PYTORCH_KERNEL_CACHE_PATH")
# CUDA opens its devices and names its threads, and multiprocessing keeps its locks in /dev/shm.
_SYSTEM = (("/dev", WRITE_FILE), ("/proc", WRITE_FILE), ("/dev/shm", ANY_CHANGE))
_STARTS_PROGRAM = {"os.exec", "os.posix_spawn", "os.system", "subprocess.Popen"}
# For each event, the positions of each path and of its `dir_fd`.
_CHANGES_ENTRY: dict[str, dict[int, int | None]] = {
    "os.link": {0: 2, 1: 3},
    "os.mkdir": {0: 2},
    "os.remove": {0: 1},
    "os.rename": {0: 2, 1: 3},
    "os.rmdir": {0: 1},
    "os.symlink": {1: 2},
}
_CHANGES_FILE: dict[str, dict[int, int | None]] = {
    "open": {0: None},
    "os.chmod": {0: 2},
    "os.chown": {0: 3},
    "os.utime": {0: 3},
    **{f"os.{name}": {0: None} for name in ("chflags", "removexattr", "setxattr", "truncate")},
}


class _Thread(threading.local):
    diverting = False
    """The overlay is at work, and must see the files as they are."""
    opening: object = None
    """What `open` was given, while its opener decides where that is."""


_thread = _Thread()


def contain(scratch: Path) -> "Diversions":
    """For the rest of the process. Once torch is imported, call `include_torch` of the result."""
    scratch = scratch.resolve()
    (temporary := scratch / "tmp").mkdir(exist_ok=True)
    os.environ.update(dict.fromkeys(_FOLDER_VARIABLES, str(temporary)), PYTHONDONTWRITEBYTECODE="1")
    tempfile.tempdir, sys.dont_write_bytecode = None, True
    kernel_helps = restrict([(str(scratch), ANY_CHANGE), *_SYSTEM])
    diversions = Diversions(Overlay(scratch))
    diversions.install()
    sys.addaudithook(partial(_refuse_escape, scratch, kernel_helps))
    return diversions


def passing_folder() -> Path:
    """One that is removed at exit, by a thread that is started before the kernel restricts this one."""
    folder, exiting = tempfile.TemporaryDirectory(prefix="torchlint-"), threading.Event()

    def remove() -> None:
        exiting.wait()
        with _undiverted():
            folder.cleanup()

    remover = threading.Thread(target=remove, daemon=True)
    remover.start()
    atexit.register(remover.join)
    atexit.register(exiting.set)
    return Path(folder.name)


@contextmanager
def _undiverted() -> Iterator[None]:
    before = _thread.diverting
    try:
        _thread.diverting = True
        yield
    finally:
        _thread.diverting = before


def _absolute(path: Any, dir_fd: int | None = None) -> str:
    if isinstance(path, int):
        return str(Path(f"/proc/self/fd/{path}").readlink())
    if (name := os.fsdecode(path)).startswith("/"):
        return name
    if not name:
        raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), path)
    return f"{Path.cwd() if dir_fd is None or dir_fd < 0 else _absolute(dir_fd)}/{name}"


def _refuse_escape(scratch: Path, kernel_helps: bool, event: str, arguments: tuple[Any, ...]) -> None:
    if event in _STARTS_PROGRAM and not kernel_helps:
        raise PermissionError(errno.EACCES, "torchlint cannot keep another program from writing here")
    if event == "sqlite3.connect" and not _thread.diverting and arguments[0] not in ("", ":memory:"):
        event, arguments = "os.truncate", (os.fsdecode(arguments[0]).removeprefix("file:"),)
    paths = _CHANGES_ENTRY.get(event) or _CHANGES_FILE.get(event)
    if not paths or (event == "open" and (not arguments[2] & _WRITING or arguments[0] is _thread.opening)):
        return
    writes = event in ("open", "os.truncate")
    if writes and isinstance(arguments[0], int):
        return
    with _undiverted():
        for position, dir_fd in paths.items():
            path = Path(_absolute(arguments[position], None if dir_fd is None else arguments[dir_fd]))
            real = path.resolve() if event in _CHANGES_FILE else path.parent.resolve() / path.name
            if not (real.is_relative_to(scratch) or (writes and (path.is_char_device() or path.is_fifo()))):
                raise PermissionError(errno.EACCES, "torchlint keeps this from being changed", str(path))


class _StandIn:
    """Like the built-in function that it replaces, and unlike a plain one, it never becomes a method."""

    def __init__(self, original: Any, diverted: Callable[..., Any]) -> None:
        update_wrapper(self, original)
        self._original, self._diverted = original, diverted

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if _thread.diverting:
            return self._original(*args, **kwargs)
        with _undiverted():
            return self._diverted(self._original, *args, **kwargs)

    def __reduce__(self) -> str:
        return str(self._original.__name__)


class _Listing:
    """What `os.scandir` returns."""

    def __init__(self, entries: list[Any]) -> None:
        self._entries = iter(entries)

    def __iter__(self) -> "_Listing":
        return self

    def __next__(self) -> Any:
        return next(self._entries)

    def close(self, *_: object) -> None:
        self._entries = iter(())

    __enter__, __exit__ = __iter__, close


def _rebind(replacements: dict[int, Any]) -> None:
    """By the original's `id`, under every name that a module has for it."""
    for module in list(sys.modules.values()):
        namespace = vars(module) if isinstance(module, ModuleType) else {}
        namespace.update({k: replacements[id(v)] for k, v in namespace.items() if id(v) in replacements})


class Diversions:
    """Each private method that takes an `original` stands in for that function."""

    def __init__(self, overlay: Overlay) -> None:
        self._overlay = overlay

    def install(self) -> None:
        names: dict[Callable[..., Any], tuple[str, ...]] = {
            self._open: ("open",),
            self._read: ("access", "chdir", "getxattr", "listxattr", "stat"),
            partial(self._read, follow=False): ("lstat", "readlink"),
            self._list: ("listdir", "scandir"),
            self._change: ("chmod", "chown", "removexattr", "setxattr", "truncate", "utime"),
            self._create: ("mkdir", "mkfifo", "mknod"),
            self._remove: ("remove", "rmdir", "unlink"),
            self._move: ("rename", "replace"),
            self._link: ("link",),
            self._symlink: ("symlink",),
        }
        ways = {getattr(os, name): way for way in names for name in names[way] if hasattr(os, name)}
        ways[io.open] = self._open_file
        with suppress(ImportError):
            ways[import_module("sqlite3").connect] = self._connect
        stand_ins = {id(original): _StandIn(original, way) for original, way in ways.items()}
        for able in (os.supports_dir_fd, os.supports_fd, os.supports_follow_symlinks):
            able.update([stand_ins[id(original)] for original in able if id(original) in stand_ins])
        _rebind(stand_ins)

    def include_torch(self) -> None:
        """`torch.save` and its kin open their file in C++."""
        writer: Any = sys.modules["torch"].PyTorchFileWriter

        def start(self_: Any, file: Any, *args: Any) -> None:
            if isinstance(file, str):
                with _undiverted():
                    file = str(self._overlay.writable(self._place(file), keep=False))
            writer.__init__(self_, file, *args)

        _rebind({id(writer): type(writer.__name__, (writer,), {"__init__": start})})

    def _place(self, path: Any, dir_fd: int | None = None, *, follow: bool = True) -> Path:
        return Path(self._overlay.resolved(_absolute(path, dir_fd), follow=follow))

    def _read(self, original: Any, path: Any = ".", *args: Any, follow: bool = True, **kwargs: Any) -> Any:
        if not (isinstance(path, int) or self._overlay.is_unchanged()):
            # The original says in its own way what is wrong with a path.
            with suppress(OSError, TypeError, ValueError):
                follow = kwargs.get("follow_symlinks", follow)
                real = self._overlay.resolved(_absolute(path, kwargs.get("dir_fd")), follow=follow)
                # The links in /proc lead to pipes and sockets, which have no path.
                if not real.startswith("/proc/"):
                    place = self._overlay.readable(real)
                    path = os.fsencode(place) if isinstance(path, bytes) else place
        return original(path, *args, **kwargs)

    def _list(self, original: Any, path: Any = None) -> Any:
        if self._overlay.is_unchanged():
            return original(path)
        given = "." if path is None else path
        folder, as_given = self._place(given), Path(_absolute(given)).resolve()
        if folder == as_given and self._overlay.is_untouched(folder):
            return original(path)
        layers = self._overlay.layers(folder)
        spelt = os.fsencode if isinstance(path, bytes) else str
        if original.__name__ == "listdir":
            return list(map(spelt, layers))
        # An entry's path begins as the caller spelt the folder.
        return _Listing(
            [
                entry
                for layer in set(layers.values())
                for entry in original(path if layer == as_given else spelt(layer))
                if layers.get(os.fsdecode(entry.name)) == layer
            ]
        )

    def _open(self, original: Any, path: Any, flags: int, mode: int = 0o777, *, dir_fd: Any = None) -> Any:
        follow = not flags & os.O_NOFOLLOW
        if not flags & _WRITING:
            return self._read(original, path, flags, mode, follow=follow, dir_fd=dir_fd)
        if (given := Path(_absolute(path, dir_fd))).is_fifo() and not self._place(given).exists():
            return original(given, flags, mode)  # Such as /dev/stdout.
        place = self._place(path, dir_fd, follow=follow)
        if flags & os.O_CREAT and flags & os.O_EXCL:
            return original(self._overlay.vacant(place), flags, mode)
        return original(self._overlay.writable(place, keep=not flags & os.O_TRUNC), flags, mode)

    def _open_file(self, original: Any, file: Any, *args: Any, opener: Any = None, **kwargs: Any) -> Any:
        def open_diverted(path: Any, flags: int) -> Any:
            _thread.opening, _thread.diverting = None, False
            return opener(path, flags) if opener else os.open(path, flags, 0o666)

        _thread.opening = file if isinstance(file, int) else os.fspath(file)
        try:
            return original(_thread.opening, *args, opener=open_diverted, **kwargs)
        finally:
            _thread.opening = None

    def _change(self, original: Any, path: Any, *args: Any, **kwargs: Any) -> Any:
        if not isinstance(path, int):
            place = self._place(path, kwargs.pop("dir_fd", None), follow=kwargs.get("follow_symlinks", True))
            path = self._overlay.writable(place)
        return original(path, *args, **kwargs)

    def _create(self, original: Any, path: Any, *args: Any, dir_fd: Any = None, **kwargs: Any) -> Any:
        return original(self._overlay.vacant(self._place(path, dir_fd, follow=False)), *args, **kwargs)

    def _remove(self, original: Any, path: Any, *, dir_fd: Any = None) -> None:
        self._overlay.remove(self._place(path, dir_fd, follow=False), folder=original.__name__ == "rmdir")

    def _move(
        self, original: Any, src: Any, dst: Any, *, src_dir_fd: Any = None, dst_dir_fd: Any = None
    ) -> None:
        source = self._place(src, src_dir_fd, follow=False)
        self._overlay.move(source, self._place(dst, dst_dir_fd, follow=False))

    def _link(self, original: Any, src: Any, dst: Any, **kwargs: Any) -> None:
        source = self._overlay.writable(self._place(src, kwargs.get("src_dir_fd")))
        self._create(partial(original, source), dst, dir_fd=kwargs.get("dst_dir_fd"))

    def _symlink(self, original: Any, src: Any, dst: Any, *args: Any, **kwargs: Any) -> None:
        self._create(partial(original, src), dst, *args, **kwargs)

    def _connect(self, original: Any, database: Any, *args: Any, **kwargs: Any) -> Any:
        name, query = os.fsdecode(database), ""
        if is_uri := name.startswith("file:"):
            name, _, query = name.removeprefix("file:").removeprefix("//localhost").partition("?")
            name = "/" + unquote(name).lstrip("/") if name.startswith("/") else unquote(name)
        if name not in ("", ":memory:") and "mode=memory" not in query:
            place = self._place(name)
            reads = "mode=ro" in query or "immutable=1" in query
            locate = self._overlay.visible if reads else self._overlay.writable
            locate(place.with_name(f"{place.name}-wal"))
            database = locate(place)
            database = f"file:{quote(os.fsencode(database))}?{query}" if is_uri else database
        return original(database, *args, **kwargs)
