"""What the project's calls pass to a function, and in which mode: one context for each call.

A caller's own parameters hold all that any of its callers pass, so the work is linear in the calls.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from dataclasses import replace
from functools import cache, cached_property, partial
from typing import NamedTuple

from torchlint.domains.facts import Kind, Source
from torchlint.ir.modules import Definition
from torchlint.program.links import CallSite, FunctionId
from torchlint.solve import summaries
from torchlint.solve.cutting import cut, inference_for_a_query, is_switch
from torchlint.solve.facts import narrowing
from torchlint.solve.facts.inference import Inference
from torchlint.solve.graph import calls, objects
from torchlint.solve.graph.graphs import Application, Graph, Workspace, graph_of
from torchlint.solve.graph.identities import calls_in, identity
from torchlint.solve.graph.nodes import (
    CALLABLE,
    NOT_NUMERIC,
    Given,
    Node,
    Operand,
    Site,
    Unknown,
    alternatives,
    force,
    innermost,
)
from torchlint.solve.graph.numbering import before, maker_of
from torchlint.solve.graph.slices import RESULT, Copy, Slice
from torchlint.solve.obligations import arguments_behind

_CALL = "<call>"
_TESTS_READ = 16
_MOST_INSTANCES = 6
_OUT_OF_VIEW = frozenset({"input", "attribute", "call", "unknown", "external"})


class Context(NamedTuple):
    values: Slice
    """The arguments that were asked for, and the call itself under the tests that concern them."""
    passed: frozenset[str]
    is_complete: bool
    no_grad: bool


class Callers:
    """Those of an operation's function. Their graphs know just the arguments that the operation rests on."""

    def __init__(self, site: Site) -> None:
        definition = site.unit.body.definition
        self._workspace = graph_of(site).workspace
        self._function = definition if definition and not definition.is_class else None
        self._term = site.term
        self._contexts = contexts_of(self._workspace)

    @cached_property
    def _names(self) -> frozenset[str]:
        return self._contexts.behind(self._function)[self._term] if self._function else frozenset()

    @property
    def graphs(self) -> list[Graph]:
        return list(self._each())

    @property
    def are_known(self) -> bool:
        return self._function is not None and not self._workspace.project.has_unknown_caller(
            identity(self._function)
        )

    def distinct(self, inference: Inference) -> Iterator[Graph]:
        """One for each kind of argument that is in view. What is not can raise no finding."""
        seen: set[Hashable] = set()
        for graph in self._each():
            arguments = [
                force(graph.arguments[name]) for name in sorted(self._names & graph.arguments.keys())
            ]
            kinds = tuple(_kind_of(argument, inference) for argument in arguments)
            if (key := (kinds, graph.no_grad)) not in seen and not all(kind is None for kind in kinds):
                seen.add(key)
                yield graph

    def for_proof(self, inference: Inference, *, only_gradient: bool) -> Iterator[Graph | None]:
        """None stands for a caller that is not known. Data from out of view is what an unknown one passes."""
        function = self._function
        if not (function and self.are_known):
            yield None
            return
        for context in self._contexts.of(function, self._names):
            yield context and self._for_proof(function, context, inference, only_gradient)

    def _for_proof(
        self, function: Definition, context: Context, inference: Inference, only_gradient: bool
    ) -> Graph:
        graph, unknown = self._contexts.graph(function, context), []
        for one in function.parameters if graph.entry is None else ():
            if one.name in self._names & context.passed:
                facts = inference(node := force(graph.arguments[one.name]))
                is_data = facts.source is Source.DATA and facts.kind is not Kind.NUMBER
                if is_data and (facts.gradient or not only_gradient) and node.site.unit is not graph:
                    unknown += [one.name] * _is_out_of_view(node)
        return self._contexts.graph(function, context, frozenset(unknown))

    def _each(self) -> Iterator[Graph]:
        if not (function := self._function):
            return
        contexts = self._contexts
        yield from (contexts.graph(function, one) for one in contexts.of(function, self._names) if one)
        if function.takes_instance and function.parameters[0].name in self._names:
            # Whoever calls a method, it may be on any instance that the project makes.
            yield from contexts.on_instances(function)


