"""What a worker is asked, and what it answers."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from torchlint.model.findings import Finding, Span
from torchlint.model.options import Options
from torchlint.program.snapshots import Snapshot

if TYPE_CHECKING:
    from torchlint.model.accounts import Account


@dataclass(frozen=True)
class Job:
    """The check of one text."""

    path: Path
    text: str
    options: Options


@dataclass(frozen=True)
class Inquiry(Job):
    """Asks for the accounts of the statement at one row."""

    row: int
    found: frozenset[Span]
    """Where the check has findings."""


@dataclass(frozen=True)
class Digests:
    """Asks what these dependencies of earlier results give now."""

    keys: frozenset[str]
    text = ""


Request = Job | Digests


@dataclass(frozen=True)
class Result:
    findings: tuple[Finding, ...] = ()
    """Of every rule, less those that a comment silences."""
    consulted: Mapping[str, str | None] = field(default_factory=dict)
    """The digest of each thing in the project that they depend on, or None for one that was absent."""
    failure: str | None = None
    """A fault of torchlint's own that stopped the work."""
    less_sure: tuple[Finding, ...] = ()
    """Those below the least confidence that was asked for, without their fixes."""
    silenced: tuple[Finding, ...] = ()
    """Those of any confidence that a comment silences."""
    accounts: "tuple[Account, ...]" = ()


Analyser = Callable[[Sequence[Request], Snapshot], Iterable[Result]]
"""Gives the results in order."""
