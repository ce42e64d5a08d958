"""Telling the user that work is under way, as the first check of a large project takes a while."""

import asyncio
from concurrent.futures import Future
from contextlib import suppress
from typing import Any
from uuid import uuid4

from lsprotocol import types
from pygls.exceptions import JsonRpcException
from pygls.progress import Progress

_SECONDS_BETWEEN_LOOKS = 0.1


class Indicator:
    """One sign for all work, shown once some has been pending for `patience` seconds without a break."""

    def __init__(self, progress: Progress, patience: float = 1.0) -> None:
        self._progress = progress
        self._patience = patience
        self._work: list[Future[Any]] = []
        self._showing: asyncio.Task[None] | None = None

    def follow(self, work: Future[Any]) -> None:
        self._work.append(work)
        if not self._showing or self._showing.done():
            self._showing = asyncio.ensure_future(self._show())

    async def _show(self) -> None:
        # The client may refuse to show it.
        with suppress(JsonRpcException):
            if not await self._ends_within(self._patience):
                await self._progress.create_async(token := str(uuid4()))
                self._progress.begin(token, types.WorkDoneProgressBegin("torchlint", message="checking"))
                await self._ends_within(float("inf"))
                self._progress.end(token, types.WorkDoneProgressEnd())

    async def _ends_within(self, seconds: float) -> bool:
        while pending := [work for work in self._work if not work.done()]:
            self._work = pending
            if seconds <= 0:
                return False
            await asyncio.sleep(_SECONDS_BETWEEN_LOOKS)
            seconds -= _SECONDS_BETWEEN_LOOKS
        self._work = []
        return True
