"""From documents to the findings that their settings ask for. The command line and the server share it."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from torchlint.app.checking.baseline import Baseline
from torchlint.app.checking.projects import Disk, Projects
from torchlint.app.settings.merging import Settings
from torchlint.app.settings.resolving import Resolver
from torchlint.engine.jobs import Inquiry, Job, Result
from torchlint.engine.store import Store
from torchlint.model.findings import Edit, Finding, unreadable
from torchlint.source.documents import Document
from torchlint.source.loading import Unreadable


@dataclass(frozen=True)
class Checked:
    document: Document
    settings: Settings
    result: Result
    findings: Sequence[Finding]
    """Those that are selected and new."""
    known: int
    """How many more the baseline holds, or were there before the change."""
    less_sure: Sequence[Finding] = ()
    """Those that only `min-confidence` leaves out. `--since` does not narrow them."""

    @property
    def is_complete(self) -> bool:
        """Whether all of it was checked, be the TL001 that says otherwise shown or not."""
        return not (self.result.failure or any(one.is_unreadable_source for one in self.result.findings))

    def edits_to_python(self, findings: Iterable[Finding]) -> list[Edit]:
        """Their fixes as the analysis made them, without the prompts that a notebook's cell may add."""
        wanted = {(finding.code, finding.span) for finding in findings}
        fixes = (found.fix for found in self.result.findings if (found.code, found.span) in wanted)
        return [edit for fix in fixes if fix for edit in fix.edits]


class Checker:
    def __init__(
        self, resolver: Resolver, store: Store, disk: Disk | None = None, *, use_baseline: bool = True
    ) -> None:
        self._resolver = resolver
        self._store = store
        self._projects = Projects(resolver, disk or Disk())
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

    def ask(self, inquiry: Inquiry, buffers: Mapping[Path, str]) -> Result:
        """In the project that the file is checked in."""
        [(snapshot, _)] = self._projects.snapshots([inquiry.path], {**buffers, inquiry.path: inquiry.text})
        [result] = self._store.analyser([inquiry], snapshot)
        return result

    def _results(
        self, documents: Sequence[Document], settings: Sequence[Settings], buffers: Mapping[Path, str]
    ) -> list[Result]:
        results: dict[Path, Result] = {}
        jobs: dict[Path, Job] = {}
        for document, one in zip(documents, settings, strict=True):
            if isinstance(document, Unreadable):
                results[document.path] = Result((document.finding,))
            elif not document.text:
                results[document.path] = Result()
            else:
                jobs[document.path] = Job(document.path, document.text, one.options)
        texts = {**buffers, **{path: job.text for path, job in jobs.items()}}
        for snapshot, paths in self._projects.snapshots(jobs, texts):
            folder = self._resolver.for_file(paths[0]).cache_dir
            results.update(
                zip(paths, self._store.results([jobs[path] for path in paths], snapshot, folder), strict=True)
            )
        return [results[document.path] for document in documents]


def _filtered(document: Document, settings: Settings, baseline: Baseline | None, result: Result) -> Checked:
    if result.failure:
        # No format may pass it for clean, whatever is selected.
        failed = unreadable(document.path, f"not checked, through a bug in torchlint: {result.failure}")
        return Checked(document, settings, result, [failed], 0)
    selected = [_offered(found, document, settings) for found in result.findings if settings.selects(found)]
    new, less_sure = selected, list(filter(settings.selects, result.less_sure))
    if baseline:
        new = baseline.new(document, selected)
        less_sure = baseline.new(document, [*selected, *less_sure])[len(new) :]
    return Checked(document, settings, result, new, len(selected) - len(new), less_sure)


def _offered(finding: Finding, document: Document, settings: Settings) -> Finding:
    """A fix that may not be applied still says what to do by hand."""
    if not (fix := finding.fix):
        return finding
    if settings.is_fixable(finding) and document.accepts(fix):
        return replace(finding, fix=document.fitted(fix))
    return replace(finding, fix=None, advice=finding.advice or fix.message)
