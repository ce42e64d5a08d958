"""What reading a field gives: of a module, a class, an instance or a container."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from torchlint.program import library
from torchlint.program.cells import UNKNOWN, Cell, Object, Watcher, Worklist, matches
from torchlint.program.index import ANY, ITEM, Flows, Scope
from torchlint.program.layout import Importer, Layout
from torchlint.program.objects import (
    Bound,
    Box,
    Class,
    Definition,
    File,
    Function,
    Inherited,
    Instance,
    Module,
    Outside,
    Super,
)

_T = TypeVar("_T")
_NAMESPACE = Flows(0, [Scope("module", "", 0, {}, (), {}, 0)], [], [], [], [], None)
_EVERYWHERE = ("__init__", "__call__", "forward")
"""These are reached on something unknown only if their instance has escaped, as by `model(x)`."""
_LONGEST_NAME = 6
_MOST_ANCESTORS = 64


class Members(Worklist):
    def __init__(self, files: Sequence[File], layout: Layout, budget: int, escape: Watcher) -> None:
        super().__init__(budget, escape)
        self.layout = layout
        self.files = {file.path: file for file in files}
        self.definitions = [one for file in self.files.values() for one in file.definitions]
        self.implicit: set[Definition] = set()
        """Those that are called where the text has no call."""
        self._escape = escape
        self._named: dict[str, list[Definition]] = defaultdict(list)
        for one in self.definitions:
            if one.scope.name not in _EVERYWHERE and one.parent.scope.kind in ("module", "class"):
                self._named[one.scope.name].append(one)
        self.own_names = {part.removesuffix(".py") for file in files for part in file.path.parts} | {""}
        """An import that starts with none of them is another project's."""
        self._made: dict[Hashable, Any] = {}
        self._waiting: list[Callable[[], None]] | None = []

    def one(self, kind: Callable[..., _T], *parts: Hashable) -> _T:
        """The same object each time that it is asked for."""
        key = (kind, *parts)
        if key not in self._made:
            self._made[key] = kind(*parts)
        made: _T = self._made[key]
        return made

    def is_first(self, *key: Hashable) -> bool:
        if key in self._made:
            return False
        self._made[key] = None
        return True

    def module(self, path: Path) -> Definition:
        return (self.files.get(path) or self.one(_namespace, path)).definitions[0]

    def imported(self, file: File, level: int, dotted: str) -> list[Object]:
        paths = self.layout.matching(file.importer, level, dotted) if ANY in dotted else []
        path = self.layout.find(file.importer, level, dotted)
        return [*map(self.module, paths or [path])] if path else [self.one(Outside, dotted)]

    def lose(self, name: str, file: File) -> None:
        """The name is used on something unknown, which may be any definition of that name."""
        if not file.is_test:
            for one in self._named.pop(name, ()):
                self.send(self._escape, one)

    def once_classes_are_known(self, action: Callable[[], None]) -> bool:
        """Whether they are. If not, the action is kept until then."""
        if self._waiting is not None:
            self._waiting.append(action)
        return self._waiting is None

    def settle_classes(self) -> None:
        classes = [one for one in self.definitions if isinstance(one, Class)]
        for cls in classes:
            self._trace(cls)
            for ancestor in cls.lineage:
                if ancestor.file.is_test or not cls.file.is_test:
                    ancestor.family.append(cls)
        waiting, self._waiting = self._waiting or [], None
        for action in waiting:
            action()

    def _trace(self, cls: Class, depth: int = 0) -> None:
        if depth > _MOST_ANCESTORS:
            cls.foreign.add("")
        if not self.is_first("lineage", cls) or depth > _MOST_ANCESTORS:
            return
        order: list[Class] = []
        for variable in cls.scope.positional:
            for base in cls.file.cells[variable].objects or (UNKNOWN,):
                if isinstance(base, Class):
                    self._trace(base, depth + 1)
                    order += base.lineage
                    cls.foreign |= base.foreign
                elif not isinstance(base, Module):
                    cls.foreign.add(base.name if isinstance(base, Outside) else "")
        # Keeping the last of each puts a shared base after all who derive from it.
        cls.lineage += [one for one in reversed(dict.fromkeys(reversed(order))) if one is not cls]
        if len(cls.lineage) > _MOST_ANCESTORS:
            del cls.lineage[_MOST_ANCESTORS:]
            cls.foreign.add("")

    def load(self, file: File, name: str, to: Cell, owner: Object) -> None:
        if owner is UNKNOWN:
            self.send(to, UNKNOWN)
            self.lose(name, file)
        elif isinstance(owner, Outside):
            is_plain = name.isidentifier() and owner.dotted.count(".") < _LONGEST_NAME
            self.send(to, self.one(Outside, f"{owner.dotted}.{name}") if is_plain else UNKNOWN)
            if owner.dotted.partition(".")[0] in self.own_names and not owner.is_library:
                self.lose(name, file)
        elif isinstance(owner, Module):
            self._load_global(file, name, to, owner)
        elif isinstance(owner, Box):
            if name[:1] == ITEM:
                self.load_item(name, to, owner)
            elif name in library.METHODS:
                self.send(to, self.one(Inherited, owner, name))
            elif name == "forward":
                self.send(to, owner)
            else:
                self.read_all(owner, ITEM, to) if ANY in name else self.watch(
                    self.field(owner, ITEM + name), to
                )
                self.watch(self.field(owner, name), to)
        elif isinstance(owner, Instance | Class):
            self.load_attribute(name, to, owner)
        elif isinstance(owner, Super):
            self.load_attribute(name, to, owner.receiver, owner.after)

    def load_item(self, name: str, to: Cell, owner: Object) -> None:
        if name == ITEM:
            self.read_all(owner, ITEM, to)
        else:
            self.watch(self.field(owner, name), to)
            self.watch(self.field(owner, ITEM), to)

    def _load_global(self, file: File, name: str, to: Cell, module: Module) -> None:
        if name == "__dict__":
            self.send(to, box := Box())
            name, to = ANY, self.field(box, ITEM)
        found = list(self.globals(module, name))
        taker = partial(self._choose, to) if ANY in name else to
        for one in found:
            self.watch(one, taker) if isinstance(one, Cell) else self.send(to, one)
        if ANY not in name:
            self.watch(self.field(module, name), to)
            self.watch(self.field(module, ANY), to)
        if not found and name[:1] != ITEM:
            self.send(to, self.one(Outside, name))
            self.lose(name, file)

    def _choose(self, to: Cell, found: Object) -> None:
        """A computed name does not mean `torch` or `os`, though the module has imported them."""
        if not (isinstance(found, Outside) and found.is_library and found.name.islower()):
            self.send(to, found)

    def globals(self, module: Definition, name: str) -> Iterator[Cell | Object]:
        """Its own variables and submodules that match, or else those of its star imports."""
        pending, seen = [module], {module}
        for one in pending:
            variables, inner = one.scope.variables, self.layout.submodules(one.file.path)
            if ANY in name:
                yield from (one.variable(each) for each in variables if matches(each, name))
                yield from (self.module(path) for each, path in inner.items() if matches(each, name))
            elif name in variables or name in inner:
                yield from [one.variable(name)] if name in variables else []
                yield from [self.module(inner[name])] if name in inner else []
                continue
            for level, dotted in one.file.flows.stars:
                for starred in self.imported(one.file, level, dotted):
                    if isinstance(starred, Module) and starred not in seen:
                        seen.add(starred)
                        pending.append(starred)

    def load_attribute(
        self, name: str, to: Cell, owner: Instance | Class, after: Class | None = None
    ) -> None:
        if not self.once_classes_are_known(partial(self.load_attribute, name, to, owner, after)):
            return
        cls = owner.cls if isinstance(owner, Instance) else owner
        if name[:1] == ITEM:
            self.load_item(name, to, owner)
            for special in ("__getitem__", "__iter__"):
                if provider := cls.provider(special):
                    self.watch(provider.variable(special), partial(self._yield_to, to))
        elif ANY in name:
            self.watch(self.one(self._computed, name, owner, cls), to)
        elif after:
            self._load_inherited(name, to, owner, cls, after)
        else:
            self.watch(self.one(self._attribute, name, owner, cls), to)

    def _computed(self, pattern: str, owner: Instance | Class, cls: Class) -> Cell:
        self.read_all(owner, pattern, found := Cell())
        for ancestor in cls.lineage:
            for name in ancestor.scope.variables:
                if matches(name, pattern) and not name.startswith("__"):
                    self.watch(ancestor.variable(name), self._escape)
                    # Where nothing of the name is known, a call of each method would be made up.
                    if pattern.strip(ANY):
                        self.load_attribute(name, found, owner)
        if not pattern.strip(ANY):
            self.send(found, UNKNOWN)
        return found

    def _attribute(self, name: str, owner: Instance | Class, cls: Class) -> Cell:
        self.watch(self.field(owner, name), found := Cell())
        for ancestor in cls.lineage:
            if name in ancestor.fields or ancestor is cls:
                self.watch(self.field(ancestor, name), partial(self._bind, found, owner))
        self._load_inherited(name, found, owner, cls, None)
        return found

    def _load_inherited(
        self, name: str, to: Cell, owner: Instance | Class, cls: Class, after: Class | None
    ) -> None:
        if provider := cls.provider(name, after):
            self.watch(provider.variable(name), partial(self._bind, to, owner))
        elif name == "__class__":
            self.send(to, cls)
        elif name == "__dict__":
            self.send(to, box := Box())
            self.read_all(owner, ANY, self.field(box, ITEM))
        elif (
            after or name in ("__init__", "__call__", "forward") or (cls.foreign and name in library.METHODS)
        ):
            self.send(to, self.one(Inherited, owner, name))
        elif name == "module" and cls.foreign:
            self.send(to, owner)  # It is what a wrapper such as DDP holds, and stands for the wrapper too.
        else:
            self.watch(self.field(owner, ANY), to)

    def _yield_to(self, to: Cell, method: Object) -> None:
        if isinstance(method, Function) and method.scope.name == "__getitem__":
            self.watch(method.result, to)
        else:
            self.send(to, UNKNOWN)

    def _bind(self, to: Cell, owner: Instance | Class, found: Object) -> None:
        if not isinstance(found, Function):
            self.send(to, found)
        elif found.scope.kind == "classmethod":
            self.send(to, self.one(Bound, found, owner.cls if isinstance(owner, Instance) else owner))
        elif isinstance(owner, Class) or (found.scope.kind == "function" and isinstance(found.parent, Class)):
            self.send(to, found)
        elif found.scope.kind == "property":
            self.implicit.add(found)
            self.watch(found.result, to)
            for receiver in found.positional[:1]:
                self.send(receiver, owner)
        else:
            self.send(to, self.one(Bound, found, owner))


def _namespace(path: Path) -> File:
    return File(path, _NAMESPACE, Importer(path.parent, False), is_test=False)
