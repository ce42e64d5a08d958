"""`torchlint rule`."""

import sys

import click

from torchlint.app.cli.terminal import paint, write
from torchlint.app.settings.selection import selector
from torchlint.engine.catalogue import all_rules


@click.command()
@click.argument("wanted", metavar="[CODE | NAME]", required=False)
@click.option("--all", "everything", is_flag=True, help="Explain every rule.")
def rule(wanted: str | None, everything: bool) -> None:
    """Explain a rule, or list them all."""
    if wanted is None and not everything:
        width = max(len(one.name) for one in all_rules())
        write("".join(f"{paint(r.code, 'strong')}  {r.name:{width}}  {r.summary}\n" for r in all_rules()))
        return
    picked = selector(wanted or "ALL")
    rules = [one for one in all_rules() if picked in ("ALL", one.name) or one.code.startswith(picked)]
    pages = "\n".join(f"# {one.name} ({one.code})\n\n{one.documentation}\n" for one in rules)
    if sys.stdout.isatty():
        from rich.console import Console
        from rich.markdown import Markdown

        Console().print(Markdown(pages, code_theme="ansi_dark"))
    else:
        write(pages)
