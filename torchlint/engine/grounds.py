"""What a result rests on, in a form that tells after an edit which of its parts still stand."""

import marshal
from bisect import bisect_right
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from torchlint.engine.encoding import decoded, encoded
from torchlint.engine.jobs import Result
from torchlint.model.findings import Finding
from torchlint.program.project import Project
from torchlint.program.reads import TEXT, Reads, aspect, file_of, files_of

_WHOLE = "<whole>"


class Outcome(NamedTuple):
    """Of one part of a file."""

    findings: Sequence[Finding]
    reads: Reads


def places_in(findings: Iterable[Finding]) -> set[Path]:
    return {path for one in findings for path in (one.path, *(step.path for step in one.evidence))}


def result_of(whole: Outcome, parts: Mapping[str, Outcome], project: Project) -> Result:
    """`whole` has the file's findings, and the reads that belong to no part."""
    paths = places_in(finding for part in parts.values() for finding in part.findings)
    outcomes = {**parts, _WHOLE: Outcome((), whole.reads | {aspect(str(path), TEXT) for path in paths})}
    reads = list(set[str]().union(*(one.reads for one in outcomes.values())))
    numbers = {read: at for at, read in enumerate(reads)}
    saved = {
        name: (encoded(one.findings), [numbers[read] for read in one.reads]) for name, one in outcomes.items()
    }
    grounds = (
        reads,
        list(map(project.digest, reads)),
        saved,
        {str(path): project.cuts(path) for path in paths},
    )
    consulted = {file: project.digest(file) for file in sorted(files_of(reads))}
    return Result(tuple(whole.findings), consulted, marshal.dumps(grounds) if reads else b"")


def standing(earlier: Result, project: Project) -> Result | dict[str, Outcome]:
    """The result, if all that it read stands. Otherwise the parts that do, at their present rows."""
    reads, digests, saved, cuts = marshal.loads(earlier.encoded)
    consulted = {file: project.digest(file) for file in earlier.consulted}
    changed = {file for file, now in consulted.items() if now != earlier.consulted[file]}
    stale = {
        at
        for at, read in enumerate(reads)
        if file_of(read) in changed and project.digest(read) != digests[at]
    }
    if not stale:
        return Result(earlier.findings, consulted, earlier.encoded)

    def shift(path: str, row: int) -> int:
        stretch = bisect_right(cuts[path], row) - 1
        return row + project.cuts(Path(path))[stretch] - int(cuts[path][stretch])

    return {
        name: Outcome(decoded(findings, shift), {reads[at] for at in numbers})
        for name, (findings, numbers) in saved.items()
        if stale.isdisjoint(numbers)
    }
