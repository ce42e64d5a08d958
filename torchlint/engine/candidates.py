"""Which files, functions and terms are worth a rule's time, judged by their outlines."""

import re
from collections.abc import Iterator
from functools import cache, lru_cache
from pathlib import Path

from torchlint.domains.dtypes import FLOAT16
from torchlint.engine.catalogue import all_rules
from torchlint.ir import terms as ir
from torchlint.ir.definitions import Definition
from torchlint.ir.modules import Module
from torchlint.ir.terms import Body, Term
from torchlint.ops import names_of
from torchlint.ops.nn import ATTENTION_LAYERS
from torchlint.ops.signatures import parse
from torchlint.program.index import Outline
from torchlint.program.links import FunctionId
from torchlint.program.project import Project

# These are everywhere, so they are examined only in a body that mentions a value that is not finite.
_PRODUCTS = frozenset({"mul", "mul_", "multiply", "multiply_"})
_INFINITY = re.compile(r"(?:inf|Inf|INF)(?i:inity)?\b|^(?:isnan|isfinite|nan_to_num)$")
_FILLS = frozenset({"where", "masked_fill", "masked_fill_"})
# A layer that is one of a list is called by any name, and is known by what it is passed.
_MASK_KEYWORDS = frozenset(
    keyword
    for _, call in ATTENTION_LAYERS.values()
    for parameter in parse(call).parameters
    if parameter.name in ("mask", "padding")
    for keyword in parameter.keywords[1:]
)


def holds_nothing(project: Project, path: Path) -> bool:
    """Whether a whole file is valid and has no candidate, so that libcst need not see it."""
    return not _may_hold_any(project.outline(FunctionId(path, 0, 0)), _names_in(project, path))


class Candidates:
    """With `everything`, nothing is skipped: the plain path that the tests compare this one with."""

    def __init__(self, module: Module, project: Project, *, everything: bool) -> None:
        self._project = project
        self._everything = everything
        self._names = _names_in(project, module.path)
        self._attends = not project.outline(FunctionId(module.path, 0, 0)).called.isdisjoint(ATTENTION_LAYERS)
        self.signature = f"{sorted(self._names - _names())}{self._attends:d}"
        """All that the rest of the file decides about the candidates of one function."""

    def may_be_in(self, definition: Definition) -> bool:
        outline = self._project.outline(FunctionId(definition.module.path, *definition.place))
        return self._everything or self._attends or _may_hold_any(outline, self._names)

    def among(self, body: Body) -> Iterator[Term]:
        has_infinity = any(_is_infinity(word) for word in map(_word_of, body.terms) if word)
        has_infinity |= any(map(_compares_with_itself, body.terms))
        for term in body.terms:
            if not isinstance(term, ir.Call | ir.Operator):
                continue
            name = _name_of(term.callee) if isinstance(term, ir.Call) else term.operation
            if name in _PRODUCTS:
                wanted = has_infinity
            elif name in _FILLS:
                wanted = has_infinity or any(map(_is_large_literal, term.operands[1:]))
            else:
                wanted = self._everything or name in self._names or (self._attends and _is_masked(term))
            if wanted:
                yield term


def _names_in(project: Project, path: Path) -> frozenset[str]:
    return _names().union(alias for name, alias in project.aliases(path) if name in _names())


def _may_hold_any(outline: Outline, names: frozenset[str]) -> bool:
    called, marks = outline.called, outline.marks
    if "/" in marks or "**" in marks or not called.isdisjoint(names):
        return True
    if "large" in marks and not called.isdisjoint(_FILLS):
        return True
    has_product = "*" in marks or not called.isdisjoint(_PRODUCTS | _FILLS)
    return has_product and any(map(_is_infinity, (*outline.names, *outline.strings)))


@lru_cache(maxsize=4096)
def _is_infinity(word: str) -> bool:
    return len(word) < 30 and bool(_INFINITY.search(word))


def _word_of(term: Term) -> str | None:
    match term:
        case ir.Constant(str(word)) | ir.Free(word) | ir.Bind(word) | ir.Read(word) | ir.Attribute(_, word):
            return word
    return None


def _name_of(callee: Term) -> str | None:
    """A layer may be called where it is made, as in `nn.KLDivLoss()(a, b)`."""
    return callee.callee.name if isinstance(callee, ir.Call) else callee.name


def _is_masked(term: Term) -> bool:
    return isinstance(term, ir.Call) and not _MASK_KEYWORDS.isdisjoint(term.keywords)


def _compares_with_itself(term: Term) -> bool:
    is_test = isinstance(term, ir.Operator) and term.operation in ("eq", "ne")
    return is_test and ir.path_of(term.operands[0]) == (ir.path_of(term.operands[1]) or "")


def _is_large_literal(term: Term) -> bool:
    return isinstance(value := ir.literal_of(term), int | float) and abs(value) > FLOAT16.max


@cache
def _names() -> frozenset[str]:
    functions = names_of({op for rule in all_rules() for op in rule.on} - _PRODUCTS - _FILLS)
    return frozenset({*functions, *(f"{name}_" for name in functions)})