def _is_out_of_view(node: Node) -> bool:
    """Whether it, or what it is a part of, comes from code that was not followed."""
    values = [
        maker_of(before(one)) if _is_an_entry(before(one)) else before(one) for one in alternatives(node)
    ]
    return all(one.op in _OUT_OF_VIEW and one.library != "python" for one in values)


def _is_an_entry(node: Node) -> bool:
    return node.op == "index" and node.literal("key") is not ...


def _is_unknown(argument: Node, doubting: Inference) -> bool:
    if not _is_out_of_view(argument):
        return False
    facts = doubting(argument)
    return facts.source is Source.DATA and facts.gradient and not (facts.structure or facts.dtype)


def _kind_of(argument: Node, inference: Inference) -> Hashable:
    """None for data of which nothing is known."""
    if argument.op in NOT_NUMERIC:
        return repr(argument.detail) if argument.op == "constant" else argument.site.term
    facts = inference(argument)
    is_plain = inference.is_arbitrary(replace(facts, kind=Kind.TENSOR, gradient=True)) and not facts.structure
    if is_plain and facts.kind is not Kind.NUMBER and _is_out_of_view(argument):
        return None
    return before(argument).op, facts


def contexts_of(workspace: Workspace) -> Contexts:
    return workspace.once(Contexts, workspace)


