"""`torchlint server`."""

import sys

import click


@click.command()
@click.option("--stdio", is_flag=True, hidden=True, expose_value=False, help="Some clients always pass it.")
@click.option("-n", "--no-cache", is_flag=True, envvar="TORCHLINT_NO_CACHE", help="Read no cache.")
def server(no_cache: bool) -> None:
    """Serve an editor over standard input and output (LSP)."""
    from torchlint.app.server.protocol import serve

    sys.exit(serve(reads_cache=not no_cache))
