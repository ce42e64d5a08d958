"""What syntax says without being evaluated: names, annotations, modes, and the targets that it binds."""

import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain

import libcst as cst

from torchlint.ir.terms import Mode

_GRADIENT_OFF = {"no_grad": "True", "inference_mode": "True", "set_grad_enabled": "False", "enable_grad": ""}
"""The flag with which each turns autograd off."""
_HALVES = {"half": "float16", "float16": "float16", "bfloat16": "bfloat16"}
KEYWORDS = {"True": True, "False": False, "None": None}
_DOTTED = re.compile(r"[A-Za-z_][\w.]*")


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


def last_name(node: cst.CSTNode) -> str:
    return dotted(node).rpartition(".")[2]


def is_literal(node: cst.CSTNode) -> bool:
    """Whether it means the same in any scope, as `-1` does."""
    node = node.expression if isinstance(node, cst.UnaryOperation) else node
    while isinstance(node, cst.ConcatenatedString) and isinstance(node.left, cst.SimpleString):
        node = node.right
    is_keyword = isinstance(node, cst.Name) and node.value in KEYWORDS
    return is_keyword or isinstance(node, cst.BaseNumber | cst.SimpleString | cst.Ellipsis)


def parameters_in(declared: cst.Parameters) -> list[cst.Param]:
    listed: list[object] = [*declared.posonly_params, *declared.params, declared.star_arg]
    return [
        one for one in (*listed, *declared.kwonly_params, declared.star_kwarg) if isinstance(one, cst.Param)
    ]


def mode_under(manager: cst.BaseExpression, outer: Mode) -> Mode:
    """For a context manager or a decorator."""
    name, arguments = last_name(manager), manager.args if isinstance(manager, cst.Call) else ()
    flag = dotted(arguments[0].value) if arguments else "True"
    if name in _GRADIENT_OFF:
        is_off = flag == _GRADIENT_OFF[name]
        return outer._replace(no_grad=is_off, enables_grad=not is_off)
    if name == "autocast":
        # `enabled` comes first in `torch.cuda.amp.autocast`, and third in `torch.autocast`.
        flags = (
            one.value
            for at, one in enumerate(arguments)
            if (one.keyword.value == "enabled" if one.keyword else at in (0, 2))
        )
        devices = (one.value.raw_value for one in arguments if isinstance(one.value, cst.SimpleString))
        callee = manager.func if isinstance(manager, cst.Call) else manager
        on_cpu = "cpu" in (*devices, *dotted(callee).split("."))
        return outer._replace(
            autocast="False" not in map(dotted, flags), half=_autocast_dtype(arguments, on_cpu), on_cpu=on_cpu
        )
    return outer


def _autocast_dtype(arguments: Sequence[cst.Arg], on_cpu: bool) -> str | None:
    named = (one.value for one in arguments if one.keyword and one.keyword.value == "dtype")
    positional = (one.value for one in arguments[1:2] if not one.keyword)
    if given := next(chain(named, positional), None):
        return _HALVES.get(last_name(given))
    return "bfloat16" if on_cpu else "float16"


def assigned(node: cst.CSTNode | None) -> Iterator[str]:
    """The plain names that assignments in a block bind, nested definitions aside."""
    parts: Iterable[cst.CSTNode | None] = ()
    match node:
        case cst.Name():
            yield identifier(node)
        case cst.Assign():
            parts = (target.target for target in node.targets)
        case cst.AnnAssign():
            parts = [node.target]
        case cst.Tuple() | cst.List():
            parts = (element.value for element in node.elements)
        case cst.IndentedBlock() | cst.SimpleStatementLine() | cst.SimpleStatementSuite():
            parts = node.body
        case cst.If() | cst.For() | cst.While():
            parts = [node.body, node.orelse]
        case cst.Try() | cst.TryStar():
            parts = [node.body, *(handler.body for handler in node.handlers), node.orelse, node.finalbody]
        case cst.Match():
            parts = (case.body for case in node.cases)
        case cst.With() | cst.Else() | cst.Finally():
            parts = [node.body]
    for part in parts:
        yield from assigned(part)


def captures(pattern: cst.CSTNode) -> list[str]:
    own = pattern.name if isinstance(pattern, cst.MatchAs | cst.MatchStar) else getattr(pattern, "rest", None)
    return [
        *([identifier(own)] if own else []),
        *(name for child in pattern.children for name in captures(child)),
    ]
