"""Applying fixes in rounds, checking again after each, until none is left. Nothing here writes a file."""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from torchlint.app.checking.checker import Checked, Checker
from torchlint.model.findings import Edit, Finding, Span
from torchlint.source.documents import Document
from torchlint.source.rows import Rows

_CAREFUL_ROUNDS = 12
_MOST_FIXES_A_FINDING = 10
"""One fix can uncover another. Past this they are taken to go round in circles."""

Wanted = Callable[[Checked, Finding], bool]


@dataclass
class Repair:
    before: Checked
    after: Checked
    fixed: list[Finding] = field(default_factory=list)
    refusals: list[str] = field(default_factory=list)
    """Why some fixes were not applied after all."""

    @property
    def cured(self) -> int:
        """How many findings were fixed. One fix can end several."""
        return max(len(self.fixed), len(self.before.findings) - len(self.after.findings))


def repair(
    checker: Checker, checked: Sequence[Checked], buffers: Mapping[Path, str], wanted: Wanted
) -> list[Repair]:
    """Every file sees the others as the last round left them, so the order of the work changes nothing."""
    files = [_Rounds(Repair(one, one), wanted) for one in checked]
    while changed := {document.path: document for file in files if (document := file.next_version())}:
        buffers = {**buffers, **{path: document.text for path, document in changed.items()}}
        # A new call can matter to a file that never read the caller. The checker knows what still stands.
        stale = [
            one
            for one in (file.repair for file in files)
            if one.after.document.path in changed or one.after.result.consulted
        ]
        documents = [changed.get(one.after.document.path, one.after.document) for one in stale]
        for one, again in zip(stale, checker.check(documents, buffers), strict=True):
            one.after = again
    return [file.repair for file in files]


class _Rounds:
    """Of one file. A fix that fails is taken back and refused from then on, and the others go ahead."""

    def __init__(self, repair: Repair, wanted: Wanted) -> None:
        self.repair = repair
        self._wanted = wanted
        self._count = 0
        self._previous = repair.before
        self._on_trial: list[Finding] = []
        self._one_at_a_time = False
        self._refused: set[Hashable] = set()

    def next_version(self) -> Document | None:
        repair, trial, self._on_trial = self.repair, self._on_trial, []
        if trial and not self._passes(trial):
            return self._previous.document
        repair.fixed += trial
        while chosen := self._choice():
            if len(repair.fixed) >= _MOST_FIXES_A_FINDING * max(len(repair.before.result.findings), 1):
                return self._start_again(chosen)
            if chosen := self._verified(chosen):
                self._previous, self._on_trial, self._count = repair.after, chosen, self._count + 1
                return repair.after.document.edited(_edits(chosen))
        return None

    def _choice(self) -> list[Finding]:
        now = self.repair.after
        fixable = [
            finding
            for finding in now.findings
            if finding.fix and self._wanted(now, finding)
            if self._refused.isdisjoint([finding.scope, _identity(finding, now.document)])
        ]
        return _compatible(fixable, careful=self._count < _CAREFUL_ROUNDS)[
            : 1 if self._one_at_a_time else None
        ]

    def _verified(self, chosen: list[Finding]) -> list[Finding]:
        from torchlint.fixes.verifying import (
            fault,
        )  # It loads the parser, which a run without fixes is spared.

        document = self.repair.after.document
        if not (found := fault(document, self.repair.after.edits_to_python(chosen))):
            return chosen
        if len(chosen) == 1:
            self._refuse(chosen[0], document, found)
            return []
        return self._verified(chosen[: len(chosen) // 2])

    def _passes(self, trial: list[Finding]) -> bool:
        old, new = self._previous, self.repair.after
        if new.result.failure or _unread(new) > _unread(old):
            self._one_at_a_time = len(trial) > 1
            if len(trial) == 1:
                self._refuse(trial[0], old.document, "gives code that cannot be checked")
            return False
        rows, edits = Rows(new.document.text), old.edits_to_python(trial)
        left = {(_birth(one), rows.offset(one.span.end)) for one in new.result.findings}
        rows = Rows(old.document.text)
        stubborn = [one for one in trial if (_birth(one), _moved_end(one, edits, rows)) in left]
        for finding in stubborn:
            self._refuse(finding, old.document, "does not end the finding")
        return not stubborn

    def _start_again(self, restless: list[Finding]) -> Document:
        for scope in dict.fromkeys(finding.scope for finding in restless):
            self._refused.add(scope)
            self.repair.refusals.append(f"a fix in `{scope or 'the module'}` never settles")
        self.repair.fixed.clear()
        return self.repair.before.document

    def _refuse(self, finding: Finding, document: Document, fault: str) -> None:
        self._refused.add(_identity(finding, document))
        self.repair.refusals.append(f"a fix for {finding.code} in `{finding.scope or 'the module'}` {fault}")


def _identity(finding: Finding, document: Document) -> Hashable:
    """It stays the same while other fixes move the finding."""
    return (
        finding.code,
        finding.scope,
        document.rows.between(finding.span),
        finding.fix and finding.fix.message,
    )


def _birth(finding: Finding) -> Hashable:
    """Mending one cause can leave another at the same place, which is then another finding."""
    return finding.code, finding.message, finding.confidence, finding.evidence and finding.evidence[0].message


def _moved_end(finding: Finding, edits: Iterable[Edit], rows: Rows) -> int:
    offset = rows.offset
    earlier = (edit for edit in edits if edit.span.start < finding.span.end)
    growth = (len(edit.content) - offset(edit.span.end) + offset(edit.span.start) for edit in earlier)
    return offset(finding.span.end) + sum(growth)


def _unread(checked: Checked) -> int:
    return sum(finding.is_unreadable_source for finding in checked.result.findings)


def _compatible(findings: Sequence[Finding], *, careful: bool) -> list[Finding]:
    """The fixes to apply together: safe ones first, then in the order in which the code runs.

    One fix can make the next in its function needless, or take a name that it would use. So a function
    gets one a round. Only in a function with very many do those that stay in their own span go together.
    """
    chosen: list[Finding] = []
    taken: list[Span] = []
    takes_more: dict[str, bool] = {}
    for finding in sorted(findings, key=lambda f: (not f.has_safe_fix, f.span.end)):
        spans = [edit.span for edit in _edits([finding])]
        mixes = not careful and all(
            finding.span.start <= s.start and s.end <= finding.span.end for s in spans
        )
        if finding.scope in takes_more and not (mixes and takes_more[finding.scope]):
            continue
        if any(new.start <= old.end and old.start <= new.end for new in spans for old in taken):
            continue
        chosen.append(finding)
        taken += spans
        takes_more[finding.scope] = mixes
    return chosen


def _edits(findings: Iterable[Finding]) -> list[Edit]:
    return [edit for finding in findings if finding.fix for edit in finding.fix.edits]
