"""Making a script that needs no torchlint out of modules that need only torch and one another."""

import ast
import inspect
from collections.abc import Sequence
from types import ModuleType


def joined(modules: Sequence[ModuleType], main: str = "") -> str:
    """Their imports, then `main`, then the rest of each."""
    imports, bodies = set[str](), [main] if main else []
    for source in map(inspect.getsource, modules):
        own = [s for s in ast.parse(source).body if isinstance(s, (ast.Import, ast.ImportFrom))]
        imports |= {line for statement in own for line in _one_by_one(statement) if "torchlint" not in line}
        bodies.append("\n".join(source.split("\n")[own[-1].end_lineno :]).strip())
    heading = "\n".join(sorted(imports, key=lambda line: (line.startswith("from"), line)))
    return "\n\n\n".join([heading, *bodies]) + "\n"


def _one_by_one(statement: ast.Import | ast.ImportFrom) -> list[str]:
    source = f"from {statement.module} " if isinstance(statement, ast.ImportFrom) else ""
    return [f"{source}import {ast.unparse(alias)}" for alias in statement.names]
