"""What the project's calls pass to a function, and in which mode: one context for each call.

A caller's own parameters hold all that any of its callers pass, so the work is linear in the calls.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

from torchlint.ir.definitions import Definition
from torchlint.program.links import CallSite
from torchlint.solve.cutting import cut, innermost, is_switch
from torchlint.solve.facts import narrowing, settings
from torchlint.solve.facts.record import Source
from torchlint.solve.graph import calls, objects
from torchlint.solve.graph.evaluation import Graph, Workspace
from torchlint.solve.graph.nodes import Given, Node, Operand, Site, force
from torchlint.solve.graph.slices import RESULT, Copy, Slice
from torchlint.solve.identities import calls_in, identity

if TYPE_CHECKING:
    from torchlint.solve.solver import Solver

_CALL = "<call>"
_TESTS_READ = 16
_MOST_INSTANCES = 6


class Context(NamedTuple):
    values: Slice
    """The arguments that were asked for, and the call itself under the tests that concern them."""
    passed: frozenset[str]
    is_complete: bool
    no_grad: bool
    call: CallSite


class Callers(NamedTuple):
    graphs: list[Graph]
    are_all: bool
    """Whether no other caller can reach the function."""
    are_dead: bool = False
    """Whether it has calls, and constants rule out every one."""


class Contexts:
    def __init__(self, solver: Solver) -> None:
        self._solver = solver
        self._project = solver.project
        self._ask = solver.queries.ask

    def callers(self, workspace: Workspace, definition: Definition, names: frozenset[str]) -> Callers:
        """A graph for each call, in which the parameters and captured variables in `names` are known."""
        contexts, are_all = self._contexts(definition, names)
        graphs = [self._graph(workspace, definition, context) for context in contexts]
        if (
            not (are_all and contexts)
            and definition.takes_instance
            and (receiver := definition.parameters[0].name) in names
        ):
            # Whoever calls a method, it may be on an instance that the project makes.
            for instance in self._instances(definition):
                graphs.append(graph := workspace.fresh(definition))
                graph.arguments = {receiver: Copy(instance).result()}
        return Callers(graphs, are_all and bool(contexts), are_all and not contexts)

    def calls_of(self, definition: Definition) -> Sequence[CallSite]:
        """Less those that a training program never runs, if it runs the function."""
        every = self._project.callers(function := identity(definition))
        if not self._project.is_running(function):
            return every
        return [call for call in every if self._project.is_running(call.caller)] or every

    def _contexts(self, definition: Definition, names: frozenset[str]) -> tuple[list[Context], bool]:
        answers = [
            self._ask(
                ("passed", call, definition, names),
                partial(self._passed, call, definition, names),
                None,
            )
            for call in self.calls_of(definition)
        ]
        contexts = [context for answer in answers for context in answer or ()]
        are_all = (
            bool(answers)
            and None not in answers
            and not self._project.has_unknown_caller(identity(definition))
        )
        return contexts, are_all

    def _graph(self, workspace: Workspace, definition: Definition, context: Context) -> Graph:
        graph, roots = workspace.fresh(definition), Copy(context.values).roots()
        call = force(roots.pop(_CALL))
        others = (one for one in definition.parameters if one.name in context.passed)
        arguments: dict[str, Operand] = {
            one.name: partial(graph.unbound, one, is_passed=True) for one in others
        }
        graph.arguments, graph.is_complete = arguments | roots, context.is_complete
        graph.is_called_untracked, graph.entry, graph.caller = lambda: context.no_grad, call.detail, call.site
        graph.is_switched_off = partial(self._holds_at, context.call, _is_switched_off)
        return graph

    def _passed(
        self, call: CallSite, definition: Definition, names: frozenset[str]
    ) -> tuple[Context, ...] | None:
        """Nothing for a call that cannot run, and None for one whose arguments cannot be told."""
        if (site := self.site(call)) is None:
            return None
        with site.graph.workspace.resumed():
            if site.graph.is_dead(site.term.guard):
                return ()
            applied = [one for one in calls.applications(site, to=definition) if one.definition is definition]
            return tuple(self._context(call, site, one, names) for one in applied) or None

    def _context(
        self, place: CallSite, site: Site, application: calls.Application, names: frozenset[str]
    ) -> Context:
        inference = self._solver.inference()
        values = {name: force(one) for name, one in application.arguments.items() if name in names}
        tested = [value for value in values.values() if value.op not in objects.NOT_NUMERIC]
        tests: Given | None = None
        for test in reversed(list(innermost(site.graph.given(site.term.guard), _TESTS_READ))):
            alone = Given(test.test, test.holds, None)
            if not is_switch(test.test) and any(narrowing.concerns(alone, one, inference) for one in tested):
                tests = Given(test.test, test.holds, tests)
        call = site.node("given", site.constant(None), detail=tests) if tests else site.constant(None)
        passed = frozenset(application.arguments)
        values_cut = cut({_CALL: call, **values}, inference)
        return Context(values_cut, passed, application.is_complete, site.no_grad, place)

    def site(self, call: CallSite) -> Site | None:
        """In the graph that all of a caller's calls share."""
        if (module := self._solver.module(call.caller.path)) is None:
            return None
        definition = module.definition_at(*call.caller[1:]) if call.caller.row else None
        if call.caller.row and definition is None:
            return None

        def build() -> dict[CallSite | None, Site]:
            workspace = Workspace(self._solver)
            return calls_in(self._merged(workspace, definition) if definition else workspace.graph(module))

        sites: dict[CallSite | None, Site] = self._ask(("calls", call.caller), build, {})
        return sites.get(call)

    def _merged(self, workspace: Workspace, definition: Definition) -> Graph:
        graph = workspace.fresh(definition)
        if not definition.is_class:
            names = [*(one.name for one in definition.parameters), *objects.captured_names(definition)]
            graph.arguments = {name: partial(self._received, graph, definition, name) for name in names}
            everywhere = partial(self._holds_at_every_call, definition)
            graph.is_called_untracked = partial(everywhere, _is_untracked)
            graph.is_switched_off = partial(everywhere, _is_switched_off)
        return graph

    def _received(self, graph: Graph, definition: Definition, name: str) -> Node:
        """All that a parameter may hold, with one of each kind of value."""
        workspace, inference = graph.workspace, self._solver.inference()
        if self._project.has_unknown_caller(identity(definition)):
            anything = workspace.alone(definition).parameter(name)
            if anything.op != "input" or inference(anything).source is Source.DATA:
                return anything  # What the project passes can add little to that.
        callers = self.callers(workspace, definition, frozenset({name}))
        kinds: dict[Hashable, Node] = {}
        for called in callers.graphs if callers.are_all else [workspace.alone(definition), *callers.graphs]:
            node = called.parameter(name)
            if node.op in objects.NOT_NUMERIC:
                kind: Hashable = (
                    repr(node.detail)
                    if node.op == "constant"
                    else self._solver.summaries.closed(workspace, node)
                )
            else:
                node = node.site.node("given", node, detail=called.entry) if called.entry else node
                kind = node.op, inference(node)
            kinds.setdefault(kind, node)
        values = list(kinds.values())
        if len(values) > _MOST_INSTANCES and any(node.op in objects.CALLABLE for node in values):
            return workspace.alone(definition).parameter(name)
        if len(values) == 1:
            return values[0]
        # `either` leaves None out, which would make a constant of an optional setting.
        return Site(graph, graph.body.terms[0]).node("join", *values)

    def _holds_at_every_call(self, definition: Definition, test: Callable[[Site], bool]) -> bool:
        def compute() -> bool:
            function = identity(definition)
            if self._project.has_unknown_caller(function):
                return False
            others = [call for call in self.calls_of(definition) if call.caller != function]
            return bool(others) and all(self._holds_at(call, test) for call in others)

        return self._ask(("everywhere", definition, test), compute, False)

    def _holds_at(self, call: CallSite, test: Callable[[Site], bool]) -> bool:
        if (site := self.site(call)) is None:
            return False
        with site.graph.workspace.resumed():
            return site.graph.is_dead(site.term.guard) or test(site)

    def _instances(self, method: Definition) -> Iterator[Slice]:
        assert method.owner
        for call in self._project.constructions(identity(method.owner)):
            if found := self._ask(("instance", call), partial(self._constructed, call), None):
                yield found

    def _constructed(self, call: CallSite) -> Slice | None:
        if (site := self.site(call)) is None:
            return None
        with site.graph.workspace.resumed():
            return (
                cut({RESULT: node}, self._solver.inference()) if (node := site()).op == "instance" else None
            )


def _is_untracked(call: Site) -> bool:
    return call.no_grad


def _is_switched_off(call: Site) -> bool:
    inference = call.graph.workspace.solver.inference()
    return bool(settings.closing_test(call, inference)) or call.graph.is_switched_off()
