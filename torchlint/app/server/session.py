"""The open buffers, and when each is checked."""

import asyncio
from collections.abc import Callable, Coroutine, Mapping
from concurrent.futures import ThreadPoolExecutor
from importlib.metadata import version
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import quote

from lsprotocol import types
from pygls.exceptions import JsonRpcException
from pygls.lsp.server import LanguageServer
from pygls.uris import to_fs_path

from torchlint.app.checking.discovery import absolute
from torchlint.app.server.abilities import Abilities
from torchlint.app.server.buffers import Buffer, OpenModule, OpenNotebook, Text
from torchlint.app.server.conformance import StrictProtocol
from torchlint.app.server.linter import Answer, Linter, Request
from torchlint.app.server.progress import Indicator
from torchlint.app.server.views import View
from torchlint.model.escaping import unlinked

DEBOUNCE_SECONDS = 0.1
_NOTEBOOKS = types.NotebookDocumentSyncOptions(
    [types.NotebookDocumentFilterWithNotebook("*", [types.NotebookCellLanguage("python")])], save=True
)

_Key = tuple[type[Buffer], str]
"""With the URI goes the kind, as one file can be open both as a notebook and as text."""
_Kind = TypeVar("_Kind", OpenModule, OpenNotebook)
_Value = TypeVar("_Value")


