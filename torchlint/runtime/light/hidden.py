"""Values that came out of unwatched code, and finding their real origins once they matter."""

from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import replace

from torchlint.runtime.tracking.origins import Origin, ranked

MOST_BYTES = 256 << 20
"""What may be held for replays, beyond the calls whose backward pass is still to come."""
_MOST_OPEN = 32


class Question:
    """Where the values that left one call, or one backward pass, were born. It is answered at most once."""

    def __init__(self, replay: Callable[[], Iterable[Origin] | str], nbytes: int = 0) -> None:
        """`replay` gives the origins, or else says why it found none."""
        self.nbytes = nbytes
        self.failure = "was no longer kept"
        self._replay: Callable[[], Iterable[Origin] | str] | None = replay
        self._answer: tuple[Origin, ...] = ()

    @property
    def is_open(self) -> bool:
        return self._replay is not None

    def drop(self) -> None:
        self._replay = None

    def __call__(self) -> tuple[Origin, ...] | str:
        if replay := self._replay:
            self._replay = None
            if isinstance(found := replay(), str):
                self.failure = found
            else:
                self._answer = resolved(found)
        return self._answer or self.failure


class Questions:
    """A mask or a scaler's overflow raises one at each step, and each holds its call's inputs."""

    def __init__(self) -> None:
        self._open: deque[Question] = deque()

    def add(self, question: Question) -> Question:
        self._open = deque(earlier for earlier in self._open if earlier.is_open)
        while len(self._open) >= _MOST_OPEN or sum(earlier.nbytes for earlier in self._open) > MOST_BYTES:
            self._open.popleft().drop()
        self._open.append(question)
        return question


def resolved(origins: Iterable[Origin]) -> tuple[Origin, ...]:
    """One stays hidden, with the reason, only if nothing else explains the value."""
    origins = tuple(origins)
    if not any(origin.kind == "hidden" for origin in origins):
        return origins
    found: list[Origin] = []
    for origin in origins:
        answer = origin.question() if origin.question else (origin,)
        found += [replace(origin, question=None, failure=answer)] if isinstance(answer, str) else answer
    if any(origin.kind not in ("hidden", "turned", "literal") for origin in found):
        found = [origin for origin in found if origin.kind != "hidden"]
    root, *others = ranked(found)
    if root.kind == "turned" and (masks := [origin for origin in others if origin.kind == "literal"]):
        # That the Inf was meant was not known when it became NaN.
        root = replace(root, kind="computed", source=masks[0])
    return root, *others
