"""Answers that are worked out once, and kept for as long as the files that they rest on are unchanged."""

from collections.abc import Callable, Hashable
from typing import Any, NamedTuple, TypeVar

from torchlint.program.reads import Ledger, Reads

T = TypeVar("T")
F = TypeVar("F")


class _Answer(NamedTuple):
    value: Any
    reads: Reads


class _Circle(Exception):
    def __init__(self, start: Hashable) -> None:
        self.start = start


class Queries:
    """Every query of a circle gets its fallback, so that no answer depends on which was asked first."""

    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._answers: dict[Hashable, _Answer] = {}
        self._open: set[Hashable] = set()
        self._circle: Reads = set()
        self.depth = 0

    def ask(self, key: Hashable, compute: Callable[[], T], fallback: F) -> T | F:
        """Whoever asks rests on all that the answer has read."""
        if key not in self._answers:
            self._work_out(key, compute, fallback)
        answer = self._answers[key]
        self._ledger.reads |= answer.reads
        value: T | F = answer.value
        return value

    def _work_out(self, key: Hashable, compute: Callable[[], T], fallback: F) -> None:
        if key in self._open:
            self._circle = set()
            raise _Circle(key)
        own: Reads = set()
        outer, self._ledger.reads = self._ledger.reads, own
        self._open.add(key)
        self.depth += 1
        try:
            self._answers[key] = _Answer(compute(), own)
        except _Circle as circle:
            self._circle |= own
            self._answers[key] = _Answer(fallback, self._circle)
            if circle.start != key:
                outer |= own
                raise
        finally:
            self._ledger.reads = outer
            self._open.remove(key)
            self.depth -= 1

    def forget(self, stale: Reads) -> None:
        self._answers = {key: one for key, one in self._answers.items() if stale.isdisjoint(one.reads)}