class Contexts:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._project = workspace.project
        self._ask = workspace.queries.ask
        self.behind = cache(arguments_behind)
        self._graphs: dict[Hashable, Graph] = {}
        self._merged: dict[FunctionId, Graph] = {}

    def of(self, definition: Definition, names: frozenset[str]) -> Iterator[Context | None]:
        """Its own file's first. None stands for a call whose arguments cannot be told."""
        own = definition.module.path
        for call in sorted(
            self._project.callers(identity(definition)), key=lambda one: one.caller.path != own
        ):
            answer = self._ask(
                ("passed", call, definition, names), partial(self._passed, call, definition, names)
            )
            yield from [None] if answer is None or isinstance(answer, Unknown) else answer

    def graph(self, definition: Definition, context: Context, unknown: frozenset[str] = frozenset()) -> Graph:
        """All the function's operations share it. It is not told what is passed for the `unknown`."""
        if (key := (definition, context, unknown)) in self._graphs:
            return self._graphs[key]
        graph = self._graphs[key] = self._workspace.fresh(definition)
        roots = {name: one for name, one in Copy(context.values).roots().items() if name not in unknown}
        call = force(roots.pop(_CALL))
        others = (one for one in definition.parameters if one.name in context.passed)
        arguments: dict[str, Operand] = {
            one.name: cache(partial(graph.unbound, one, is_passed=True)) for one in others
        }
        graph.arguments, graph.is_complete = arguments | roots, context.is_complete
        graph.is_called_untracked, graph.entry, graph.caller = lambda: context.no_grad, call.detail, call.site
        return graph

    def _passed(
        self, call: CallSite, definition: Definition, names: frozenset[str]
    ) -> tuple[Context, ...] | None:
        """Nothing for a call that cannot run, and None for one whose arguments cannot be told."""
        if (site := self.site(call)) is None:
            return None
        if graph_of(site).is_dead(site.term.guard):
            return ()
        applied = [one for one in calls.applications(site, to=definition) if one.definition is definition]
        return tuple(self._context(site, one, names) for one in applied) or None

    def _context(self, site: Site, application: Application, names: frozenset[str]) -> Context:
        inference = inference_for_a_query(self._workspace.options)
        values = {name: force(one) for name, one in application.arguments.items() if name in names}
        tested = [value for value in values.values() if value.op not in NOT_NUMERIC]
        tests: Given | None = None
        for test in reversed(list(innermost(graph_of(site).given(site.term.guard), _TESTS_READ))):
            alone = Given(test.test, test.holds, None)
            if not is_switch(test.test) and any(narrowing.concerns(alone, one, inference) for one in tested):
                tests = Given(test.test, test.holds, tests)
        if not tests:
            # What comes from out of view is left as the function takes it for an unknown caller.
            values = {name: one for name, one in values.items() if not _is_unknown(one, inference.doubting)}
        call = site.node("given", site.constant(None), detail=tests) if tests else site.constant(None)
        passed = frozenset(application.arguments)
        values_cut = cut({_CALL: call, **values}, inference)
        return Context(values_cut, passed, application.is_complete, site.no_grad)

    def site(self, call: CallSite) -> Site | None:
        """In the graph that all of a caller's calls share."""
        if (module := self._workspace.module(call.caller.path)) is None:
            return None
        definition = module.definition_at(*call.caller[1:]) if call.caller.row else None
        if call.caller.row and definition is None:
            return None
        if call.caller not in self._merged:
            self._merged[call.caller] = (
                self._merge(definition) if definition else self._workspace.graph(module)
            )
        return calls_in(self._merged[call.caller]).get(call)

    def _merge(self, definition: Definition) -> Graph:
        graph = self._workspace.fresh(definition)
        if not definition.is_class:
            names = [*(one.name for one in definition.parameters), *objects.captured_names(definition)]
            graph.arguments = {name: partial(self._received, graph, definition, name) for name in names}
            graph.is_called_untracked = partial(self._is_always_untracked, definition)
        return graph

    def _received(self, graph: Graph, definition: Definition, name: str) -> Node:
        """All that a parameter may hold, with one of each kind of value."""
        workspace, inference = graph.workspace, inference_for_a_query(self._workspace.options)
        is_open = self._project.has_unknown_caller(identity(definition))
        if is_open:
            anything = workspace.alone(definition).parameter(name)
            if anything.op != "input" or inference(anything).source is Source.DATA:
                return anything  # What the project passes can add little to that.
        contexts = list(self.of(definition, frozenset({name})))
        graphs = [self.graph(definition, context) for context in contexts if context]
        kinds: dict[Hashable, Node] = {}
        for called in [workspace.alone(definition)] * (is_open or not graphs or None in contexts) + graphs:
            node = called.parameter(name)
            if node.op in NOT_NUMERIC:
                kind: Hashable = (
                    repr(node.detail)
                    if node.op == "constant"
                    else summaries.of(workspace).closed(graph, node)
                )
            else:
                node = node.site.node("given", node, detail=called.entry) if called.entry else node
                kind = node.op, inference(node)
            kinds.setdefault(kind, node)
        values = list(kinds.values())
        if len(values) > _MOST_INSTANCES and any(node.op in CALLABLE for node in values):
            return workspace.alone(definition).parameter(name)
        if len(values) == 1:
            return values[0]
        # `either` leaves None out, which would make a constant of an optional setting.
        return Site(graph, graph.body.terms[0]).node("join", *values)

    def _is_always_untracked(self, definition: Definition) -> bool:
        def compute() -> bool:
            function = identity(definition)
            if self._project.has_unknown_caller(function):
                return False
            others = [call for call in self._project.callers(function) if call.caller != function]
            return bool(others) and all(site and site.no_grad for site in map(self.site, others))

        return self._ask(("untracked", definition), compute) is True

    def on_instances(self, method: Definition) -> Iterator[Graph]:
        """For each that the project makes of its class."""
        assert method.owner
        for call in self._project.constructions(identity(method.owner)):
            if isinstance(found := self._ask(("instance", call), partial(self._constructed, call)), Slice):
                if (method, found) not in self._graphs:
                    graph = self._graphs[method, found] = self._workspace.fresh(method)
                    graph.arguments = {method.parameters[0].name: Copy(found).result()}
                yield self._graphs[method, found]

    def _constructed(self, call: CallSite) -> Slice | None:
        site = self.site(call)
        return (
            cut({RESULT: site()}, inference_for_a_query(self._workspace.options))
            if site and site().op == "instance"
            else None
        )
