"""Where else a fix must look: the project's calls of a function, and a file's uses of a name."""

from collections.abc import Iterator

from torchlint.ir.definitions import Definition
from torchlint.solve.graph.evaluation import Graph
from torchlint.solve.graph.nodes import Site
from torchlint.solve.identities import calls_in, identity


def named(graph: Graph, name: str) -> Iterator[Site]:
    """Each reference in the file that ends in `name`."""
    workspace = graph.workspace
    pending = [workspace.graph(graph.module)]
    for one in pending:
        yield from (Site(one, term) for term in one.body.terms if term.name == name)
        pending += map(workspace.alone, children_that_mention(one, name))


def children_that_mention(graph: Graph, name: str) -> list[Definition]:
    outline = graph.workspace.solver.project.outline
    return [child for child in graph.body.children if name in outline(identity(child)).names]


def call_sites(graph: Graph) -> Iterator[Site]:
    workspace, definition = graph.workspace, graph.body.definition
    for call in workspace.solver.project.callers(identity(definition)) if definition else ():
        caller = workspace.solver.definition(call.caller)
        if module := workspace.solver.module(call.caller.path):
            there = workspace.graph(module, caller)
            yield from filter(None, [calls_in(there).get(call)])


def ancestry(site: Site) -> Iterator[Site]:
    """A place, then the calls that may lead to it, nearest first."""
    sites, seen = [site], set()
    for one in sites:
        yield one
        if one.unit.body not in seen:
            seen.add(one.unit.body)
            sites += call_sites(one.graph)
