"""Turn published code back into a first draft, by taking out its authors' safeguards.

Published code has been debugged already, and a hook sees code before that. Each safeguard marks a site
where a person judged that one was needed, so the drafts need no labels.

    family   kind
    guard    root, log, acos, division, power    `sqrt(x + eps)` becomes `sqrt(x)`
             count                               `a / n.clamp(min=1)` becomes `a / n`
             earlier-root, earlier-log, ...      the same, with the guard in an earlier statement
             masked-softmax                      a filler of -1e9 becomes -inf
             nan_to_num                          the call goes; the site is what it cleaned
             normalize, cosine, hypot            the call is written out
    formula  softmax, log_softmax, logsumexp,    the call is written out
             logsigmoid, softplus

A site spans one operation. Sites can nest, and can share a guard: `a / sqrt(v + eps)` holds two.
"""

from __future__ import annotations

import ast
import re
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import accumulate
from pathlib import Path
from typing import NamedTuple

LARGEST_EPSILON = 1e-3
LARGEST_FILLER = -1e4
FURTHEST = 4  # assignments between a guard and its site; one further off is there for another reason

SINGULAR = {
    **dict.fromkeys(["sqrt", "rsqrt"], "root"),
    **dict.fromkeys(["log", "log2", "log10", "log1p"], "log"),
    **dict.fromkeys(["acos", "asin", "arccos", "arcsin"], "acos"),
    "reciprocal": "division",
}
# Each formula with functions, and with methods.
FORMULAS = {
    "log_softmax": ("{t}.log({t}.softmax({x}, dim={dim}))", "{x}.softmax(dim={dim}).log()"),
    "softmax": (
        "{t}.exp({x}) / {t}.exp({x}).sum(dim={dim}, keepdim=True)",
        "{x}.exp() / {x}.exp().sum(dim={dim}, keepdim=True)",
    ),
    "logsumexp": ("{t}.log({t}.exp({x}).sum(dim={dim}{more}))", "{x}.exp().sum(dim={dim}{more}).log()"),
    "logsigmoid": ("{t}.log({t}.sigmoid({x}))", "{x}.sigmoid().log()"),
    "softplus": ("{t}.log(1 + {t}.exp({x}))", "(1 + {x}.exp()).log()"),
}
VIEWS = {
    *("view", "view_as", "reshape", "flatten", "squeeze", "unsqueeze", "expand", "expand_as", "repeat"),
    *("permute", "transpose", "t", "contiguous", "clone", "detach"),
    *("to", "type", "type_as", "float", "double", "half", "cuda", "cpu"),
}
KEEP_POSITIVE = VIEWS | {"sqrt", "sum", "mean", "abs", "square", "pow"}
PURE = VIEWS | {"sum", "mean", "abs", "cat", "stack", "cross", "matmul", "mm", "bmm", "size", "relu", "tanh"}
ONLY_TENSORS = {"clamp", "clamp_min", "unsqueeze", "pow", "norm", "sqrt", "abs", "float", "cuda", "to", "exp"}
NO_TENSORS = {"item", "numpy", "tolist", "size", "numel", "astype"}
OTHER_LIBRARIES = {"np", "numpy", "jnp", "jax", "tf", "scipy", "paddle"}
ATOMS = (ast.Name, ast.Attribute, ast.Subscript, ast.Call)
FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)


@dataclass(frozen=True)
class Site:
    """An operation that lost its safeguard. Its ends are (row, column) in the draft, from 1."""

    start: tuple[int, int]
    end: tuple[int, int]
    family: str
    kind: str
    was: str
    text: str


class Call(NamedTuple):
    """`torch.f(x, ...)`, `x.f(...)` or `x.f_(...)`, with `x` as the first operand."""

    name: str
    operands: list[ast.expr]
    keywords: dict[str | None, ast.expr]
    is_function: bool = False

    def argument(self, position: int, keyword: str) -> ast.expr | None:
        return self.operands[position] if position < len(self.operands) else self.keywords.get(keyword)


