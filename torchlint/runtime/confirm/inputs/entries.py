"""The functions of a file through which a finding can be reached from outside."""

import ast
from collections.abc import Iterator
from dataclasses import dataclass

from torchlint.runtime.confirm.bench.regions import enclosing, parsed
from torchlint.runtime.confirm.bench.requests import Extent, Target

Function = ast.FunctionDef | ast.AsyncFunctionDef
CALLED = ("forward", "__call__")
_MOST_CALLERS = 4


@dataclass(frozen=True)
class Entry:
    node: Function
    classes: tuple[ast.ClassDef, ...]
    """Outermost first."""

    @property
    def owner(self) -> str:
        return ".".join(node.name for node in self.classes)

    @property
    def name(self) -> str:
        return f"{self.owner}.{self.node.name}" if self.classes else self.node.name

    @property
    def private(self) -> bool:
        return self.node.name.startswith("_") and not self.node.name.endswith("__")

    @property
    def takes_nothing(self) -> bool:
        return not self.classes and not any(isinstance(node, ast.arg) for node in ast.walk(self.node.args))


def entry_at(text: str, extent: Extent) -> Entry | None:
    """The outermost function that holds it."""
    classes: list[ast.ClassDef] = []
    for node in enclosing(text, extent):
        if isinstance(node, Function):
            return Entry(node, tuple(classes))
        if isinstance(node, ast.ClassDef):
            classes.append(node)
    return None


def entries_for(target: Target) -> Iterator[list[Entry]]:
    """In tiers. A later tier is for when nothing in the earlier ones can be called."""
    text = target.original.text
    if (own := entry_at(text, target.original.extent)) is None:
        return
    shown = {entry.name for extent in target.evidence if (entry := entry_at(text, extent))}
    callers = [entry for entry in _callers(own, list(_entries(parsed(text), ()))) if not entry.takes_nothing]
    # Where the evidence begins in a caller, the value is that caller's making.
    public = sorted(
        (entry for entry in callers if not entry.private), key=lambda entry: entry.name not in shown
    )
    public = public[:_MOST_CALLERS]
    if own.private or own.node.name == "__init__":
        yield public
        yield [own]
    else:
        yield sorted([own, *public], key=lambda entry: entry is own or entry.name not in shown)


def _entries(node: ast.AST, classes: tuple[ast.ClassDef, ...]) -> Iterator[Entry]:
    for child in ast.iter_child_nodes(node):
        if isinstance(child, Function):
            yield Entry(child, classes)
        elif isinstance(child, ast.stmt):
            yield from _entries(child, (*classes, child) if isinstance(child, ast.ClassDef) else classes)


def _callers(own: Entry, entries: list[Entry]) -> list[Entry]:
    """By name alone, nearest first. A wrong guess costs only a call that does not reach the finding."""
    mentions = {entry: _mentions(entry.node) for entry in entries}
    found = [own]
    for callee in found:
        names = {callee.node.name} - {"__init__", *CALLED}
        if callee.classes and (not names or callee.node.name == "backward"):
            names.add(callee.classes[-1].name)
        for entry in entries:
            sibling = bool(callee.classes) and entry.classes == callee.classes
            uses = sibling and (callee.node.name == "__init__" or mentions[entry] & {callee.node.name})
            calls_self = sibling and callee.node.name in CALLED and "self()" in mentions[entry]
            if entry not in found and (uses or calls_self or names & mentions[entry]):
                found.append(entry)
    callers = [entry for entry in found[1:] if entry.node.name != "__init__"]
    constructors = [entry for entry in found[1:] if entry.node.name == "__init__"]
    return (
        sorted(callers, key=lambda entry: own.node.name == "__init__" and entry.node.name not in CALLED)
        + constructors
    )


def _mentions(function: Function) -> set[str]:
    names = set()
    for node in ast.walk(function):
        match node:
            case ast.Call(func=ast.Name(id="self")):
                names.add("self()")
            case ast.Name(id=name) | ast.Attribute(attr=name):
                names.add(name)
    return names
