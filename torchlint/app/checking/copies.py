"""Telling which findings are copies of one formula."""

import keyword
import re

from torchlint.engine.identity import identity
from torchlint.program.snapshots import digest

_VARIABLE = re.compile(r"(?<![\w.])[^\W\d]\w*\b(?!\s*(?:\(|=[^=]))")
"""A name that is no attribute, callee or keyword argument."""
_TOKEN = re.compile(r"\w+|[-+*/@]")
_TOKENS_OF_A_FORMULA = 5
_LIBRARIES = frozenset({"torch", "F", "nn", "np", "math", "self"})
_LENGTH_OF_A_KEY = 12


def group(code: str, message: str, expression: str) -> str:
    """Blind to layout, and to which variables a formula is written in.

    One as short as `torch.log(p)` says too little for that, so only the digits in its names may differ.
    """
    is_long = len(_TOKEN.findall(expression)) >= _TOKENS_OF_A_FORMULA
    numbers: dict[str, int] = {}

    def renamed(match: re.Match[str]) -> str:
        name = match[0]
        if name in _LIBRARIES or keyword.iskeyword(name):
            return name
        return f"v{'_' * numbers.setdefault(name, len(numbers))}" if is_long else re.sub(r"\d", "", name)

    return digest(identity(code, message, _VARIABLE.sub(renamed, expression)))[:_LENGTH_OF_A_KEY]
