"""The graph of one body: its terms become nodes, on demand. A call of our own code applies a summary."""

from __future__ import annotations

import builtins
from collections.abc import Callable, Hashable, Mapping
from functools import cached_property
from typing import TYPE_CHECKING

from torchlint.ir import terms as ir
from torchlint.ir.terms import Body, Guard, Parameter, Term
from torchlint.program.links import CallSite
from torchlint.solve.graph import calls, containers, imports, objects, spelling
from torchlint.solve.graph.nodes import Given, Node, Operand, Site, Unit, force

if TYPE_CHECKING:
    from torchlint.ir.definitions import Definition
    from torchlint.ir.modules import Module
    from torchlint.solve.graph.slices import Slice
    from torchlint.solve.solver import Solver

_NEAREST_TESTS = 6


class Workspace:
    """The objects of one query. `makers` are those that it is about the making of."""

    def __init__(self, solver: Solver, makers: tuple[Hashable, ...] = ()) -> None:
        self.solver = solver
        self.makers = makers
        self.classes: dict[Definition, objects.Class] = {}
        self.closed: dict[Node, Slice] = {}
        """Objects as slices, by which queries about them are keyed."""
        self.attributes: dict[tuple[Node, str], Node] = {}
        self._graphs: dict[Body, Graph] = {}

    def graph(self, module: Module, definition: Definition | None = None) -> Graph:
        """For a caller of which nothing is known. All queries share it."""
        body, shared = definition.body if definition else module.body, self.solver.workspace
        if body not in shared._graphs:
            shared._graphs[body] = Graph(shared, module, body)
        return shared._graphs[body]

    def alone(self, definition: Definition) -> Graph:
        return self.graph(definition.module, definition)

    def fresh(self, definition: Definition) -> Graph:
        """One whose arguments are yet to be set."""
        return Graph(self, definition.module, definition.body)


