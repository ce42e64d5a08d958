"""Span edits that follow the file's own style and leave every other byte alone."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property

import libcst as cst

from torchlint.domains.facts import Facts, either
from torchlint.fixes import namespaces, places, syntax
from torchlint.fixes.syntax import Code
from torchlint.ir import terms as ir
from torchlint.ir.terms import Term
from torchlint.solve.facts.inference import Inference
from torchlint.solve.graph.graphs import Graph, graph_of
from torchlint.solve.graph.nodes import Node, Site
from torchlint.source.blanking import comments
from torchlint.source.deferring import parse_natively
from torchlint.source.positions import Extent

_LINE_END = re.compile(r"\r\n|\r|\n|\Z")
_WORD = re.compile(r"\w\w")


class Withheld(Exception):
    """The fix's preconditions do not hold here. The finding stands without it."""


def require(condition: object) -> None:
    if not condition:
        raise Withheld


@dataclass
class Patch:
    message: str
    safe: bool
    edits: list[tuple[Extent, str]] = field(default_factory=list)


class Editor:
    """Collects the edits of one fix for the hazard at `node`. `callers` gives a graph for each call."""

    def __init__(self, node: Node, inference: Inference, callers: Callable[[], list[Graph]]) -> None:
        self.node = node
        self.inference = inference
        self.term = node.site.term
        self.body = node.site.unit.body
        self.table = node.site.unit.module.syntax(self.body)
        self.source = node.site.unit.module.source.text
        self.graph = graph_of(node.site).workspace.graph(node.site.unit.module, self.body.definition)
        """The function on its own, since a fix must suit callers that are not in view."""
        self._callers = callers
        self._edits: list[tuple[Extent, str]] = []
        # A field such as `{x.log()=}` prints its own text.
        require(self.table.node(self.term) and self.term.statement)
        require(not any(isinstance(one, cst.BaseString) for one in places.ancestors(self.table, self.term)))

    def site(self, term: Term) -> Site:
        return Site(self.graph, term)

    @cached_property
    def graphs(self) -> list[Graph]:
        graphs = dict.fromkeys([self.graph, graph_of(self.node.site), *self._callers()])
        return [graph for graph in graphs if graph is self.graph or not graph.is_dead(self.term.guard)]

    def all_facts(self, term: Term) -> list[Facts]:
        """For the function on its own, then for each caller in view."""
        return [self.inference(graph.node(term)) for graph in self.graphs]

    def facts(self, term: Term) -> Facts:
        return either(self.all_facts(term))

    def written(self, node: Node, position: int) -> Term:
        """The expression that supplies an operand, which must be one that can be edited."""
        term = node.written(position) if node.site.unit.body is self.body else None
        if term is None or not isinstance(self.table.node(term), cst.BaseExpression):
            raise Withheld
        user = node.site.term
        require(not (isinstance(user, ir.Operator) and user.is_augmented and user.inputs[0] is term))
        return term

    def extent(self, term: Term, *, parentheses: bool = False) -> Extent:
        if (node := self.table.node(term)) is None:
            raise Withheld
        return self.table.extent(node, parentheses=parentheses)

    def text(self, term: Term, *, parentheses: bool = False) -> str:
        return self.source[slice(*self.extent(term, parentheses=parentheses))]

    def code(self, term: Term) -> Code:
        """An expression as it is saved. It keeps parentheses that it needs, or that hold line breaks."""
        node = self.table.node(term)
        require(isinstance(node, cst.BaseExpression) and not isinstance(self._parent(term), cst.Await))
        outer, inner = self.text(term, parentheses=True), self.text(term)
        is_bracketed = isinstance(node, cst.Tuple | cst.GeneratorExp | cst.Yield | cst.NamedExpr)
        if is_bracketed and outer == inner and not outer.startswith("("):
            outer = f"({inner})"
        text = outer if is_bracketed or _breaks(outer) else inner
        try:
            code = syntax.parsed(text)
        except cst.ParserSyntaxError:
            raise Withheld from None
        require(self.render(code) == text)
        return code

    def render(self, code: Code) -> str:
        return cst.Module([], default_newline=self.line_end).code_for_node(code)

    def replace(self, term: Term, code: Code) -> None:
        parent = self._parent(term)
        require(not isinstance(parent, cst.Await))
        outer = self.text(term, parentheses=True)
        sheds = outer == self.text(term) or not _breaks(outer) or outer in self.render(code)
        start, end = self.extent(term, parentheses=sheds)
        if sheds:
            code = syntax.fitted(code, syntax.room(parent, self.table.nodes[term.order]))
        text = self.render(code) if self._is_in_brackets(term, start) else self.standing_alone(code)
        before = " " * self.source[start - 1 : start].isalpha()  # libcst refuses `else(a).b`.
        after = " " * bool(_WORD.match(text[-1] + self.source[end : end + 1]))
        self.edit(Extent(start, end), before + text + after)

    def standing_alone(self, code: Code) -> str:
        """Outside brackets a line break would end the statement."""
        text = self.render(code)
        return self.render(syntax.parenthesised(code)) if _breaks(text) and not _is_whole(text) else text

    def insert(self, offset: int, text: str) -> None:
        self.edit(Extent(offset, offset), text)

    def edit(self, extent: Extent, text: str) -> None:
        self._edits.append((extent, text))

    def line_of(self, term: Term) -> tuple[Extent, str, str]:
        """The lines of a term's statement, which must have them to itself, with its indent and line end."""
        if term.statement is None or (written := self.table.statement(term)).line is None:
            raise Withheld
        start, end = self.table.extent(written.node, parentheses=True)
        first = max(self.source.rfind("\n", 0, start), self.source.rfind("\r", 0, start)) + 1
        last = next(_LINE_END.finditer(self.source, end))
        require(
            not self.source[first:start].strip() and not self.source[:first].rstrip("\r\n").endswith("\\")
        )
        return Extent(first, last.end()), self.source[first:start], last[0] or self.line_end

    @cached_property
    def line_end(self) -> str:
        return next(_LINE_END.finditer(self.source, self.extent(self.term).start))[0] or (
            next(_LINE_END.finditer(self.source))[0] or "\n"
        )

    def name_of(self, dotted: str, used: list[Term]) -> Code:
        """How this place can spell one of torch's functions. The callees in `used` are evidently bound."""
        here = self.site(self.term)
        if found := namespaces.spelling(here, dotted, used):
            return syntax.parsed(found)
        if (start := namespaces.place_for_import(here)) is None:
            raise Withheld
        indent = self.source[max(self.source.rfind(end, 0, start) for end in "\r\n") + 1 : start]
        require(not indent.strip())
        self.insert(start - len(indent), f"{indent}import torch{self.line_end}")
        return syntax.parsed(dotted)

    def patch(self, message: str, code: Code, *, safe: bool = False) -> Patch:
        """`{}` in the message stands for `code`."""
        merged: list[tuple[Extent, str]] = []
        for extent, text in sorted(self._edits, key=lambda edit: edit[0]):
            if merged and merged[-1][0].end >= extent.start:
                (start, end), earlier = merged.pop()
                require(end == extent.start)
                extent, text = Extent(start, extent.end), earlier + text
            merged.append((extent, text))
        lost = Counter(found for extent, _ in merged for found in comments(self.source[slice(*extent)]))
        require(lost == Counter(found for _, text in merged for found in comments(text)))
        shown = self.render(code)
        for comment in comments(shown):
            shown = shown.replace(comment, "")
        return Patch(message.format(f"`{' '.join(shown.split())}`"), safe, merged)

    def _parent(self, term: Term) -> cst.CSTNode | None:
        return next(reversed(places.ancestors(self.table, term)), None)

    def _is_in_brackets(self, term: Term, offset: int) -> bool:
        start, _ = self.table.extent(self.table.statement(term).node, parentheses=True)
        code = self.graph.module.source.code[start:offset]
        return sum(map(code.count, "([{")) > sum(map(code.count, ")]}"))


def _breaks(text: str) -> bool:
    return "\n" in text or "\r" in text


def _is_whole(text: str) -> bool:
    tree = parse_natively(text)
    return tree is not None and len(tree.body) == 1
