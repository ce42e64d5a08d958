"""The findings that a project has accepted, so that only new ones fail."""

import json
import os
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from torchlint.engine.identity import expression, identity
from torchlint.model.errors import UserError
from torchlint.model.findings import Finding
from torchlint.source.documents import Document

VERSION = 1


class _Known(NamedTuple):
    file: str
    """From the baseline's own folder."""
    scope: str
    code: str
    expression: str

    @property
    def key(self) -> str:
        return identity(self.code, self.scope, self.expression)


class Baseline:
    """Raises UserError for a file that is missing or is no baseline."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._by_file: defaultdict[str, Counter[str]] = defaultdict(Counter)
        for known in _read(path):
            self._by_file[known.file][known.key] += 1

    def new(self, document: Document, findings: Sequence[Finding]) -> list[Finding]:
        """Each entry excuses one finding, so a second copy of a known hazard is new."""
        left = self._by_file[_name(document.path, self._path)].copy()
        new = []
        for finding in findings:
            key = identity(finding.code, finding.scope, expression(finding, document))
            left[key] -= 1
            if left[key] < 0:
                new.append(finding)
        return new


def write_baseline(path: Path, checked: Iterable[tuple[Document, Sequence[Finding]]]) -> None:
    """Entries for other files stay, as long as those files exist. So do a file's own beside a TL001."""
    from torchlint.source.writing import replace_file

    entries: defaultdict[str, list[_Known]] = defaultdict(list)
    for known in _read(path) if path.is_file() and path.stat().st_size else ():
        if os.path.lexists(path.parent / known.file):
            entries[known.file].append(known)
    for document, findings in checked:
        file = _name(document.path, path)
        # Accepting what cannot be read would hide every hazard that is added to it.
        read = [found for found in findings if not found.is_unreadable_source]
        own = [_Known(file, found.scope, found.code, expression(found, document)) for found in read]
        entries[file] = own if len(read) == len(findings) else own + _unmatched(entries[file], own)
    in_order = sorted(known for own in entries.values() for known in own)
    lines = ",".join(f"\n    {json.dumps(known._asdict())}" for known in in_order)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        replace_file(path, f'{{\n  "version": {VERSION},\n  "findings": [{lines}\n  ]\n}}\n'.encode())
    except OSError as error:
        raise UserError(f"{path}: cannot write the baseline: {error.strerror}") from None


def _unmatched(old: Sequence[_Known], new: Sequence[_Known]) -> list[_Known]:
    """These may stand for findings in what went unread."""
    by_key = {known.key: known for known in old}
    left = Counter(known.key for known in old) - Counter(known.key for known in new)
    return [by_key[key] for key in left.elements()]


def _name(file: Path, baseline: Path) -> str:
    is_on_same_drive = file.anchor == baseline.anchor
    return Path(os.path.relpath(file, baseline.parent) if is_on_same_drive else file).as_posix()


def _read(path: Path) -> list[_Known]:
    try:
        saved = json.loads(path.read_bytes())
    except OSError as error:
        raise UserError(f"{path}: {error.strerror}; `--write-baseline` makes a baseline") from None
    except (ValueError, RecursionError) as error:
        raise UserError(f"{path}: not a baseline, as it is not valid JSON: {error}") from None
    match saved:
        case {"version": version} if version != VERSION:
            raise UserError(
                f"{path}: the baseline has version {version!r}, and this torchlint reads {VERSION}"
            )
        case {"version": _, "findings": list(entries)}:
            return [_known(entry, path) for entry in entries]
    raise UserError(f"{path}: not a baseline, as it has no `version` or no list of `findings`")


def _known(entry: object, path: Path) -> _Known:
    match entry:
        case {"file": str(file), "scope": str(scope), "code": str(code), "expression": str(source)}:
            return _Known(file, scope, code, source)
    raise UserError(f"{path}: the entry {json.dumps(entry)} lacks one of {', '.join(_Known._fields)}")
