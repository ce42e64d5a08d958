"""The names by which the project's call graph knows a function and a call."""

from torchlint.ir.definitions import Definition
from torchlint.program.links import CallSite, FunctionId
from torchlint.solve.graph.nodes import Site


def identity(definition: Definition) -> FunctionId:
    return FunctionId(definition.module.path, *definition.place)


def call_site(call: Site) -> CallSite | None:
    body, module = call.unit.body, call.unit.module
    caller = identity(body.definition) if body.definition else FunctionId(module.path, 0, 0)
    extent = body.extent(call.term)
    return extent and CallSite(caller, module.lines.position(extent.end))