class Edit(NamedTuple):
    """Text, and nodes that keep their spelling. A loose one needs brackets as an operand."""

    pieces: list[str | ast.expr]
    is_loose: bool = False


NO_CALL = Call("", [], {})


def number(node: ast.AST | None) -> float | None:
    """The value of arithmetic on literals."""
    match node:
        case ast.Constant(value=int() | float() as value) if abs(value) < 1e308:
            return float(value)
        case ast.UnaryOp(op=ast.USub()) if (value := number(node.operand)) is not None:
            return -value
        case ast.BinOp() if (a := number(node.left)) is not None and (b := number(node.right)):
            if isinstance(node.op, ast.Pow):
                return a**b if 0 < a <= 10 and abs(b) < 300 else None
            return {ast.Add: a + b, ast.Sub: a - b, ast.Mult: a * b, ast.Div: a / b}.get(type(node.op))
    return None


def last_name(node: ast.AST) -> str:
    return getattr(node, "id", getattr(node, "attr", ""))


def bracketed(node: ast.expr) -> str:
    return ast.unparse(node) if isinstance(node, ATOMS) else f"({ast.unparse(node)})"


def only(node: ast.expr) -> Edit:
    return Edit([node], is_loose=not isinstance(node, ATOMS))


class Module:
    """What a module's names stand for."""

    def __init__(self, tree: ast.Module) -> None:
        self.parents = {child: node for node in ast.walk(tree) for child in ast.iter_child_nodes(node)}
        self.imports: dict[str, str] = {}
        for node in self.parents:
            if isinstance(node, ast.Import):
                for alias in node.names:
                    top = alias.name.partition(".")[0]
                    self.imports[alias.asname or top] = alias.name if alias.asname else top
            elif isinstance(node, ast.ImportFrom):
                self.imports |= {a.asname or a.name: f"{node.module}.{a.name}" for a in node.names}
        self.torch = next((name for name, full in self.imports.items() if full == "torch"), None)
        self.torch_names = {name for name, full in self.imports.items() if full.split(".")[0] == "torch"}
        self._bindings: dict[ast.AST, set[str]] = {}

    def imported(self, node: ast.expr) -> str | None:
        if isinstance(node, ast.Attribute):
            return (owner := self.imported(node.value)) and f"{owner}.{node.attr}"
        return self.imports.get(node.id) if isinstance(node, ast.Name) else None

    def call(self, node: ast.AST | None) -> Call:
        if not isinstance(node, ast.Call) or any(isinstance(a, ast.Starred) for a in node.args):
            return NO_CALL
        keywords = {k.arg: k.value for k in node.keywords}
        if full := self.imported(node.func):
            owner, _, name = full.rpartition(".")
            is_torch = owner in ("torch", "torch.nn.functional") and node.args
            return Call(name.rstrip("_"), node.args, keywords, is_function=True) if is_torch else NO_CALL
        if isinstance(node.func, ast.Attribute) and last_name(node.func.value) not in ("self", "cls"):
            return Call(node.func.attr.rstrip("_"), [node.func.value, *node.args], keywords)
        return NO_CALL

    def ancestors(self, node: ast.AST) -> Iterator[ast.AST]:
        while node := self.parents.get(node):
            yield node

    def bindings(self, node: ast.AST) -> set[str]:
        if node not in self._bindings:
            self._bindings[node] = {
                n.arg if isinstance(n, ast.arg) else n.id
                for n in ast.walk(node)
                if isinstance(n, ast.arg) or (isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store))
            }
        return self._bindings[node]

    def writes(self, use: ast.Name) -> list[ast.stmt]:
        """The statements of its function that may have made or changed this value, latest first."""
        found: list[ast.stmt] = []
        child: ast.AST = use
        for parent in self.ancestors(use):
            if (isinstance(parent, ast.Lambda) or hasattr(parent, "generators")) and (
                use.id in self.bindings(parent)
            ):
                break
            if isinstance(child, ast.stmt):
                block = next(b for _, b in ast.iter_fields(parent) if isinstance(b, list) and child in b)
                if self._overwrites(block[: block.index(child)], use.id, found):
                    break
            if isinstance(parent, (*FUNCTIONS, ast.ClassDef)):
                break
            if isinstance(parent, ast.For) and use.id in self.bindings(parent.target):
                break
            child = parent
        return found

    def _overwrites(self, block: list[ast.stmt], name: str, found: list[ast.stmt]) -> bool:
        """Whether no older value gets through the block. Adds its writes to `found`."""
        for statement in reversed(block):
            match statement:
                case ast.Return() | ast.Raise() | ast.Continue() | ast.Break():
                    return True
                case ast.If():
                    arms = [self._overwrites(b, name, found) for b in (statement.body, statement.orelse)]
                    if all(arms):
                        return True
                case ast.With():
                    if self._overwrites(statement.body, name, found):
                        return True
                case ast.Assign(targets=[ast.Name(id=target)]) if target == name:
                    found.append(statement)
                    return True
                case (
                    ast.AugAssign(target=ast.Name(id=target))
                    | ast.Assign(targets=[ast.Subscript(value=ast.Name(id=target))])
                    | ast.Expr(
                        ast.Call(
                            ast.Attribute(ast.Name(id=target) | ast.Attribute(ast.Name(id=target), "data"))
                        )
                    )
                ) if target == name:
                    if not isinstance(statement, ast.Expr) or statement.value.func.attr.endswith("_"):
                        found.append(statement)
                        if isinstance(statement, ast.AugAssign) and not isinstance(statement.op, ast.Add):
                            return True
                case _ if not isinstance(statement, FUNCTIONS) and name in self.bindings(statement):
                    return True
        return False

    def value(self, node: ast.AST | None) -> ast.expr | None:
        """What was last assigned to a local name."""
        writes = self.writes(node) if isinstance(node, ast.Name) else []
        plain = (w for w in writes if isinstance(w, ast.Assign) and isinstance(w.targets[0], ast.Name))
        return next((w.value for w in plain), None)

    def scalar(self, node: ast.expr) -> ast.expr:
        """The number that a local name, `torch.tensor(c)` or `c * torch.ones_like(x)` stands for."""
        call = self.call(node)
        if value := self.value(node):
            return self.scalar(value)
        if call.name in VIEWS | {"tensor", "as_tensor", "Tensor", "FloatTensor"}:
            return self.scalar(call.operands[0])
        if call.name in ("full_like", "full", "new_tensor", "fill") and len(call.operands) == 2:
            return self.scalar(call.operands[1])
        if isinstance(node, ast.List) and len(node.elts) == 1:
            return self.scalar(node.elts[0])
        if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Mult):
            for ones, factor in ((node.left, node.right), (node.right, node.left)):
                if self.call(ones).name in ("ones", "ones_like"):
                    return self.scalar(factor)
        return node

    def default(self, node: ast.expr) -> ast.expr | None:
        """The default of a parameter that its function never assigns."""
        function = next((n for n in self.ancestors(node) if isinstance(n, FUNCTIONS)), None)
        if not function or any(last_name(node) in self.bindings(s) for s in function.body):
            return None
        pairs = zip(reversed(function.args.args), reversed(function.args.defaults), strict=False)
        return next((d for a, d in pairs if isinstance(node, ast.Name) and a.arg == node.id), None)

    def is_epsilon(self, node: ast.expr) -> bool:
        scalar = self.scalar(node)
        if isinstance(scalar, ast.Name) and 0 < (number(self.default(scalar)) or 0) <= LARGEST_EPSILON:
            return True
        if (value := number(scalar)) is not None:
            return 0 < value <= LARGEST_EPSILON or last_name(node) == "smooth"
        return bool(re.fullmatch(r"(\w*_)?(eps|epsilon|tiny)|smooth", last_name(scalar), re.I))

    def is_tensor(self, node: ast.expr, reach: int = 6) -> bool | None:
        """None where the code does not say."""
        match node:
            case ast.Constant() | ast.Attribute(attr="shape"):
                return False
            case ast.Name() if reach and (value := self.value(node)) and number(value) != 0:
                return self.is_tensor(value, reach - 1)
            case ast.Subscript(value=inner) | ast.UnaryOp(operand=inner):
                return self.is_tensor(inner, reach)
            case ast.BinOp():
                sides = {self.is_tensor(n, reach) for n in (node.left, node.right) if not self.is_epsilon(n)}
                return True if True in sides else None if None in sides else False
            case ast.Call():
                call, library = self.call(node), (self.imported(node.func) or "").split(".")[0]
                if library in OTHER_LIBRARIES | {"math", "time"} or call.name in NO_TENSORS:
                    return False
                if isinstance(node.func, ast.Name) and node.func.id in ("len", "float", "int"):
                    return False
                if library == "torch" or call.name in ONLY_TENSORS or "dim" in call.keywords:
                    return True
                return self.is_tensor(call.operands[0], reach) if call.name else None
        return None

    def is_among_tensors(self, node: ast.AST) -> bool:
        """Whether its function uses torch, or is a `forward`, and uses no other array library."""
        function = next((n for n in self.ancestors(node) if isinstance(n, FUNCTIONS)), None)
        if not function:
            return False
        names = {n.id for n in ast.walk(function) if isinstance(n, ast.Name)}
        return (function.name == "forward" or bool(names & self.torch_names)) and not names & OTHER_LIBRARIES

    def is_repeatable(self, node: ast.expr) -> bool:
        """Whether a second copy has the same value, and adds no risky operation of its own."""
        return not any(
            isinstance(n, (ast.Div, ast.Pow, ast.NamedExpr, ast.Await, ast.Yield, ast.Starred))
            or (isinstance(n, ast.Call) and (self.call(n).name not in PURE or last_name(n.func)[-1] == "_"))
            for n in ast.walk(node)
        )


