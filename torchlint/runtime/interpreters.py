"""Choosing the Python that holds the user's torch, and starting torchlint's runtime in it."""

import os
import shutil
import sys
from importlib.util import find_spec
from pathlib import Path

from torchlint.model.errors import UserError

_LAYOUTS = ("bin/python", "Scripts/python.exe", "python.exe")
"""Where an environment keeps its Python: on POSIX, in a venv on Windows, and under conda on Windows."""


class NoInterpreter(Exception):
    """The message is for the user."""


def interpreter(chosen: str | Path | None) -> str:
    """`chosen` is an executable, a name on PATH or an environment's folder."""
    if chosen is None:
        # Conda's base environment is active in many shells that never meant to use it.
        own = sys.executable if find_spec("torch") else None
        active = os.environ.get("VIRTUAL_ENV") or own or os.environ.get("CONDA_PREFIX")
        chosen = active or shutil.which("python") or sys.executable
    places = [Path(chosen, layout) for layout in _LAYOUTS] if Path(chosen).is_dir() else [chosen]
    found = next(filter(None, map(shutil.which, map(str, places))), None)
    if found is None:
        raise NoInterpreter(f"there is no Python at {chosen}. Name one with --python.")
    # Resolving a link would leave the virtual environment.
    return str(Path(found).absolute())


def require_posix(command: str, instead: str) -> None:
    """Raises UserError."""
    if not hasattr(os, "fork"):
        raise UserError(f"`{command}` needs Linux or macOS. On Windows use WSL, or {instead}.")


def launching(python: str, entry: str, *arguments: str) -> list[str]:
    """The command that calls `main(*arguments)` of the module `torchlint.runtime.ENTRY`."""
    return [python, str(Path(__file__).with_name("launch.py")), f"torchlint.runtime.{entry}", *arguments]