class Graph(Unit):
    def __init__(self, workspace: Workspace, module: Module, body: Body) -> None:
        super().__init__(module, body, None)
        self.workspace = workspace
        self.call_sites: dict[CallSite | None, Site] = {}
        """Filled by `identities.calls_in`."""
        self.arguments: Mapping[str, Operand] = {}
        """By parameter, and by each variable that it captures from an enclosing function."""
        self.is_complete = False
        """Whether a parameter without an argument is sure to take its default."""
        self.is_called_untracked: Callable[[], bool] = bool
        self.entry: Given | None = None
        """The tests that its caller has passed."""
        self.calls: dict[Term, list[calls.Application]] = {}
        self.steps: dict[Term, list[Operand]] = {}
        """The layers of a sequence, of which its result may need only the last."""
        self.only_records: Term | None = None
        """A call whose arguments are being asked for, rather than its result."""
        self._nodes: dict[Term, Node] = {}
        self._open: dict[Term, int] = {}
        self._given: dict[Guard, Given] = {}
        self._searching: set[str] = set()

    @cached_property
    def enclosing(self) -> Graph | None:
        definition = self.body.definition
        return self.workspace.graph(self.module, definition.parent) if definition else None

    @cached_property
    def _no_grad(self) -> bool:
        definition = self.body.definition
        return (
            bool(definition and objects.runs_untracked(self.workspace, definition))
            or self.is_called_untracked()
        )

    @property
    def no_grad(self) -> bool:
        return self._no_grad

    def node(self, term: Term) -> Node:
        if term in self._nodes:
            return self._nodes[term]
        # Met again within another query, it is no loop of the function's but a circle of queries.
        depth, outer = self.workspace.solver.queries.depth, self._open.get(term)
        if outer == depth:
            return Site(self, term).node("loop", Site(self, term))
        self._open[term] = depth
        try:
            return self._nodes.setdefault(term, self._evaluate(Site(self, term)))
        finally:
            if outer is None:
                del self._open[term]
            else:
                self._open[term] = outer

    def given(self, guard: Guard | None) -> Given | None:
        if guard is None:
            return self.entry
        if guard not in self._given:
            self._given[guard] = Given(Site(self, guard.test), guard.holds, self.given(guard.outer))
        return self._given[guard]

    def is_dead(self, guard: Guard | None) -> bool:
        """Whether constant arguments rule a path out."""
        for _ in range(_NEAREST_TESTS):
            if guard is None:
                break
            if self._truth(guard.test) is (not guard.holds):
                return True
            guard = guard.outer
        return False

    def result(self) -> Node | None:
        live = [term for term in self.body.returns if not self.is_dead(term.guard)]
        values = [self._narrowed(term.operands[0], term.guard, len(live) > 1) for term in live]
        return Site(self, live[-1]).either(values) if live else None

    def own(self, name: str) -> Node | None:
        """What the body leaves a name bound to."""
        binding = self.body.final.get(name)
        return self.node(binding) if binding else None

    def parameter(self, name: str) -> Node:
        """The value that a parameter, or a captured variable, starts with."""
        bindings = self.body.bindings.get(name)
        is_own = bindings and isinstance(bindings[0].value, ir.Argument)
        return (
            self.node(bindings[0])
            if bindings and is_own
            else self.variable(Site(self, self.body.terms[0]), name)
        )

    def unbound(self, parameter: Parameter, *, is_passed: bool = False) -> Node:
        """A parameter whose argument is not known."""
        site = Site(self, self.body.bindings[parameter.name][0].operands[0])
        return self._unbound(site, parameter, is_passed)

    def variable(self, site: Site, name: str) -> Node:
        """One that the body takes from outside."""
        if name in self.arguments:
            return force(self.arguments[name])
        graph = self
        while graph.enclosing:
            definition, graph = graph.body.definition, graph.enclosing
            if definition and name in definition.captured:
                return graph.node(definition.captured[name])
            is_class = graph.body.definition and graph.body.definition.is_class
            if not is_class and (found := graph.own(name)):
                is_reassigned = found.op == "constant" and self.module.declares_shared(name)
                return site.node("unknown", detail=name) if is_reassigned else found
        if found := graph.starred(name):
            return found
        if hasattr(builtins, name):
            return site.node("external", detail=f"builtins.{name}")
        if name in spelling.CUSTOMARY_IMPORTS:
            return site.node("external", detail=spelling.CUSTOMARY_IMPORTS[name])
        return site.node("unknown", detail=name)

    def starred(self, name: str) -> Node | None:
        if name in self._searching:
            return None
        self._searching.add(name)
        try:
            for term in reversed(self.body.star_imports):
                site, source = Site(self, term), self.node(term)
                if source.op == "module":
                    if found := imports.member(site, source.detail, name):
                        return found
                elif source.op == "external" and spelling.exports(source.detail, name):
                    return site.node("external", detail=f"{source.detail}.{name}")
            return None
        finally:
            self._searching.discard(name)

    def _evaluate(self, site: Site) -> Node:
        match site.term:
            case ir.Read(_, value) | ir.Bind(_, value) | ir.Return(value) | ir.Escape(value):
                return self.node(value)
            case ir.Constant(constant):
                return site.constant(constant)
            case ir.Free(name):
                return self.variable(site, name)
            case ir.Argument(parameter):
                if parameter.name in self.arguments:
                    return force(self.arguments[parameter.name])
                return self._unbound(site, parameter, False)
            case ir.Import(level, dotted):
                return imports.resolve(site, level, dotted)
            case ir.Define(definition=definition) if definition:
                return objects.defined(site, definition)
            case ir.Attribute(owner, name):
                return objects.attribute(site, self.node(owner), name)
            case ir.Call():
                return calls.evaluate(site)
            case ir.Index() if item := calls.item_of_instance(site):
                return item
            case ir.Operator() as operator:
                return spelling.operator(site, operator)
            case ir.Await(value) | ir.Loop(value, None):
                return self.node(value)
            case ir.Join(alternatives, guards):
                paths = list(zip(alternatives, guards, strict=True))
                live = [path for path in paths if not self.is_dead(path[1])] or paths
                return site.either([self._narrowed(*path) for path in dict.fromkeys(live)])
            case ir.Loop():
                return site.node("loop", *site.operands)
            case ir.Opaque() | ir.Unbound() | ir.Delete():
                return site.node("unknown")
        return containers.evaluate(site)

    def _narrowed(self, term: Term, guard: Guard | None, needed: bool = True) -> Node:
        node = self.node(term)
        if guard is None or not needed or node.op in objects.NOT_NUMERIC:
            return node
        return Site(self, term).node("given", node, detail=self.given(guard))

    def _truth(self, test: Term) -> bool | None:
        """Looks no further than names and constants, so that no test costs a call's worth of work."""
        match test:
            case ir.Operator("not", (operand,)):
                truth = self._truth(operand)
                return None if truth is None else not truth
            case ir.Operator("and" | "or" as operation, inputs):
                truths, decisive = [self._truth(operand) for operand in inputs], operation == "or"
                return decisive if decisive in truths else None if None in truths else not decisive
            case ir.Operator("is" | "is_not" | "eq" | "ne" as relation, (left, ir.Constant(value))):
                if left.name and (node := self.node(left)).op == "constant":
                    return bool(node.detail == value) == (relation in ("is", "eq"))
            case _ if test.name and (node := self.node(test)).op == "constant":
                return bool(node.detail)
        return None

    def _unbound(self, site: Site, parameter: Parameter, is_passed: bool) -> Node:
        definition = self.body.definition
        if definition and definition.owner and definition.parameters[:1] == (parameter,):
            if definition.takes_instance:
                return objects.class_of(self.workspace, definition.owner).any_instance
            if "classmethod" in definition.decorators:
                return site.node("class", detail=definition.owner)
        if len(parameter.annotation) == 1 and (
            declared := self._annotated_class(site, parameter.annotation[0])
        ):
            return declared.any_instance
        holder = self if definition and definition.is_class else self.enclosing
        default = [Site(holder, parameter.default)] if parameter.default and holder and not is_passed else []
        if default and self.is_complete:
            return default[0]()
        return site.node("input", *default, detail=parameter)

    def _annotated_class(self, site: Site, dotted: str) -> objects.Class | None:
        """The project's `nn.Module` that a parameter is declared to be, so that calls can be followed."""
        first, *rest = dotted.split(".")
        if not dotted.rpartition(".")[2][:1].isupper() or "Tensor" in dotted or self.enclosing is None:
            return None
        if not _is_called(site.term):
            return None
        found = self.variable(site, first)
        for name in rest:
            found = objects.attribute(site, found, name)
        declared = objects.class_of(self.workspace, found.detail) if found.op == "class" else None
        return declared if declared and declared.member("forward") else None


def _is_called(parameter: Term) -> bool:
    """Or kept, to be called later."""
    reads = [read for binding in parameter.users for read in binding.users if isinstance(read, ir.Read)]
    return any(
        isinstance(user, ir.Escape) or (isinstance(user, ir.Call) and user.callee is read)
        for read in reads
        for user in read.users
    )
