"""How each of the user's modules was built, so that a replay can follow a repair to its constructor."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType, FunctionType
from typing import Any, NamedTuple
from weakref import ref

import torch
from torch import nn
from torch.utils.weak import WeakIdKeyDictionary

from torchlint.runtime import internals
from torchlint.runtime.patches import wrapped
from torchlint.runtime.replay.frames import arguments_of
from torchlint.runtime.tracking.sites import is_users_file

_PLAIN = (int, float, bool, str, type(None), torch.dtype, torch.device)


class Construction(NamedTuple):
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    """Without the defaults, since a repair may change one."""
    settings: dict[str, Any]
    """Its plain attributes when it was first called. One that differs now was changed by training."""


_constructions: Any = WeakIdKeyDictionary()


def is_setting(value: Any) -> bool:
    return isinstance(value, _PLAIN) or (isinstance(value, (tuple, list)) and all(map(is_setting, value)))


def construction_of(module: nn.Module) -> Construction | None:
    if (found := _constructions.get(module)) is None:
        return None
    kwargs = {name: _revived(value) for name, value in found.kwargs.items()}
    return Construction(tuple(map(_revived, found.args)), kwargs, found.settings)


def note_settings(module: nn.Module) -> None:
    if construction := construction_of(module):
        construction.settings.update(
            {name: value for name, value in vars(module).items() if is_setting(value)}
        )


@contextmanager
def noting_constructions() -> Iterator[None]:
    with wrapped(nn.Module, "__init__", _initialise):
        yield


def _initialise(original: internals.Operator, module: nn.Module, *args: Any, **kwargs: Any) -> None:
    """A constructor calls this first, while its arguments are still as they were given."""
    original(module, *args, **kwargs)
    constructor = type(module).__init__
    if not isinstance(constructor, FunctionType) or not is_users_file(constructor.__code__.co_filename):
        return
    frame: FrameType | None = sys._getframe()
    while frame and frame.f_code is not constructor.__code__:
        frame = frame.f_back
    if frame is None:
        return
    given = arguments_of(constructor, frame, skipped=1)
    args, kwargs = tuple(map(_weakened, given.args)), {name: _weakened(v) for name, v in given.kwargs.items()}
    _constructions[module] = Construction(args, kwargs, {})


class _Module(ref[nn.Module]):
    """A parent may pass itself to its child, and must still be freed."""


def _weakened(value: Any) -> Any:
    return _Module(value) if isinstance(value, nn.Module) else value


def _revived(value: Any) -> Any:
    return value() if isinstance(value, _Module) else value
