"""From a command's paths and flags to findings, with the fixes applied where they are asked for."""

from __future__ import annotations

import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from pathlib import Path

import click

from torchlint.app.checking.checker import Checker
from torchlint.app.checking.discovery import absolute, find_files
from torchlint.app.cli.flags import Flags, check_output_flags, resolver_for
from torchlint.app.cli.outcomes import Outcome
from torchlint.app.cli.terminal import with_progress
from torchlint.app.report.entries import filename
from torchlint.engine.analysers import OnDemand
from torchlint.engine.jobs import Request, Result
from torchlint.engine.store import Store
from torchlint.model.errors import UserError
from torchlint.program.snapshots import Snapshot
from torchlint.source.loading import load_document, read_document

_MOST_NAMED = 5


def reads_stdin(flags: Flags) -> bool:
    return "-" in flags["paths"] or flags.get("stdin_filename") is not None


def gather(flags: Flags) -> Outcome:
    """Raises UserError for bad usage or bad settings."""
    resolver = resolver_for(flags)
    data = None
    left_out: dict[Path, str] = {}
    if reads_stdin(flags):
        if set(flags["paths"]) - {"-"}:
            raise UserError("standard input cannot be checked together with paths")
        path, data = absolute(flags.get("stdin_filename") or "-"), sys.stdin.buffer.read()
        settings = resolver.for_file(path)
        documents = [] if resolver.force_excludes(path) else [load_document(path, data)]
    else:
        settings = resolver.for_folder(Path.cwd())
        paths = find_files(map(Path, flags["paths"] or ["."]), resolver, left_out)
        documents = list(map(read_document, paths))
    left_out |= {one.path: f"a notebook in {one.language}" for one in documents if one.language}
    check_output_flags(flags, settings)

    with closing(OnDemand(flags.get("jobs"))) as on_demand:

        def analyser(requests: Sequence[Request], snapshot: Snapshot) -> Iterable[Result]:
            results = on_demand(requests, snapshot)
            return results if flags.get("quiet") else with_progress(results, len(requests), "Checking")

        use_cache = not flags.get("no_cache")
        store = Store(analyser, reads=use_cache, saves=use_cache and data is None)
        checker = Checker(resolver, store, use_baseline=not flags.get("write_baseline"))
        if flags.get("since") is not None:
            from torchlint.app.checking.history import merge_bases
            from torchlint.app.checking.since import SinceChecker

            named = [flags.get("stdin_filename") or "."] if data is not None else flags["paths"] or ["."]
            bases = merge_bases(flags["since"], list(map(absolute, named)))
            checker = SinceChecker(
                resolver, store, Store(analyser, reads=True) if use_cache else store, bases
            )
        buffers = {} if data is None else {document.path: document.text for document in documents}
        outcome = Outcome(settings, checker.check(documents, buffers), warnings=list(_omissions(left_out)))
        if "fix" in flags and (flags["diff"] or any(one.settings.fix for one in outcome.checked)):
            from torchlint.app.cli.fixing import fix

            fix(outcome, checker, buffers, is_diff=flags["diff"], saves=data is None)

    if data is not None and "fix" in flags and settings.fix and not flags["diff"]:
        click.echo(outcome.repairs[0].after.document.encoded() if outcome.repairs else data, nl=False)
        outcome.has_echoed = True
    outcome.errors += [
        f"{filename(one.document.path)} was not checked, through a bug in torchlint: {one.result.failure}"
        for one in outcome.checked
        if one.result.failure
    ]
    return outcome


def _omissions(left_out: Mapping[Path, str]) -> Iterator[str]:
    for reason in dict.fromkeys(left_out.values()):
        names = [filename(path) for path, own in left_out.items() if own == reason]
        more = f" and {len(names) - _MOST_NAMED:,} more" * (len(names) > _MOST_NAMED)
        yield f"skipped {', '.join(names[:_MOST_NAMED])}{more}: {reason}"
