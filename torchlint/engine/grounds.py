"""What a result rests on, in a form that tells after an edit which of its parts still stand."""

import marshal
from collections.abc import Mapping
from typing import NamedTuple

from torchlint.engine.jobs import Result
from torchlint.model.findings import Finding
from torchlint.program.project import Project
from torchlint.program.reads import Reads, file_of, files_of


class Grounds(NamedTuple):
    files: Reads
    quiet: Mapping[str, Reads]

    def result(self, findings: tuple[Finding, ...], project: Project) -> Result:
        reads = list(set[str]().union(*self.quiet.values()))
        places = {read: at for at, read in enumerate(reads)}
        parts = {part: [places[read] for read in one] for part, one in self.quiet.items()}
        consulted = {file: project.digest(file) for file in sorted(self.files | files_of(reads))}
        grounds = (self.files, reads, list(map(project.digest, reads)), parts)
        return Result(findings, consulted, marshal.dumps(grounds) if consulted else b"")


def standing(earlier: Result, project: Project) -> tuple[Grounds, bool]:
    """With only the parts that stand, and whether the findings do too."""
    files, reads, digests, parts = marshal.loads(earlier.encoded)
    changed = {file for file, then in earlier.consulted.items() if project.digest(file) != then}
    stale = {
        at
        for at, read in enumerate(reads)
        if file_of(read) in changed and project.digest(read) != digests[at]
    }
    quiet = {part: {reads[at] for at in places} for part, places in parts.items() if stale.isdisjoint(places)}
    return Grounds(files, quiet), len(quiet) == len(parts) and changed.isdisjoint(files)
