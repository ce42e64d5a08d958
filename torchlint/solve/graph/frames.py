"""Activations of a body, in which its terms become nodes."""

from __future__ import annotations

import builtins
from collections.abc import Mapping
from typing import TYPE_CHECKING

from torchlint.ir.terms import Body, Guard, Opaque, Parameter, Term
from torchlint.solve.graph import calls, containers, objects, spelling
from torchlint.solve.graph.imports import Importer
from torchlint.solve.graph.nodes import Arguments, Given, Node, Operand, Site, force

if TYPE_CHECKING:
    from torchlint.ir.definitions import Definition
    from torchlint.ir.modules import Module
    from torchlint.program.project import Project

DEEPEST_CALL = 6
MOST_CALLS = 400
"""Followed from one function. Each frame shares its allowance out evenly, so that no answer depends on
which was asked for first. Past either limit a call's result is unknown."""


class Graph:
    """The frames of one analysis."""

    def __init__(self, project: Project, checked: Module) -> None:
        self.importer = Importer(project, checked)
        self.classes: dict[Definition, objects.Class] = {}
        self._frames: dict[Module | Definition, Frame] = {}

    def module_frame(self, module: Module) -> Frame:
        if module not in self._frames:
            self._frames[module] = Frame(self, module, module.body, None)
        return self._frames[module]

    def root(self, definition: Definition) -> Frame:
        """The activation by a caller that the analysis does not see."""
        if definition not in self._frames:
            enclosing = (
                self.root(definition.parent) if definition.parent else self.module_frame(definition.module)
            )
            self._frames[definition] = Frame(self, definition.module, definition.body, enclosing)
        return self._frames[definition]