class Session(LanguageServer):
    protocol: StrictProtocol
    linter: Linter

    def __init__(self) -> None:
        super().__init__(
            "torchlint",
            version("torchlint"),
            types.TextDocumentSyncKind.Full,
            _NOTEBOOKS,
            protocol_cls=StrictProtocol,
        )
        self.abilities = Abilities()
        self.overrides: Mapping[str, Any] = {}
        self._thread = ThreadPoolExecutor(1)
        self._indicator = Indicator(self.work_done_progress)
        self._polls: list[asyncio.Task[None]] = []
        self._buffers: dict[_Key, Buffer] = {}
        self._views: dict[_Key, View] = {}
        self._answers: dict[_Key, Answer] = {}
        """The last of each buffer, while nothing but typing has happened since."""
        self._checks: dict[_Key, asyncio.Task[None]] = {}
        self._published: dict[_Key, set[str]] = {}
        self._complaints: dict[_Key, str] = {}

    def buffer(self, kind: type[_Kind], uri: str) -> _Kind | None:
        buffer = self._buffers.get((kind, uri))
        return buffer if isinstance(buffer, kind) else None

    def holds(self, text: Text) -> bool:
        """Whether the client has neither changed nor closed it."""
        return any(text in buffer.parts.values() for buffer in self._buffers.values())

    def update(self, uri: str, buffer: Buffer, *, is_typed: bool = False) -> None:
        key, delay = (type(buffer), uri), DEBOUNCE_SECONDS if is_typed else 0
        if not is_typed:
            self._answers.clear()
        self._buffers[key] = buffer
        self._schedule(key, delay)
        self._recheck_dependents(key, delay)

    def close(self, kind: type[Buffer], uri: str) -> None:
        if self._buffers.pop(key := (kind, uri), None):
            self._checks.pop(key).cancel()
            self._views.pop(key, None)
            self._answers.clear()
            self._complaints.pop(key, None)
            self._withdraw(self._published.pop(key, set()))
            self._recheck_dependents(key, 0)

    def recheck(self, delay: float) -> None:
        self._answers.clear()
        for key in self._buffers:
            self._schedule(key, delay)

    def views(self) -> list[View]:
        """Of the buffers that wait for no check."""
        return list(self._views.values())

    def is_latest(self, view: View) -> bool:
        return any(one is view for one in self._views.values())

    def renew(self, view: View) -> None:
        """Check its buffer again, unless that has happened or is about to."""
        for key in [key for key, one in self._views.items() if one is view]:
            self._answers.pop(key, None)
            self._schedule(key, 0)

    async def view(self, uri: str) -> tuple[View, Text] | None:
        """Of the buffer that holds this module or cell, waiting for its check if need be."""
        owners = (key for key, buffer in self._buffers.items() if _part(buffer, uri))
        if not (key := next(owners, None)):
            return None
        while (check := self._checks.get(key)) and not check.done():
            await asyncio.wait([check])
        if (view := self._views.get(key)) and (text := _part(view.buffer, uri)):
            return view, text
        return None

    def in_background(self, function: Callable[..., _Value], *arguments: Any) -> asyncio.Future[_Value]:
        work = self._thread.submit(function, *arguments)
        if self.abilities.progress:
            self._indicator.follow(work)
        return asyncio.wrap_future(work)

    def unannounced(self, function: Callable[..., _Value], *arguments: Any) -> asyncio.Future[_Value]:
        """For work in the background that nobody waits for."""
        return asyncio.wrap_future(self._thread.submit(function, *arguments))

    def keep_running(self, poll: Coroutine[None, None, None]) -> None:
        self._polls.append(asyncio.ensure_future(poll))

    def stop_checking(self) -> None:
        for task in [*self._polls, *self._checks.values()]:
            task.cancel()

    def path(self, uri: str, suffix: str) -> Path:
        """A buffer that was never saved counts as a file with `suffix` in the first workspace folder."""
        if uri.startswith("file:") and (path := to_fs_path(uri)) and absolute(path).name:
            return absolute(path)
        return (self._folders() or [Path.cwd()])[0] / f"{quote(uri, safe='')}{suffix}"

    def report_server_error(self, error: Exception, source: Any) -> None:
        """pygls comes here, and sends no response, when a message is not JSON."""
        if source is JsonRpcException and isinstance(error, ValueError | RecursionError):
            self.protocol.refuse(None, types.ErrorCodes.ParseError, f"not JSON: {error}")
        else:
            super().report_server_error(error, source)

    def _recheck_dependents(self, changed: _Key, delay: float) -> None:
        for key in self._buffers:
            # What a check that is under way will read is not yet known.
            if key != changed and (key not in self._views or self._views[key].depends_on_others):
                self._schedule(key, delay)

    def _schedule(self, key: _Key, delay: float) -> None:
        """Cancelling the check before it is what drops a stale result."""
        if earlier := self._checks.get(key):
            earlier.cancel()
        self._views.pop(key, None)
        self._checks[key] = asyncio.ensure_future(self._check(key, delay))

    async def _check(self, key: _Key, delay: float) -> None:
        await asyncio.sleep(delay)
        buffer = self._buffers[key]
        open_files = {one.path: one for one in [*self._buffers.values(), buffer]}
        sources = {path: one.document.text for path, one in open_files.items()}
        request = Request(buffer.document, self._folder_of(buffer.path), sources, self.overrides)
        codec = self.workspace.position_codec
        answer = await self.in_background(self.linter.check_quickly, request, self._answers.get(key))
        self._answers[key] = answer
        view = View(request, answer, open_files=open_files, codec=codec, abilities=self.abilities)
        self._views[key] = view
        if answer.checked and (failure := answer.checked.result.failure):
            self._complain(key, f"{buffer.path} was not checked, through a bug in torchlint: {failure}")
        else:
            self._complain(key, answer.bad_settings and f"{answer.bad_settings} (using the default settings)")
        self._publish(key, view)

    def _publish(self, key: _Key, view: View) -> None:
        uris = {text.uri for text in view.buffer.parts.values()}
        self._withdraw(self._published.get(key, set()) - uris)
        self._published[key] = uris
        for text in view.buffer.parts.values():
            diagnostics = [diagnostic for _, diagnostic in view.findings(text)]
            params = types.PublishDiagnosticsParams(text.uri, diagnostics, text.version)
            self.text_document_publish_diagnostics(params)

    def _withdraw(self, uris: set[str]) -> None:
        for uri in uris:
            self.text_document_publish_diagnostics(types.PublishDiagnosticsParams(uri, []))

    def _complain(self, key: _Key, complaint: str | None) -> None:
        """Once, and not again at each keystroke or for each file."""
        if not complaint:
            self._complaints.pop(key, None)
            return
        if complaint not in self._complaints.values():
            self.window_show_message(
                types.ShowMessageParams(types.MessageType.Error, f"torchlint: {unlinked(complaint)}")
            )
        self._complaints[key] = complaint

    def _folders(self) -> list[Path]:
        uris = [folder.uri for folder in self.workspace.folders.values()] or [self.workspace.root_uri or ""]
        return [absolute(path) for uri in uris if uri.startswith("file:") and (path := to_fs_path(uri))]

    def _folder_of(self, path: Path) -> Path:
        holding = [folder for folder in self._folders() if path.is_relative_to(folder)]
        return max(holding, key=lambda folder: len(folder.parts), default=Path(path.anchor))


def _part(buffer: Buffer, uri: str) -> Text | None:
    return next((text for text in buffer.parts.values() if text.uri == uri), None)
