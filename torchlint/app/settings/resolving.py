"""Finding the settings file that is nearest to a path."""

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from torchlint.app.settings.keys import Layer, read_layer
from torchlint.app.settings.merging import Settings
from torchlint.model.errors import UserError

FILE_NAMES = (".torchlint.toml", "torchlint.toml", "pyproject.toml")
_OUR_NAME = re.compile(r"torch[-_]?lint", re.IGNORECASE)


class Resolver:
    """Reads each file once. Every method raises UserError for bad settings.

    `home` is the root where no file is found. With `only`, no file is looked for: those layers
    stand in its place.
    """

    def __init__(
        self, home: Path, overrides: Sequence[Layer] = (), only: Sequence[Layer] | None = None
    ) -> None:
        self.home = home
        self._overrides = overrides
        self._searches = only is None
        self._fallback = Settings(home, [*(only or ()), *overrides])
        self._by_folder: dict[Path, Settings] = {}

    def for_file(self, path: Path) -> Settings:
        return self.for_folder(path.parent)

    def for_folder(self, folder: Path) -> Settings:
        passed, settings = [], self._fallback
        while self._searches:
            if folder in self._by_folder:
                settings = self._by_folder[folder]
                break
            passed.append(folder)
            if layer := _layer_in(folder):
                settings = Settings(folder, [layer, *self._overrides])
                break
            if folder == folder.parent:
                break
            folder = folder.parent
        self._by_folder |= dict.fromkeys(passed, settings)
        return settings

    def has_settings_in(self, folder: Path) -> bool:
        settings = self.for_folder(folder)
        return settings is not self._fallback and settings.root == folder

    def excludes(self, path: Path) -> bool:
        """Whether a walk down from the project's root would be stopped before it came to `path`."""
        for step in [*reversed(path.parents), path][1:]:
            settings = self.for_file(step)
            if (step is path or settings.root in step.parents) and settings.excludes(step):
                return True
        return False

    def force_excludes(self, path: Path) -> bool:
        """Whether a path that was asked for by name is left out all the same."""
        # The flag comes first, as an excluded folder may hold settings that cannot be read.
        return (self._fallback.force_exclude or self.for_file(path).force_exclude) and self.excludes(path)


def read_file(path: Path, root: Path) -> Layer | None:
    """None for a `pyproject.toml` that has no table of ours."""
    is_shared = path.name == "pyproject.toml"
    try:
        data = path.read_bytes()
        # Another tool's broken file, or a template for one, is none of our business.
        if is_shared and not _OUR_NAME.search(data.decode("latin-1").replace("\0", "")):
            return None
        table = read_toml(data.decode("utf-8-sig"), str(path))
    except OSError as error:
        raise UserError(f"{path}: {error.strerror}") from None
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise UserError(f"{path}: line {line} is not UTF-8, which TOML requires") from None
    tools = table.get("tool") if isinstance(table.get("tool"), dict) else {}
    for name, ours in (tools or {}).items():
        if _OUR_NAME.fullmatch(name):
            if name != "torchlint" or not isinstance(ours, dict):
                raise UserError(f"{path}: `tool.{name}` is not our table; did you mean `[tool.torchlint]`?")
            beside = {} if is_shared else {key: value for key, value in table.items() if key != "tool"}
            return read_layer(beside | ours, root, str(path))
    if is_shared and "torchlint" in table:
        raise UserError(f"{path}: unknown table `torchlint`; did you mean `[tool.torchlint]`?")
    return None if is_shared else read_layer(table, root, str(path))


def read_toml(text: str, origin: str) -> dict[str, Any]:
    import tomli

    try:
        return tomli.loads(text)
    except (tomli.TOMLDecodeError, RecursionError) as error:
        raise UserError(f"{origin}: invalid TOML: {error}") from None


def _layer_in(folder: Path) -> Layer | None:
    for name in FILE_NAMES:
        if os.path.isfile(path := folder / name) and (layer := read_file(path, folder)):  # noqa: PTH113
            return layer
    return None
