"""The kinds of object that the solver tells apart."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from torchlint.program.cells import Cell, Object
from torchlint.program.index import Flows, Scope
from torchlint.program.layout import Importer
from torchlint.program.library import LIBRARIES

_FEW = 12
"""Most containers hold only tensors, and they would crowd every variable that a tensor passes."""


class File:
    def __init__(self, path: Path, flows: Flows, importer: Importer, is_test: bool) -> None:
        self.path = path
        self.flows = flows
        self.is_test = is_test
        self.importer = importer
        self.cells = [Cell() for _ in range(flows.size)]
        kinds = {"module": Module, "class": Class}
        self.definitions = [
            kinds.get(one.kind, Function)(self, at, one) for at, one in enumerate(flows.scopes)
        ]


class Definition(Object):
    def __init__(self, file: File, number: int, scope: Scope) -> None:
        super().__init__()
        self.file = file
        self.number = number
        self.scope = scope

    @property
    def parent(self) -> Definition:
        return self.file.definitions[self.scope.parent]

    def variable(self, name: str) -> Cell:
        return self.file.cells[self.scope.variables[name]]


class Module(Definition):
    pass


class Function(Definition):
    @property
    def result(self) -> Cell:
        return self.file.cells[self.scope.result]

    @cached_property
    def positional(self) -> list[Cell]:
        return [self.file.cells[variable] for variable in self.scope.positional]


class Class(Definition):
    def __init__(self, file: File, number: int, scope: Scope) -> None:
        super().__init__(file, number, scope)
        self.instance = Instance(self)
        self.lineage: list[Class] = [self]
        """Itself and its ancestors in the project, in the order in which methods are looked for."""
        self.family: list[Class] = []
        """Itself and its descendants."""
        self.foreign: set[str] = set()
        """The last name of each ancestor that is out of view."""

    def provider(self, name: str, after: Class | None = None) -> Class | None:
        start = self.lineage.index(after) + 1 if after in self.lineage else 0
        return next((one for one in self.lineage[start:] if name in one.scope.variables), None)


class Instance(Object):
    def __init__(self, cls: Class) -> None:
        super().__init__()
        self.cls = cls


class Box(Object):
    """A container. One that can be called, such as a `Sequential`, calls its items."""

    room = _FEW


@dataclass(eq=False)
class Outside(Object):
    """A module, function or class of a library."""

    dotted: str
    room = _FEW

    @property
    def name(self) -> str:
        return self.dotted.rpartition(".")[2]

    @property
    def is_library(self) -> bool:
        """If not, it may be a part of the project that an import was not followed to."""
        return self.dotted.partition(".")[0] in LIBRARIES


@dataclass(eq=False)
class Bound(Object):
    function: Function
    receiver: Instance | Class


@dataclass(eq=False)
class Inherited(Object):
    """A method that a container or an instance has from a library."""

    owner: Object
    name: str


@dataclass(eq=False)
class Super(Object):
    after: Class
    receiver: Instance | Class


@dataclass(eq=False, slots=True)
class Site:
    caller: Definition
    number: int | None
    """None for a call that the text does not spell, such as a decorator's."""
    targets: dict[tuple[Function, Class | None, bool], None] = field(default_factory=dict)
    made: dict[Class, None] = field(default_factory=dict)
    is_open: bool = False
    """Whether it may also call something else."""
    moved: dict[Class, None] = field(default_factory=dict)
    """The classes of the modules that it casts or moves, as `.to()` does."""


@dataclass(eq=False, slots=True)
class Call:
    site: Site
    result: Cell
    name: str = ""
    arguments: tuple[Cell, ...] = ()
    starred: Cell | None = None
    """What follows the first `*`."""
    keywords: tuple[tuple[str | None, Cell], ...] = ()
    is_direct: bool = True

    @property
    def given(self) -> list[Cell]:
        return [*self.arguments, *([self.starred] if self.starred else []), *(c for _, c in self.keywords)]


@dataclass(eq=False)
class Partial(Object):
    call: Call
    """Its first argument is the function."""
