"""Time `torchlint server` from an edit to its diagnostics, on each file of about 1,000 lines in a package."""

import argparse
import asyncio
import sys
import time
from pathlib import Path
from statistics import median

from lsprotocol import types
from pygls.lsp.client import LanguageClient
from timing import SCRIPTS, files_of_about, heading, row

from torchlint.app.server.session import DEBOUNCE_SECONDS


async def _latencies(package: Path, files: list[Path], edits: int) -> list[float]:
    client = LanguageClient("benchmark", "1")
    published: asyncio.Queue[types.PublishDiagnosticsParams] = asyncio.Queue()

    @client.feature(types.TEXT_DOCUMENT_PUBLISH_DIAGNOSTICS)
    def receive(params: types.PublishDiagnosticsParams) -> None:
        published.put_nowait(params)

    await client.start_io(str(SCRIPTS / "torchlint"), "server")
    await client.initialize_async(
        types.InitializeParams(types.ClientCapabilities(), root_uri=package.as_uri())
    )
    client.initialized(types.InitializedParams())
    latencies = []
    for file in files:
        uri, text, seconds = file.as_uri(), file.read_text(encoding="utf-8"), []
        client.text_document_did_open(
            types.DidOpenTextDocumentParams(types.TextDocumentItem(uri, "python", 0, text))
        )
        await published.get()
        for version in range(1, edits + 1):
            # Each text is new, and every finding in it has moved.
            change = types.TextDocumentContentChangeWholeDocument("#\n" * version + text)
            document = types.VersionedTextDocumentIdentifier(version, uri)
            started = time.perf_counter()
            client.text_document_did_change(types.DidChangeTextDocumentParams(document, [change]))
            assert (await published.get()).version == version
            seconds.append(time.perf_counter() - started - DEBOUNCE_SECONDS)
        latencies.append(median(seconds))
        client.text_document_did_close(types.DidCloseTextDocumentParams(types.TextDocumentIdentifier(uri)))
        await published.get()
    await client.shutdown_async(None)
    client.exit(None)
    await client.stop()  # type: ignore[no-untyped-call]
    return latencies


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("package", type=Path, help="a folder of Python source")
    parser.add_argument("--edits", type=int, default=9, help="to each file, of which the median counts")
    given = parser.parse_args()
    package = given.package.resolve()
    if not (files := files_of_about(1000, package)):
        sys.exit(f"{package} has no file of about 1,000 lines")
    latencies = asyncio.run(_latencies(package, files, given.edits))
    heading("File", "Milliseconds, less the debounce")
    for seconds, file in sorted(zip(latencies, files, strict=True)):
        row(file.relative_to(package).as_posix(), f"{seconds * 1000:.0f}")
    row("median", f"{median(latencies) * 1000:.0f}")


if __name__ == "__main__":
    main()