class Frame:
    def __init__(
        self,
        graph: Graph,
        module: Module,
        body: Body,
        enclosing: Frame | None,
        arguments: Mapping[str, Operand] | None = None,
        caller: Site | None = None,
        *,
        complete: bool = False,
    ) -> None:
        self.graph = graph
        self.module = module
        self.body = body
        self.enclosing = enclosing
        self.arguments = arguments or {}
        self.caller = caller
        self.complete = complete
        """Whether a parameter without an argument is sure to take its default."""
        self.depth: int = caller.frame.depth + 1 if caller else 0
        self.outermost: Frame = caller.frame.outermost if caller else self
        self.no_grad: bool = bool(caller and (caller.term.no_grad or caller.frame.no_grad))
        self.entered: dict[Term, list[Frame]] = {}
        self._allowance: int = caller.frame._allowance // caller.frame.body.fan_out if caller else MOST_CALLS
        self._nodes: dict[Term, Node | None] = {}
        self._given: dict[Guard, Given] = {}
        self._searching: set[str] = set()

    def node(self, term: Term) -> Node:
        if term in self._nodes:
            return self._nodes[term] or Site(self, term).node("loop", Site(self, term))
        self._nodes[term] = None
        self._nodes[term] = node = self._evaluate(Site(self, term))
        return node

    def given(self, guard: Guard | None) -> Given | None:
        if guard is None:
            return self.caller and self.caller.frame.given(self.caller.term.guard)
        if guard not in self._given:
            self._given[guard] = Given(Site(self, guard.test), guard.holds, self.given(guard.outer))
        return self._given[guard]

    def is_dead(self, guard: Guard | None) -> bool:
        """Whether constant arguments rule a path out."""
        for _ in range(6):
            if guard is None:
                break
            if self._truth(guard.test) is (not guard.holds):
                return True
            guard = guard.outer
        return False

    def enter(
        self, site: Site, definition: Definition, enclosing: Frame, arguments: Arguments
    ) -> Frame | None:
        caller: Site | None = site
        while caller:
            if caller.frame.body.definition is definition:
                return None
            caller = caller.frame.caller
        if self.depth >= DEEPEST_CALL or (self.depth > 1 and not self._allowance):
            return None
        bound = calls.bind(site, definition, arguments)
        frame = Frame(
            self.graph,
            definition.module,
            definition.body,
            enclosing,
            bound,
            site,
            complete=not arguments.open,
        )
        self.entered.setdefault(site.term, []).append(frame)
        return frame

    def detached(self, definition: Definition, arguments: Mapping[str, Operand]) -> Frame:
        """An activation by an unseen caller, of which `arguments` are known."""
        return Frame(self.graph, definition.module, definition.body, self, arguments)

    def result(self, site: Site) -> Node:
        live = [term for term in self.body.returns if not self.is_dead(term.guard)]
        return site.either([self._narrowed(term.operands[0], term.guard, len(live) > 1) for term in live])

    def own(self, name: str) -> Node | None:
        """What the body leaves a name bound to."""
        binding = self.body.final.get(name)
        return self.node(binding) if binding else None

    def starred(self, name: str) -> Node | None:
        if name in self._searching:
            return None
        self._searching.add(name)
        try:
            for term in reversed(self.body.star_imports):
                source = self.node(term)
                if source.op == "module":
                    if found := self.graph.importer.member(
                        Site(self, term).at(_ANYWHERE), source.detail, name
                    ):
                        return found
                elif source.op == "external" and spelling.exports(source.detail, name):
                    return Site(self, term).node("external", detail=f"{source.detail}.{name}")
            return None
        finally:
            self._searching.discard(name)

    def _evaluate(self, site: Site) -> Node:
        term = site.term
        match term.kind:
            case "read" | "bind" | "return" | "escape":
                return self.node(term.operands[0])
            case "constant":
                return site.constant(term.detail)
            case "free":
                return self._free(site, term.detail)
            case "parameter":
                return self._parameter(site, term.detail)
            case "import":
                return self.graph.importer.resolve(site)
            case "definition":
                if term.detail.is_class:
                    return site.node("class", detail=objects.class_of(self.graph, term.detail))
                return site.node("function", detail=objects.Function(term.detail, self))
            case "attribute":
                return objects.attribute(site, self.node(term.operands[0]), term.detail)
            case "call":
                return calls.evaluate(site)
            case "operator":
                return spelling.operator(site)
            case "join":
                paths = list(zip(term.operands, term.detail, strict=True))
                live = [path for path in paths if not self.is_dead(path[1])] or paths
                return site.either([self._narrowed(*path) for path in dict.fromkeys(live)])
            case "loop":
                return site.node("loop", *site.operands)
            case "opaque":
                return site.node("unknown")
        return containers.evaluate(site)

    def _narrowed(self, term: Term, guard: Guard | None, needed: bool = True) -> Node:
        node = self.node(term)
        if guard is None or not needed or node.op in objects.NOT_NUMERIC:
            return node
        return Site(self, term).node("given", node, detail=self.given(guard))

    def _truth(self, test: Term) -> bool | None:
        """Looks no further than names and constants, so that no test costs a call's worth of work."""
        if test.kind == "operator":
            if test.detail == "not":
                truth = self._truth(test.operands[0])
                return None if truth is None else not truth
            if test.detail in ("and", "or"):
                truths, decisive = [self._truth(operand) for operand in test.operands], test.detail == "or"
                return decisive if decisive in truths else None if None in truths else not decisive
            compares = test.detail in ("is", "is_not", "eq", "ne") and test.operands[1].kind == "constant"
            if compares and test.operands[0].name and (left := self.node(test.operands[0])).op == "constant":
                return bool(left.detail == test.operands[1].detail) == (test.detail in ("is", "eq"))
        elif test.name and (node := self.node(test)).op == "constant":
            return bool(node.detail)
        return None

    def _free(self, site: Site, name: str) -> Node:
        frame = self
        while frame.enclosing:
            definition, frame = frame.body.definition, frame.enclosing
            if definition and name in definition.captured:
                return frame.node(definition.captured[name])
            is_class = frame.body.definition and frame.body.definition.is_class
            if not is_class and (found := frame.own(name)):
                return frame._global(site, name, found)
        if found := frame.starred(name):
            return found
        if hasattr(builtins, name):
            return site.node("external", detail=f"builtins.{name}")
        if name in spelling.CUSTOMARY_IMPORTS:
            return site.node("external", detail=spelling.CUSTOMARY_IMPORTS[name])
        return site.node("unknown", detail=name)

    def _annotated_class(self, site: Site, dotted: str) -> objects.Class | None:
        """The project's `nn.Module` that a parameter is declared to be, so that calls can be followed."""
        first, *rest = dotted.split(".")
        if not dotted.rpartition(".")[2][:1].isupper() or "Tensor" in dotted or self.enclosing is None:
            return None
        if not _is_called(site.term):
            return None
        found = self._free(site, first)
        for name in rest:
            found = objects.attribute(site, found, name)
        return found.detail if found.op == "class" and found.detail.member("forward") else None

    def _global(self, site: Site, name: str, found: Node) -> Node:
        reassigned = found.op == "constant" and self.module.declares_shared(name)
        return site.node("unknown", detail=name) if reassigned else found

    def _parameter(self, site: Site, parameter: Parameter) -> Node:
        if parameter.name in self.arguments:
            return force(self.arguments[parameter.name])
        definition = self.body.definition
        if definition and definition.owner and definition.parameters[:1] == (parameter,):
            owner = objects.class_of(self.graph, definition.owner)
            if definition.takes_instance:
                return owner.any_instance(site)
            if "classmethod" in definition.decorators:
                return site.node("class", detail=owner)
        if len(parameter.annotation) == 1 and (
            declared := self._annotated_class(site, parameter.annotation[0])
        ):
            return declared.any_instance(site)
        holder = self if definition and definition.is_class else self.enclosing
        default = [Site(holder, parameter.default)] if parameter.default and holder else []
        if default and self.complete:
            return default[0]()
        return site.node("input", *default, detail=parameter)


def _is_called(parameter: Term) -> bool:
    """Or kept, to be called later."""
    reads = [read for binding in parameter.users for read in binding.users if read.kind == "read"]
    return any(
        user.kind == "escape" or (user.kind == "call" and user.operands[0] is read)
        for read in reads
        for user in read.users
    )


_ANYWHERE = Opaque()
