"""The guards in a project, in a form by which the same formula without one can be told."""

import ast
import re

from torchlint.program.mentions import last_name, written_by

_UNARY = frozenset({"log", "log2", "log10", "sqrt", "rsqrt"})
_FLOORS = frozenset({"clamp", "clamp_min", "clip"})
_LIMITS = ("clamp", "clip", "abs", "relu", "max")
NAMES = (*_UNARY, *_LIMITS, "copy_")
"""How the name of any call that is of interest here starts."""
_EPSILON = re.compile(r"(?i)(?:^|_)eps(?:ilon)?$")
_LARGEST_EPSILON = 1e-3
_LONGEST_GENERIC_NAME = 2


def guarded_form(node: ast.AST) -> str | None:
    """What a guarded operation would be without its guard. None for anything else."""
    operation, operand = _parts(node)
    bare = operand and _unguarded(operand)
    return _form(operation, bare) if bare else None


def bare_form(source: str) -> str | None:
    """The same of an operation's text as it stands."""
    try:
        operation, operand = _parts(ast.parse(f"({source}\n)", mode="eval").body)
    except (SyntaxError, ValueError, RecursionError):
        return None
    return _form(operation, operand) if operand else None


def constraint_on(attribute: str) -> str:
    """The form of a statement that keeps a parameter in range, as `p.data.clamp_(min=0)` does."""
    return f"keep {attribute}"


def constraints(node: ast.AST) -> list[str]:
    match node:
        case ast.Call(ast.Attribute(attr=name)) if name.startswith(_LIMITS):
            return list(map(constraint_on, written_by(node, name)))
        case ast.Assign([ast.Attribute(owner, "data")], ast.Call(limit)) if last_name(limit).startswith(
            _LIMITS
        ):
            return [constraint_on(last_name(owner))]
        case ast.Call(ast.Attribute(attr="copy_"), [ast.Call(limit)]) if last_name(limit).startswith(_LIMITS):
            return list(map(constraint_on, written_by(node, "copy_")))
    return []


def _parts(node: ast.AST) -> tuple[str, ast.expr | None]:
    match node:
        case ast.BinOp(op=ast.Div(), right=operand):
            return "div", operand
        case ast.Call(function, [operand]) if last_name(function) in _UNARY:
            return last_name(function), operand
        case ast.Call(ast.Attribute(operand, name), []) if name in _UNARY:
            return name, operand
    return "", None


def _unguarded(operand: ast.expr) -> ast.expr | None:
    match operand:
        case ast.BinOp(left, ast.Add(), right):
            return left if _is_epsilon(right) else right if _is_epsilon(left) else None
        case ast.Call(ast.Attribute(ast.Name("torch"), name), [bare, *_]) if name in _FLOORS:
            return bare
        case ast.Call(ast.Attribute(bare, name)) if name in _FLOORS:
            return bare
    return None


def _is_epsilon(node: ast.expr) -> bool:
    if isinstance(node, ast.Constant):
        return isinstance(node.value, float) and 0 < node.value <= _LARGEST_EPSILON
    return bool(_EPSILON.search(last_name(node)))


def _form(operation: str, operand: ast.expr) -> str | None:
    """A lone `x` may be anything, and has no twin."""
    is_generic = isinstance(operand, ast.Name) and len(operand.id) <= _LONGEST_GENERIC_NAME
    return None if is_generic else f"{operation} {ast.unparse(operand)}"
