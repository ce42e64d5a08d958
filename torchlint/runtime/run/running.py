"""The process of `torchlint run`: the user's program, watched from the moment that it imports torch."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING

from torchlint.runtime.run.programs import run_as_main, when_imported

if TYPE_CHECKING:
    from torchlint.runtime.run.watching import Stopper


def main(linter: str, save: str, *command: str) -> None:
    stoppers: list[Stopper] = []

    def start() -> None:
        from torchlint.runtime.run.watching import Stopper

        stoppers.append(Stopper(linter, Path(save) if save else None))
        stoppers[0].start()

    when_imported("torch", start)
    try:
        run_as_main(command)
    finally:
        for stopper in stoppers:
            stopper.finish()
            if stopper.stopped:
                sys.exit(1)
