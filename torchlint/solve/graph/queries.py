"""Questions about other functions: each is answered once, within a budget."""

from collections.abc import Callable, Hashable
from typing import Any, TypeVar

from torchlint.solve.graph.nodes import Unknown

T = TypeVar("T")

MOST_STEPS = 400
"""The new questions that one operation may ask for its own verdict, and again about its callers."""
_RECURSION = Unknown("it comes from a function that calls itself")
SPENT = Unknown(f"it takes more than {MOST_STEPS} calls and attributes to work out")


class Queries:
    def __init__(self) -> None:
        self._answers: dict[Hashable, Any] = {}
        self._left = MOST_STEPS
        self.depth = 0

    def renew_budget(self, steps: int = MOST_STEPS) -> None:
        self._left = steps

    def ask(self, key: Hashable, compute: Callable[[], T]) -> T | Unknown:
        if key not in self._answers:
            if self._left <= 0:
                return SPENT
            self._left -= 1
            self._answers[key] = _RECURSION
            self.depth += 1
            self._answers[key] = compute()
            self.depth -= 1
        answer: T | Unknown = self._answers[key]
        return answer
