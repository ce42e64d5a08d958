"""The names by which the project's call graph knows a function, a call and an argument."""

from torchlint.ir.modules import Definition
from torchlint.ir.terms import Call, Term
from torchlint.program.links import CallSite, FunctionId
from torchlint.solve.graph.graphs import Graph
from torchlint.solve.graph.nodes import Site, Unit


def identity(definition: Definition) -> FunctionId:
    return FunctionId(definition.module.path, *definition.place)


def place_of(unit: Unit) -> FunctionId:
    definition = unit.body.definition
    return identity(definition) if definition else FunctionId(unit.module.path, 0, 0)


def call_site(call: Site) -> CallSite | None:
    extent = call.unit.body.extent(call.term)
    return extent and CallSite(place_of(call.unit), call.unit.module.lines.position(extent.end))


def calls_in(graph: "Graph") -> dict[CallSite | None, Site]:
    if not graph.call_sites:
        sites = (Site(graph, term) for term in graph.body.terms if isinstance(term, Call))
        graph.call_sites = {call_site(site): site for site in sites}
    return graph.call_sites


def parameter_of(callee: Definition, call: Call, given: Term, is_bound: bool) -> str | None:
    if given not in call.arguments:
        return None
    at = call.arguments.index(given)
    if (keyword := call.keywords[at]) is None and "*" not in call.keywords[:at]:
        candidates = callee.parameters[at + is_bound :][:1]
        is_plain = not any(one.star for one in callee.parameters[: at + is_bound + 1])
        return candidates[0].name if candidates and is_plain else None
    return keyword if any(one.name == keyword for one in callee.parameters) else None
