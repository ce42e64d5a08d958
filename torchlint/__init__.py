"""A linter that stops NaN and Inf in PyTorch code before a training run finds them."""

from torchlint.runtime.errors import NonFiniteError

TYPE_CHECKING = False  # Importing `typing` would slow every start of the command.
if TYPE_CHECKING:
    from contextlib import AbstractContextManager
    from os import PathLike

__all__ = ["NonFiniteError", "watch"]


def watch(
    *,
    save: "str | PathLike[str] | None" = None,
    report: "str | PathLike[str] | None" = None,
    keep_going: bool = False,
    full: bool = False,
    from_step: int | None = None,
    forward: bool = False,
) -> "AbstractContextManager[None]":
    """Raise `NonFiniteError` when a NaN or Inf reaches a back-propagated loss, a gradient or a model's state.

    The error says where the value was born. `save` names a folder for that operation's operands and a replay,
    and `report` a file for the same as JSON. With `keep_going` each origin is printed once instead.

    Models run unwatched, and a step that fails is replayed. `full` watches every operation of every step, and
    `from_step` of every step from that one. `forward` does so too, and also stops at a NaN that leaves torch.
    """
    from torchlint.runtime.versions import objection

    if complaint := objection():
        raise ImportError(complaint)
    from torchlint.runtime.run.watching import raising

    return raising(save, report, keep_going, 1 if full or forward else from_step or float("inf"), forward)
