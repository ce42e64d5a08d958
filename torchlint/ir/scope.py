"""The names in force at one point of a body, while it is being lowered."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, NamedTuple

from torchlint.ir.terms import Body, Guard, Kind, Statement, Term, path_of

if TYPE_CHECKING:
    import libcst as cst


class Path(NamedTuple):
    """One way of reaching a point."""

    names: dict[str, Term]
    guard: Guard | None


class Scope:
    def __init__(self, body: Body) -> None:
        self.body = body
        self.names: dict[str, Term] = {}
        self.guard: Guard | None = None
        self.statement: Statement | None = None
        self.no_grad = False
        self.reachable = True
        self.roots: set[str] = set()
        """The names that attribute paths in `names` start from."""
        self._aliases: dict[Term, list[str]] = {}

    def term(
        self,
        kind: Kind,
        operands: tuple[Term, ...] = (),
        detail: Any = None,
        syntax: cst.CSTNode | None = None,
    ) -> Term:
        terms = self.body.terms
        term = Term(kind, operands, detail, syntax, self.guard, self.statement, self.no_grad, len(terms))
        terms.append(term)
        return term

    def read(self, name: str, syntax: cst.CSTNode | None) -> Term:
        if binding := self.names.get(name):
            return self.term("read", (binding,), name, syntax)
        return self.term("free", (), name, syntax)

    def bind(self, name: str, value: Term, syntax: cst.CSTNode | None = None) -> None:
        if name in self.roots:
            self.names = {key: term for key, term in self.names.items() if not key.startswith(f"{name}.")}
        self._set(name, value, syntax)
        if value.kind == "read":
            self._aliases.setdefault(_aliased(value), [value.detail]).append(name)

    def mutate(self, target: Term, value: Term) -> None:
        """Record that the tensor which `target` refers to now holds `value`."""
        if not self.body.mutations or self.body.mutations[-1] is not value:
            self.body.mutations.append(value)
        if target.kind == "attribute" and target.detail == "data":
            self.mutate(target.operands[0], value)
        elif target.kind == "index":
            self.mutate(target.operands[0], self.term("store", (*target.operands, value)))
        elif target.kind == "call" and is_in_place(target.operands[0].name):
            self.mutate(target.operands[0].operands[0] if target.operands[0].operands else target, value)
        elif name := path_of(target):
            shared = _aliased(target)
            for alias in self._aliases.get(shared, ()):
                if alias != name and alias in self.names and _aliased(self.names[alias]) is shared:
                    self._set(alias, value)
            self._set(name, value)

    def assume(self, test: Term, holds: bool) -> None:
        self.guard = Guard(test, holds, self.guard)

    def leave(self) -> list[Path]:
        """The current path, unless it has already ended."""
        return [Path(self.names, self.guard)] if self.reachable else []

    def fork(self) -> Path:
        return Path(dict(self.names), self.guard)

    def resume(self, path: Path) -> None:
        self.names, self.guard, self.reachable = dict(path.names), path.guard, True

    def merge(self, paths: list[Path], guard: Guard | None) -> None:
        """Continue from where `paths` meet; `guard` is what held before they parted."""
        self.reachable = bool(paths)
        if len(paths) == 1:
            self.resume(paths[0])
        elif paths:
            self.guard = guard
            self.names = names = dict(paths[0].names)
            differing = set().union(*(paths[0].names.items() ^ path.names.items() for path in paths[1:]))
            for name in sorted({name for name, _ in differing}):
                names[name] = self.join(
                    (path.names.get(name) or self._unset(name), path.guard) for path in paths
                )

    def meet(self, one: Path, other: Path) -> None:
        """The same for the two ways through an expression, which seldom bind anything."""
        if self.reachable and one.names != other.names:
            self.merge([one, other], self.guard)

    def join(self, alternatives: Iterable[tuple[Term | None, Guard | None]], syntax: Any = None) -> Term:
        terms, guards = zip(*[(term, guard) for term, guard in alternatives if term], strict=True)
        return terms[0] if len(terms) == 1 else self.term("join", terms, guards, syntax)

    def _set(self, name: str, value: Term, syntax: cst.CSTNode | None = None) -> None:
        self.names[name] = binding = self.term("bind", (value,), name, syntax)
        self.body.bindings.setdefault(name, []).append(binding)
        if "." in name:
            self.roots.add(name.partition(".")[0])

    def _unset(self, name: str) -> Term | None:
        """What an attribute holds on a path that did not assign it."""
        owner, _, attribute = name.rpartition(".")
        if not owner or (self.body.definition and self.body.definition.name == "__init__"):
            return None
        base = self.names.get(owner) or self._unset(owner) or self.read(owner, None)
        return self.term("attribute", (base,), attribute)


def is_in_place(name: str | None) -> bool:
    return name is not None and name.endswith("_") and not name.endswith("__")


def _aliased(term: Term) -> Term:
    while term.kind in ("read", "bind"):
        term = term.operands[0]
    return term
