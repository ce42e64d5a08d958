"""Where in the source an operation was called, or the operation whose gradient it computes."""

import os
import re
import site
import sys
import sysconfig
from enum import Enum, auto
from functools import cache
from itertools import count, islice
from pathlib import Path
from threading import get_ident
from types import CodeType, FrameType
from typing import Any, Literal, NamedTuple

import torch

from torchlint.runtime import internals
from torchlint.runtime.tracking.scopes import Scope, Scopes

Direction = Literal["forward", "backward"]
Frames = tuple[tuple[CodeType, int], ...]
_CALLERS_KEPT = 4
_LIBRARY_FRAMES_KEPT = 6
_NODES_KEPT = 1 << 18
_TORCH = f"{Path(torch.__file__).parent}{os.sep}"
_TORCHLINT = f"{Path(__file__).parents[2]}{os.sep}"
_LIBRARIES = tuple(
    f"{folder}{os.sep}"
    for folder in (
        *map(sysconfig.get_path, ("stdlib", "scripts")),
        site.getusersitepackages(),
        *site.getsitepackages(),
    )
)


class Place(NamedTuple):
    """As Python's compiler counts: rows from 1, columns from 0 in UTF-8 bytes."""

    filename: str
    row: int
    column: int
    end_row: int
    end_column: int

    def __str__(self) -> str:
        cell = cell_name(self.filename)
        return f"{cell}, line {self.row}" if cell else f"{self.filename}:{self.row}"


class Site(NamedTuple):
    frames: Frames = ()
    """Code and instruction, innermost first: a library's frames outside torch, then the user's own."""
    node: str | None = None
    """The autograd node that was running, in a backward pass."""
    scope: Scope | None = None
    elsewhere: tuple[Place, ...] = ()
    """In place of `frames`, for a site in another process."""

    @property
    def direction(self) -> Direction:
        return "forward" if self.node is None else "backward"

    def places(self) -> list[Place]:
        return [place_of(code, instruction) for code, instruction in self.frames] or list(self.elsewhere)


class _Owner(Enum):
    USER = auto()
    LIBRARY = auto()
    MACHINERY = auto()


_USER, _MACHINERY = _Owner.USER, _Owner.MACHINERY


