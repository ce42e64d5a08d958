"""Large literals of constants. They hold nothing to check, and would cost the parsers gigabytes."""

import re
from collections.abc import Callable
from functools import lru_cache

from torchlint.source.blanking import blanked

TABLE = "_torchlint_table_"
"""A name that nothing binds, so what is unpacked from it is unknown."""
_LEAST_COMMAS = 2_000
_NO_CONSTANT = re.compile(
    r"(?<!\w)(?!(?:True|False|None)\b|[bru]  |(?<=\d\.)[ej][-+\d])[^\W\d]\w*|[^\w\s.,:+\-()\[\]{}]|\Z"
)
"""In blanked text, where a string leaves only its prefix."""
_BRACKET = re.compile(r"[][(){}]")
_DIRECTIVE = re.compile(r"(?i:torchlint)|TL\d")


def abridged_for_python(text: str) -> str:
    """What follows a table keeps its row, and its column in bytes."""

    def stand_in(inside: str, unpacked: str) -> str:
        width = len(inside[max(inside.rfind("\n"), inside.rfind("\r")) + 1 :].encode(errors="replace"))
        ends = _line_ends(inside)
        return f"{unpacked},{ends}{' ' * width}" if ends else f"{unpacked},".ljust(width)

    return _abridged(text, stand_in)


def abridged_for_libcst(text: str) -> str:
    """What follows a table keeps its row and its offset. White space is cheap only within a string."""

    def stand_in(inside: str, unpacked: str) -> str:
        return f"{unpacked}['''{_line_ends(inside)}".ljust(len(inside) - len("'''],")) + "'''],"

    return _abridged(text, stand_in)


def _line_ends(text: str) -> str:
    return "\n" * (text.count("\n") + text.count("\r") - text.count("\r\n"))


def _abridged(text: str, stand_in: Callable[[str, str], str]) -> str:
    pieces, done = [], 0
    for start, end in _tables(text) if text.count(",") >= _LEAST_COMMAS else ():
        is_dict = text[start - 1] == "{" and ":" in blanked(text)[start:end]
        pieces += [text[done:start], stand_in(text[start:end], f"**{TABLE}" if is_dict else f"*{TABLE}")]
        done = end
    return "".join([*pieces, text[done:]]) if pieces else text


@lru_cache(maxsize=1)
def _tables(text: str) -> list[tuple[int, int]]:
    """The inside of each. One that holds a suppression comment is none."""
    code, start = blanked(text), 0
    found: list[tuple[int, int]] = []
    # No table holds a `=`, and nearly every file is cleared by that alone.
    if any(stretch.count(",") >= _LEAST_COMMAS for stretch in code.split("=")):
        for other in _NO_CONSTANT.finditer(code):
            if code.count(",", start, other.start()) >= _LEAST_COMMAS:
                found += (
                    one for one in _outermost(code, start, other.start()) if not _DIRECTIVE.search(text, *one)
                )
            start = other.end()
    return found


def _outermost(code: str, start: int, end: int) -> list[tuple[int, int]]:
    """Of the large pairs of brackets that have a comma of their own, unlike the outer two in `f([1, 2])`."""
    opened: list[int] = []
    listing: set[int] = set()
    large: list[tuple[int, int]] = []
    for bracket in _BRACKET.finditer(code, start, end):
        at = bracket.start()
        if opened and code.find(",", start, at) >= 0:
            listing.add(opened[-1])
        start = at + 1
        if bracket[0] in "([{":
            opened.append(start)
        elif opened and (first := opened.pop()) in listing:
            listing.remove(first)
            if code.count(",", first, at) >= _LEAST_COMMAS:
                while large and large[-1][0] > first:
                    large.pop()
                large.append((first, at))
    return large