class Undoer(Module):
    """Finds the edits that undo a module's safeguards, and the sites that they leave bare."""

    def __init__(self, tree: ast.Module) -> None:
        super().__init__(tree)
        self.edits: dict[ast.AST, Edit] = {}
        self.sites: dict[ast.AST, tuple[str, str, str]] = {}
        # Writing one of these out would change what a risky operation's operand looks like.
        self.kept: set[ast.AST] = set()
        nodes = [
            node
            for node in self.parents
            if isinstance(node, (ast.Call, ast.BinOp, ast.AugAssign))
            and not any(isinstance(n, ast.JoinedStr) for n in self.ancestors(node))
        ]
        for undo in (
            self.undo_guard,
            self.undo_cleaning,
            self.undo_filler,
            self.undo_call,
            self.undo_formula,
        ):
            for node in nodes:
                undo(node)

    def mark(self, node: ast.AST, family: str, kind: str, outside: list[ast.AST] | None = None) -> None:
        was = "; ".join(ast.unparse(n) for n in [*(outside or []), node])
        self.sites.setdefault(node, (family, kind, was))

    def risk(self, node: ast.AST) -> tuple[str, ast.expr] | None:
        """The kind of a singular operation, and the operand that can break it."""
        call = self.call(node)
        match node:
            case ast.BinOp(op=ast.Div(), right=divisor) | ast.AugAssign(op=ast.Div(), value=divisor):
                return "division", divisor
            case ast.BinOp(op=ast.Pow(), left=base, right=exponent):
                pass
            case _ if call.name in SINGULAR and len(call.operands) == 1:
                return SINGULAR[call.name], call.operands[0]
            case _ if call.name in ("div", "divide", "true_divide") and len(call.operands) == 2:
                return None if "rounding_mode" in call.keywords else ("division", call.operands[1])
            case _ if call.name == "pow" and len(call.operands) == 2:
                base, exponent = call.operands
            case _:
                return None
        if (p := number(exponent)) is not None:
            return ("root" if abs(p) == 0.5 else "power", base) if p < 0 or p % 1 else None
        is_singular = isinstance(exponent, ast.UnaryOp) or isinstance(getattr(exponent, "op", None), ast.Div)
        return ("power", base) if is_singular else None

    def bounds(self, node: ast.expr) -> tuple[ast.expr, ast.expr | None, ast.expr | None] | None:
        """The operand, floor and ceiling of a clamp, however it is spelt."""
        call = self.call(node)
        if call.name in ("clamp", "clip", "clamp_min"):
            return call.operands[0], call.argument(1, "min"), call.argument(2, "max")
        if call.name == "clamp_max":
            return call.operands[0], None, call.argument(1, "max")
        if call.name in ("max", "maximum") and len(call.operands) == 2 and not call.keywords:
            # In `x.max(1)` the number is a dimension.
            pair = [] if number(call.operands[1]) is not None else call.operands
        elif isinstance(node, ast.Call) and isinstance(node.func, ast.Name) and node.func.id == "max":
            pair = node.args if any(self.is_tensor(a) for a in node.args) else []
        else:
            return None
        if len(pair) == 2:
            for x, floor in (pair, pair[::-1]):
                if self.is_epsilon(floor) or number(self.scalar(floor)) == 1:
                    return x, floor, None
        return None

    def is_count(self, node: ast.expr) -> bool:
        """A floor of 1 under a norm or a ratio is clipping, which belongs to the method."""
        text = " ".join(ast.unparse(n) for n in (node, self.value(node)) if n)
        counts = re.search(r"sum|count|cnt|num|deg|len|\bn_|total", text, re.I)
        return bool(counts) and not re.search(r"norm\(|sqrt|abs\(", text)

    def is_just_under_one(self, node: ast.expr) -> bool:
        if (value := number(node := self.scalar(node))) is not None:
            return 1 - LARGEST_EPSILON <= value < 1
        is_difference = isinstance(node, ast.BinOp) and isinstance(node.op, ast.Sub)
        return is_difference and number(node.left) == 1 and self.is_epsilon(node.right)

    def guard(self, node: ast.expr, need: str) -> tuple[ast.expr, bool] | None:
        """What is left without the guard, and whether that is a count.

        The site needs its operand "positive", "nonzero" (a divisor), "under one" or "within one".
        """
        if bounds := self.bounds(node):
            x, floor, ceiling = bounds
            if need == "within one":
                return x, False
            if need == "under one":
                return (x, False) if ceiling and self.is_just_under_one(ceiling) else None
            if floor and self.is_epsilon(floor):
                return x, False
            if floor and need == "nonzero" and number(self.scalar(floor)) == 1 and self.is_count(x):
                return None if ceiling else (x, True)
        elif need in ("positive", "nonzero"):
            call = self.call(node)
            is_sum = isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add)
            terms = [node.left, node.right] if is_sum else call.operands if call.name == "add" else []
            for x, epsilon in (terms, terms[::-1]) if len(terms) == 2 else ():
                if self.is_epsilon(epsilon):
                    return x, False
        return None

    def guards(
        self, node: ast.expr, need: str, reach: int = FURTHEST
    ) -> Iterator[tuple[ast.AST, Edit, bool]]:
        """Each guard that keeps this value off the singular point, its undoing, and if it is a count's."""
        self.kept.add(node)
        call = self.call(node)
        if guard := self.guard(node, need):
            yield node, only(guard[0]), guard[1]
            yield from self.guards(guard[0], need, reach)
        elif isinstance(node, ast.Name):
            for write in self.writes(node) if reach else ():
                if not isinstance(write, ast.AugAssign):
                    if not isinstance(write, ast.Assign) or isinstance(write.targets[0], ast.Name):
                        yield from self.guards(write.value, need, reach - 1)
                elif isinstance(write.op, ast.Add) and "one" not in need and self.is_epsilon(write.value):
                    yield write, Edit(["pass"]), False
        elif isinstance(node, ast.Subscript):
            yield from self.guards(node.value, need, reach)
        elif call.name in (VIEWS if "one" in need else KEEP_POSITIVE):
            yield from self.guards(call.operands[0], need, reach)
        elif isinstance(node, ast.BinOp) and "one" not in need:
            match node.op:
                case ast.Sub() if number(node.left) == 1:
                    yield from self.guards(node.right, "under one", reach)
                case ast.Add() if not number(node.left) and not number(node.right):
                    yield from self.guards(node.left, need, 0)
                    yield from self.guards(node.right, need, 0)
                case ast.Sub() if isinstance(node.left, ast.BinOp):
                    yield from self.guards(node.left, need, 0)
                case ast.Mult():
                    yield from self.guards(node.left, need, reach)
                    yield from self.guards(node.right, need, reach)
                case ast.Div() | ast.Pow():
                    yield from self.guards(node.left, need, reach)

    def undo_guard(self, node: ast.AST) -> None:
        if not (risk := self.risk(node)):
            return
        (kind, operand), name = risk, self.call(node).name
        need = {"acos": "within one", "log": "positive"}.get(kind, "nonzero")
        if name == "log1p" and isinstance(operand, ast.UnaryOp):
            need, operand = "under one", operand.operand
        elif name == "log1p" and not re.match(r"-|.* - ", ast.unparse(operand)):
            return
        guards = list(self.guards(operand, need))
        if not guards or (is_tensor := self.is_tensor(operand)) is False:
            return
        if not (is_tensor or name or self.is_among_tensors(node)):
            return
        self.edits |= {guard: edit for guard, edit, _ in guards}
        outside = [guard for guard, _, _ in guards if node not in self.ancestors(guard)]
        kind = "count" if guards[0][2] else kind
        self.mark(node, "guard", f"earlier-{kind}" if len(outside) == len(guards) else kind, outside)
        if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Div):
            self.undo_smoothing(node.left)

    def undo_smoothing(self, numerator: ast.expr) -> None:
        """Left alone, the first epsilon of `(a + eps) / (b + eps)` would give the site away."""
        if isinstance(numerator, ast.BinOp) and (guard := self.guard(numerator, "positive")):
            self.edits[numerator] = only(guard[0])

    def origins(self, node: ast.expr, reach: int = FURTHEST) -> Iterator[ast.AST]:
        """The expressions and statements that give this value its elements."""
        yield node
        call = self.call(node)
        if isinstance(node, ast.Name) and reach:
            for write in self.writes(node):
                if isinstance(write, ast.Assign) and isinstance(write.targets[0], ast.Subscript):
                    yield write
                elif not isinstance(write, ast.AugAssign):
                    yield from self.origins(write.value, reach - 1)
        elif call.name in VIEWS | {"masked_fill"}:
            yield from self.origins(call.operands[0], reach)

    def softmax_operand(self, node: ast.AST) -> ast.expr | None:
        if (call := self.call(node)).name in ("softmax", "log_softmax"):
            return call.operands[0]
        match node:
            case ast.Call(
                func=ast.Attribute(attr="softmax") | ast.Call(ast.Attribute(attr="Softmax")), args=[x]
            ):
                return None if self.imported(node.func) else x
        return None

    def undo_cleaning(self, node: ast.AST) -> None:
        if (call := self.call(node)).name != "nan_to_num":
            return
        for origin in self.origins(call.operands[0]):
            risk = self.risk(origin)
            is_risky = risk and risk[0] in ("division", "log") and self.is_tensor(risk[1]) is not False
            if is_risky or self.softmax_operand(origin):
                self.edits[node] = only(call.operands[0])
                self.mark(origin, "guard", "nan_to_num", [node])

    def undo_filler(self, node: ast.AST) -> None:
        operand = self.softmax_operand(node)
        while isinstance(operand, ast.BinOp) and isinstance(operand.op, ast.Div):
            operand = operand.left
        for origin in self.origins(operand) if operand else ():
            call = self.call(origin)
            if isinstance(origin, ast.Assign):
                fillers = [origin.value]
            elif call.name == "masked_fill":
                fillers = [call.argument(2, "value")]
            else:
                fillers = call.operands[1:] if call.name == "where" else []
            for filler in filter(None, fillers):
                # Written out, a softmax that its author masked with -inf would not count as left.
                self.kept.add(node)
                scalar = self.scalar(filler)
                is_least = re.fullmatch(
                    r"torch\.finfo\(.*\)\.min|-torch\.finfo\(.*\)\.max", ast.unparse(scalar)
                )
                if is_least or (number(scalar) or 0) <= LARGEST_FILLER:
                    self.edits[scalar] = Edit(['float("-inf")'])
                    self.mark(node, "guard", "masked-softmax", [origin])

    def undo_call(self, node: ast.AST) -> None:
        """Writes out a library function that has a guard built in."""
        call = self.call(node)
        if call.name not in ("normalize", "cosine_similarity", "hypot") or {None, "out"} & set(call.keywords):
            return
        if not call.is_function or not all(
            map(self.is_repeatable, [*call.operands, *call.keywords.values()])
        ):
            return
        x, *others = map(bracketed, call.operands)
        dim = ast.unparse(call.argument(2, "dim") or ast.Constant(1))
        if call.name == "normalize":
            p = call.argument(1, "p")
            order = f"p={ast.unparse(p)}, " if p and number(p) != 2 else ""
            kind, text = "normalize", f"{x} / {x}.norm({order}dim={dim}, keepdim=True)"
        elif call.name == "cosine_similarity" and others:
            y = others[0]
            kind, text = "cosine", f"({x} * {y}).sum(dim={dim}) / ({x}.norm(dim={dim}) * {y}.norm(dim={dim}))"
        elif others and self.torch:
            kind, text = "hypot", f"{self.torch}.sqrt({x} ** 2 + {others[0]} ** 2)"
        else:
            return
        self.edits[node] = Edit([text], is_loose=kind != "hypot")
        self.mark(node, "guard", kind)

    def undo_formula(self, node: ast.AST) -> None:
        call = self.call(node)
        if call.name not in FORMULAS or node in self.kept or node in self.sites:
            return
        x, dim = call.operands[0], call.argument(1, "dim")
        if set(call.keywords) - {"dim", "keepdim"} or len(call.operands) > 2:
            return
        if call.name in ("logsigmoid", "softplus"):
            if dim or not call.is_function:
                return
        elif not (dim and re.fullmatch(r"-?\d|\w*(dim|axis)", ast.unparse(dim))):
            return
        if call.name == "softmax" and not self.is_repeatable(x):
            return
        as_methods = not (call.is_function and self.torch)
        more = f", keepdim={ast.unparse(call.keywords['keepdim'])}" if "keepdim" in call.keywords else ""
        text = FORMULAS[call.name][as_methods].format(
            t=self.torch, x="\0", dim=dim and ast.unparse(dim), more=more
        )
        before, after = text.split("\0", 1)
        first = ["(", x, ")"] if as_methods and not isinstance(x, ATOMS) else [x]
        pieces = [before, *first, after.replace("\0", bracketed(x))]
        self.edits[node] = Edit(pieces, is_loose=call.name == "softmax")
        self.mark(node, "formula", call.name)


