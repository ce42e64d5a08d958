"""The digest of what a read gave. While that stands, so does any answer that made the read."""

from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path

from torchlint.program import reads
from torchlint.program.indexed import Indexed
from torchlint.program.layout import Layout
from torchlint.program.parts import FRAME
from torchlint.program.snapshots import digest
from torchlint.program.solving import Key, Solution


def of_files(solution: Solution, layout: Layout) -> dict[str, str]:
    """Of all that the other files decide about each. They are kept with the solution."""
    facts: dict[str, list[object]] = defaultdict(list)
    graph: list[Mapping[Key, object]] = [solution.callees, solution.callers, solution.constructions]
    for kind, links in enumerate(graph):
        for key in sorted(links):
            facts[key[0]].append((kind, key[1], links[key]))
    for kind, scopes in enumerate(_standings(solution)):
        for path, name in sorted(scopes):
            facts[path].append((kind, name))
    return {
        str(path): digest(ascii((facts[str(path)], _surroundings(path, solution, layout))))
        for path in layout.files
    }


def of_aspect(aspect: str, file: Indexed, solution: Solution, layout: Layout) -> str:
    kind, subject = aspect[0], aspect[1:]
    if kind in (reads.TEXT, reads.LAYOUT):
        return file.digest if kind == reads.TEXT else file.index.parts.layout
    if kind == reads.WORD:
        return str(subject in file.text)
    if kind == reads.NAME:
        return str(subject in file.outline(0).names)
    if subject not in file.members:
        return ""
    scopes, sites = ([(file.name, name) for name in names] for names in file.members[subject])
    facts: object
    if kind == reads.STANDING:
        facts = [[scope in chosen for chosen in _standings(solution)] for scope in scopes]
    elif kind == reads.CALLERS:
        facts = [(solution.callers.get(scope), solution.constructions.get(scope)) for scope in scopes]
    else:
        around = subject == FRAME and _surroundings(file.path, solution, layout)
        facts = file.index.parts.digests[subject], around, list(map(solution.callees.get, sites))
    return digest(ascii(facts))


def _standings(solution: Solution) -> tuple[set[Key], ...]:
    return (
        solution.closed,
        solution.idle,
        solution.running,
        solution.exported,
        solution.halved,
        solution.in_half,
    )


def _surroundings(path: Path, solution: Solution, layout: Layout) -> object:
    # The analysis reads some syntax that is too new for the index, and may ask for any module.
    imports = layout.imports(path) if layout.files[path].words is None else list(layout.files)
    return imports, sorted(layout.submodules(path).items()), str(path) in solution.supporting_half
