"""Noticing changes on disk. Not every editor watches files, and none does above its workspace."""

import asyncio
import time

from torchlint.app.server.linter import Checkers, Linter
from torchlint.app.server.session import Session
from torchlint.app.server.stamps import stamp
from torchlint.app.server.views import View

_LEAST_PAUSE_SECONDS = 1.0
_PAUSE_FOR_A_SECOND_OF_WORK = 30


async def poll_settings(session: Session) -> None:
    """They are few files, so they are looked at often however large the project is."""
    while True:
        await asyncio.sleep(_LEAST_PAUSE_SECONDS)
        now = stamp({path for view in session.views() for path in view.answer.stamps})
        for view in session.views():
            if not view.answer.stamps.items() <= now.items():
                session.renew(view)


async def poll_projects(session: Session) -> None:
    """Asks the checker again, as it knows which files count and analyses nothing while they stand."""
    spent = 0.0
    while True:
        await asyncio.sleep(_LEAST_PAUSE_SECONDS + spent * _PAUSE_FOR_A_SECOND_OF_WORK)
        spent = 0.0
        checkers: Checkers = {}
        for view in session.views():
            if view.depends_on_others and session.is_latest(view):
                differs, seconds = await session.unannounced(_look_again, session.linter, view, checkers)
                spent += seconds
                if differs:
                    session.renew(view)


def _look_again(linter: Linter, view: View, checkers: Checkers) -> tuple[bool, float]:
    """Whether the findings differ, and the cost of looking, without that of the worker's analysis."""
    started = time.thread_time()
    try:
        differs = linter.check(view.request, checkers).findings != view.answer.findings
    except OSError:
        differs = False  # A file went while it was being listed. The next look will tell.
    return differs, time.thread_time() - started
