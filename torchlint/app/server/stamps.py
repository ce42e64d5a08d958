"""Noticing that a file has changed, where the editor watches none for us."""

from collections.abc import Iterable, Mapping
from pathlib import Path

Stamps = Mapping[Path, tuple[int, int] | None]


def stamp(paths: Iterable[Path]) -> Stamps:
    return {path: _time_and_size(path) for path in paths}


def _time_and_size(path: Path) -> tuple[int, int] | None:
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_mtime_ns, status.st_size
