"""`torchlint server`."""

import click


@click.command()
@click.option("--stdio", is_flag=True, hidden=True, expose_value=False, help="Some clients always pass it.")
def server() -> None:
    """Serve an editor over standard input and output (LSP)."""
    from torchlint.app.server.protocol import serve

    serve()
