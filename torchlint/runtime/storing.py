"""Saving tensors bit for bit, in a versioned file that replaces no other."""

import shutil
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import Any

FORMAT_VERSION = 1


def store(folder: Path, stem: str, contents: dict[str, Any]) -> Path:
    """Writes `STEM.pt`, or `STEM-2.pt` and so on if that name, with any suffix, is taken."""
    import torch  # `hand_over` runs where there is none.

    while True:
        # Another rank may take the name first.
        with suppress(FileExistsError):
            file = (path := _unused(folder, stem)).open("xb")
            break
        if not folder.is_dir():
            raise NotADirectoryError(f"{folder} is not a folder")
    with file:
        try:
            torch.save({"version": FORMAT_VERSION, **contents}, file)
        except BaseException:
            path.unlink()
            raise
    return path


def hand_over(script: Path, folder: Path) -> Path:
    """Moves a script and its tensors to the user's folder, under a name that is free there."""
    tensors = _unused(folder, script.stem)
    for suffix in (".pt", ".py"):
        shutil.move(script.with_suffix(suffix), tensors.with_suffix(suffix))
    return tensors.with_suffix(".py")


def _unused(folder: Path, stem: str) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    taken = {path.stem for path in folder.iterdir()}
    names = (stem if number == 1 else f"{stem}-{number}" for number in count(1))
    return folder / f"{next(name for name in names if name not in taken)}.pt"
