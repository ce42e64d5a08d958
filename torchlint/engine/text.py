"""Answering one request. A check is the analysis of a text, then its suppression comments."""

import traceback
from dataclasses import replace
from pathlib import Path

from torchlint.engine.analysis import analyse
from torchlint.engine.catalogue import all_rules
from torchlint.engine.grounds import Outcome, result_of, standing
from torchlint.engine.jobs import Digests, Indexing, Job, Request, Result
from torchlint.model.findings import Confidence
from torchlint.program.indexing import build_index
from torchlint.program.project import Project
from torchlint.source.depth import on_a_deep_stack
from torchlint.source.rows import Rows
from torchlint.source.suppression import is_silenced, read_suppressions, unused


def answer(request: Request, project: Project) -> Result:
    """A bug of ours spoils this result and no other."""
    try:
        if isinstance(request, Indexing):
            return Result(encoded=on_a_deep_stack(lambda: build_index(request.path, request.text)).encoded())
        if isinstance(request, Digests):
            project.focus(None)
            return on_a_deep_stack(lambda: _digests(request, project))
        project.focus(request.path, request.text)
        return on_a_deep_stack(lambda: _check(request, project))
    except Exception as error:
        frame = traceback.extract_tb(error.__traceback__)[-1]
        project.memo.clear()
        return Result(
            failure=f"{type(error).__name__}: {error} (at {Path(frame.filename).name}:{frame.lineno})"
        )


def _check(job: Job, project: Project) -> Result:
    known = standing(job.earlier, project) if job.earlier and job.earlier.encoded else {}
    if isinstance(known, Result):
        return known
    analysis = analyse(job.text, job.path, project, job.options, known=known)
    findings, reads, parts = analysis.findings, analysis.reads, analysis.parts
    if analysis.comments and (suppressions := read_suppressions(analysis.comments, rows := Rows(job.text))):
        rules = {rule.code: rule.name for rule in all_rules()}
        idle = list(unused(suppressions, findings, rules, job.path, rows))
        if idle and job.options.min_confidence > Confidence.LOW:
            # A comment that is needed under `--min-confidence low` is not unused.
            options = replace(job.options, min_confidence=Confidence.LOW)
            closer = analyse(job.text, job.path, project, options, known=known)
            idle = list(unused(suppressions, [*findings, *closer.findings], rules, job.path, rows))
            reads, parts = reads | closer.reads, parts | closer.parts
        if any(finding.is_unreadable_source for finding in findings):
            # A comment may be needed again once the broken cell is mended.
            file_wide = {one.span for one in suppressions if one.row is None and not one.fault}
            idle = [replace(finding, fix=None) for finding in idle if finding.span not in file_wide]
        kept = (finding for finding in [*findings, *idle] if not is_silenced(finding, suppressions))
        findings = tuple(sorted(kept, key=lambda finding: finding.span.start))
    return result_of(Outcome(findings, reads), parts, project)


def _digests(request: Digests, project: Project) -> Result:
    return Result(
        consulted={path: project.digest(path) for path in request.paths},
        encoded=project.solution(),
        lags=project.lags,
    )
