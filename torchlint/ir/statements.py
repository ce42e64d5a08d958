"""Lowering libcst statements to terms: bindings, branches, loops and definitions."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import groupby
from typing import TYPE_CHECKING

import libcst as cst

from torchlint.ir.definitions import Definition, Signature
from torchlint.ir.expressions import ExpressionLowering, annotated_names, dotted, identifier
from torchlint.ir.scope import Path, Scope
from torchlint.ir.terms import Body, Guard, Parameter, Statement, Term

if TYPE_CHECKING:
    from torchlint.ir.modules import Module
    from torchlint.source.positions import Extent, Fragment

NO_GRAD = ("no_grad", "inference_mode")


@dataclass
class _Loop:
    breaks: list[Path] = field(default_factory=list)
    continues: list[Path] = field(default_factory=list)


def lower(
    module: Module, fragment: Fragment, code: cst.CSTNode, definition: Definition | None = None
) -> Body:
    """`code` is a module, a block of statements, or a lambda's expression."""
    scope = Scope(Body(fragment, definition, () if isinstance(code, cst.BaseExpression) else code.body))  # type: ignore[attr-defined]
    lowering = StatementLowering(scope, module)
    if definition:
        scope.no_grad = any(name in NO_GRAD for name in definition.decorators)
        for parameter in definition.parameters:
            scope.bind(parameter.name, scope.term("parameter", (), parameter))
    if isinstance(code, cst.BaseExpression):
        scope.body.returns.append(scope.term("return", (lowering.header(code),)))
    elif isinstance(code, cst.Module) and module.cell_starts:
        lowering.cells(code)
    else:
        lowering.block(code)
    scope.statement = None
    scope.merge(lowering.exits + scope.leave(), None)
    scope.body.final, scope.body.exit_guard = scope.names, scope.guard
    return scope.body


