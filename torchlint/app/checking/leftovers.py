"""Telling the folders that tools fill with copies of code from those that people write in."""

import os
import re
from pathlib import Path

_LEFT_BY_A_TOOL = re.compile(
    r"""(?:.*/)?(?:
        dist | _build | build/(?:lib|bdist|scripts-)[^/]* | venv
      | wandb | swanlog | mlruns | mlartifacts | outputs | multirun | lightning_logs | ray_results | work_dirs
      | (?:runs|logs|output|checkpoints)/[^/]+
      | [^/]*(?:19|20)\d\d[-_.]?\d\d[-_.]?\d\d[-_T/]\d\d[-_:.]?\d\d[^/]*
    )""",
    re.VERBOSE,
)
"""The last two are the folder of one run: by where it lies, or by the date and time in its name."""
_MARKS_OF_AN_ENVIRONMENT = ("pyvenv.cfg", "conda-meta")


def is_leftover(folder: Path, below: Path) -> bool:
    """Of a build or a run, by the part of its path that is `below` a folder. A package is none."""
    is_named_so = _LEFT_BY_A_TOOL.fullmatch(folder.relative_to(below).as_posix())
    return bool(is_named_so) and not os.path.lexists(folder / "__init__.py")


def is_environment(folder: Path) -> bool:
    return any(os.path.lexists(folder / name) for name in _MARKS_OF_AN_ENVIRONMENT)
