"""Telling which findings stand for ones that were there before an edit."""

import re
from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property

from torchlint.app.checking.copies import group
from torchlint.engine.identity import expression, identity
from torchlint.model.findings import Finding
from torchlint.source.documents import Document

_NAME = re.compile(r"(?<!\w)[^\W\d]\w*")


@dataclass(frozen=True, eq=False)
class Sighting:
    """A finding in one version of its file."""

    finding: Finding
    document: Document
    is_edited: bool
    """Whether the other version differs, or is missing. Only then can code have moved in or out."""

    @cached_property
    def likenesses(self) -> list[Hashable | None]:
        """What may have stayed the same, the surest first."""
        finding, path = self.finding, self.document.path
        code, scope = finding.code, finding.scope
        source = expression(finding, self.document)
        statement = expression(finding, self.document, finding.statement)
        same = identity(code, scope, source)
        moved = [same, (group(code, "", source), group(code, "", statement))]
        return [
            (path, same, identity(code, scope, statement), finding.confidence),
            (path, same),
            (path, identity(code, scope, _renamed(source))),
            *(likeness if self.is_edited else None for likeness in moved),
        ]


def newcomers(now: Sequence[Sighting], before: Sequence[Sighting]) -> list[Sighting]:
    """Those with no counterpart, or with a less confident one. A finding is the counterpart of only one."""
    risen = []
    for tier in range(len(now[0].likenesses) if now else 0):
        waiting: defaultdict[Hashable, list[Sighting]] = defaultdict(list)
        for old in reversed(before):
            waiting[old.likenesses[tier]].append(old)
        unmatched = []
        for new in now:
            likeness = new.likenesses[tier]
            if likeness is None or not waiting[likeness]:
                unmatched.append(new)
            elif waiting[likeness].pop().finding.confidence < new.finding.confidence:
                risen.append(new)
        now, before = unmatched, [old for alike in waiting.values() for old in reversed(alike)]
    return [*now, *risen]


def _renamed(source: str) -> str:
    """With each name, be it of a variable, an attribute or a function, numbered by its first use."""
    numbers: dict[str, int] = {}
    return _NAME.sub(lambda name: f"v{numbers.setdefault(name[0], len(numbers))}", source)