class StatementLowering(ExpressionLowering):
    def __init__(self, scope: Scope, module: Module) -> None:
        super().__init__(scope, module)
        self.exits: list[Path] = []
        self._loop: _Loop | None = None
        self._block: Sequence[cst.CSTNode] = ()

    def block(self, suite: cst.CSTNode) -> None:
        outer, self._block = self._block, suite.body  # type: ignore[attr-defined]
        self._in_turn(self._block)
        self._block = outer

    def cells(self, notebook: cst.Module) -> None:
        """However a cell ends, the next can be run, with the names that it left."""
        self._block, scope, starts = notebook.body, self.scope, self.module.cell_starts
        extent = scope.body.fragment.extent
        for _, cell in groupby(
            notebook.body, lambda statement: bisect_right(starts, extent(statement).start)
        ):
            before = scope.guard
            self._in_turn(cell)
            scope.guard = _without_switches(scope.guard, before) if scope.reachable else before
            scope.reachable, self.exits = True, []

    def _in_turn(self, statements: Iterable[cst.CSTNode]) -> None:
        for statement in statements:
            if not self.scope.reachable:
                break
            if isinstance(statement, cst.SimpleStatementLine):
                for small in statement.body:
                    self._run(small, statement if len(statement.body) == 1 else None)
            else:
                self._run(statement, None)

    def _run(self, node: cst.CSTNode, line: cst.SimpleStatementLine | None) -> None:
        self.begin(node, line)
        if run := getattr(self, type(node).__name__, None):
            run(node)

    def begin(self, node: cst.CSTNode, line: cst.SimpleStatementLine | None) -> None:
        self.scope.statement = Statement(node, line, self._block, self._loop, self.scope.body.fragment)

    def header(self, node: cst.BaseExpression) -> Term:
        self.begin(node, None)
        return self.expression(node)

    def Expr(self, node: cst.Expr) -> None:
        if type(node.value) is cst.SimpleString:
            self.scope.body.docstring = self.scope.body.docstring or node.value.value
        else:
            value = self.expression(node.value)
            if value.kind == "call" and any(a.kind in ("operator", "call") for a in value.operands[1:2]):
                self.scope.assume(self.term("operator", (value,), "returned"), True)

    def Assign(self, node: cst.Assign) -> None:
        value = self.expression(node.value)
        for target in node.targets:
            self.assign(target.target, value)

    def AnnAssign(self, node: cst.AnnAssign) -> None:
        definition = self.scope.body.definition
        if definition and definition.is_class and isinstance(node.target, cst.Name):
            # A field: whoever builds the instance may set it.
            default = self.expression(node.value) if node.value else None
            name = identifier(node.target)
            declared = Parameter(
                name,
                "",
                False,
                default,
                annotated_names(node.annotation),
                node.target,
                self.scope.body.fragment,
            )
            self.scope.bind(name, self.term("parameter", (), declared, node.target))
        elif node.value:
            self.assign(node.target, self.expression(node.value))

    def AugAssign(self, node: cst.AugAssign) -> None:
        target = self.expression(node.target)
        value = self.operator(node.operator, (target, self.expression(node.value)), node)
        if target.kind == "index":
            self.store(target.operands[0], target.operands[1], value)
        else:
            self.scope.body.mutations.append(value)
            self.assign(node.target, value)

    def Return(self, node: cst.Return) -> None:
        value = self.expression(node.value) if node.value else self.term("constant")
        self.scope.body.returns.append(self.term("return", (value,)))
        self._jump(self.exits)

    def Raise(self, node: cst.Raise) -> None:
        if node.exc:
            self.expression(node.exc)
        self._jump([])

    def Break(self, node: cst.Break) -> None:
        self._jump(self._loop.breaks if self._loop else [])

    def Continue(self, node: cst.Continue) -> None:
        self._jump(self._loop.continues if self._loop else [])

    def _jump(self, destination: list[Path]) -> None:
        destination += self.scope.leave()
        self.scope.reachable = False

    def Assert(self, node: cst.Assert) -> None:
        test = self.expression(node.test)
        if node.msg:
            self.expression(node.msg)
        self.scope.assume(test, True)

    def Del(self, node: cst.Del) -> None:
        targets = (
            [e.value for e in node.target.elements] if isinstance(node.target, cst.Tuple) else [node.target]
        )
        for target in targets:
            self.term("opaque", (self.expression(target),), "del")
            if isinstance(target, cst.Name):
                self.assign(target, self.term("opaque"))

    def Global(self, node: cst.Global | cst.Nonlocal) -> None:
        self.scope.body.shared.update(identifier(item.name) for item in node.names)

    Nonlocal = Global

    def Import(self, node: cst.Import) -> None:
        for alias in node.names:
            name = dotted(alias.name)
            imported = name if alias.asname else name.partition(".")[0]
            self._import(dotted(alias.asname.name) if alias.asname else imported, 0, imported)

    def ImportFrom(self, node: cst.ImportFrom) -> None:
        source, level = dotted(node.module), len(node.relative)
        if isinstance(node.names, cst.ImportStar):
            self.scope.body.star_imports.append(self.term("import", (), (level, source)))
            return
        for alias in node.names:
            name = dotted(alias.name)
            self._import(
                dotted(alias.asname.name) if alias.asname else name, level, f"{source}.{name}".lstrip(".")
            )

    LazyImport = Import
    LazyImportFrom = ImportFrom

    def _import(self, name: str, level: int, imported: str) -> None:
        self.scope.bind(name, self.term("import", (), (level, imported)))
        if self.scope.body.definition is None:
            self.module.imported_names.add(name)

    def If(self, node: cst.If) -> None:
        scope = self.scope
        outer, paths = scope.guard, []
        branch: cst.If | cst.Else | None = node
        while isinstance(branch, cst.If):
            test = self.header(branch.test)
            before = scope.fork()
            scope.assume(test, True)
            self.block(branch.body)
            paths += scope.leave()
            scope.resume(before)
            scope.assume(test, False)
            branch = branch.orelse
        if branch:
            self.block(branch.body)
        scope.merge(paths + scope.leave(), outer)

    def Match(self, node: cst.Match) -> None:
        scope = self.scope
        self.header(node.subject)
        before, paths = scope.fork(), []
        for case in node.cases:
            scope.resume(before)
            for name in _captures(case.pattern):
                scope.bind(name, self.term("opaque"))
            if case.guard:
                scope.assume(self.header(case.guard), True)
            self.block(case.body)
            paths += scope.leave()
        last = node.cases[-1]
        exhaustive = isinstance(last.pattern, cst.MatchAs) and not last.pattern.pattern and not last.guard
        scope.merge(paths if exhaustive else [*paths, before], before.guard)

    def For(self, node: cst.For) -> None:
        iterable = self.header(node.iter)
        self._iterate(
            node, lambda: self.assign(node.target, self.term("element", (iterable,), None, node.target))
        )

    def While(self, node: cst.While) -> None:
        self._iterate(node, lambda: self.scope.assume(self.header(node.test), True))

    def _iterate(self, node: cst.For | cst.While, begin: Callable[[], None]) -> None:
        scope, outer = self.scope, self._loop
        heads = {
            name: self.term("loop", (entry,))
            for name, entry in scope.names.items()
            if entry.operands[0].kind not in ("import", "definition")
        }
        scope.names = scope.names | heads
        start = scope.fork()
        self._loop = loop = _Loop()
        begin()
        self.block(node.body)
        scope.merge(scope.leave() + loop.continues, start.guard)
        self._loop = outer
        for name, head in heads.items():
            carried = scope.names.get(name, head) if scope.reachable else head
            while carried.kind == "bind" and carried.detail is None:
                carried = carried.operands[0]
            if carried is head:
                head.kind = "bind"
            else:
                head.operands += (carried,)
                carried.users.append(head)
        # A loop is presumed to run at least once.
        scope.merge(scope.leave() or [start], start.guard)
        scope.guard = start.guard
        if node.orelse:
            self.block(node.orelse.body)
        scope.merge(scope.leave() + loop.breaks, start.guard)

    def With(self, node: cst.With) -> None:
        scope, outer = self.scope, self.scope.no_grad
        for item in node.items:
            manager = self.header(item.item)
            if manager.kind == "call":
                name = manager.operands[0].name
                flag = manager.operands[1].detail if len(manager.operands) > 1 else True
                if (name in NO_GRAD and flag is True) or (name == "set_grad_enabled" and flag is False):
                    scope.no_grad = True
                elif name == "enable_grad":
                    scope.no_grad = False
            if item.asname:
                self.assign(item.asname.name, self.term("opaque", (manager,)))
        self.block(node.body)
        scope.no_grad = outer

    def Try(self, node: cst.Try | cst.TryStar) -> None:
        scope = self.scope
        before = scope.fork()
        self.block(node.body)
        if node.orelse:
            self.block(node.orelse.body)
        paths = scope.leave()
        for handler in node.handlers:
            scope.resume(before)
            if handler.name:
                self.assign(handler.name.name, self.term("opaque"))
            self.block(handler.body)
            paths += scope.leave()
        scope.merge(paths or [before], before.guard)
        if node.finalbody:
            self.block(node.finalbody.body)
        scope.reachable &= bool(paths)

    TryStar = Try

    def FunctionDef(self, node: cst.FunctionDef) -> None:
        definition = self._define(identifier(node.name), node)
        definition.decorators = _decorators(node)
        if (deferred := self.module.source.stands_for(node.body)) and deferred.signature:
            definition.read_signature = partial(_deferred_signature, self.module, deferred.signature)
        else:
            definition.signature = self.signature(node.params, node.returns)
        if not {"setter", "deleter"} & set(definition.decorators):
            self.scope.bind(definition.name, self.term("definition", (), definition))

    def Lambda(self, node: cst.Lambda) -> Term:
        definition = self._define("<lambda>", node)
        definition.signature = self.signature(node.params, None)
        return self.term("definition", (), definition, node)

    def signature(self, declared: cst.Parameters, returns: cst.Annotation | None) -> Signature:
        listed: list[object] = [*declared.posonly_params, *declared.params, declared.star_arg]
        listed += [*declared.kwonly_params, declared.star_kwarg]
        parameters = tuple(
            Parameter(
                identifier(param.name),
                param.star if isinstance(param.star, str) else "",
                any(param is other for other in declared.kwonly_params),
                self.expression(param.default) if param.default else None,
                annotated_names(param.annotation),
                param.name,
                self.scope.body.fragment,
                dotted(param.annotation and param.annotation.annotation) == "int",
            )
            for param in listed
            if isinstance(param, cst.Param)
        )
        return Signature(parameters, annotated_names(returns))

    def ClassDef(self, node: cst.ClassDef) -> None:
        definition = self._define(identifier(node.name), node)
        definition.is_class = True
        definition.bases = tuple(self.expression(base.value) for base in node.bases)
        self.scope.bind(definition.name, self.term("definition", (), definition))

    def _define(self, name: str, node: cst.FunctionDef | cst.ClassDef | cst.Lambda) -> Definition:
        body, code = self.scope.body, node.body
        extent = body.fragment.extent(node)._replace(end=body.fragment.extent(code, parentheses=True).end)
        lower = partial(self.module.lower, body.fragment, code)
        definition = Definition(name, self.module, body, lower, extent)
        if deferred := (source := self.module.source).stands_for(code):
            start, end = deferred.body
            definition.text, definition.code = source.text[start:end], source.code[start:end]
        if body.definition and not body.definition.is_class:
            definition.captured = dict(self.scope.names)
        body.children.append(definition)
        return definition


