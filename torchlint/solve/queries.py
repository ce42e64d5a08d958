"""Answers that are worked out once, and kept for as long as the files that they rest on are unchanged."""

from collections.abc import Callable, Hashable
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

T = TypeVar("T")
F = TypeVar("F")
Reads = set[Path]


class _Answer(NamedTuple):
    value: Any
    reads: Reads


class _Circle(Exception):
    def __init__(self, start: Hashable) -> None:
        self.start = start


class Queries:
    """Every query of a circle gets its fallback, so that no answer depends on which was asked first."""

    def __init__(self) -> None:
        self._answers: dict[Hashable, _Answer] = {}
        self._open: dict[Hashable, Reads] = {}
        self._circle: Reads = set()

    @property
    def depth(self) -> int:
        return len(self._open)

    def ask(self, reads: Reads, key: Hashable, compute: Callable[[Reads], T], fallback: F) -> T | F:
        """`compute` notes the files that it reads in the set that it is given. They are added to `reads`."""
        if key not in self._answers:
            self._work_out(key, compute, fallback)
        answer = self._answers[key]
        reads |= answer.reads
        value: T | F = answer.value
        return value

    def _work_out(self, key: Hashable, compute: Callable[[Reads], T], fallback: F) -> None:
        if key in self._open:
            self._circle = set()
            raise _Circle(key)
        self._open[key] = own = set[Path]()
        try:
            self._answers[key] = _Answer(compute(own), own)
        except _Circle as circle:
            self._circle |= own
            self._answers[key] = _Answer(fallback, self._circle)
            if circle.start != key:
                raise
        finally:
            del self._open[key]

    def forget(self, changed: Reads) -> None:
        self._answers = {key: one for key, one in self._answers.items() if changed.isdisjoint(one.reads)}
