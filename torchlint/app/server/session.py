"""The open buffers, and when each is checked."""

import asyncio
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from importlib.metadata import version
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import quote

from lsprotocol import types
from pygls.lsp.server import LanguageServer
from pygls.uris import to_fs_path

from torchlint.app.checking.discovery import absolute
from torchlint.app.server.linter import Linter, Request
from torchlint.app.server.stamps import stamp
from torchlint.app.server.views import Buffer, View
from torchlint.model.escaping import unlinked

DEBOUNCE_SECONDS = 0.1
_POLL_SECONDS = 1.0

_Value = TypeVar("_Value")


class Session(LanguageServer):
    def __init__(self) -> None:
        # Under incremental sync pygls splits lines at form feeds, and misplaces the edits after one.
        super().__init__("torchlint", version("torchlint"), types.TextDocumentSyncKind.Full)
        self.linter = Linter()
        self.overrides: Mapping[str, Any] = {}
        self._thread = ThreadPoolExecutor(1)
        self._buffers: dict[str, Buffer] = {}
        self._views: dict[str, View] = {}
        self._checks: dict[str, asyncio.Task[None]] = {}
        self._complaints: dict[str, str] = {}

    def buffer(self, uri: str) -> Buffer | None:
        return self._buffers.get(uri)

    def update(self, buffer: Buffer, delay: float) -> None:
        self._buffers[buffer.uri] = buffer
        self._schedule(buffer.uri, delay)
        self.recheck(delay, having_read=buffer.uri)

    def close(self, uri: str) -> None:
        if self._buffers.pop(uri, None):
            self._checks.pop(uri).cancel()
            self._views.pop(uri, None)
            self._complaints.pop(uri, None)
            self.text_document_publish_diagnostics(types.PublishDiagnosticsParams(uri, []))
            self.recheck(0, having_read=uri)

    def recheck(self, delay: float, having_read: str | None = None) -> None:
        """Every buffer, or those whose findings may depend on one file."""
        for uri in self._buffers:
            # What a check that is under way will read is not yet known.
            if having_read is None or (
                uri != having_read and (uri not in self._views or self._views[uri].depends_on_others)
            ):
                self._schedule(uri, delay)

    def poll_settings(self) -> None:
        """From now on. Not every editor watches files, and none does above its workspace."""
        asyncio.get_running_loop().call_later(_POLL_SECONDS, self.poll_settings)
        now = stamp({path for view in self._views.values() for path in view.answer.stamps})
        for uri, view in list(self._views.items()):
            if not view.answer.stamps.items() <= now.items():
                self._schedule(uri, 0)

    async def view(self, uri: str) -> View | None:
        """Of the buffer's latest text, waiting for its check if need be."""
        while (check := self._checks.get(uri)) and not check.done():
            await asyncio.wait([check])
        return self._views.get(uri)

    def in_background(self, function: Callable[..., _Value], *arguments: Any) -> asyncio.Future[_Value]:
        return asyncio.get_running_loop().run_in_executor(self._thread, function, *arguments)

    def _schedule(self, uri: str, delay: float) -> None:
        """Cancelling the check before it is what drops a stale result."""
        if earlier := self._checks.get(uri):
            earlier.cancel()
        self._views.pop(uri, None)
        self._checks[uri] = asyncio.ensure_future(self._check(uri, delay))

    async def _check(self, uri: str, delay: float) -> None:
        await asyncio.sleep(delay)
        path = self._path(uri)
        open_files = {self._path(other): buffer for other, buffer in self._buffers.items()}
        open_files[path] = self._buffers[uri]
        sources = {name: buffer.source for name, buffer in open_files.items()}
        request = Request(path, self._folder_of(path), sources, self.overrides)
        answer = await self.in_background(self.linter.check, request)

        workspace = self.client_capabilities.workspace
        versioned = bool(workspace and workspace.workspace_edit and workspace.workspace_edit.document_changes)
        view = self._views[uri] = View(request, answer, open_files, self.workspace.position_codec, versioned)
        if answer.checked and (failure := answer.checked.result.failure):
            self._complain(uri, f"{path} was not checked, through a bug in torchlint: {failure}")
        else:
            self._complain(uri, answer.bad_settings and f"{answer.bad_settings} (using the default settings)")
        params = types.PublishDiagnosticsParams(uri, view.diagnostics(), view.buffer.version)
        self.text_document_publish_diagnostics(params)

    def _complain(self, uri: str, complaint: str | None) -> None:
        """Once, and not again at each keystroke or for each file."""
        if not complaint:
            self._complaints.pop(uri, None)
            return
        if complaint not in self._complaints.values():
            self.window_show_message(
                types.ShowMessageParams(types.MessageType.Error, f"torchlint: {unlinked(complaint)}")
            )
        self._complaints[uri] = complaint

    def _folders(self) -> list[Path]:
        uris = [folder.uri for folder in self.workspace.folders.values()] or [self.workspace.root_uri or ""]
        return [absolute(path) for uri in uris if uri.startswith("file:") and (path := to_fs_path(uri))]

    def _folder_of(self, path: Path) -> Path:
        holding = [folder for folder in self._folders() if path.is_relative_to(folder)]
        return max(holding, key=lambda folder: len(folder.parts), default=Path(path.anchor))

    def _path(self, uri: str) -> Path:
        """A buffer that was never saved counts as a file in the first workspace folder."""
        if uri.startswith("file:") and (path := to_fs_path(uri)) and absolute(path).name:
            return absolute(path)
        return next(iter(self._folders()), Path.cwd()) / f"{quote(uri, safe='')}.py"
