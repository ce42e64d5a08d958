"""The workspace in which calls apply summaries, and attributes hold what their class writes."""

from collections.abc import Hashable

from torchlint.ir.modules import Body, Module
from torchlint.solve import fields, summaries
from torchlint.solve.graph.evaluation import EvaluatedGraph
from torchlint.solve.graph.graphs import Graph, Workspace
from torchlint.solve.graph.nodes import Arguments, Node, Site


class Solver(Workspace):
    def new_graph(self, module: Module, body: Body, makers: tuple[Hashable, ...] = ()) -> Graph:
        return EvaluatedGraph(self, module, body, makers)

    def result_of(self, site: Site, function: Node, arguments: Arguments) -> Node | None:
        return summaries.of(self).apply(site, function, arguments)

    def field_of(self, site: Site, instance: Node, name: str) -> Node | None:
        return self.once(fields.Fields, self).read(site, instance, name)
