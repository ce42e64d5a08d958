"""The check of one text, as a worker is asked for it and as the cache keeps it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from hashlib import sha256
from pathlib import Path

from torchlint.model.findings import Finding
from torchlint.model.options import Options


@dataclass(frozen=True)
class Job:
    path: Path
    text: str
    options: Options


@dataclass(frozen=True)
class Result:
    findings: tuple[Finding, ...] = ()
    """Of every rule, less those that a comment silences."""
    consulted: Mapping[str, str | None] = field(default_factory=dict)
    """By path, the digest of each other file that they depend on, or None for one that was absent."""
    failure: str | None = None
    """A fault of torchlint's own that stopped the check."""


def digest(text: str | None) -> str | None:
    return None if text is None else sha256(text.encode(errors="surrogatepass")).hexdigest()[:32]
