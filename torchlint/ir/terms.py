"""A body of code with its names and control flow resolved, but no meaning given to any call yet."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal

if TYPE_CHECKING:
    import libcst as cst

    from torchlint.ir.definitions import Definition
    from torchlint.source.positions import Extent, Fragment

Kind = Literal[
    "constant",  # detail: the value
    "parameter",  # detail: the Parameter
    "free",  # detail: a name from an enclosing scope
    "import",  # detail: (leading dots, dotted name)
    "definition",  # detail: the Definition
    "bind",  # (value); detail: the name
    "read",  # (binding); detail: the name
    "attribute",  # (owner); detail: the name
    "call",  # (callee, *arguments); detail: each argument's keyword, "*", "**" or None
    "operator",  # (*operands); detail: the name of the operation
    "index",  # (container, key)
    "slice",  # (start, stop, step)
    "store",  # (container, key, value): the container after `container[key] = value`
    "tuple",  # (*items)
    "collection",  # (*members), in any number and order
    "append",  # (collection, member)
    "dict",  # (*values); detail: the keys' terms
    "unpack",  # (sequence); detail: the position, negative after a starred target
    "element",  # (iterable)
    "join",  # (*alternatives); detail: each one's Guard
    "loop",  # (value on entry, value after an iteration)
    "escape",  # (value), stored where the graph does not follow it
    "return",  # (value)
    "opaque",  # (*operands)
]


@dataclass(frozen=True, eq=False, slots=True)
class Guard:
    """The tests that have been passed on the way to a term, innermost first."""

    test: Term
    holds: bool
    outer: Guard | None


@dataclass(eq=False, slots=True)
class Statement:
    syntax: cst.CSTNode
    """A simple statement, or the expression in a compound statement's header."""
    line: cst.SimpleStatementLine | None
    """The line, if the statement has one to itself."""
    block: Sequence[cst.CSTNode]
    loop: object
    """Identifies the innermost enclosing loop."""
    fragment: Fragment


class Term:
    __slots__ = ("detail", "guard", "kind", "no_grad", "operands", "order", "statement", "syntax", "users")

    def __init__(
        self,
        kind: Kind,
        operands: tuple[Term, ...],
        detail: Any,
        syntax: cst.CSTNode | None,
        guard: Guard | None,
        statement: Statement | None,
        no_grad: bool,
        order: int,
    ) -> None:
        self.kind = kind
        self.operands = operands
        self.detail = detail
        self.syntax = syntax
        self.guard = guard
        self.statement = statement
        self.no_grad = no_grad
        self.order = order
        self.users: list[Term] = []
        for operand in operands:
            operand.users.append(self)

    @property
    def name(self) -> str | None:
        """The last name in a reference: `c` for `a.b.c`."""
        if self.kind in ("read", "free", "attribute"):
            return str(self.detail).rpartition(".")[2]
        return None


@dataclass(frozen=True, eq=False)
class Parameter:
    name: str
    star: str
    keyword_only: bool
    default: Term | None
    """A term of the enclosing body."""
    annotation: tuple[str, ...]
    """The dotted names in the annotation, outermost first."""
    syntax: cst.Name
    fragment: Fragment
    is_int: bool = False
    """Whether the annotation is `int` and nothing else."""


@dataclass(eq=False)
class Body:
    """A function, class or module, lowered."""

    fragment: Fragment
    definition: Definition | None
    statements: Sequence[cst.CSTNode] = ()
    """A lambda has none."""
    terms: list[Term] = field(default_factory=list)
    returns: list[Term] = field(default_factory=list)
    final: dict[str, Term] = field(default_factory=dict)
    """What each name, and each attribute path such as `self.scale`, is bound to on leaving."""
    bindings: dict[str, list[Term]] = field(default_factory=dict)
    """Everything that each name or path is ever bound to."""
    mutations: list[Term] = field(default_factory=list)
    star_imports: list[Term] = field(default_factory=list)
    children: list[Definition] = field(default_factory=list)
    exit_guard: Guard | None = None
    """What holds whenever the body finishes without raising."""
    shared: set[str] = field(default_factory=set)
    """Names declared `global` or `nonlocal`."""
    generator: bool = False
    docstring: str = ""

    def extent(self, term: Term) -> Extent | None:
        """Where it is written in the file, unless the lowering made it up."""
        if term.syntax and term.statement:
            return term.statement.fragment.extent(term.syntax)
        return term.detail.fragment.extent(term.detail.syntax) if term.kind == "parameter" else None

    @cached_property
    def free_names(self) -> set[str]:
        """Those that it, or a function inside it, takes from outside."""
        own = {term.detail for term in self.terms if term.kind == "free"}
        return own.union(*(child.body.free_names for child in self.children))

    @cached_property
    def fan_out(self) -> int:
        """Roughly how many calls may lead to the project's code: those of a name or of a member of `self`."""
        paths = [path_of(term.operands[0]) or "a.b" for term in self.terms if term.kind == "call"]
        return 1 + sum(path.startswith("self.") or "." not in path for path in paths)


def path_of(term: Term) -> str | None:
    """The dotted name that a term was written as."""
    if term.kind in ("read", "free"):
        return str(term.detail)
    if term.kind == "attribute" and (owner := path_of(term.operands[0])):
        return f"{owner}.{term.detail}"
    return None
