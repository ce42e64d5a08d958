"""A stack that is deep enough for a long chain of statements or operators, here and in libcst's parser."""

import sys
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import TypeVar

T = TypeVar("T")

_ONE_AT_A_TIME = threading.Lock()
_NAME = "torchlint-deep-stack"
_STACK_BYTES = 250 << 20
_DEEPEST_RECURSION = 200_000


def on_a_deep_stack(compute: Callable[[], T]) -> T:
    if threading.current_thread().name == _NAME:
        return compute()
    outcome: Future[T] = Future()

    def work() -> None:
        try:
            outcome.set_result(compute())
        except BaseException as error:
            outcome.set_exception(error)

    with _ONE_AT_A_TIME:
        usual_depth, usual_stack = sys.getrecursionlimit(), threading.stack_size(_STACK_BYTES)
        sys.setrecursionlimit(_DEEPEST_RECURSION)
        try:
            threading.Thread(target=work, name=_NAME, daemon=True).start()
            return outcome.result()
        finally:
            threading.stack_size(usual_stack)
            if outcome.done():
                sys.setrecursionlimit(usual_depth)
