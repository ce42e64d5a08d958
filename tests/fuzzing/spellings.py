"""The ways to write one operation, look-alikes among them, and to hand its result to the next."""

from fuzzing import surroundings
from fuzzing.draft import ATOM, BREAK, POWER, PRODUCT, SUM, UNARY, Code, number

_ELSEWHERE = {
    "softmax": ("F.softmax", "torch.special.softmax"),
    "sigmoid": ("F.sigmoid", "torch.special.expit"),
    "log1p": ("torch.special.log1p",),
    "det": ("torch.linalg.det",),
}
_ALIASES = {"acos": "arccos", "asin": "arcsin", "atan2": "arctan2", "clamp": "clip", "abs": "absolute"}
_LOOK_ALIKES = {
    "exp": ("exp2", "expm1"),
    "log": ("log2", "log10", "log1p"),
    "sum": ("nansum", "mean", "amax"),
    "mean": ("nanmean",),
    "sqrt": ("rsqrt",),
    "var": ("std",),
}
_IN_PLACE = ("exp", "log", "log1p", "sqrt", "sigmoid", "square", "clamp", "acos", "asin", "reciprocal")
_OPERATORS = {
    "+": (SUM, "add"),
    "-": (SUM, "sub", "subtract"),
    "*": (PRODUCT, "mul", "multiply"),
    "/": (PRODUCT, "div", "divide", "true_divide"),
    "**": (POWER, "pow"),
}
_EXTRAS = {
    "+": ("alpha=2", "alpha=1"),
    "-": ("alpha=0.5",),
    "/": ("rounding_mode='floor'", "rounding_mode='trunc'", "rounding_mode=None"),
}


def listed(arguments):
    return f"({BREAK}{f', {BREAK}'.join(arguments)}{BREAK})" if arguments else "()"


def call(draft, name, operand, *arguments):
    if name in _LOOK_ALIKES:
        name = draft.mostly(name, *_LOOK_ALIKES[name], percent=3)
    elif name in _ALIASES:
        name = draft.pick(name, _ALIASES[name])
    if name in _IN_PLACE and draft.chance(6 if operand.is_fresh else 1):
        return Code(f"{operand.atom}{BREAK}.{name}_{listed(arguments)}", is_fresh=operand.is_fresh)
    if operand.is_tensor and draft.chance(45):
        return Code(f"{operand.atom}{BREAK}.{name}{listed(arguments)}", is_fresh=True)
    callee = draft.pick(f"torch.{name}", *_ELSEWHERE.get(name, ()))
    if callee == f"torch.{name}" and name not in ("sum", "abs", "pow") and draft.chance(8):
        callee = draft.pick(name, f"torch_{name}")
        draft.imports[f"from torch import {name}" + f" as {callee}" * (callee != name)] = None
    by_name = all("=" in argument and ":=" not in argument for argument in arguments)
    if by_name and "linalg" not in callee and draft.chance(8):
        first = f"input={operand.text}"
        return Code(callee + listed(draft.pick([first, *arguments], [*arguments, first])), is_fresh=True)
    first = draft.mostly(operand.text, f"*[{operand.text}]", percent=1)
    return Code(callee + listed([first, *arguments]), is_fresh=True)


def binary(draft, left, symbol, right):
    binding, *names = _OPERATORS[symbol]
    if left.is_fresh and symbol != "**" and draft.chance(4):
        name = draft.temporary()
        update = draft.pick(f"{name} {symbol}= {right.text}", f"{name}.{names[0]}_({right.text})")
        draft.write(f"{name} = {left.text}", update)
        return Code(name)
    if draft.chance(15):
        if symbol in _EXTRAS and draft.chance(25):
            return call(draft, names[0], left, right.text, draft.pick(*_EXTRAS[symbol]))
        name = draft.mostly("pow", "float_power") if symbol == "**" else draft.pick(*names)
        return call(draft, name, left, right.text)
    sides = (ATOM, UNARY) if symbol == "**" else (binding, binding - 1)
    between = draft.mostly(f" {BREAK}{symbol} ", symbol, f" {symbol} {BREAK}")
    return Code(left.within(sides[0]) + between + right.within(sides[1]), binding, is_fresh=True)


def commuted(draft, left, symbol, right):
    return binary(draft, right, symbol, left) if draft.chance(35) else binary(draft, left, symbol, right)


def negated(draft, code):
    if draft.chance(15):
        return call(draft, draft.pick("neg", "negative"), code)
    return Code(f"-{code.within(UNARY)}", UNARY, is_fresh=True)


def root(draft, code):
    if draft.chance(30):
        return binary(draft, code, "**", number(draft.pick("0.5", ".5", "(1 / 2)")))
    return call(draft, "sqrt", code)


def step(draft, code, *, percent=30):
    """A part of a formula: left in place, or given a name, after which other statements may run."""
    if draft.chance(percent):
        return Code(surroundings.bind(draft, code))
    if draft.chance(2):
        name = f"w{len(draft.also_returned)}"
        draft.also_returned.append(name)
        return Code(f"({name} := {code.text})")
    return code._replace(text=f"({BREAK}{code.text}{BREAK})", binding=ATOM) if draft.chance(6) else code


def applied(draft, name, operand, *arguments):
    return step(draft, call(draft, name, operand, *arguments))
