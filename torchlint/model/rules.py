"""How a rule is declared."""

import inspect
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

Check = Callable[..., Any]
"""From a node and the facts about it, to what is wrong there or None. Those types lie in later layers."""
Mark = Literal["non-finite", "nan", "large"]
"""A value that is not finite or a test for one; the same of NaN alone; a number that float16 cannot hold."""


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
    beside: tuple[tuple[str, Mark], ...] = ()
    """Those of `on` that are everywhere, each with what a function must mention for it to be checked."""
    in_half: frozenset[str] = frozenset()
    """Operations that are everywhere, and so are checked only in code that may run in half precision."""

    @property
    def summary(self) -> str:
        return self.documentation.partition("\n")[0]


def rule(
    code: str,
    name: str,
    *,
    on: Sequence[str],
    supersedes: Sequence[str] = (),
    beside: Mapping[str, Mark] | None = None,
    in_half: Sequence[str] = (),
) -> Callable[[Check], Rule]:
    """Declare a check of the operations `on`. Its module's docstring is its documentation."""

    def declare(check: Check) -> Rule:
        documentation = inspect.getdoc(sys.modules[check.__module__]) or ""
        rare = tuple((beside or {}).items())
        return Rule(
            code, name, documentation, frozenset(on), frozenset(supersedes), check, rare, frozenset(in_half)
        )

    return declare
