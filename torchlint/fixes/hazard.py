"""What a rule reports, before it is placed in the source."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from torchlint.explain.evidence import Evidence
from torchlint.fixes.editing import Editor, Patch
from torchlint.solve.graph.nodes import Node

Fixes = list[Callable[[Editor], Patch]]


@dataclass(frozen=True)
class Hazard:
    message: str
    evidence: Evidence
    advice: str
    """Shown where there is no fix, or where the fix is only a guard and this names the real cure."""
    fixes: Sequence[Callable[[Editor], Patch]] = ()
    """Best first. Each may raise `Withheld`."""
    covers: Sequence[Node] = ()
    """Other operations of the same formula, which get no finding of their own."""
    names_cure: bool = False
    overrules: bool = False
    """Whether it supersedes even a surer finding, because it knows more of what becomes of the value."""
    at: Node | None = None
    """Where to report it, if not at the operation that the rule was given."""
