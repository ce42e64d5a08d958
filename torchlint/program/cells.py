"""Sets of objects that only grow, and the worklist that carries each object to those who wait for it."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable
from fnmatch import fnmatchcase

from torchlint.program.index import ANY, ITEM


class Cell:
    __slots__ = ("objects", "watchers")

    def __init__(self) -> None:
        self.objects: tuple[Object, ...] = ()
        self.watchers: list[Cell | Watcher] = []


class Object:
    """Compared by identity. A class's instances are one object, as are the containers made at one place."""

    room = 64
    """A cell that holds so many takes no more of this kind, which then leave the project's view."""

    def __init__(self) -> None:
        self.fields: dict[str, Cell] = {}
        self.matching: dict[str, Cell] = {}
        """For each pattern that has been read, what all the fields that match it hold."""


Watcher = Callable[[Object], None]
UNKNOWN = Object()
"""Whatever comes from code out of view."""


def matches(name: str, pattern: str) -> bool:
    if ITEM in (pattern, name[:1]):
        return pattern == name[:1]
    return name == ANY or fnmatchcase(name, pattern)


class Worklist:
    """Everything is kept in the order of its arrival, so the outcome is the same each time."""

    def __init__(self, budget: int, overflow: Watcher) -> None:
        self.budget = budget
        self._overflow = overflow
        self._spilt: set[Object] = set()
        self._pending: deque[tuple[Cell | Watcher, Object]] = deque()

    def send(self, to: Cell | Watcher, found: Object) -> None:
        self._pending.append((to, found))

    def watch(self, cell: Cell, watcher: Cell | Watcher) -> None:
        """It is given each object that the cell holds or will hold. A cell takes them in."""
        cell.watchers.append(watcher)
        for found in cell.objects:
            self._pending.append((watcher, found))

    def field(self, owner: Object, name: str) -> Cell:
        if name not in owner.fields:
            owner.fields[name] = Cell()
            for pattern, to in owner.matching.items():
                if matches(name, pattern):
                    self.watch(owner.fields[name], to)
        return owner.fields[name]

    def read_all(self, owner: Object, pattern: str, to: Cell) -> None:
        if pattern not in owner.matching:
            owner.matching[pattern] = Cell()
            for name, cell in owner.fields.items():
                if matches(name, pattern):
                    self.watch(cell, owner.matching[pattern])
        self.watch(owner.matching[pattern], to)

    def drain(self) -> None:
        pending, spilt = self._pending, self._spilt
        while pending and self.budget > 0:
            self.budget -= 1
            to, found = pending.popleft()
            if not isinstance(to, Cell):
                to(found)
                continue
            held = to.objects
            if len(held) >= found.room and found is not UNKNOWN and found not in held:
                if found not in spilt:
                    spilt.add(found)
                    pending.append((self._overflow, found))
                found = UNKNOWN
            if found not in held:
                to.objects = (*held, found)
                for watcher in to.watchers:
                    pending.append((watcher, found))
