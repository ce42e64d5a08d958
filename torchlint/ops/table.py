"""The table of operations: adding to it, looking a name up, and binding a call."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

from torchlint.domains.dtypes import Dtype
from torchlint.ops.signatures import Signature, parse
from torchlint.ops.spec import Family, OpSpec, Requires, Result, Role, Spelling, Trait, Transfer
from torchlint.ops.transfers import any_of

T = TypeVar("T")

NAMESPACES = {
    **dict.fromkeys(("torch", "torch.functional", "torch.autograd", "torch.nn.parameter"), "torch"),
    **{f"torch.{name}": name for name in ("Tensor", "linalg", "special", "fft", "nn", "distributions")},
    "torch.nn.utils": "utils",
    "torch.nn.functional": "F",
    "torch.nn.init": "init",
    **dict.fromkeys(("numpy", "numpy.linalg", "scipy.special"), "np"),
    **{name: name for name in ("math", "builtins", "operator", "einops", "property")},
}
"""With the prefix that a spelling gives each. Methods are in `torch.Tensor`, and attributes in `property`."""

OPERATIONS: dict[str, OpSpec] = {}
SPELLINGS: dict[str, list[tuple[OpSpec, Spelling]]] = {}
"""The overloads of each name."""


def define(
    names: str,
    role: Role,
    signature: str = "input",
    transfer: Transfer = any_of,
    result: Result = "same",
    *,
    also: Sequence[str | Spelling] = (),
    spelled: Sequence[str | Spelling] | None = None,
    traits: Trait = Trait.NONE,
    requires: Sequence[Requires] = (),
    families: Sequence[Family] = (),
    differentiable: bool = True,
    pure: bool = True,
    ulps: int = 0,
) -> None:
    """Add an operation for each of `names`. It is spelt as its name and as `also`, or only as `spelled`."""
    differentiable &= role not in (Role.CREATES, Role.DRAWS, Role.MEASURES)
    differentiable &= not (isinstance(result, Dtype) and result.is_integer)
    pure &= role is not Role.DRAWS
    if role in (Role.KEEPS, Role.SELECTS):
        traits |= Trait.KEEPS_WHOLE
    for name in names.split():
        written = [name, *also] if spelled is None else spelled
        spellings = [Spelling(one) if isinstance(one, str) else one for one in written]
        OPERATIONS[name] = spec = OpSpec(
            name, role, signature, transfer, result, spellings, traits, requires, families,
            differentiable, pure, ulps,
        )  # fmt: skip
        for spelling in spellings:
            for key in spelling.names.split():
                SPELLINGS.setdefault(key, []).append((spec, spelling))


def has(op: str, trait: Trait) -> bool:
    return op in OPERATIONS and trait in OPERATIONS[op].traits


def of_family(*families: Family) -> tuple[str, ...]:
    return tuple(name for name, spec in OPERATIONS.items() if set(families).intersection(spec.families))


def overloads(namespace: str, name: str) -> Sequence[tuple[OpSpec, Spelling]]:
    if (prefix := NAMESPACES.get(namespace)) is None:
        return ()
    if prefix in ("builtins", "property", "distributions", "utils"):
        return SPELLINGS.get(f"{prefix}.{name}", ())
    bare = name.removesuffix("_")
    return SPELLINGS.get(f"{prefix}.{bare}") or SPELLINGS.get(name) or SPELLINGS.get(bare, ())


def lookup(namespace: str, name: str) -> OpSpec | None:
    """The operation that a name spells, in place or not. Of several, as for `max`, `bind` tells which."""
    return next((spec for spec, _ in overloads(namespace, name)), None)


@dataclass(frozen=True, slots=True)
class Call(Generic[T]):
    spec: OpSpec
    spelling: Spelling
    signature: Signature
    arguments: dict[str, T]
    """Those that were passed, each under its parameter's first name."""


def bind(
    namespace: str,
    name: str,
    positional: Sequence[T],
    named: Mapping[str, T],
    value_of: Callable[[T], object] = lambda _: ...,
    *,
    is_open: bool = False,
) -> Call[T] | None:
    """None unless the name and every argument are understood. A method's receiver is the first argument.

    Overloads are told apart by `value_of`: an argument's literal or `Dtype`, else Ellipsis.
    `is_open` says that `*` or `**` may supply more.
    """
    for spec, spelling in overloads(namespace, name):
        signature = parse(spelling.signature or spec.declared)
        if (arguments := signature.bind(positional, named, value_of, is_open)) is not None:
            return Call(spec, spelling, signature, arguments)
    return None


def names_of(operations: Collection[str]) -> set[str]:
    """Every name of a function, method or layer that may give one of `operations`."""
    return {
        key.rpartition(".")[2]
        for key, spellings in SPELLINGS.items()
        if any(op in operations for spec, spelling in spellings for op in _parts(spec, spelling))
    }


def _parts(spec: OpSpec, spelling: Spelling) -> list[str]:
    parts = [spec.name, *(member.rpartition("=")[2] for member in spelling.gives.split())]

    def make(op: str, *_: object) -> str:
        parts.append(op)
        return op

    if spelling.expand:
        operands = parse(spelling.signature or spec.declared).operands
        spelling.expand(make, **{operand.name: operand for operand in operands})
    return parts