def _without_switches(guard: Guard | None, before: Guard | None) -> Guard | None:
    """What a cell checked of its values holds in the next. An `assert False` only stops "Run all"."""
    if guard is None or guard is before:
        return guard
    outer = _without_switches(guard.outer, before)
    return outer if _is_switch(guard.test) else Guard(guard.test, guard.holds, outer)


def _is_switch(test: Term) -> bool:
    if test.kind == "operator" and test.detail in ("not", "and", "or", "is", "is_not", "eq", "ne"):
        return any(map(_is_switch, test.operands if test.detail in ("and", "or") else test.operands[:1]))
    return test.kind == "constant" or test.name is not None


def _deferred_signature(module: Module, extent: Extent) -> Signature:
    fragment, function = module.source.expand_signature(extent)
    lowering = StatementLowering(Scope(Body(fragment, None)), module)
    lowering.begin(function, None)
    return lowering.signature(function.params, function.returns)


def _decorators(node: cst.FunctionDef) -> tuple[str, ...]:
    return tuple(dotted(decorator.decorator).rpartition(".")[2] for decorator in node.decorators)


def _captures(pattern: cst.CSTNode) -> list[str]:
    own = pattern.name if isinstance(pattern, cst.MatchAs | cst.MatchStar) else getattr(pattern, "rest", None)
    return [
        *([identifier(own)] if own else []),
        *(name for child in pattern.children for name in _captures(child)),
    ]
