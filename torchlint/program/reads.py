"""What an answer rests on. Whatever hands out a fact of the project notes it here, so that none is missed.

A read is a file's path, for all of it, or a path with one aspect of it. A setting or a guarded formula
counts as a file of its own.
"""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

Reads = set[str]

BODY, CALLERS, STANDING = "b", "c", "s"
"""Of a part: its text and what it calls, who calls it, and whether and how it runs."""
WORD, NAME = "w", "n"
"""Of a file: whether its text holds a word, and whether its code mentions a name."""
TEXT, LAYOUT = "t", "l"
"""Of a file: all its text, and that of its frame with the comments and blank lines."""
SETTING, GUARD = "<setting>", "<guard>"


def aspect(file: str, kind: str, subject: str = "") -> str:
    return f"{file}\0{kind}{subject}"


def file_of(read: str) -> str:
    return read.partition("\0")[0]


def files_of(reads: Iterable[str]) -> Reads:
    return set(map(file_of, reads))


class Ledger:
    def __init__(self) -> None:
        self.reads: Reads = set()
        """Those of the innermost work that is under way."""

    @contextmanager
    def apart(self) -> Iterator[Reads]:
        """For work that nothing around it rests on."""
        outer, self.reads = self.reads, set()
        try:
            yield self.reads
        finally:
            self.reads = outer

    @contextmanager
    def into(self, reads: Reads) -> Iterator[Reads]:
        """The work around this one then rests on all of `reads` too."""
        outer, self.reads = self.reads, reads
        try:
            yield reads
        finally:
            self.reads = outer
            outer |= reads
