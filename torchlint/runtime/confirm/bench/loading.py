"""Importing a user's file without running the script in it."""

import ast
import re
import sys
from collections.abc import Callable, Sequence
from importlib import import_module
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import decode_source, module_from_spec, spec_from_file_location
from pathlib import Path
from types import ModuleType

from torchlint.runtime.confirm.bench.regions import parsed
from torchlint.runtime.confirm.bench.restraint import Restrained, restrained_call
from torchlint.runtime.replay.definitions import Abridged
from torchlint.runtime.tracking.sites import is_users_file


def _restrained(_: ast.stmt, run: Callable[[], object]) -> None:
    try:
        restrained_call(run, loading=True)
    except Restrained as refusal:
        raise PermissionError from refusal


class Importer:
    """A finder too: a plain module of the user's that another imports may be a script, so it is abridged."""

    def __init__(self, home: Path) -> None:
        self._home = home
        self._installed = list(sys.path)
        self._projects: set[str] = set()
        self.folders: list[str] = []
        """What has been added to the import path."""
        sys.meta_path.insert(sys.meta_path.index(PathFinder), self)

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        spec = None if path else PathFinder.find_spec(name)
        if spec is None or spec.submodule_search_locations or not (spec.origin or "").endswith(".py"):
            return None
        file = Path(spec.origin or "")
        if str(file.parent) not in self._projects or not is_users_file(str(file)):
            return None
        return spec_from_file_location(
            name, file, loader=Abridged(name, file, decode_source(file.read_bytes()), _restrained)
        )

    def load(self, path: Path, text: str, *, leading: bool = True) -> ModuleType:
        root, parts = place_in_package(path, text)
        (self.use if leading else self.extend)([str(root), str(self._home), str(path.parent)])
        package = import_module(".".join(parts[:-1])) if parts[:-1] else None
        name = ".".join(parts)
        while (known := sys.modules.get(name)) and Path(getattr(known, "__file__", None) or "") != path:
            name += "_"
        if known:
            return known
        spec = spec_from_file_location(name, path, loader=Abridged(name, path, text, _restrained))
        assert spec and spec.loader
        spec.submodule_search_locations = [str(path.parent)] if path.stem == "__init__" else None
        module = sys.modules[name] = module_from_spec(spec)
        try:
            spec.loader.exec_module(module)
        finally:
            del sys.modules[name]
        sys.modules[name] = module
        if package:
            vars(package).setdefault(parts[-1], module)
        return module

    def use(self, folders: Sequence[str]) -> None:
        """The first folder leads the import path. Two projects may each have a `model.py`."""
        self._projects.update(folders)
        added = [folder for folder in dict.fromkeys(folders) if folder not in self._installed]
        if added[:1] != self.folders[:1]:
            for name, module in list(sys.modules.items()):
                top = name.partition(".")[0]
                file = vars(module).get("__file__") if isinstance(module, ModuleType) else None
                if file and any(
                    Path(file).is_relative_to(Path(f, top)) or Path(file).parent == Path(f)
                    for f in self.folders
                ):
                    del sys.modules[name]
            sys.path[:] = [*added[:1], *self._installed]
            self.folders = added[:1]
        self.extend(added)

    def extend(self, folders: Sequence[str]) -> None:
        added = [folder for folder in dict.fromkeys(folders) if folder not in sys.path]
        self._projects.update(added)
        self.folders += added
        sys.path += added


def abridged_modules(mentions: str) -> dict[str, Abridged]:
    """Of the modules that a text leads to, those that a plain import would not load as they are here."""
    loaders = {name: vars(m).get("__loader__") for name, m in sys.modules.items() if type(m) is ModuleType}
    needed = {}
    # A module finishes after those that it imports.
    for name, loader in reversed(loaders.items()):
        stem = name.rpartition(".")[2]
        if isinstance(loader, Abridged) and re.search(rf"\b{re.escape(stem)}\b", mentions):
            mentions += loader.text
            if loader.skipped or loader.file.name not in (f"{stem}.py", "__init__.py"):
                needed[name] = loader
    return dict(reversed(needed.items()))


def place_in_package(path: Path, text: str) -> tuple[Path, list[str]]:
    levels = [node.level for node in ast.walk(parsed(text)) if isinstance(node, ast.ImportFrom)]
    root, folders = path.parent, list[str]()
    # A relative import shows a package even where there is no `__init__.py`.
    while root != root.parent and ((root / "__init__.py").exists() or len(folders) < max(levels, default=0)):
        root, folders = root.parent, [root.name, *folders]
    return root, folders if path.stem == "__init__" else [*folders, path.stem.replace(".", "_")]
