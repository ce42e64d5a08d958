"""The error that `watch` raises. Every start of the command imports this, so it imports nothing."""

TYPE_CHECKING = False
if TYPE_CHECKING:
    from torchlint.runtime.run.incidents import Incident


class NonFiniteError(FloatingPointError):
    """Raised inside `watch`. Its message is the report, and `incident` holds the same as data."""

    __module__ = "torchlint"
    incident: "Incident"