class Writer:
    """Applies the edits. Other text stays as it is, and every line keeps its number."""

    def __init__(self, source: str, undoer: Undoer) -> None:
        self.data, self.undoer = source.encode(), undoer
        self.starts = [0, *accumulate(map(len, self.data.splitlines(keepends=True)))]
        self.text, self.row = "", 1
        self.sites: list[Site] = []

    def add(self, text: str) -> None:
        self.text += text
        self.row += text.count("\n")

    def here(self) -> tuple[int, int]:
        return self.row, len(self.text) - self.text.rfind("\n")

    def span(self, node: ast.AST) -> tuple[int, int]:
        if isinstance(node, ast.Module):
            return 0, len(self.data)
        start = self.starts[node.lineno - 1] + node.col_offset
        return start, self.starts[node.end_lineno - 1] + node.end_col_offset

    def outermost(self, node: ast.AST) -> Iterator[ast.AST]:
        for child in ast.iter_child_nodes(node):
            if child in self.undoer.edits or child in self.undoer.sites:
                yield child
            else:
                yield from self.outermost(child)

    def needs_brackets(self, node: ast.AST, edit: Edit) -> bool:
        if isinstance(node, ast.stmt):
            return False
        if node.lineno != node.end_lineno:
            return True
        if isinstance(node, ast.BinOp) and isinstance(edit.pieces[0], ast.BinOp):
            return False
        parent = self.undoer.parents[node]
        stands_alone = isinstance(parent, (ast.stmt, ast.Call, ast.keyword, ast.Tuple, ast.List))
        return edit.is_loose and (not stands_alone or parent in self.undoer.edits)

    def write(self, node: ast.AST) -> None:
        edit = self.undoer.edits.get(node)
        is_bracketed = edit and self.needs_brackets(node, edit)
        self.add("(" if is_bracketed else "")
        start, offset = self.here(), len(self.text)
        if edit:
            for piece in edit.pieces:
                if isinstance(piece, str):
                    self.add(piece)
                else:
                    self.add("\n" * (piece.lineno - self.row))
                    self.write(piece)
        else:
            done, end = self.span(node)
            for inner in sorted(self.outermost(node), key=self.span):
                self.add(self.data[done : self.span(inner)[0]].decode())
                self.write(inner)
                done = self.span(inner)[1]
            self.add(self.data[done:end].decode())
        if node in self.undoer.sites:
            text = ast.unparse(
                ast.parse(self.text[offset:] if isinstance(node, ast.stmt) else f"({self.text[offset:]})")
            )
            self.sites.append(Site(start, self.here(), *self.undoer.sites[node], text))
        if edit:
            self.add("\n" * (node.end_lineno - self.row) + (")" if is_bracketed else ""))


def draft(source: str) -> tuple[str, list[Site]] | None:
    """The text without its safeguards, and its sites. None unless it is Python 3 that imports torch."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Other people's escape sequences.
        try:
            tree = ast.parse(source)
        except (SyntaxError, ValueError):
            return None
        if "torch" not in source or not (undoer := Undoer(tree)).torch_names:
            return None
        writer = Writer(source, undoer)
        writer.write(tree)
        ast.parse(writer.text)
    return writer.text, sorted(writer.sites, key=lambda site: (site.start, site.end))


def drafted(folder: Path) -> dict[str, list[Site]]:
    """Rewrites each module that imports torch, tests aside, and gives its sites."""
    sites = {}
    for path in sorted(folder.rglob("*.py")):
        name = path.relative_to(folder).as_posix()
        if not path.is_file() or re.search(r"(^|/)(tests?/|test_)", name):
            continue
        try:
            source = path.read_text(encoding="utf-8-sig")
        except UnicodeDecodeError:
            continue
        if result := draft(source):
            text, sites[name] = result
            path.write_text(text, encoding="utf-8")
    return sites
