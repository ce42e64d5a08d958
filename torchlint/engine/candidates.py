"""Which files, functions and terms are worth a rule's time, judged by their text alone."""

import re
from collections.abc import Iterator
from functools import cache, lru_cache

from torchlint.domains.dtypes import FLOAT16
from torchlint.engine.catalogue import all_rules
from torchlint.ir.definitions import Definition
from torchlint.ir.modules import Module, aliases
from torchlint.ir.terms import Body, Term
from torchlint.ops import names_of
from torchlint.source.blanking import blanked
from torchlint.source.deferring import parse_natively
from torchlint.source.limits import check_limits

_ENDS = r"(?![ \t]*(?:[\w.]|\*\*))"
_DIVISION = re.compile(rf"/(?<!//)(?!/|=?[ \t]*[1-9][\d.]*{_ENDS})")
"""Other than by a plain number."""
_POWER = re.compile(rf"\*\*(?<![({{,]\*\*)(?<!, \*\*)(?!=?[ \t]*[1-9]\d*(?:\.0*)?{_ENDS}|\w*kwargs\b)")
"""Other than to a whole power. After an opening bracket or a comma it unpacks."""
_CALLED = re.compile(r"\b(\w++)[\s)\\]*+\(")

# These are everywhere, so they are examined only in a body that holds the constant which makes them a hazard.
_PRODUCTS = frozenset({"mul", "mul_", "multiply", "multiply_"})
_INFINITY = re.compile(r"(?:inf|Inf|INF)(?i:inity)?\b")
_FILLS = frozenset({"where", "masked_fill", "masked_fill_"})
_LARGE_NUMBER = re.compile(r"\d(?:\.?[eE]\+?\d|[\d_]{4})")


def holds_nothing(text: str) -> bool:
    """Whether a whole file is valid and has no candidate, so that libcst need not see it."""
    code = blanked(text)
    if _may_hold_any(code, text, _names()) or not _names().isdisjoint(aliases(code)):
        return False
    check_limits(text, code)
    return parse_natively(text) is not None


class Candidates:
    """With `everything`, nothing is skipped: the plain path that the tests compare this one with."""

    def __init__(self, module: Module, *, everything: bool) -> None:
        self._everything = everything
        self._names = _names().union(*(module.aliases[name] for name in module.aliases.keys() & _names()))

    def may_be_in(self, definition: Definition) -> bool:
        code, text = definition.code, definition.text
        return self._everything or code is None or text is None or _may_hold_any(code, text, self._names)

    def among(self, body: Body) -> Iterator[Term]:
        details = [term.detail for term in body.terms]
        has_infinity = any(type(detail) is str and _is_infinity(detail) for detail in details)
        for term in body.terms:
            if term.kind != "call" and term.kind != "operator":
                continue
            name = term.operands[0].name if term.kind == "call" else term.detail
            if name in _PRODUCTS:
                wanted = has_infinity
            elif name in _FILLS:
                wanted = any(map(_is_large_literal, term.operands[1:]))
            else:
                wanted = self._everything or name in self._names
            if wanted:
                yield term


def _may_hold_any(code: str, text: str, names: frozenset[str]) -> bool:
    if not code.isascii() or _DIVISION.search(code) or _POWER.search(code):
        return True
    called = set(_CALLED.findall(code))
    if not called.isdisjoint(names) or (not called.isdisjoint(_FILLS) and _LARGE_NUMBER.search(code)):
        return True
    return ("*" in code or not called.isdisjoint(_PRODUCTS)) and bool(_INFINITY.search(text))


@lru_cache(maxsize=4096)
def _is_infinity(word: str) -> bool:
    return len(word) < 30 and bool(_INFINITY.search(word))


def _is_large_literal(term: Term) -> bool:
    value = term.operands[0].detail if term.detail == "neg" and term.operands else term.detail
    return isinstance(value, int | float) and value > FLOAT16.max


@cache
def _names() -> frozenset[str]:
    functions = names_of({op for rule in all_rules() for op in rule.on} - _PRODUCTS - _FILLS)
    return frozenset({*functions, *(f"{name}_" for name in functions)})
