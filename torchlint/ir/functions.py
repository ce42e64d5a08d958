"""The IR of one function, which can be stored and compared apart from its file."""

from __future__ import annotations

from dataclasses import dataclass, field, fields
from functools import cache
from typing import Any, NamedTuple

from torchlint.ir.terms import LINK, Bind, Define, Guard, Import, Parameter, Return, Statement, Term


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

    def __eq__(self, other: object) -> bool:
        # As text, since 1, 1.0 and True are equal but are not the same constant.
        return isinstance(other, FunctionIR) and repr(_flattened(self)) == repr(_flattened(other))

    def __reduce__(self) -> tuple[object, ...]:
        """Pickle recurses along each reference, which a long function's chains are too deep for."""
        return _restored, (_flattened(self),)


class _Reference(NamedTuple):
    row: int


_Rows = list[tuple[type, list[Any]]]


@cache
def _stored_fields(kind: type) -> list[str]:
    return [one.name for one in fields(kind) if one.metadata != LINK]


def _flattened(function: FunctionIR) -> _Rows:
    parts: list[Any] = [function]
    rows: dict[int, _Reference] = {}

    def flat(value: Any) -> Any:
        if isinstance(value, Term | Guard | Statement | Parameter):
            if id(value) not in rows:
                rows[id(value)] = _Reference(len(parts))
                parts.append(value)
            return rows[id(value)]
        if type(value) is dict:
            return {key: flat(item) for key, item in value.items()}
        return type(value)(map(flat, value)) if type(value) in (list, tuple) else value

    def row(part: object) -> tuple[type, list[Any]]:
        kind: type = type(part)
        return kind, [flat(getattr(part, name)) for name in _stored_fields(kind)]

    return [row(part) for part in parts]


def _restored(rows: _Rows) -> object:
    parts: list[Any] = [object.__new__(kind) for kind, _ in rows]

    def whole(value: Any) -> Any:
        if type(value) is _Reference:
            return parts[value.row]
        if type(value) is dict:
            return {key: whole(item) for key, item in value.items()}
        return type(value)(map(whole, value)) if type(value) in (list, tuple) else value

    for part, (kind, values) in zip(parts, rows, strict=True):
        stored = dict(zip(_stored_fields(kind), values, strict=True))
        for one in fields(kind):
            object.__setattr__(part, one.name, whole(stored.get(one.name)))
    return parts[0]
