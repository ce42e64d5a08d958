"""What the worker is asked: plain data, which crosses a pipe."""

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

DTYPES = ("float32", "float64", "float16", "bfloat16", "autocast", "autocast-float16", "autocast-bfloat16")


class Extent(NamedTuple):
    """As Python's compiler counts: rows from 1, columns from 0 in UTF-8 bytes."""

    start: tuple[int, int]
    end: tuple[int, int]

    def holds(self, other: "Extent") -> bool:
        return self.start <= other.start and other.end <= self.end


class Setting(NamedTuple):
    device: str
    dtype: str


@dataclass(frozen=True)
class Version:
    """A file's text, and where a finding lies in it."""

    text: str
    extent: Extent
    formula: tuple[Extent, ...]


@dataclass(frozen=True)
class Target:
    code: str
    name: str
    path: Path
    original: Version
    fixed: Version | None
    evidence: tuple[Extent, ...]
    """Those steps that are in the same file."""
    breaks_value: bool

    @property
    def key(self) -> str:
        return f"{self.path}:{self.code}:{self.original.extent}"


@dataclass(frozen=True)
class Plan:
    """The choices of one `confirm`."""

    devices: tuple[str, ...] = ()
    """None means the CPU and every accelerator."""
    dtypes: tuple[str, ...] = ("float32",)
    inputs: Path | None = None
    inputs_from: str | None = None
    timeout: float = 60
    python: str | None = None
    save: Path | None = None
    show_graph: bool = False


@dataclass(frozen=True)
class Session:
    """A worker's first message."""

    plan: Plan
    home: Path
    """Where the user is."""
    scratch: Path
    targets: tuple[Target, ...]

    @property
    def captures(self) -> Path:
        return self.scratch / "captures"

    @property
    def triggers(self) -> Path:
        """Where the worker saves them, for it may write nowhere else."""
        return self.scratch / "triggers"


class CannotConfirm(Exception):
    """Nothing can be run: there is no torch, or no such device. The message is for the user; exit 2."""
