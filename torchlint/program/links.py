"""The call graph, as the rest of the analysis sees it."""

from pathlib import Path
from typing import NamedTuple

from torchlint.model.findings import Position


class FunctionId(NamedTuple):
    """A def, a class or a lambda. The module's own code is at row 0."""

    path: Path
    row: int
    """Of the `def`, `async`, `class` or `lambda` keyword."""
    column: int
    """0, or for a lambda that of its keyword."""


class CallSite(NamedTuple):
    caller: FunctionId
    """A comprehension is no scope of its own. Defaults and decorators belong to the enclosing one."""
    end: Position
    """Just after the closing parenthesis."""


class Target(NamedTuple):
    function: FunctionId
    receiver: FunctionId | None
    """Where it is called bound: the class of the instance, or the class that a class method is given."""
    is_direct: bool
    """Whether the call's own arguments are the function's, after `self`."""


class Symbol(NamedTuple):
    """A global name of a module."""

    path: Path
    name: str