def place_of(code: CodeType, instruction: int) -> Place:
    row, end_row, column, end_column = next(islice(code.co_positions(), instruction // 2, None))  # type: ignore[attr-defined]
    row = row or code.co_firstlineno
    return Place(code.co_filename, row, column or 0, end_row or row, end_column or 0)


@cache
def _owner(filename: str) -> _Owner:
    if filename.startswith((_TORCH, _TORCHLINT, "<frozen ")):
        return _Owner.MACHINERY
    installed = filename.startswith(_LIBRARIES) or f"{os.sep}site-packages{os.sep}" in filename
    return _Owner.LIBRARY if installed else _Owner.USER


def is_users_file(filename: str) -> bool:
    return _owner(filename) is _Owner.USER


def users_frames(frame: FrameType | None, most: int) -> list[FrameType]:
    frames: list[FrameType] = []
    while frame and len(frames) < most:
        frames += [frame] * is_users_file(frame.f_code.co_filename)
        frame = frame.f_back
    return frames


def callers_variables() -> list[Any]:
    """Those of the function that has called torch."""
    frame: FrameType | None = sys._getframe(1)
    while frame and _owner(frame.f_code.co_filename) is _MACHINERY:
        if frame.f_code.co_name == internals.ENGINE_ENTRY:
            return []
        frame = frame.f_back
    return list(frame.f_locals.values()) if frame and frame.f_locals is not frame.f_globals else []


def cell_name(filename: str) -> str | None:
    """Such as `Cell In[3]`. A notebook runs each cell from a temporary file."""
    shell = getattr(sys.modules.get("IPython"), "get_ipython", lambda: None)()
    label = getattr(getattr(shell, "compile", None), "format_code_name", lambda _: None)(filename)
    return " ".join(label) if label else None


_Making = tuple[Frames, Scope | None, str, int, int]
"""Of a node: its frames, scope and operation, the backward pass that was running, and a serial.

There is one for nearly every operation, so it is a bare tuple.
"""


def _fits(operation: str, node: Any) -> bool:
    """`aten._log_softmax` makes a `LogSoftmaxBackward0`."""
    stem = re.sub(r"Backward\d*$", "", node.name()).lower()
    return stem == operation.rpartition(".")[2].replace("_", "")


class Locator:
    """Must be asked at every operation, so that it learns which line made each autograd node.

    Each thread numbers its nodes from 0, and an accelerator's backward pass has a thread of its own.
    """

    def __init__(self) -> None:
        self.scopes = Scopes()
        self._makings: dict[int, dict[int, _Making]] = {get_ident(): {}}
        self._next_node = {get_ident(): internals.next_node_number()}
        self._serials = count()
        self.last_write: Site | None = None

    def passing(self, operation: str) -> None:
        """For an operation whose own site is not wanted."""
        following, expected = internals.next_node_number(), self._next_node.get(thread := get_ident())
        if following == expected:
            return
        if following - 1 != expected or self.last_write or internals.running_node() is not None:
            self.here(operation)
            return
        # The usual case: a forward operation has made one node.
        scope = self.scopes.calls.innermost
        libraries, callers = self.walk(sys._getframe(1).f_back, scope)
        making = libraries + callers, scope or self.scopes.outside, operation, -1, next(self._serials)
        self._makings[thread][expected % _NODES_KEPT], self._next_node[thread] = making, following

    def here(self, operation: str, *, writes: bool = False) -> Site:
        node = internals.running_node()
        frames, scope = self.frames(), self.scopes.calls.innermost
        if node is None:
            here = Site(frames, None, scope or self.scopes.outside)
        else:
            # Python frames inside the engine are a custom `backward`, a hook or a checkpoint's second run.
            maker = self.maker(node)
            here = Site(frames or maker.frames, node.name(), scope or maker.scope)
        thread, following = get_ident(), internals.next_node_number()
        if thread not in self._next_node:
            self._makings[thread], self._next_node[thread] = {}, following - torch.is_grad_enabled()
        if following != self._next_node[thread]:
            makings, when = self._makings[thread], (internals.running_pass(), next(self._serials))
            # A write through a view gets its nodes only after it has run.
            earlier = self.last_write or here
            for number in range(max(self._next_node[thread], following - 8), following - 1):
                makings[number % _NODES_KEPT] = earlier.frames, earlier.scope, "", *when
            last = here if torch.is_grad_enabled() else earlier
            makings[(following - 1) % _NODES_KEPT] = last.frames, last.scope, operation, *when
            self._next_node[thread] = following
        self.last_write = here if writes else None
        return here

    def skip(self) -> None:
        """The nodes since the last operation were made unwatched."""
        self._makings.setdefault(thread := get_ident(), {})
        self._next_node[thread], self.last_write = internals.next_node_number(), None

    def maker(self, node: Any) -> Site:
        number = internals.node_number(node) % _NODES_KEPT
        rivals = [own[number] for own in list(self._makings.values()) if number in own]
        if len(rivals) > 1:
            # A node does not say which thread made it, but a pass never runs one that it made itself.
            running = internals.running_pass()
            rivals.sort(key=lambda making: (making[3] != running, _fits(making[2], node), making[4]))
        return Site(rivals[-1][0], None, rivals[-1][1]) if rivals else Site()

    def frames(self) -> Frames:
        libraries, callers = self.walk(sys._getframe(1), self.scopes.calls.innermost)
        return libraries + callers

    def walk(self, frame: FrameType | None, scope: Scope | None) -> tuple[Frames, Frames]:
        """What lies outside a module's call cannot change during it, so that is walked only once."""
        libraries: Frames = ()
        callers: Frames = ()
        anchor = scope.anchor if scope else None
        while frame:
            code = frame.f_code
            owner = _owner(code.co_filename)
            if owner is _MACHINERY:
                if scope and id(frame) == anchor:
                    outer = scope.outer = scope.outer or self.walk(frame.f_back, scope.parent)
                    if not callers:
                        libraries = (libraries + outer[0])[:_LIBRARY_FRAMES_KEPT]
                    return libraries, (callers + outer[1])[:_CALLERS_KEPT]
                if code.co_name == internals.ENGINE_ENTRY:
                    break
            elif owner is _USER:
                callers += ((code, frame.f_lasti),)
                if len(callers) == _CALLERS_KEPT:
                    break
            elif not callers and len(libraries) < _LIBRARY_FRAMES_KEPT:
                libraries += ((code, frame.f_lasti),)
            frame = frame.f_back
        return libraries, callers
