"""Building expressions as libcst nodes, with the parentheses that their precedence needs and no more."""

from enum import IntEnum, auto

import libcst as cst

Code = cst.BaseExpression


class Precedence(IntEnum):
    BRACKETED = auto()
    """A tuple, a generator, a `yield` or a walrus, which stand bare only in a few places."""
    ARGUMENT = auto()
    """A lambda, a conditional, `and`, `or` or `not`."""
    COMPARISON = auto()
    BITWISE = auto()
    SUM = auto()
    PRODUCT = auto()
    UNARY = auto()
    POWER = auto()
    NUMBER = auto()
    """It can be raised to a power, but a dot after it would be a decimal point."""
    ATOM = auto()


_OPERATORS: dict[str, type[cst.BaseBinaryOp]] = {
    "+": cst.Add,
    "-": cst.Subtract,
    "*": cst.Multiply,
    "/": cst.Divide,
}
_TIGHT = cst.SimpleWhitespace("")


def precedence(code: Code) -> Precedence:
    if code.lpar:
        return Precedence.ATOM
    match code:
        case cst.Tuple() | cst.GeneratorExp() | cst.Yield() | cst.NamedExpr():
            return Precedence.BRACKETED
        case cst.Lambda() | cst.IfExp() | cst.BooleanOperation() | cst.UnaryOperation(operator=cst.Not()):
            return Precedence.ARGUMENT
        case cst.Comparison():
            return Precedence.COMPARISON
        case cst.BinaryOperation():
            return _of_operator(code.operator)
        case cst.UnaryOperation():
            return Precedence.UNARY
        case cst.BaseNumber() | cst.Await():
            return Precedence.NUMBER
    return Precedence.ATOM


def _of_operator(operator: cst.BaseBinaryOp) -> Precedence:
    match operator:
        case cst.Power():
            return Precedence.POWER
        case cst.Add() | cst.Subtract():
            return Precedence.SUM
        case cst.Multiply() | cst.Divide() | cst.FloorDivide() | cst.Modulo() | cst.MatrixMultiply():
            return Precedence.PRODUCT
    return Precedence.BITWISE


def _beside(operator: cst.BaseBinaryOp, *, on_left: bool) -> Precedence:
    own = _of_operator(operator)
    if own is Precedence.POWER:
        return Precedence.NUMBER if on_left else Precedence.UNARY
    return own if on_left and own is not Precedence.BITWISE else Precedence(own + 1)


def room(parent: cst.CSTNode | None, child: cst.CSTNode) -> Precedence:
    """How loosely an expression may bind, to stand bare in the place of `child`."""
    match parent:
        case cst.Attribute() | cst.Subscript() | cst.Call() | cst.Await():
            return Precedence.ATOM
        case cst.BinaryOperation():
            return _beside(parent.operator, on_left=child is parent.left)
        case cst.UnaryOperation():
            return Precedence.UNARY
    return Precedence.BITWISE


def fitted(code: Code, loosest: Precedence) -> Code:
    return code if precedence(code) >= loosest else parenthesised(code)


def parenthesised(code: Code) -> Code:
    return code.with_changes(lpar=[cst.LeftParen()], rpar=[cst.RightParen()])


def parsed(text: str) -> Code:
    """`text` may run over several lines, as it can between brackets."""
    wrapped = cst.parse_expression(f"[{text}]")
    return cst.ensure_type(wrapped, cst.List).elements[0].value


def keyword(name: str, value: Code) -> cst.Arg:
    return cst.Arg(fitted(value, Precedence.ARGUMENT), cst.Name(name), cst.AssignEqual(_TIGHT, _TIGHT))


def call(function: Code, /, *positional: Code, **named: Code) -> Code:
    arguments = [cst.Arg(fitted(value, Precedence.ARGUMENT)) for value in positional]
    return cst.Call(function, [*arguments, *(keyword(name, value) for name, value in named.items())])


def method(receiver: Code, name: str, /, *positional: Code, **named: Code) -> Code:
    return call(cst.Attribute(fitted(receiver, Precedence.ATOM), cst.Name(name)), *positional, **named)


def binary(left: Code, symbol: str, right: Code) -> Code:
    operator = _OPERATORS[symbol]()
    return cst.BinaryOperation(
        fitted(left, _beside(operator, on_left=True)),
        operator,
        fitted(right, _beside(operator, on_left=False)),
    )


def less_than(left: Code, right: Code) -> Code:
    target = cst.ComparisonTarget(cst.LessThan(), fitted(right, Precedence.BITWISE))
    return cst.Comparison(fitted(left, Precedence.BITWISE), [target])


def negated(code: Code) -> Code:
    """A leading minus is taken off, also from a product, as in `-2 * x`."""
    return _without_minus(code) or cst.UnaryOperation(cst.Minus(), fitted(code, Precedence.UNARY))


def _without_minus(code: Code) -> Code | None:
    match code:
        case cst.UnaryOperation(operator=cst.Minus(), lpar=[]):
            return code.expression
        case cst.BinaryOperation(operator=cst.Multiply() | cst.Divide()):
            left = _without_minus(code.left)
            return left and code.with_changes(left=left)
    return None


def with_operand(code: Code, operand: Code, *, is_receiver: bool) -> Code:
    """A subscript or a call, with another container, receiver or first argument."""
    receiver = fitted(operand, Precedence.ATOM)
    if isinstance(code, cst.Subscript):
        return code.with_changes(value=receiver)
    called = cst.ensure_type(code, cst.Call)
    if is_receiver:
        return called.with_changes(func=called.func.with_changes(value=receiver))
    first, *rest = called.args
    return called.with_changes(args=[first.with_changes(value=fitted(operand, Precedence.ARGUMENT)), *rest])


def with_keyword(code: Code, name: str, value: Code) -> Code:
    """A trailing comma, and the layout after it, stays at the end."""
    *first, last = cst.ensure_type(code, cst.Call).args
    added = keyword(name, value).with_changes(
        comma=last.comma, whitespace_after_arg=last.whitespace_after_arg
    )
    last = last.with_changes(comma=cst.MaybeSentinel.DEFAULT, whitespace_after_arg=_TIGHT)
    return code.with_changes(args=[*first, last, added])
