"""The error that `watch` raises. Every start of the command imports this, so it imports nothing."""

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


class NonFiniteError(FloatingPointError):
    """Raised inside `watch`. Its message is the report, and `incident` holds the same as data."""

    __module__ = "torchlint"
    incident: "Any"

    def _render_traceback_(self) -> list[str]:
        """IPython shows this in place of a traceback, which would be of torchlint's own frames."""
        return f"{type(self).__name__}: {self}".split("\n")
