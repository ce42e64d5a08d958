"""Answering one request. A check is the analysis of a text, then its suppression comments."""

import traceback
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from torchlint.engine.analysis import analyse
from torchlint.engine.catalogue import all_rules
from torchlint.engine.jobs import Digests, Inquiry, Job, Request, Result
from torchlint.model.findings import Finding
from torchlint.program.project import Project
from torchlint.source.rows import Rows
from torchlint.source.suppression import is_silenced, read_suppressions, unused


def answer(request: Request, project: Project) -> Result:
    """A bug of ours spoils this result and no other."""
    try:
        if isinstance(request, Digests):
            return Result(consulted=_digests(request.keys, project))
        project = project.with_text(request.path, request.text)
        if isinstance(request, Inquiry):
            from torchlint.engine.explaining import explain

            return explain(request, project)
        return _check(request, project)
    except Exception as error:
        frame = traceback.extract_tb(error.__traceback__)[-1]
        return Result(
            failure=f"{type(error).__name__}: {error} (at {Path(frame.filename).name}:{frame.lineno})"
        )


def _check(job: Job, project: Project) -> Result:
    analysis = analyse(job.text, job.path, project, job.options)
    findings, less_sure = analysis.findings, analysis.less_sure
    silenced: tuple[Finding, ...] = ()
    if analysis.comments and (suppressions := read_suppressions(analysis.comments, rows := Rows(job.text))):
        rules = {rule.code: rule.name for rule in all_rules()}
        # A comment that is needed under `--min-confidence low` is not unused.
        idle = list(unused(suppressions, [*findings, *less_sure], rules, job.path, rows))
        if any(finding.is_unreadable_source for finding in findings):
            # A comment may be needed again once the broken cell is mended.
            file_wide = {one.span for one in suppressions if one.row is None and not one.fault}
            idle = [replace(finding, fix=None) for finding in idle if finding.span not in file_wide]
        silenced = tuple(one for one in [*findings, *less_sure] if is_silenced(one, suppressions))
        less_sure = tuple(one for one in less_sure if not is_silenced(one, suppressions))
        kept = (finding for finding in [*findings, *idle] if not is_silenced(finding, suppressions))
        findings = tuple(sorted(kept, key=lambda finding: finding.span.start))
    return Result(findings, _digests(analysis.dependencies, project), less_sure=less_sure, silenced=silenced)


def _digests(keys: Iterable[str], project: Project) -> dict[str, str | None]:
    return {key: project.digest(key) for key in sorted(keys)}
