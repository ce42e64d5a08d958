"""Source text with its strings and comments blanked out, for scans that must not read prose as code."""

import re
from functools import lru_cache

_STRING_OR_COMMENT = re.compile(
    r'''"""[^"\\]*(?:(?:\\.|"(?!""))[^"\\]*)*"""|\'\'\'[^'\\]*(?:(?:\\.|'(?!''))[^'\\]*)*\'\'\''''
    r"""|"[^"\\\n]*(?:\\.[^"\\\n]*)*"|'[^'\\\n]*(?:\\.[^'\\\n]*)*'|#[^\r\n]*""",
    re.DOTALL,
)
_IDLE_LINE = re.compile(rf"(?<![^\n])[ \t]*(?:#[^\r\n]*)?\r?\n|({_STRING_OR_COMMENT.pattern})", re.DOTALL)
_FORMATTED = re.compile(r"(?i)[ft]r?$")
_FIELD = re.compile(r"(?<!\{)\{(?!\{)[^{}]*")
_NO_BRACKETS = str.maketrans(dict.fromkeys("[](){},;\r\n", " "))


@lru_cache(maxsize=1)
def blanked(text: str) -> str:
    """Of the same length. The fields of an f-string stay, without their brackets."""

    def blank(match: re.Match[str]) -> str:
        literal = match[0]
        if "{" not in literal or not _FORMATTED.search(text, max(match.start() - 2, 0), match.start()):
            return " " * len(literal)
        kept = [" "] * len(literal)
        for field in _FIELD.finditer(literal):
            kept[field.start() : field.end()] = field[0].translate(_NO_BRACKETS)
        return "".join(kept)

    return _STRING_OR_COMMENT.sub(blank, text)


def without_idle_lines(text: str) -> str:
    """Less the lines that are blank or hold only a comment."""
    return _IDLE_LINE.sub(lambda match: match[1] or "", text)


def comments(text: str) -> list[str]:
    return [match[0].rstrip() for match in _STRING_OR_COMMENT.finditer(text) if match[0].startswith("#")]
