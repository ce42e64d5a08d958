"""What keeps torchlint running on Python 3.10, beyond the syntax and the names that Ruff and mypy check."""

import ast
import re
from pathlib import Path

import tomli

REPOSITORY = Path(__file__).parents[1]
_INERT = re.compile(r"\\.|\[\^?\]?(?:\\.|[^\]\\])*\]", re.DOTALL)
"""An escape or a class of characters."""


def needs_python_3_11(pattern):
    """For a possessive quantifier or an atomic group."""
    return bool(re.search(r"[*+?}]\+|\(\?>", _INERT.sub("x", pattern)))


def raw_strings(path):
    """Every regular expression with a quantifier is written as one."""
    text = path.read_text(encoding="utf-8")
    rows = text.encode().splitlines()
    for node in ast.walk(ast.parse(text)):
        if isinstance(node, ast.Constant | ast.JoinedStr) and re.match(
            rb"[bf]?r[bf]?['\"]", rows[node.lineno - 1][node.col_offset :]
        ):
            parts = [part.value for part in ast.walk(node) if isinstance(part, ast.Constant)]
            yield "x".join(part.decode() if isinstance(part, bytes) else part for part in parts)


def test_mypy_checks_for_the_oldest_python_that_the_package_accepts():
    settings = tomli.loads((REPOSITORY / "pyproject.toml").read_text())
    assert settings["project"]["requires-python"] == ">=" + settings["tool"]["mypy"]["python_version"]


def test_no_regular_expression_needs_a_newer_python():
    assert all(map(needs_python_3_11, [r"\w*+", r"[!^]?+", r"(?>a|b)"]))
    paths = [*(REPOSITORY / "torchlint").rglob("*.py"), *(REPOSITORY / "rules").glob("*.py")]
    patterns = [pattern for path in paths for pattern in raw_strings(path)]
    assert len(patterns) > 50
    assert list(filter(needs_python_3_11, patterns)) == []
