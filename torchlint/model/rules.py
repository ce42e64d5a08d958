"""How a rule is declared."""

import inspect
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

Check = Callable[..., Any]
"""From a node and the facts about it, to what is wrong there or None. Those types lie in later layers."""


@dataclass(frozen=True)
class Rule:
    code: str
    name: str
    documentation: str
    """Markdown: a one-line summary, then `##` sections."""
    on: frozenset[str] = frozenset()
    supersedes: frozenset[str] = frozenset()
    check: Check | None = None
    """None for the rules about the file itself, which are raised where the file is read."""
    in_half: frozenset[str] = frozenset()
    """Operations that are everywhere, and so are checked only in code that may run in half precision."""

    @property
    def summary(self) -> str:
        return self.documentation.partition("\n")[0]


def rule(
    code: str, name: str, *, on: Sequence[str], supersedes: Sequence[str] = (), in_half: Sequence[str] = ()
) -> Callable[[Check], Rule]:
    """Declare a check of the operations `on`. Its module's docstring is its documentation."""

    def declare(check: Check) -> Rule:
        documentation = inspect.getdoc(sys.modules[check.__module__]) or ""
        return Rule(
            code, name, documentation, frozenset(on), frozenset(supersedes), check, frozenset(in_half)
        )

    return declare
