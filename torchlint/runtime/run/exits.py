"""`--forward`: the ways by which a value leaves torch."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import torch

from torchlint.runtime import internals
from torchlint.runtime.patches import wrapped

_WAYS = {
    "item": "a Python number",
    "__float__": "a Python number",
    "tolist": "a Python list",
    "numpy": "a NumPy array",
    "__repr__": "printed text",
}


@contextmanager
def guarded_exits(check: Callable[[Any, str], None]) -> Iterator[None]:
    """`check` is given what is about to leave, and where to."""

    def leave(destination: str, original: internals.Operator, /, *args: Any, **kwargs: Any) -> Any:
        check(args[0] if args else kwargs.get("obj"), destination)
        return original(*args, **kwargs)

    with ExitStack() as stack:
        for name, destination in _WAYS.items():
            stack.enter_context(wrapped(torch.Tensor, name, partial(leave, destination)))
        stack.enter_context(wrapped(torch, "save", partial(leave, "a saved file")))
        yield
