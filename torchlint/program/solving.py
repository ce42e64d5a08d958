"""The call graph of a project, from the constraints of all its files."""

import builtins
from collections import defaultdict
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import NamedTuple

from torchlint.program import library
from torchlint.program.calling import Calls
from torchlint.program.cells import UNKNOWN, Cell, Object
from torchlint.program.index import ANYTHING, NOTHING, Constraint, Flows
from torchlint.program.layout import Layout
from torchlint.program.objects import (
    Box,
    Call,
    Class,
    Definition,
    File,
    Function,
    Instance,
    Outside,
    Site,
    Super,
)
from torchlint.program.reach import Reach

_STEPS_FOR_A_CONSTRAINT = 20
_STEPS_FOR_ANY_PROJECT = 2_000_000

Key = tuple[str, str]
"""A scope or a call, by its path and its name in its file's index."""


Callees = tuple[list[tuple[Key, Key | None, bool]], bool]
"""Each target with its receiver and whether it is direct, and whether there may be others."""


class Solution(NamedTuple):
    """It holds no position, so it stands for as long as the files' flows do."""

    callees: dict[Key, Callees]
    callers: dict[Key, list[Key]]
    constructions: dict[Key, list[Key]]
    closed: set[Key]
    """The scopes that are judged by their known callers alone."""
    idle: set[Key]
    """The functions that a training program holds and never runs."""
    running: set[Key]
    """The scopes that a training program runs."""
    exported: set[Key]
    """Those of them that others may install and call too."""
    halved: set[Key]
    """The classes that are cast to float16."""
    in_half: set[Key]
    """The scopes that a mention of half precision may reach."""
    supporting_half: set[str]
    """The files of installable packages, if any of them mentions it."""


def solve(files: Mapping[Path, Flows], layout: Layout) -> Solution:
    return _Solver(files, layout).solve()


