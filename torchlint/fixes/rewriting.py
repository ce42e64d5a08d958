"""Replacing a formula that may be spread over several statements, and removing what that leaves unused."""

from __future__ import annotations

from collections.abc import Iterator

import libcst as cst

from torchlint.fixes.editing import Code, Editor, Patch, require
from torchlint.graph.nodes import Node, Site
from torchlint.graph.scope import is_in_place
from torchlint.graph.terms import Term, path_of
from torchlint.ops import OPERATIONS
from torchlint.source.positions import Extent

_PLAIN = frozenset({"read", "free", "attribute", "constant", "slice", "tuple", "index", "bind"})


class Rewrite:
    """Walk the formula with `step`, restate its leaves with `operand`, then `finish`."""

    def __init__(self, editor: Editor) -> None:
        self.editor = editor
        self.inference = editor.inference
        self.target = editor.node.site.term
        self._temporaries: list[Term] = []
        self._restated: list[Term] = []
        require(isinstance(self.target.syntax, cst.BaseExpression) and not is_in_place(editor.node.spelled))
        require(not editor.node.options.keys() & {"out", "*"})

    def step(self, node: Node, position: int, *ops: str) -> Node:
        """An operand that is computed in this function, with no branch between, by one of any `ops`."""
        if isinstance(inner := node.sources[position], Node) and inner.site == node.site:
            require(not ops or inner.op in ops)
            return inner
        term = self.editor.written(node, position)
        while term.kind in ("read", "bind"):
            if term.kind == "bind" and term.detail:
                self._temporaries.append(term)
            term = term.operands[0]
        found = self.editor.frame.node(term)
        require(
            found.site.term is term and found.site.frame is self.editor.frame and (not ops or found.op in ops)
        )
        require(not is_in_place(found.spelled) and isinstance(term.syntax, cst.BaseExpression))
        require(term.no_grad == self.target.no_grad and not found.options.keys() & {"out", "*", "dtype"})
        return found

    def operand(self, node: Node, position: int = 0, *, real: bool = True) -> Code:
        dtype = self.inference(node.operands[position]).dtype
        require(not (real and dtype and (dtype.is_integer or dtype.name == "complex64")))
        return self.restate(self.editor.written(node, position))

    def option(self, node: Node, name: str) -> str | None:
        if node.option(name) is None:
            return None
        source = node.options[name]
        if isinstance(source, Site) and source.frame is self.editor.frame and source.term.syntax:
            return self.restate(source.term).text
        # A layer's setting, written in another function.
        value = node.option(name)
        require(value and value.op == "constant")
        return repr(node.literal(name))

    def restate(self, term: Term) -> Code:
        self._restated.append(term)
        return self.editor.code(term)

    def is_literal(self, node: Node, position: int, value: float) -> bool:
        """Whether an operand is `value` as written, so that no caller, subclass or setting can change it."""
        term = node.written(position)
        is_written = term is None or all(part.kind in ("constant", "operator") for part in _parts(term))
        return is_written and self.inference(node.operands[position]).range.point == value

    def call(self, like: Node, name: str, operand: Code, *arguments: str) -> Code:
        """Spelt as a function of torch's where `like` is, and otherwise as a method."""
        term = like.site.term
        namespace = path_of(term.operands[0]) if term.kind == "call" and like.library == "torch" else None
        if namespace and "." in namespace:
            owner = self.editor.frame.node(term.operands[0].operands[0]).detail
            if owner == "torch" or (owner == "torch.nn.functional" and name.endswith("softmax")):
                return self.function(f"{namespace.rpartition('.')[0]}.{name}", operand.text, *arguments)
        return Code(f"{operand.receiver}.{name}({', '.join(arguments)})")

    def function(self, name: str, *arguments: str) -> Code:
        return Code(f"{name}({', '.join(arguments)})")

    def finish(self, code: Code, *, safe: bool = True) -> Patch:
        editor = self.editor
        dropped, removed = [editor.extent(self.target)], []
        for binding in sorted(set(self._temporaries), key=lambda term: -term.order):
            if self._is_left_unused(binding, dropped):
                removed.append(binding)
                dropped.append(self._remove(binding))
        for term in self._restated:
            self._check_moves(term, dropped, removed)
        editor.replace(self.target, code)
        return editor.patch(f"use `{code.text}`", safe=safe)

    def _is_left_unused(self, binding: Term, dropped: list[Extent]) -> bool:
        editor, statement, name = self.editor, binding.statement, binding.detail
        body = editor.body
        if not (statement and statement.line and self.target.statement) or "." in name or name in body.shared:
            return False
        syntax = statement.syntax
        targets = (
            [t.target for t in syntax.targets]
            if isinstance(syntax, cst.Assign)
            else [getattr(syntax, "target", None)]
        )
        if targets != [binding.syntax] or statement.block is not self.target.statement.block:
            return False
        if any(name in child.body.free_names for child in body.children if child.may_mention(name)):
            return False
        if body.definition is None or body.definition.is_class:
            return False  # Another module, or a notebook's user, may read it.
        kept = [editor.extent(term) for term in self._restated]
        return all(
            read.syntax and _lies_in(editor.extent(read), dropped) and not _lies_in(editor.extent(read), kept)
            for read in _reads(binding)
        )

    def _remove(self, binding: Term) -> Extent:
        editor = self.editor
        lines, _, _ = editor.line_of(binding.statement)
        assert binding.statement and binding.statement.line
        start, end = editor.body.fragment.extent(binding.statement.syntax)
        require("#" not in editor.source[start:end])
        if binding.statement.line.trailing_whitespace.comment:
            editor.edits.append((Extent(start, editor.source.index("#", end)), ""))
        else:
            editor.edits.append((lines, ""))
        return lines

    def _check_moves(self, term: Term, dropped: list[Extent], removed: list[Term]) -> None:
        """A restated expression must mean the same at the target, and be evaluated no more often."""
        editor, target = self.editor, self.target
        if _lies_in(editor.extent(term), dropped[:1]):
            return
        parts = list(_parts(term))
        is_plain = all(part.kind in _PLAIN or editor.frame.node(part).op == "constant" for part in parts)
        require(is_plain or _lies_in(editor.extent(term), dropped))
        require(term.statement and target.statement and term.statement.loop is target.statement.loop)
        between = [
            other for other in editor.body.terms[term.order + 1 : target.order] if other not in removed
        ]
        names = {path for part in parts if (path := path_of(part))}
        require(not any(other.kind == "bind" and other.detail in names for other in between))
        require(not set(between).intersection(editor.body.mutations))
        calls = [
            other for other in between if other.kind == "call" and not _lies_in(editor.extent(other), dropped)
        ]
        if all(self._is_pure(part) for part in parts):
            # A call that is made for its effect may change a tensor in place.
            require(
                all(
                    self._is_pure(call) or _is_used(call) or call.operands[0].name == "print"
                    for call in calls
                )
            )
        else:
            require(term.guard is target.guard and all(self._is_pure(call) for call in calls))

    def _is_pure(self, term: Term) -> bool:
        if term.kind != "call":
            return True
        node = self.editor.frame.node(term)
        return node.site.term is term and node.op in OPERATIONS and OPERATIONS[node.op].pure


def _is_used(call: Term) -> bool:
    return any(user.detail != "returned" for user in call.users)


def _lies_in(inner: Extent, extents: list[Extent]) -> bool:
    return any(outer.start <= inner.start and inner.end <= outer.end for outer in extents)


def _parts(term: Term) -> Iterator[Term]:
    yield term
    if term.kind not in ("read", "free"):
        for operand in term.operands:
            yield from _parts(operand)


def _reads(binding: Term) -> Iterator[Term]:
    pending, seen = [binding], {binding}
    while pending:
        for user in pending.pop().users:
            if user.kind == "read":
                yield user
            elif user not in seen:
                seen.add(user)
                pending.append(user)
