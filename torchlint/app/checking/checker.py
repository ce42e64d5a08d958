"""From documents to the findings that their settings ask for. The command line and the server share it."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from torchlint.app.checking.baseline import Baseline
from torchlint.app.settings.merging import Settings
from torchlint.app.settings.resolving import Resolver
from torchlint.engine import cache
from torchlint.engine.jobs import Job, Result, digest
from torchlint.model.findings import Edit, Finding
from torchlint.program.project import Project
from torchlint.source.documents import Document
from torchlint.source.loading import Unreadable

Analyser = Callable[[Sequence[Job], Mapping[Path, str]], Iterable[Result]]
"""Gives the jobs' results in order. The mapping holds the text of files that differ from what is saved."""


@dataclass(frozen=True)
class Checked:
    document: Document
    settings: Settings
    result: Result
    findings: Sequence[Finding]
    """Those that are selected and new."""
    known: int
    """How many more the baseline holds."""

    def edits_to_python(self, findings: Iterable[Finding]) -> list[Edit]:
        """Their fixes as the analysis made them, without the prompts that a notebook's cell may add."""
        wanted = {(finding.code, finding.span) for finding in findings}
        fixes = (found.fix for found in self.result.findings if (found.code, found.span) in wanted)
        return [edit for fix in fixes if fix for edit in fix.edits]


class Checker:
    def __init__(
        self, resolver: Resolver, analyser: Analyser, *, use_cache: bool = False, use_baseline: bool = True
    ) -> None:
        self._resolver = resolver
        self._analyser = analyser
        self._use_cache = use_cache
        self._use_baseline = use_baseline
        self._baseline = functools.cache(Baseline)

    def check(self, documents: Sequence[Document], buffers: Mapping[Path, str]) -> list[Checked]:
        """Raises UserError for bad settings or a bad baseline, before any analysis."""
        settings = [self._resolver.for_file(document.path) for document in documents]
        baselines = [
            self._baseline(one.baseline) if one.baseline and self._use_baseline else None for one in settings
        ]
        results = self._results(documents, settings, buffers)
        return list(map(_filtered, documents, settings, baselines, results))

    def _results(
        self, documents: Sequence[Document], settings: Sequence[Settings], buffers: Mapping[Path, str]
    ) -> list[Result]:
        project = Project(buffers)
        current_digest = functools.cache(lambda path: digest(project.text(Path(path))))
        results: dict[int, Result] = {}
        jobs: dict[int, Job] = {}
        for index, document in enumerate(documents):
            job = Job(document.path, document.text, settings[index].options)
            if isinstance(document, Unreadable):
                results[index] = Result((document.finding,))
            elif not document.text:
                results[index] = Result()
            elif self._use_cache and (kept := cache.load(settings[index].cache_dir, job, current_digest)):
                results[index] = kept
            else:
                jobs[index] = job
        computed = self._analyser(list(jobs.values()), buffers) if jobs else ()
        for (index, job), result in zip(jobs.items(), computed, strict=True):
            results[index] = result
            if self._use_cache and not result.failure:
                cache.store(settings[index].cache_dir, job, result)
        return [results[index] for index in range(len(documents))]


def _filtered(document: Document, settings: Settings, baseline: Baseline | None, result: Result) -> Checked:
    selected = [_offered(found, document, settings) for found in result.findings if settings.selects(found)]
    new = baseline.new(document, selected) if baseline and selected else selected
    return Checked(document, settings, result, new, len(selected) - len(new))


def _offered(finding: Finding, document: Document, settings: Settings) -> Finding:
    """A fix that may not be applied still says what to do by hand."""
    if not (fix := finding.fix):
        return finding
    if settings.is_fixable(finding) and document.accepts(fix):
        return replace(finding, fix=document.fitted(fix))
    return replace(finding, fix=None, advice=finding.advice or fix.message)
