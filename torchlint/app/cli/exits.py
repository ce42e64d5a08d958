"""How a command ends when it cannot finish."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

import click

from torchlint.app.cli.terminal import complain, note
from torchlint.model.errors import UserError

FINDINGS = 1
ERROR = 2
INTERRUPTED = 130


@contextmanager
def clean_exit() -> Iterator[None]:
    """Only a bug of ours gets a traceback, and it never looks like findings."""
    try:
        yield
    except (click.ClickException, click.exceptions.Exit, click.Abort, BrokenPipeError):
        raise
    except KeyboardInterrupt:
        note("Interrupted.")
        sys.exit(INTERRUPTED)
    except UserError as error:
        complain(str(error))
        sys.exit(ERROR)
    except OSError as error:
        complain(f"{error.filename}: {error.strerror}" if error.filename else str(error.strerror or error))
        sys.exit(ERROR)
    except Exception:
        sys.excepthook(*sys.exc_info())
        complain("this is a bug in torchlint")
        sys.exit(ERROR)
