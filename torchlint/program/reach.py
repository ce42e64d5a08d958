"""Along a project's calls: which code its training runs, and which may run in half precision."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence

from torchlint.program.objects import Class, Definition, File, Function, Site

_DEMONSTRATIONS = frozenset({"examples", "example", "tutorials", "docs", "benchmarks", "demo", "demos"})
"""Their scripts show a few uses of a library, and not all."""


class Reach:
    def __init__(self, files: Iterable[File], sites: Sequence[Site]) -> None:
        self._files = [file for file in files if not file.is_test]
        self._sites: dict[Definition, list[Site]] = defaultdict(list)
        for site in sites:
            if not site.caller.file.is_test:
                # A class's body runs when its module does.
                self._sites[site.caller.parent if isinstance(site.caller, Class) else site.caller].append(
                    site
                )

    def program(self, handed_on: Iterable[Definition], depth: int) -> set[Definition]:
        """All that the project's scripts may run, if they train a model with code from another file.

        `depth` is that of the project's folder.
        """
        unseen: dict[Definition, list[Definition]] = defaultdict(list)
        for one in handed_on:
            # A library calls a method only on an instance that something makes.
            unseen[one.parent if _is_method(one) else one.file.definitions[0]].append(one)

        def onward(one: Definition) -> list[Definition]:
            made = (cls for site in self._sites[one] for cls in site.made)
            lineage = one.lineage if isinstance(one, Class) else [one.parent] * _is_method(one)
            return [*self.callees(one), *made, *lineage, *unseen[one]]

        scripts = (file for file in self._files if _DEMONSTRATIONS.isdisjoint(file.path.parts[depth:-1]))
        running = _closure((file.definitions[0] for file in scripts), onward)
        trains = any(file.definitions[at] in running for file in self._files for at in file.flows.trainers)
        spans_files = any(callee.file is not one.file for one in running for callee in self.callees(one))
        return running if trains and spans_files else set()

    def halved(self) -> set[Class]:
        """The classes that are built in float16 or cast to it, and their ancestors."""
        cast = [
            cls
            for sites in self._sites.values()
            for site in sites
            if site.number in site.caller.file.flows.halving
            for cls in (*site.made, *site.moved)
        ]
        return {ancestor for cls in cast for ancestor in cls.lineage}

    def in_half(self, halved: set[Class]) -> set[Definition]:
        """All that may be called from where half precision is mentioned, or is cast to."""
        starts = [file.definitions[at] for file in self._files for at in file.flows.halvers]
        owners = halved | {one.parent for one in starts if one.scope.name == "__init__"}
        methods = [one for file in self._files for one in file.definitions if one.parent in owners]
        return _closure([*starts, *methods], self.callees)

    def callees(self, caller: Definition) -> list[Definition]:
        return [function for site in self._sites[caller] for function, _, _ in site.targets]


def _is_method(one: Definition) -> bool:
    return isinstance(one, Function) and isinstance(one.parent, Class)


def _closure(
    starts: Iterable[Definition], onward: Callable[[Definition], Iterable[Definition]]
) -> set[Definition]:
    reached = set(starts)
    pending = list(reached)
    for one in pending:
        pending += (fresh := set(onward(one)) - reached)
        reached |= fresh
    return reached
