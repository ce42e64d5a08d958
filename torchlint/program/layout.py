"""What the project's folders say: where an import leads, which files are tests, and which are a library."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path

from torchlint.program.index import ANY, Flows
from torchlint.program.library import LIBRARIES

INIT = "__init__.py"
_PACKAGING = re.compile(r"(?m)^\s*(?:\[(?:project|metadata|tool\.poetry)\]|Metadata-Version:)|\bsetup\s*\(")
_MANUAL = re.compile(r"/doc\w*/(?:\w+/)?conf\.py$")
_TEST = re.compile(r"test_.*\.py|.*_test\.py|conftest\.py")


class Layout:
    """`metadata` is the text of the files that may describe a package."""

    def __init__(self, root: Path, files: Mapping[Path, Flows], metadata: Mapping[Path, str]) -> None:
        self._root = root
        self.depth = len(root.parts)
        self.files = files
        self._distributions = {
            path.parent: text for path, text in metadata.items() if _PACKAGING.search(text)
        }
        self._found: dict[tuple[Path, bool, int, str], Path | None] = {}
        self.members: dict[Path, dict[str, Path]] = defaultdict(dict)
        """The modules and packages in each folder."""
        for path in files:
            if path.suffix == ".py":
                if path.name != INIT:
                    self.members[path.parent].setdefault(path.stem, path)
                for folder in path.parents[:-1]:
                    inner = self.members[folder.parent]
                    if folder.name in inner and inner[folder.name].name == INIT:
                        break
                    if folder / INIT in files or folder.with_name(f"{folder.name}.py") not in files:
                        inner[folder.name] = folder / INIT

    def submodules(self, module: Path) -> Mapping[str, Path]:
        return self.members.get(module.parent, {}) if module.name == INIT else {}

    def find(self, importer: Path, level: int, dotted: str) -> Path | None:
        extends_path = importer in self.files and self.files[importer].extends_path
        key = (importer.parent, extends_path, level, dotted)
        if key not in self._found:
            found = self.matching(importer, level, dotted)
            self._found[key] = found[0] if found else None
        return self._found[key]

    def matching(self, importer: Path, level: int, dotted: str) -> list[Path]:
        """More than one only where a part of the name is computed."""
        parts = dotted.split(".") if dotted else []
        if level:
            return self._under(importer.parents[level - 1], parts) if level <= len(importer.parents) else []
        if not parts or parts[0] in LIBRARIES:
            return []
        found = [modules for root in self._roots(importer.parent) if (modules := self._under(root, parts))]
        if not found and importer in self.files and self.files[importer].extends_path:
            found = [
                modules for root in self._holders.get(parts[0], ()) if (modules := self._under(root, parts))
            ]
            found = found if len(found) == 1 else []
        # A folder without `__init__.py` is a package only where nothing else has its name.
        return min(found, key=lambda modules: modules[0] not in self.files, default=[])

    def imports(self, path: Path) -> list[Path | None]:
        """Where each of its imports leads, and each prefix of one."""
        flows = self.files[path]
        named = [(one[2], one[3]) for one in flows.constraints if one[0] == "import"]
        named += [(one[2], f"{one[3]}.{one[4]}".strip(".")) for one in flows.constraints if one[0] == "from"]
        return [
            self.find(path, level, ".".join(dotted.split(".")[:length]))
            for level, dotted in [*named, *flows.stars]
            for length in range(dotted.count(".") + 2)
        ]

    @cached_property
    def tests(self) -> set[Path]:
        """By pytest's conventions, less those that the program itself imports."""
        named = {
            path
            for path in self.files
            if _TEST.fullmatch(path.name) or "tests" in path.parts[len(self._root.parts) : -1]
        }
        return named.difference(*(self.imports(path) for path in self.files if named and path not in named))

    @cached_property
    def exporting(self) -> dict[Path, bool]:
        """The modules of packages that others may install, and whether each is public."""
        program = [path for path in self.files if path not in self.tests]
        packages = {path: self._package(path) for path in program}
        pending = [at for at in program if not packages[at] or self._runs(at, packages[at])]
        seen = set(pending)
        for at in pending:
            fresh = {to for to in self.imports(at) if to in packages and to} - seen
            seen |= fresh
            pending += fresh
        run = {packages[at] for at in seen}
        exporting = {}
        for path, package in packages.items():
            home = next((folder for folder in path.parents if folder in self._distributions), None)
            inside = path.parts[len((home or package or path).parts) :]
            if home and not package:
                is_listed = len(inside) == 1 and re.search(
                    rf"[\"']{re.escape(path.stem)}[\"']", self._distributions[home]
                )
                is_library = bool(is_listed) or inside[0] == "src"
            else:
                is_library = bool(home) or (
                    package is not None and (package not in run or self._has_a_version(package))
                )
            if is_library and path.suffix == ".py":
                exporting[path] = not any(part[0] == "_" and part != INIT for part in inside)
        return exporting

    @property
    def is_a_library(self) -> bool:
        """A package with tests and a manual is made for others: its own scripts show only a few uses."""
        has_manual = any(_MANUAL.search(path.as_posix()) for path in self.files)
        return bool(has_manual and self.tests and self.exporting)

    def _has_a_version(self, package: Path) -> bool:
        return "__version__" in self.files[package / INIT].scopes[0].variables

    def _runs(self, path: Path, package: Path | None) -> bool:
        """A script deeper in a package is most often a demonstration."""
        return path.parent == package and (self.files[path].is_script or path.name == "__main__.py")

    def _package(self, path: Path) -> Path | None:
        """The outermost that holds it."""
        return next((folder for folder in reversed(path.parents) if folder / INIT in self.files), None)

    def _under(self, folder: Path, parts: Sequence[str]) -> list[Path]:
        if not parts:
            return [folder / INIT]
        members = self.members.get(folder, {})
        names = [name for name in members if fnmatchcase(name, parts[0])] if ANY in parts[0] else parts[:1]
        found = [members[name] for name in names if name in members]
        if len(parts) == 1:
            return found
        return [inner for one in found if one.name == INIT for inner in self._under(one.parent, parts[1:])]

    def _roots(self, folder: Path) -> list[Path]:
        """Where absolute imports may start. A script that lies in a package still imports its siblings."""
        above = [one for one in (folder, *folder.parents) if len(one.parts) >= len(self._top.parts)]
        plain = [one for one in above if one / INIT not in self.files]
        return [
            *(root for one in plain for root in (one, one / "src")),
            *(o for o in above if o not in plain),
        ]

    @cached_property
    def _top(self) -> Path:
        package = self._package(self._root / INIT)
        return package.parent if package else self._root

    @cached_property
    def _holders(self) -> dict[str, list[Path]]:
        holders = defaultdict(list)
        for folder, members in self.members.items():
            for name in members if folder.is_relative_to(self._top) else ():
                holders[name].append(folder)
        return holders
