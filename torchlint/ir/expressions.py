"""Lowering libcst expressions to terms."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import libcst as cst

from torchlint.ir.scope import Path, Scope, is_in_place
from torchlint.ir.terms import Guard, Term, path_of

if TYPE_CHECKING:
    from torchlint.ir.modules import Module

OPERATORS = {
    "Add": "add",
    "Subtract": "sub",
    "Multiply": "mul",
    "Divide": "div",
    "FloorDivide": "floor_divide",
    "Modulo": "remainder",
    "Power": "pow",
    "MatrixMultiply": "matmul",
    "BitAnd": "logical_and",
    "BitOr": "logical_or",
    "BitXor": "logical_xor",
    "BitInvert": "logical_not",
    "Minus": "neg",
    "Plus": "clone",
    "Not": "not",
    "And": "and",
    "Or": "or",
    "LessThan": "lt",
    "LessThanEqual": "le",
    "GreaterThan": "gt",
    "GreaterThanEqual": "ge",
    "Equal": "eq",
    "NotEqual": "ne",
    "Is": "is",
    "IsNot": "is_not",
    "In": "in",
    "NotIn": "not_in",
}
_KEYWORDS = {"True": True, "False": False, "None": None}
_DOTTED = re.compile(r"[A-Za-z_][\w.]*")
_REGISTERING = ("register_buffer", "register_parameter")
_GROWING = ("append", "extend", "add_module")


def identifier(name: cst.Name) -> str:
    value = name.value
    return value if value.isascii() else unicodedata.normalize("NFKC", value)


def dotted(node: cst.CSTNode | None) -> str:
    """`a.b.c`, also for a call or a subscript of it; empty for anything else."""
    match node:
        case cst.Name():
            return identifier(node)
        case cst.Attribute():
            return f"{dotted(node.value)}.{identifier(node.attr)}"
        case cst.Call():
            return dotted(node.func)
    return ""


def annotated_names(node: cst.CSTNode | None) -> tuple[str, ...]:
    """The types that an annotation names, outermost first, without `Optional`, `Union` and `None`."""
    names: tuple[str, ...]
    match node:
        case cst.Annotation():
            return annotated_names(node.annotation)
        case cst.BinaryOperation():
            return annotated_names(node.left) + annotated_names(node.right)
        case cst.Subscript():
            inner = [e.slice.value for e in node.slice if isinstance(e.slice, cst.Index)]
            names = annotated_names(node.value) + tuple(n for item in inner for n in annotated_names(item))
        case cst.SimpleString():
            names = tuple(_DOTTED.findall(node.raw_value))
        case _:
            names = (dotted(node),)
    return tuple(name for name in names if name.rpartition(".")[2] not in ("", "None", "Optional", "Union"))


class ExpressionLowering:
    """Methods named after libcst's node classes, which `expression` dispatches to."""

    def __init__(self, scope: Scope, module: Module) -> None:
        self.scope = scope
        self.term = scope.term
        self.module = module

    def expression(self, node: cst.CSTNode) -> Term:
        lower: Callable[[Any], Term] | None = getattr(self, type(node).__name__, None)
        return lower(node) if lower else self.term("opaque", (), None, node)

    def assign(self, target: cst.CSTNode, value: Term) -> None:
        scope = self.scope
        match target:
            case cst.Name():
                scope.bind(identifier(target), value, target)
            case cst.Attribute():
                owner = self.expression(target.value)
                self.term("escape", (value,))
                if target.attr.value == "data":
                    scope.mutate(owner, value)
                elif path := path_of(owner):
                    scope.bind(f"{path}.{identifier(target.attr)}", value, target)
            case cst.Subscript():
                container = self.expression(target.value)
                self.store(container, self._key(target), value)
            case cst.Tuple() | cst.List():
                starred = False
                for position, element in enumerate(target.elements):
                    if isinstance(element, cst.StarredElement):
                        starred = True
                        self.assign(element.value, self.term("collection", (self.term("element", (value,)),)))
                    else:
                        index = position - len(target.elements) if starred else position
                        self.assign(element.value, self.term("unpack", (value,), index, element.value))

    def store(self, container: Term, key: Term, value: Term) -> None:
        statement = self.scope.statement
        stored = self.term("store", (container, key, value), None, statement.syntax if statement else None)
        self.scope.mutate(container, stored)

    def Name(self, node: cst.Name) -> Term:
        if node.value in _KEYWORDS:
            return self.term("constant", (), _KEYWORDS[node.value], node)
        return self.scope.read(identifier(node), node)

    def Attribute(self, node: cst.Attribute) -> Term:
        if self.scope.roots and (path := _plain_path(node)) in self.scope.names:
            return self.scope.read(path, node)
        return self.term("attribute", (self.expression(node.value),), identifier(node.attr), node)

    def Integer(self, node: cst.Integer) -> Term:
        if len(node.value) > 250:
            return self.term("opaque", (), None, node)
        return self.term("constant", (), int(node.value, 0), node)

    def Float(self, node: cst.Float) -> Term:
        return self.term("constant", (), float(node.value), node)

    def Imaginary(self, node: cst.Imaginary) -> Term:
        return self.term("constant", (), complex(node.value.replace("_", "")), node)

    def SimpleString(self, node: cst.SimpleString) -> Term:
        return self.term("constant", (), node.raw_value, node)

    def Ellipsis(self, node: cst.Ellipsis) -> Term:
        return self.term("constant", (), ..., node)

    def FormattedString(self, node: cst.FormattedString | cst.TemplatedString) -> Term:
        fields = (cst.FormattedStringExpression, cst.TemplatedStringExpression)
        shown = [self.expression(part.expression) for part in node.parts if isinstance(part, fields)]
        return self.term("operator", tuple(shown), "format", node)

    TemplatedString = FormattedString

    def ConcatenatedString(self, node: cst.ConcatenatedString) -> Term:
        return self.term(
            "operator", (self.expression(node.left), self.expression(node.right)), "format", node
        )

    def UnaryOperation(self, node: cst.UnaryOperation) -> Term:
        return self.operator(node.operator, (self.expression(node.expression),), node)

    def BinaryOperation(self, node: cst.BinaryOperation) -> Term:
        return self.operator(node.operator, (self.expression(node.left), self.expression(node.right)), node)

    def operator(self, operator: cst.CSTNode, operands: tuple[Term, ...], syntax: cst.CSTNode) -> Term:
        name = OPERATORS.get(type(operator).__name__.removesuffix("Assign"))
        return self.term("operator" if name else "opaque", operands, name, syntax)

    def BooleanOperation(self, node: cst.BooleanOperation) -> Term:
        left = self.expression(node.left)
        holds = isinstance(node.operator, cst.And)
        right, taken = self._arm(node.right, left, holds)
        self.scope.meet(taken, Path(self.scope.names, Guard(left, not holds, self.scope.guard)))
        return self.operator(node.operator, (left, right), node)

    def Comparison(self, node: cst.Comparison) -> Term:
        left, whole = self.expression(node.left), None
        for target in node.comparisons:
            right = self.expression(target.comparator)
            link = self.operator(target.operator, (left, right), node)
            whole = self.term("operator", (whole, link), "and", node) if whole else link
            left = right
        return whole or left

    def IfExp(self, node: cst.IfExp) -> Term:
        test = self.expression(node.test)
        arms = [self._arm(node.body, test, True), self._arm(node.orelse, test, False)]
        self.scope.meet(arms[0][1], arms[1][1])
        return self.scope.join([(value, path.guard) for value, path in arms], node)

    def _arm(self, node: cst.BaseExpression, test: Term, holds: bool) -> tuple[Term, Path]:
        """A part that is evaluated only if `test` is `holds`. What it binds or mutates stays on its path."""
        scope = self.scope
        start = scope.fork()
        scope.assume(test, holds)
        value = self.expression(node)
        end = Path(scope.names, scope.guard)
        scope.names, scope.guard = start.names, start.guard
        return value, end

    def NamedExpr(self, node: cst.NamedExpr) -> Term:
        self.assign(node.target, self.expression(node.value))
        return self.scope.read(dotted(node.target), node)

    def Call(self, node: cst.Call) -> Term:
        callee = self.expression(node.func)
        arguments = [self.expression(argument.value) for argument in node.args]
        keywords = tuple(identifier(a.keyword) if a.keyword else a.star or None for a in node.args)
        call = self.term("call", (callee, *arguments), keywords, node)
        self._side_effects(call, callee, arguments)
        return call

    def _side_effects(self, call: Term, callee: Term, arguments: list[Term]) -> None:
        scope, name = self.scope, callee.name
        receiver = callee.operands[0] if callee.kind == "attribute" else None
        if is_in_place(name):
            if receiver and not self._is_namespace(receiver):
                scope.mutate(receiver, call)
            elif arguments:
                scope.mutate(arguments[0], call)
        elif "out" in call.detail:
            scope.mutate(arguments[call.detail.index("out")], call)
        elif "inplace" in call.detail and call.detail[0] is None:
            if arguments[call.detail.index("inplace")].detail is True:
                scope.mutate(arguments[0], call)
        elif receiver and arguments and (path := path_of(receiver)):
            if name in _GROWING and not self._is_namespace(receiver):
                member = self.term("element", (arguments[-1],)) if name == "extend" else arguments[-1]
                scope.bind(path, self.term("append", (receiver, member)))
            elif name in _REGISTERING and len(arguments) > 1 and arguments[0].kind == "constant":
                scope.bind(f"{path}.{arguments[0].detail}", arguments[1])

    def _is_namespace(self, term: Term) -> bool:
        """Whether `term.f_(x)` changes `x`, as `nn.init.zeros_` does, rather than `term`."""
        if term.kind == "attribute":
            return bool(term.detail == "init") or self._is_namespace(term.operands[0])
        if term.kind == "free":
            return self.module.imports_name(term.detail)
        while term.kind in ("read", "bind"):
            term = term.operands[0]
        return term.kind == "import"

    def Subscript(self, node: cst.Subscript) -> Term:
        return self.term("index", (self.expression(node.value), self._key(node)), None, node)

    def _key(self, node: cst.Subscript) -> Term:
        keys = tuple(self.expression(element.slice) for element in node.slice)
        return keys[0] if len(keys) == 1 else self.term("tuple", keys)

    def Index(self, node: cst.Index) -> Term:
        return self.expression(node.value)

    def Slice(self, node: cst.Slice) -> Term:
        bounds = (node.lower, node.upper, node.step)
        return self.term("slice", tuple(self.expression(b) if b else self.term("constant") for b in bounds))

    def Tuple(self, node: cst.Tuple | cst.List | cst.Set) -> Term:
        items, exact = [], not isinstance(node, cst.Set)
        for element in node.elements:
            item = self.expression(element.value)
            if isinstance(element, cst.StarredElement):
                item, exact = self.term("element", (item,)), False
            items.append(item)
        return self.term("tuple" if exact else "collection", tuple(items), None, node)

    List = Set = Tuple

    def Dict(self, node: cst.Dict) -> Term:
        keys = tuple(
            self.expression(e.key) if isinstance(e, cst.DictElement) else None for e in node.elements
        )
        return self.term("dict", tuple(self.expression(e.value) for e in node.elements), keys, node)

    def ListComp(self, node: cst.ListComp | cst.SetComp | cst.GeneratorExp | cst.DictComp) -> Term:
        scope = self.scope
        outside = scope.fork()
        clause: cst.CompFor | None = node.for_in
        while clause:
            self.assign(
                clause.target, self.term("element", (self.expression(clause.iter),), None, clause.target)
            )
            for condition in clause.ifs:
                scope.assume(self.expression(condition.test), True)
            clause = clause.inner_for_in
        if isinstance(node, cst.DictComp):
            key = self.expression(node.key)
            made = self.term("dict", (self.expression(node.value),), (key,), node)
        else:
            made = self.term(
                "collection", (scope.join([(self.expression(node.elt), scope.guard)] * 2),), None, node
            )
        scope.names, scope.guard = outside
        return made

    SetComp = GeneratorExp = DictComp = ListComp

    def Await(self, node: cst.Await) -> Term:
        return self.expression(node.expression)

    def StarredElement(self, node: cst.StarredElement) -> Term:
        return self.term("opaque", (self.expression(node.value),), None, node)

    def Yield(self, node: cst.Yield) -> Term:
        self.scope.body.generator = True
        value = node.value.item if isinstance(node.value, cst.From) else node.value
        if value:
            self.term("escape", (self.expression(value),))
        return self.term("opaque", (), None, node)


def _plain_path(node: cst.CSTNode) -> str:
    if type(node) is cst.Attribute:
        return f"{_plain_path(node.value)}.{identifier(node.attr)}"
    return identifier(node) if type(node) is cst.Name else "?"
