"""What a worker is asked, and what it answers."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from torchlint.model.findings import Finding
from torchlint.model.options import Options
from torchlint.program.snapshots import Snapshot


@dataclass(frozen=True)
class Job:
    """The check of one text."""

    path: Path
    text: str
    options: Options
    earlier: "Result | None" = field(default=None, compare=False)
    """The last result for this file, whatever its text was then. What still stands of it is not redone."""


@dataclass(frozen=True)
class Indexing:
    path: Path
    text: str


@dataclass(frozen=True)
class Digests:
    """Asks what a check would now give as `consulted` for these paths, and for the call graph."""

    paths: frozenset[str]
    text = ""


Request = Job | Indexing | Digests


@dataclass(frozen=True)
class Result:
    findings: tuple[Finding, ...] = ()
    """Of every rule, less those that a comment silences."""
    consulted: Mapping[str, str | None] = field(default_factory=dict)
    """By path, the project's digest of each file that they depend on, or None for one that was absent."""
    encoded: bytes = b""
    """An index, a call graph, or the grounds of the findings."""
    lags: bool = False
    """Whether the call graph is that from before an edit."""
    failure: str | None = None
    """A fault of torchlint's own that stopped the work."""


Analyser = Callable[[Sequence[Request], Snapshot], Iterable[Result]]
"""Gives the results in order."""
