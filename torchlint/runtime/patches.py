"""Standing in for a function of torch's, or of Python's, for a while."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import wraps
from typing import Any


@contextmanager
def wrapped(owner: Any, name: str, wrapper: Callable[..., Any]) -> Iterator[None]:
    """`wrapper` is given the original, then the arguments. `owner` is a class or a module."""
    original, active = getattr(owner, name), True

    @wraps(original)
    def stand_in(*args: Any, **kwargs: Any) -> Any:
        return wrapper(original, *args, **kwargs) if active else original(*args, **kwargs)

    try:
        with replaced(owner, name, stand_in):
            yield
    finally:
        active = False


@contextmanager
def replaced(owner: Any, name: str, value: Any) -> Iterator[None]:
    original = getattr(owner, name)
    setattr(owner, name, value)
    try:
        yield
    finally:
        # Whoever has wrapped it since, as torch's compiler does, must not be undone.
        if getattr(owner, name) is value:
            setattr(owner, name, original)
