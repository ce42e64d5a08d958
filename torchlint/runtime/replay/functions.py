"""`--save` for a value that is born outside any module: following the calls of the user's plain functions."""

import sys
from collections import deque
from types import FrameType
from weakref import ref

import torch

from torchlint.runtime.replay.captures import Capture
from torchlint.runtime.replay.frames import arguments_of, repeatable_function
from torchlint.runtime.tracking.scopes import Scope
from torchlint.runtime.tracking.sites import users_frames
from torchlint.runtime.tracking.watcher import Watcher

_DEEPEST = 3
_MOST_KEPT = 32


class FunctionCalls:
    """A call is noticed at its first operation, when its arguments are still as they were given."""

    def __init__(self, watcher: Watcher) -> None:
        self._watcher = watcher
        self._running: dict[FrameType, Capture | None] = {}
        self._kept: deque[Capture] = deque(maxlen=_MOST_KEPT)
        """This step's, for its backward pass."""
        self._step = 0

    def notice(self) -> None:
        frames, scopes = users_frames(sys._getframe(1), _DEEPEST), self._watcher.scopes
        if frames == list(self._running):
            return
        if self._step != self._watcher.step:
            self._step = self._watcher.step
            self._kept.clear()
        self._running = {f: self._running[f] if f in self._running else self._capture(f) for f in frames}
        scope = Scope(batch=scopes.outside.batch)
        for capture in filter(None, reversed(self._running.values())):
            scope = Scope(None, scope, scope.batch)
            scope.capture = ref(capture)
        scopes.outside = scope

    def release(self) -> None:
        self._running = {}
        self._kept.clear()

    def _capture(self, frame: FrameType) -> Capture | None:
        grad = torch.is_grad_enabled()
        with self._watcher.unwatched(), torch.set_grad_enabled(grad):
            if (function := repeatable_function(frame)) is None:
                return None
            given = arguments_of(function, frame)
            self._kept.append(Capture(function, given.args, given.kwargs))
        return self._kept[-1]
