"""The bounded scope of a file: those of its project whose calls are followed when it is checked."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache, cached_property
from pathlib import Path
from typing import NamedTuple

from torchlint.program import scanning
from torchlint.program.indexed import Indexed
from torchlint.program.layout import INIT, Layout

MOST_CHARACTERS = 600_000
"""About 15,000 lines. A project of this size is one scope."""
MOST_CHARACTERS_IN_A_LIBRARY = 60_000
"""Beside the file itself. Its public functions have unknown callers anyway, so others can only raise them."""
_MOST_NEIGHBOURS = 64
_IN_A_SAVED_SCRIPT = 'f"NaN or Inf in: {'
"""Of those that `confirm --save` and `run --save` write, in every release."""


class Member(NamedTuple):
    """A file of a scope, with all that the rest of the project decides about it."""

    path: Path
    is_test: bool
    is_exported: bool
    """Whether code out of view may import its public names."""
    named: frozenset[str]
    """Other names of it that code out of view may use."""


Scope = tuple[Member, ...]


class Scopes:
    """`configuration` holds the text of each YAML file."""

    def __init__(self, files: Mapping[Path, Indexed], configuration: Iterable[str], layout: Layout) -> None:
        self._files = files
        self._configuration = configuration
        self._layout = layout
        self._is_small = sum(len(file.text) for file in files.values()) <= MOST_CHARACTERS
        self.imported = cache(self._imported)
        self._is_test = cache(self._is_left_to_pytest)
        self._is_installable = cache(self._may_be_installed)

    def of(self, path: Path) -> Scope:
        return self._whole if self._is_small else self._scope(self._around(path))

    @cached_property
    def _whole(self) -> Scope:
        return self._scope(set(self._files))

    def _scope(self, paths: set[Path]) -> Scope:
        return tuple(self._member(path, paths) for path in sorted(paths, key=lambda path: path.parts))

    def _member(self, path: Path, paths: set[Path]) -> Member:
        named, is_exported = self._configured.get(_module_name(path), set()), self._is_installable(path)
        if not self._is_small:
            outside = (one for one in self._importers(path) if one not in paths and not self._is_test(one))
            is_exported = is_exported or any(outside)
            private = (name for name in self._files[path].definitions if name[0] == "_")
            named = named.union(name for name in private if not paths.issuperset(self._by_word.get(name, ())))
        return Member(path, self._is_test(path), is_exported or path.name == INIT, frozenset(named))

    def _around(self, path: Path) -> set[Path]:
        """Whatever may call it comes first, and then what each of those hands its objects to."""
        is_library = self._is_in_a_library(path)
        room, chosen = MOST_CHARACTERS_IN_A_LIBRARY if is_library else MOST_CHARACTERS, {path}

        def take(candidates: Iterable[Path]) -> list[Path]:
            nonlocal room
            taken = []
            for _, one in zip(range(_MOST_NEIGHBOURS), candidates, strict=False):
                if one not in chosen and (size := len(self._files[one].text)) <= room:
                    room -= size
                    chosen.add(one)
                    taken.append(one)
            return taken

        reached = [path]
        for one in reached:
            importers = (other for other in self._importers(one) if not self._is_test(other))
            callers = take(other for other in importers if not is_library or self._files[other].may_raise)
            if any(caller.name != INIT for caller in callers):
                take(reversed(self._layout.packages(one)))  # They may pass its names on.
            reached += [] if is_library else callers
        for one in [] if is_library else reached:
            reached += take(self.imported(one))
        return chosen

    def _imported(self, path: Path) -> list[Path]:
        file, found = self._files[path], dict[Path, None]()
        for level, dotted, names in file.imports:
            if module := self._layout.find(file.importer, level, dotted):
                inner = self._layout.submodules(module)
                found |= dict.fromkeys([module, *(inner[name] for name in names if name in inner)])
        return [one for one in found if one in self._files]

    def _importers(self, path: Path) -> Iterator[Path]:
        """The nearest first."""
        words = (_module_name(path), path.parent.name, *self._files[path].definitions)
        candidates = {one for word in words for one in self._by_word.get(word, ())} - {path}
        folder, packages = str(path.parent), self._layout.packages(path)
        for one in sorted(candidates, key=lambda one: (not str(one).startswith(folder), str(one))):
            if self._imports(self._files[one], path, packages):
                yield one

    def _imports(self, file: Indexed, path: Path, packages: Sequence[Path]) -> bool:
        """It may also take the module's names from a package that holds it."""
        own, names = _module_name(path), self._files[path].definitions
        for level, dotted, imported in file.imports:
            if dotted.endswith(own) or own in imported or not names.isdisjoint(imported):
                module = self._layout.find(file.importer, level, dotted)
                inner = self._layout.submodules(module).get(own) if module and own in imported else None
                if path in (module, inner) or (module in packages and not names.isdisjoint(imported)):
                    return True
        return file.imports_by_name and not file.imported_words.isdisjoint((own, path.parent.name))

    def _is_left_to_pytest(self, path: Path) -> bool:
        """By pytest's conventions, unless the program itself imports it. A saved trigger is a test too."""
        if _IN_A_SAVED_SCRIPT in self._files[path].text:
            return True
        is_named = self._layout.is_named_as_a_test
        importers = (one for one in self._importers(path) if not is_named(one))
        return is_named(path) and not any(path in self.imported(one) for one in importers)

    def _is_in_a_library(self, path: Path) -> bool:
        packages = self._layout.packages(path)
        has_a_version = bool(packages) and "__version__" in self._files[packages[0]].text
        return has_a_version or self._layout.is_distributed(path)

    def _may_be_installed(self, path: Path) -> bool:
        packages = self._layout.packages(path)
        inside = path.parts[len(packages[0].parts) - 1 :] if packages else (path.name,)
        is_public = not any(part[0] == "_" and part != INIT for part in inside)
        return is_public and self._is_in_a_library(path)

    @cached_property
    def _by_word(self) -> Mapping[str, list[Path]]:
        files = defaultdict(list)
        for path, file in self._files.items():
            for word in file.imported_words:
                files[word].append(path)
        return files

    @cached_property
    def _configured(self) -> Mapping[str, set[str]]:
        """By the name of a module, those that a configuration file writes after it."""
        names = defaultdict(set)
        for text in self._configuration:
            for module, name in scanning.dotted_names_in(text):
                names[module].add(name)
        return names


def _module_name(path: Path) -> str:
    return path.parent.name if path.name == INIT else path.stem