class _Solver(Calls):
    def __init__(self, files: Mapping[Path, Flows], layout: Layout) -> None:
        size = sum(len(flows.constraints) for flows in files.values())
        super().__init__(files, layout, _STEPS_FOR_ANY_PROJECT + _STEPS_FOR_A_CONSTRAINT * size)
        self._sites: list[Site] = []
        self._used: list[Cell] = []
        """The cells that hold something unknown if nothing else turns up."""
        self._decorated: list[tuple[Definition, Call]] = []

    def solve(self) -> Solution:
        for file in self.files.values():
            self.send(file.cells[ANYTHING], UNKNOWN)
            for constraint in file.flows.constraints:
                self._apply(file, constraint)
            for word in file.flows.words or ():
                self.lose(word, file)
        self.drain()
        self.settle_classes()
        self._expose_to_libraries()
        self.drain()
        reach, handed_on = Reach(self.files.values(), self._sites), self.exposed | self.implicit
        running = set() if self.layout.is_a_library else reach.program(handed_on, self.layout.depth)
        self._export()
        self.drain()
        functions = [one for one in self.definitions if isinstance(one, Function)]
        # Each step assumes more than the one before, and only of what that left open.
        called = self._called()
        for function in functions:
            if function not in called:
                self.presume(function)
        self.drain()
        called = self._called()
        for function in functions:
            if function not in called:
                self.expose(function)
                self.watch(function.result, self.escape_closure)
        self.drain()
        reached = self._reached()
        for function in functions:
            if function not in reached:
                self.expose(function)
        self.drain()
        for cell in self._used:
            if not cell.objects:
                self.send(cell, UNKNOWN)
        self.drain()
        return self._solution(running)

    def _apply(self, file: File, constraint: Constraint) -> None:
        cells = file.cells
        match constraint:
            case "copy", to, source:
                self.watch(cells[source], cells[to])
            case "load", to, owner, name:
                self._used.append(cells[owner])
                self.watch(cells[owner], partial(self.load, file, name, cells[to]))
            case "call", to, callee, name, arguments, starred, keywords, (number, scope):
                self._sites.append(site := Site(file.definitions[scope], number))
                given = tuple(cells[one] for one in arguments)
                named = tuple((keyword, cells[one]) for keyword, one in keywords if one != NOTHING)
                call = Call(site, cells[to], name, given, cells[starred] if starred else None, named)
                self._used.append(cells[callee])
                self.watch(cells[callee], partial(self.call, call))
            case "escape", source:
                self.let_escape(cells[source], file)
            case "store", owner, name, source:
                self._used.append(cells[owner])
                self.store(file, cells[owner], name, cells[source])
            case "box", to:
                self.send(cells[to], Box())
            case "tuple", to, items:
                self._used.append(cells[to])
                box = Box()
                for name, source in items:
                    self.watch(cells[source], partial(self._pack, cells[to], box, name))
            case "define", to, scope:
                self.send(cells[to], file.definitions[scope])
            case "library", to, dotted:
                self.send(cells[to], self.one(Outside, dotted))
            case "import", to, level, dotted:
                for module in self.imported(file, level, dotted):
                    self.send(cells[to], module)
            case "from", to, level, dotted, name:
                for module in self.imported(file, level, dotted):
                    self.load(file, name, cells[to], module)
            case "free", to, name:
                if name in vars(builtins) and not any(self.globals(file.definitions[0], name)):
                    self.send(cells[to], self.one(Outside, f"builtins.{name}"))
                else:
                    self.load(file, name, cells[to], file.definitions[0])
            case "super", to, owner, receiver:
                self.watch(cells[owner], partial(self._super, cells[to], cells[receiver]))
            case "decorate", decorator, scope:
                definition = file.definitions[scope]
                self.send(decorated := Cell(), definition)
                call = Call(Site(definition.parent, None), Cell(), arguments=(decorated,))
                self._sites.append(call.site)
                self._decorated.append((definition, call))
                if decorator != NOTHING:
                    self._used.append(cells[decorator])
                self.watch(cells[decorator], partial(self.call, call))

    def _pack(self, to: Cell, box: Box, name: str, found: Object) -> None:
        """A tuple is followed only once it holds something of the project's."""
        self.send(self.field(box, name), found)
        if found is not UNKNOWN:
            self.send(to, box)

    def _super(self, to: Cell, receivers: Cell, after: Object) -> None:
        def skip(receiver: Object) -> None:
            if isinstance(after, Class) and isinstance(receiver, Instance | Class):
                self.send(to, self.one(Super, after, receiver))

        self.watch(receivers, skip)

    def _export(self) -> None:
        for path, is_public in self.layout.exporting.items():
            for found in self._public(self.module(path)) if is_public else ():
                self.watch(found, self.escape)

    def _expose_to_libraries(self) -> None:
        for one in self.definitions:
            if isinstance(one, Function) and isinstance(cls := one.parent, Class):
                name = one.scope.name
                is_special = name.startswith("__") and name.endswith("__")
                foreign = {base for member in cls.family for base in member.foreign}
                if name == "__getitem__":
                    self.expose(one)
                elif name != "__init__" and (
                    (is_special and name != "__call__")
                    or (foreign and name in library.HOOKS)
                    or not foreign <= library.PLAIN_BASES
                ):
                    self.escape(one)

    def _public(self, module: Definition) -> list[Cell]:
        return [one for one in self.globals(module, "[!_]*") if isinstance(one, Cell)]

    def _graph(self) -> dict[Definition, list[Function]]:
        graph: dict[Definition, list[Function]] = defaultdict(list)
        for site in self._sites:
            graph[site.caller] += [function for function, _, _ in site.targets if _counts(site, function)]
        return graph

    def _called(self) -> set[Definition]:
        return self.implicit.union(*self._graph().values())

    def _reached(self) -> set[Definition]:
        """Functions that only call each other are not."""
        graph = self._graph()
        reached = {one for one in self.definitions if not isinstance(one, Function)}
        reached |= self.exposed | self.implicit
        pending = list(reached)
        while pending:
            fresh = set(graph.get(pending.pop(), ())) - reached
            reached |= fresh
            pending += fresh
        return reached

    def _solution(self, running: set[Definition]) -> Solution:
        is_finished = self.budget > 0
        wrapped = {
            one for one, call in self._decorated if call.site.targets and one not in call.result.objects
        }
        solution = Solution({}, {}, {}, *(set() for _ in Solution._fields[3:]))
        known: set[Definition] = set()
        for site in self._sites:
            functions = dict.fromkeys(function for function, _, _ in site.targets if _counts(site, function))
            made = dict.fromkeys(one for cls in site.made for one in cls.lineage if _counts(site, one))
            if site.number is None:
                self.implicit.update(functions, made)
                continue
            key = (site.caller.file.name, site.caller.file.names.sites[site.number])
            known.update(functions, made)
            for function in functions:
                solution.callers.setdefault(_key(function), []).append(key)
            for cls in made:
                solution.constructions.setdefault(_key(cls), []).append(key)
            if site.targets:
                targets = [
                    (_key(function), _key(cls) if cls else None, is_direct and function not in wrapped)
                    for function, cls, is_direct in site.targets
                ]
                solution.callees[key] = targets, site.is_open or not is_finished
        if is_finished:
            unknown = self.exposed | self.implicit
            unknown |= {base for cls in unknown if isinstance(cls, Class) for base in cls.lineage}
            unknown -= self._place(solution, running)
            solution.closed.update(map(_key, known - unknown))
        return solution

    def _place(self, solution: Solution, running: set[Definition]) -> set[Definition]:
        """Note where each file and function stands. Gives those that are judged by their calls in view.

        What a program hands to a library, it is presumed to use as its own calls show.
        """
        reach, library_files = Reach(self.files.values(), self._sites), self.layout.exporting.keys()
        solution.halved.update(map(_key, halved := reach.halved()))
        solution.in_half.update(map(_key, reach.in_half(halved)))
        if any(self.files[path].flows.halvers for path in library_files):
            solution.supporting_half.update(map(str, library_files))
        solution.running.update(map(_key, running))
        solution.exported.update(
            _key(one) for one in running & self.exposed if one.file.path in library_files
        )
        files = [file for path, file in self.files.items() if running and path not in library_files]
        own = {one for file in files for one in file.definitions if isinstance(one, Function)}
        solution.idle.update(_key(one) for one in own - running if not one.file.is_test)
        called = {callee for one in running for callee in reach.callees(one) if callee is not one}
        return {one for one in called if one.scope.name not in library.TRAINING_HOOKS} - self.implicit


def _counts(site: Site, callee: Definition) -> bool:
    return callee.file.is_test or not site.caller.file.is_test


def _key(definition: Definition) -> Key:
    return definition.file.name, definition.file.names.scopes[definition.number]
