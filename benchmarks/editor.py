"""Time `torchlint server` from an edit to its diagnostics, on each file of about 1,000 lines in a package."""

import asyncio
import time
from pathlib import Path
from statistics import median
from timeit import repeat
from typing import NamedTuple

import libcst
from edits import edited
from lsprotocol import types
from pygls.lsp.client import LanguageClient
from timing import SCRIPTS

from torchlint.app.server.session import DEBOUNCE_SECONDS

_EDITS = 5


class Latency(NamedTuple):
    seconds: float
    """To the diagnostics, less the debounce."""
    parse: float
    """That of a bare `libcst.parse_module` of the file."""


def latencies(package: Path, files: list[Path]) -> list[Latency]:
    """For each file, the median of a few edits."""
    return asyncio.run(_latencies(package, files))


async def _latencies(package: Path, files: list[Path]) -> list[Latency]:
    client = LanguageClient("benchmark", "1")
    published: asyncio.Queue[types.PublishDiagnosticsParams] = asyncio.Queue()

    @client.feature(types.TEXT_DOCUMENT_PUBLISH_DIAGNOSTICS)
    def receive(params: types.PublishDiagnosticsParams) -> None:
        published.put_nowait(params)

    async def diagnosed(uri: str, version: int | None) -> None:
        while (params := await published.get()).uri != uri or params.version != version:
            pass

    async def edit(uri: str, version: int, text: str) -> float:
        change = types.TextDocumentContentChangeWholeDocument(text)
        document = types.VersionedTextDocumentIdentifier(version, uri)
        started = time.perf_counter()
        client.text_document_did_change(types.DidChangeTextDocumentParams(document, [change]))
        await diagnosed(uri, version)
        return time.perf_counter() - started - DEBOUNCE_SECONDS

    await client.start_io(str(SCRIPTS / "torchlint"), "server")
    await client.initialize_async(
        types.InitializeParams(types.ClientCapabilities(), root_uri=package.as_uri())
    )
    client.initialized(types.InitializedParams())
    found = []
    for file in files:
        uri, text = file.as_uri(), file.read_text(encoding="utf-8")
        client.text_document_did_open(
            types.DidOpenTextDocumentParams(types.TextDocumentItem(uri, "python", 0, text))
        )
        await diagnosed(uri, 0)
        parse = median(repeat(lambda text=text: libcst.parse_module(text), number=1, repeat=_EDITS))
        seconds = [await edit(uri, version, edited(text, version)) for version in range(1, _EDITS + 1)]
        found.append(Latency(median(seconds), parse))
        client.text_document_did_close(types.DidCloseTextDocumentParams(types.TextDocumentIdentifier(uri)))
        await diagnosed(uri, None)
    await client.shutdown_async(None)
    client.exit(None)
    await client.stop()
    return found
