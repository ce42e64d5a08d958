"""The IR of one function."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import NamedTuple

from torchlint.ir.terms import Bind, Define, Import, Parameter, Return, Term


class Signature(NamedTuple):
    parameters: tuple[Parameter, ...] = ()
    returns: tuple[str, ...] = ()
    """The dotted names in the return annotation."""


@dataclass(eq=False, repr=False)
class FunctionIR:
    """Also that of a class's or a module's own code.

    It follows from the function's text, decorators included, and from the names that its module imports.
    """

    parameters: tuple[Parameter, ...] = ()
    terms: list[Term] = field(default_factory=list)
    returns: list[Return] = field(default_factory=list)
    final: dict[str, Term] = field(default_factory=dict)
    """What each name, and each attribute path such as `self.scale`, is bound to on leaving."""
    bindings: dict[str, list[Bind]] = field(default_factory=dict)
    """Everything that each name or path is ever bound to."""
    star_imports: list[Import] = field(default_factory=list)
    definitions: list[Define] = field(default_factory=list)
    shared: tuple[str, ...] = ()
    """Names declared `global` or `nonlocal`."""
    generator: bool = False
