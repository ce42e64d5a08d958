"""Attributes: of modules, of the project's classes and their instances, and of tensors."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

from torchlint.solve.graph import spelling
from torchlint.solve.graph.nodes import Arguments, Node, Site, alternatives

if TYPE_CHECKING:
    from torchlint.ir.definitions import Definition
    from torchlint.solve.graph.frames import Frame, Graph

NOT_NUMERIC = frozenset(
    {
        "constant",
        "external",
        "module",
        "class",
        "instance",
        "function",
        "layer",
        "sequential",
        "super",
        "dict",
    }
)
_CONSTRUCTORS = ("__init__", "__post_init__")


@dataclass(frozen=True)
class Function:
    definition: Definition
    enclosing: Frame
    bound: Node | None = None


def class_of(graph: Graph, definition: Definition) -> Class:
    if definition not in graph.classes:
        graph.classes[definition] = Class(graph.root(definition), definition)
    return graph.classes[definition]


class Class:
    def __init__(self, frame: Frame, definition: Definition) -> None:
        self.frame = frame
        self.definition = definition
        self._lineage: list[Class] | None = None
        self._any: Node | None = None

    @cached_property
    def bases(self) -> list[Node]:
        enclosing = self.frame.enclosing
        return [enclosing.node(base) for base in self.definition.bases] if enclosing else []

    @property
    def lineage(self) -> list[Class]:
        """Itself, then its ancestors in the project."""
        if self._lineage is None:
            self._lineage = [self]
            ancestors = [c for base in self.bases if base.op == "class" for c in base.detail.lineage]
            self._lineage = [self, *reversed(dict.fromkeys(c for c in reversed(ancestors) if c is not self))]
        return self._lineage

    def any_instance(self, site: Site) -> Node:
        self._any = self._any or Instance(site, self, None).node
        return self._any

    def member(self, name: str, after: Class | None = None) -> Node | None:
        # Its own members first: most lookups then open no other file.
        if after is None and (found := self.frame.own(name)):
            return found
        lineage = self.lineage
        for ancestor in lineage[lineage.index(after) + 1 if after in lineage else 1 :]:
            if found := ancestor.frame.own(name):
                return found
        return None


class Instance:
    def __init__(self, site: Site, made_by: Class, arguments: Arguments | None) -> None:
        self.made_by = made_by
        self.arguments = arguments
        self.node = site.node("instance", detail=self)
        self._attributes: dict[str, Node] = {}
        self._frames: dict[Definition, Frame] = {}

    def attribute(self, site: Site, name: str) -> Node:
        own = self.made_by.frame.own(name)
        if own and own.op == "function":
            return self.bound(site, own)
        if name not in self._attributes:
            self._attributes[name] = site.node("attribute", self.node, detail=name)
            self._attributes[name] = self._stored(site, name) or self._attributes[name]
        found = self._attributes[name]
        is_method = found.op == "function" and found.detail.definition.owner and not found.detail.bound
        return self.bound(site, found) if is_method else found

    def bound(self, site: Site, method: Node) -> Node:
        definition, enclosing = method.detail.definition, method.detail.enclosing
        if {"property", "cached_property", "lazy_property"} & set(definition.decorators):
            frame = site.frame.enter(site, definition, enclosing, Arguments((self.node,)))
            result = frame and frame.result(site)
            if result and result.op != "unknown":
                return result
            return site.node("attribute", self.node, detail=definition.name)
        if "staticmethod" in definition.decorators:
            return method
        receiver = self.node if definition.takes_instance else site.node("class", detail=self.made_by)
        return site.node("function", detail=Function(definition, enclosing, receiver))

    def _stored(self, site: Site, name: str) -> Node | None:
        initial, owners = self._initial(name)
        writes = [
            write
            for owner in owners
            for method in owner.frame.body.children
            if method.name not in _CONSTRUCTORS and method.may_assign(name) and method.takes_instance
            if (write := self._write(owner, method, name))
        ]
        if not writes:
            return initial
        if initial and initial.op in NOT_NUMERIC - {"constant"}:
            return initial
        known = [initial] if initial and not initial.is_none else []
        return site.node("loop", *known, *writes, detail=name)

    def _initial(self, name: str) -> tuple[Node | None, list[Class]]:
        """What construction leaves in an attribute, and the classes whose methods may change it."""
        frame, owners = self._constructor, [self.made_by]
        for _ in range(8):
            if frame is None or frame.body.definition is None:
                break
            if found := frame.own(f"{frame.body.definition.parameters[0].name}.{name}"):
                return found, owners
            if (
                (frame := _inherited_constructor(frame))
                and frame.body.definition
                and frame.body.definition.owner
            ):
                owners.append(class_of(frame.graph, frame.body.definition.owner))
        return self.made_by.member(name), self.made_by.lineage

    @cached_property
    def _constructor(self) -> Frame | None:
        made_by = self.made_by
        own = made_by.frame.own("__init__") or made_by.frame.own("__post_init__")
        found = own or made_by.member("__init__")
        if not found or found.op != "function" or not found.detail.definition.parameters:
            return None
        definition, enclosing, site = found.detail.definition, found.detail.enclosing, self.node.site
        if self.arguments and (
            frame := site.frame.enter(site, definition, enclosing, self.arguments.after(self.node))
        ):
            return frame
        detached: Frame = enclosing.detached(definition, {definition.parameters[0].name: self.node})
        return detached

    def _write(self, owner: Class, method: Definition, name: str) -> Site | None:
        receiver = method.parameters[0].name
        if not (bindings := method.body.bindings.get(f"{receiver}.{name}")):
            return None
        if method not in self._frames:
            self._frames[method] = owner.frame.detached(method, {receiver: self.node})
        return Site(self._frames[method], bindings[-1])


def _inherited_constructor(frame: Frame) -> Frame | None:
    for term in frame.body.terms:
        if term.kind == "call" and term.operands[0].name == "__init__":
            frame.node(term)
            return frame.entered.get(term, [None])[0]
    return None


def attribute(site: Site, owner: Node, name: str) -> Node:
    found: Node | None = None
    match owner.op:
        case "external":
            return spelling.external(site, f"{owner.detail}.{name}")
        case "module":
            found = site.frame.graph.importer.member(site, owner.detail, name)
        case "instance":
            found = owner.detail.attribute(site, name)
        case "class":
            found = owner.detail.member(name)
            if found and found.op == "function" and "classmethod" in found.detail.definition.decorators:
                found = site.node(
                    "function", detail=Function(found.detail.definition, found.detail.enclosing, owner)
                )
        case "super":
            instance, after = owner.detail
            found = instance.made_by.member(name, after)
            found = instance.bound(site, found) if found and found.op == "function" else found
        case "join" | "given":
            choices = alternatives(owner)
            if all(choice.op in ("instance", "module", "external", "class") for choice in choices):
                found = site.either([attribute(site, choice, name) for choice in choices])
    return found or spelling.attribute(site, owner, name)
