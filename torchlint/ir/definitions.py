"""Functions and classes, each lowered the first time that its body is needed."""

from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING

from torchlint.ir.functions import Signature
from torchlint.ir.terms import Body, Define, Parameter

if TYPE_CHECKING:
    from torchlint.ir.modules import Module


class Definition:
    def __init__(self, made: Define, enclosing: Body, module: Module) -> None:
        self.made = made
        self.enclosing = enclosing
        self.module = module
        self.name = made.identifier
        self.start: int = enclosing.origin + made.start
        """The offset of its keyword in the file."""
        self.is_class = made.is_class
        self.decorators = made.decorators
        """The last name of each: `no_grad` for `@torch.no_grad()`."""
        self.bases = made.bases
        self.captured = made.captured
        """The enclosing function's bindings where this one is defined."""
        self.lowered: Body | None = None

    @property
    def body(self) -> Body:
        self.lowered = self.lowered or self.module.lower(self)
        return self.lowered

    @cached_property
    def signature(self) -> Signature:
        return self.module.signature(self)

    @property
    def text(self) -> str | None:
        """The body's source, where it has been set aside unparsed."""
        extent = self.module.set_aside(self)
        return self.module.source.text[slice(*extent)] if extent else None

    @property
    def parameters(self) -> tuple[Parameter, ...]:
        return self.signature.parameters

    @cached_property
    def place(self) -> tuple[int, int]:
        """The row of its keyword, and for a lambda the column."""
        row, column = self.module.lines.position(self.start)
        return row, column if self.is_lambda else 0

    @property
    def parent(self) -> Definition | None:
        return self.enclosing.definition

    @property
    def owner(self) -> Definition | None:
        """The class of a method."""
        return self.parent if self.parent and self.parent.is_class else None

    @property
    def qualname(self) -> str:
        if self.parent is None:
            return self.name
        return f"{self.parent.qualname}{'.' if self.parent.is_class else '.<locals>.'}{self.name}"

    @property
    def takes_instance(self) -> bool:
        unbound = "staticmethod" in self.decorators or "classmethod" in self.decorators
        return self.owner is not None and not unbound and bool(self.parameters)

    @property
    def is_lambda(self) -> bool:
        return self.name == "<lambda>"

    @property
    def is_private(self) -> bool:
        local = self.parent is not None and not self.parent.is_class
        return local or (self.name.startswith("_") and not self.name.endswith("__"))
