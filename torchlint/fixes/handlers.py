"""Whether an exception at an operation is caught on the spot."""

import libcst as cst

from torchlint.fixes import places
from torchlint.solve.graph.nodes import Site


def is_caught(site: Site) -> bool:
    table = site.unit.module.syntax(site.unit.body)
    if table.node(site.term) is None or site.term.statement is None:
        return False
    return any(isinstance(node, cst.Try) and node.handlers for node in places.ancestors(table, site.term))
