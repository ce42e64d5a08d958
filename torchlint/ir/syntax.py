"""The side table from a body's instructions to its syntax, for fixes and for lowering what is nested."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import libcst as cst

from torchlint.ir.terms import Term
from torchlint.source.positions import Extent, Fragment

Declaration = cst.FunctionDef | cst.ClassDef | cst.Lambda


class Written(NamedTuple):
    node: cst.CSTNode
    """A simple statement, or the expression in a compound statement's header."""
    line: cst.SimpleStatementLine | None
    """The line, if the statement has one to itself."""


@dataclass(eq=False)
class Syntax:
    fragment: Fragment
    top: Sequence[cst.CSTNode] = ()
    """The body's statements. A lambda has none."""
    nodes: dict[int, cst.CSTNode] = field(default_factory=dict)
    statements: dict[int, Written] = field(default_factory=dict)
    declarations: list[Declaration] = field(default_factory=list)
    """One for each of the body's children."""

    def node(self, term: Term) -> cst.CSTNode | None:
        return self.nodes.get(term.order)

    def statement(self, term: Term) -> Written:
        """Of a term that has a statement."""
        return self.statements[term.order]

    def extent(self, node: cst.CSTNode, *, parentheses: bool = False) -> Extent:
        return self.fragment.extent(node, parentheses=parentheses)
