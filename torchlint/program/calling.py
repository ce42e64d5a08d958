"""What a call does with each kind of object, and what code out of view may do with one."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from torchlint.program import library
from torchlint.program.cells import UNKNOWN, Cell, Object
from torchlint.program.index import ANY, ITEM
from torchlint.program.layout import Layout
from torchlint.program.members import Members
from torchlint.program.objects import (
    Bound,
    Box,
    Call,
    Class,
    Definition,
    File,
    Function,
    Inherited,
    Instance,
    Module,
    Outside,
    Partial,
)


class Calls(Members):
    def __init__(self, files: Sequence[File], layout: Layout, budget: int) -> None:
        super().__init__(files, layout, budget, self.escape)
        self.exposed: set[Definition] = set()
        """Those that something out of view may call."""

    def call(self, call: Call, callee: Object) -> None:
        if isinstance(callee, Function):
            self._enter(call, callee, None)
        elif isinstance(callee, Bound):
            self._enter(call, callee.function, callee.receiver)
        elif isinstance(callee, Class):
            call.site.made[callee] = None
            self.send(call.result, callee.instance)
            self._call_method(self.one(_unheeded, call), callee.instance, "__init__")
        elif isinstance(callee, Instance):
            self._call_method(call, callee, "__call__")
        elif isinstance(callee, Box):
            self._call_items(call, callee)
        elif isinstance(callee, Partial):
            if self.is_first(call.site, callee):
                function, *held = callee.call.arguments
                arguments, keywords = (*held, *call.arguments), callee.call.keywords + call.keywords
                inner = replace(call, arguments=arguments, keywords=keywords, is_direct=False)
                self.watch(function, partial(self.call, inner))
        elif isinstance(callee, Inherited):
            self._call_inherited(call, callee.owner, callee.name)
        elif isinstance(callee, Outside) and library.is_followed(callee.dotted):
            self._call_library(call, library.ROLES[callee.name])
        elif isinstance(callee, Outside) or callee is UNKNOWN:
            self._call_unknown(call)

    def _call_method(self, call: Call, owner: Instance | Class, name: str) -> None:
        if self.is_first(call, owner, name):
            self.load_attribute(name, method := Cell(), owner)
            self.watch(method, partial(self.call, call))

    def _call_items(self, call: Call, owner: Object) -> None:
        self.send(call.result, UNKNOWN)
        if self.is_first(call.site, owner):
            self.read_all(owner, ITEM, items := Cell())
            self.watch(items, partial(self.call, replace(call, is_direct=False)))

    def _call_unknown(self, call: Call) -> None:
        call.site.is_open = True
        self.send(call.result, UNKNOWN)
        if call.name not in library.INERT and self.is_first(call):
            for cell in call.given[call.name == "__init__" :]:
                if is_trainer := call.name in library.TRAINER_METHODS:
                    self.watch(cell, partial(self._hand_to_trainer, others := Cell()))
                self.let_escape(others if is_trainer else cell, call.site.caller.file)

    def _hand_to_trainer(self, others: Cell, found: Object) -> None:
        """Of a `LightningModule` it calls only the hooks, which are exposed anyway."""
        if self.once_classes_are_known(partial(self._hand_to_trainer, others, found)) and not (
            isinstance(found, Instance) and library.is_lightning_module(found.cls.foreign)
        ):
            self.send(others, found)

    def _enter(self, call: Call, function: Function, receiver: Instance | Class | None) -> None:
        cls = receiver.cls if isinstance(receiver, Instance) else receiver
        call.site.targets[function, cls, call.is_direct] = None
        file = call.site.caller.file
        is_heeded = function.file.is_test or not file.is_test
        if receiver and function.positional and is_heeded:
            self.send(function.positional[0], receiver)
        if not self.is_first(call, function, receiver is None):
            return
        self.watch(function.result, call.result)
        if not is_heeded:
            return
        variables, positional = function.scope.variables, function.positional[receiver is not None :]
        for at, argument in enumerate(call.arguments):
            if at < len(positional):
                self.watch(argument, positional[at])
            elif "*" in variables:
                self.store(file, function.variable("*"), ITEM, argument)
        if call.starred:
            for parameter in positional[len(call.arguments) :]:
                self.watch(call.starred, parameter)
            if "*" in variables:
                self.store(file, function.variable("*"), ITEM, call.starred)
        for name, argument in call.keywords:
            if name is None:
                taken = function.positional[: len(call.arguments) + (receiver is not None)]
                for each in variables:
                    if each.isidentifier() and function.variable(each) not in taken:
                        self.watch(argument, partial(self.load, file, ITEM + each, function.variable(each)))
                if "**" in variables:
                    self.watch(argument, function.variable("**"))
            elif name in variables:
                self.watch(argument, function.variable(name))
            elif "**" in variables:
                self.store(file, function.variable("**"), ITEM + name, argument)

    def store(self, file: File, owners: Cell, name: str, source: Cell) -> None:
        self.watch(owners, partial(self._store, file, name, source))

    def _store(self, file: File, name: str, source: Cell, owner: Object) -> None:
        home = owner.cls if isinstance(owner, Instance) else owner
        if file.is_test and isinstance(home, Definition) and not home.file.is_test:
            return
        if isinstance(owner, Box | Instance | Definition) and not isinstance(owner, Function):
            self.watch(source, self.field(owner, name))
        else:
            self.let_escape(source, file)

    def _items(self, call: Call, cell: Cell) -> Cell:
        self.watch(cell, partial(self.load, call.site.caller.file, ITEM, items := Cell()))
        return items

    def _fill(self, call: Call, owner: Object, *, unpacks: bool) -> None:
        """As `Sequential(a, b)` or `ModuleList([a, b])` does. Pairs and dictionaries give their values."""

        def add(depth: int, found: Object) -> None:
            if isinstance(found, Box) and depth:
                self.read_all(found, ITEM, items := Cell())
                self.watch(items, partial(add, depth - 1))
            if not isinstance(found, Box) or not (depth and unpacks):
                self.send(self.field(owner, ITEM), found)

        is_mapping = call.name.lower().endswith("dict") or call.name in ("update", "__init__")
        for cell in call.given[: len(call.given) - len(call.keywords)]:
            if call.name != "ModuleDict":
                self.watch(cell, partial(add, 1) if unpacks else self.field(owner, ITEM))
            if is_mapping and unpacks:
                self.watch(cell, partial(add, 2))
        for name, cell in call.keywords:
            self.watch(cell if name else self._items(call, cell), self.field(owner, ITEM + (name or "")))

    def _pairs(self, call: Call, columns: list[Cell | None]) -> None:
        self.send(call.result, outer := Box())
        self.send(self.field(outer, ITEM), pair := Box())
        for at, column in enumerate(columns):
            if column:
                self.watch(column, self.field(pair, f"{ITEM}{at}"))

    def _call_library(self, call: Call, role: str) -> None:
        call.site.is_open |= role != "call"
        given, file = call.given, call.site.caller.file
        if not self.is_first(call.site, role):
            return
        match role:
            case "chain" | "collect":
                self.send(call.result, box := Box())
                self._fill(call, box, unpacks=role == "collect")
                for name, cell in call.keywords:
                    if name == "key":
                        self.let_escape(cell, file)
            case "same" | "last" if given:
                self.watch(given[0 if role == "same" else -1], call.result)
            case "each" if len(given) == 1:
                self.watch(given[0], call.result)
            case "each":
                self.send(call.result, box := Box())
                for at, cell in enumerate(given):
                    self.watch(cell, self.field(box, f"{ITEM}{at}"))
            case "element" if given:
                self.watch(self._items(call, given[0]), call.result)
            case "zip" | "enumerate" if not call.starred:
                columns = [self._items(call, cell) for cell in call.arguments]
                self._pairs(call, [*columns] if role == "zip" else [None, *columns[:1]])
            case "partial" if call.arguments and not call.starred:
                self.send(call.result, Partial(call))
            case "call" if call.arguments:
                inner = replace(call, arguments=call.arguments[1:], is_direct=False)
                self.watch(call.arguments[0], partial(self.call, inner))
            case "type" if len(given) == 1:
                self.watch(given[0], partial(self.load, file, "__class__", call.result))
            case _:
                self._call_unknown(call)

    def _call_inherited(self, call: Call, owner: Object, name: str) -> None:
        foreign = owner.cls.foreign if isinstance(owner, Instance) else set()
        if isinstance(owner, Class) and name == "apply":
            context = Cell()
            self.send(context, UNKNOWN)
            if self.is_first(call.site, owner):
                inner = replace(call, arguments=(context, *call.arguments), is_direct=False)
                self._call_method(inner, owner, "forward")
        elif isinstance(owner, Instance) and name == "__call__":
            self._call_method(call, owner, "forward")
        elif name == "forward" and "Sequential" in foreign:
            self._call_items(call, owner)
        elif name == "__init__" and foreign & library.CONTAINERS:
            self._fill(call, owner, unpacks="Sequential" not in foreign)
        elif isinstance(owner, Instance) and name == "__init__":
            call.site.is_open = True
            for cell in call.given:
                self.let_escape(cell, call.site.caller.file)
            for keyword, cell in call.keywords:
                self.watch(cell, self.field(owner, keyword or ITEM))  # As in a dataclass.
        elif name in library.METHODS and isinstance(owner, Box | Instance):
            self._call_container(call, owner, name)
        else:
            self._call_unknown(call)

    def _call_container(self, call: Call, owner: Object, name: str) -> None:
        call.site.is_open = True
        key = ITEM + call.name.partition(ITEM)[2]
        if not self.is_first(call.site, owner, name):
            return
        if name.endswith("children"):
            for pattern in (ANY, ITEM):
                self.read_all(owner, pattern, self.field(children := self.one(_box, call.site), ITEM))
            owner = children
        match library.METHODS[name]:
            case "same":
                self.send(call.result, owner)
                if isinstance(owner, Instance):
                    call.site.moved[owner.cls] = None
                for cell in call.arguments if name == "apply" else ():
                    self.let_escape(cell, call.site.caller.file)
            case "add":
                for cell in call.given[-1:]:
                    self.watch(cell, self.field(owner, key))
                    if name.endswith("module") and isinstance(owner, Instance):
                        self.watch(cell, self.field(owner, key[1:] or ANY))
            case "extend":
                self._fill(call, owner, unpacks=True)
            case "get":
                self.load_item(key, call.result, owner)
                for default in call.arguments[1:]:
                    self.watch(default, self.field(owner, ITEM) if name == "setdefault" else call.result)
            case "items":
                self.read_all(owner, ITEM, values := Cell())
                self._pairs(call, [None, values])

    def let_escape(self, cell: Cell, file: File) -> None:
        if self.is_first(cell):
            self.watch(cell, partial(self._escape_from_test, file) if file.is_test else self.escape)

    def _escape_from_test(self, file: File, found: Object) -> None:
        home = found.cls if isinstance(found, Instance) else found
        home = home.function if isinstance(home, Bound) else home
        if isinstance(home, Function) and home.file is file:
            self.expose(home)

    def escape(self, found: Object) -> None:
        if found is UNKNOWN or not self.once_classes_are_known(partial(self.escape, found)):
            return
        if not self.is_first("escape", found):
            return
        if isinstance(found, Function):
            self.expose(found)
            self.watch(found.result, self.escape)
        elif isinstance(found, Bound):
            self.send(self.escape, found.function)
        elif isinstance(found, Partial):
            for cell in found.call.given:
                self.watch(cell, self.escape)
        elif isinstance(found, Inherited) and found.name in ("forward", "__call__", "apply"):
            self.send(self.escape, found.owner)
        elif isinstance(found, Module):
            for one in self.globals(found, "[!_]*"):
                if isinstance(one, Cell):
                    self.watch(one, self.escape)
        elif isinstance(found, Class):
            self.exposed.add(found)
            self.send(self.escape, found.instance)
            self._escape_method(found, "__init__")
        elif isinstance(found, Box | Instance):
            self.read_all(found, ITEM, items := Cell())
            self.watch(items, self.escape)
            for ancestor in found.cls.lineage if isinstance(found, Instance) else ():
                for name in ancestor.scope.variables:
                    if isinstance(found, Instance) and (name[0] != "_" or name == "__call__"):
                        self._escape_method(found.cls, name)

    def escape_closure(self, found: Object) -> None:
        """For the result of a function that nothing calls. An instance's factory is just unused."""
        if isinstance(found, Function):
            self.escape(found)
        elif isinstance(found, Box) and self.is_first("closure", found):
            self.read_all(found, ITEM, items := Cell())
            self.watch(items, self.escape_closure)

    def _escape_method(self, cls: Class, name: str) -> None:
        if provider := cls.provider(name):
            self.watch(provider.variable(name), self.escape)

    def expose(self, function: Function) -> None:
        """Its arguments may be anything, or any instance of the project's class that annotates one."""
        if function in self.exposed:
            return
        self.exposed.add(function)
        presumed = self.presume(function)
        for cell in map(function.variable, function.scope.variables):
            if cell not in presumed:
                self.send(cell, UNKNOWN)

    def presume(self, function: Function) -> list[Cell]:
        """Give `self` and annotated parameters each instance that they may be, and return them."""
        cells, cls, presumed = function.file.cells, function.parent, []
        if isinstance(cls, Class) and function.scope.kind != "function" and function.positional:
            presumed.append(function.positional[0])
            for one in cls.family:
                if one.provider(function.scope.name) in (cls, None):
                    self._instantiate(one, presumed[0], as_class=function.scope.kind == "classmethod")
        for variable, hint in function.scope.hints.items():
            for found in cells[hint].objects:
                if isinstance(found, Class):
                    presumed.append(cells[variable])
                    for one in found.family:
                        self._instantiate(one, cells[variable], as_class=False)
        return presumed

    def _instantiate(self, cls: Class, to: Cell, *, as_class: bool) -> None:
        self.send(to, cls if as_class else cls.instance)
        if self.is_first("instantiate", cls) and (provider := cls.provider("__init__")):
            for found in provider.variable("__init__").objects:
                if isinstance(found, Function) and found.positional:
                    self.send(found.positional[0], cls.instance)


def _unheeded(call: Call) -> Call:
    return replace(call, result=Cell())


def _box(_: object) -> Box:
    return Box()
