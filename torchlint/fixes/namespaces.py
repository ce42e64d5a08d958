"""The names by which a place in a file reaches torch, as far as its text shows."""

from collections.abc import Iterator

from torchlint.ir.terms import Body, Term, path_of
from torchlint.solve.graph.nodes import Site


def resolved(site: Site) -> str | None:
    """The dotted name of the imported or built-in thing that a reference stands for, whatever runs first."""
    term = site.term
    if term.kind == "attribute":
        owner = resolved(site.at(term.operands[0]))
        return owner and f"{owner}.{term.detail}"
    name = path_of(term)
    if not name or "." in name or site.frame.module.declares_shared(name):
        return None
    for body in scopes(site.frame.body):
        if name in body.bindings:
            return _imported(body.bindings[name])
    if name == "torch":
        return name  # Handed on by a star import, or by a cell that is gone.
    return f"builtins.{name}" if site().detail == f"builtins.{name}" else None


def _imported(bindings: list[Term]) -> str | None:
    values = {value.detail if value.kind == "import" else None for value in (b.operands[0] for b in bindings)}
    match list(values):
        case [(0, str(dotted))]:
            return dotted
    return None


def spelling(site: Site, dotted: str, used: list[Term]) -> str | None:
    """The shortest way to write `dotted` with the imports that are sure to have run."""
    known = {name: binding.operands[0].detail[1] for name, binding in _imports(site)}
    for term in used:
        while term.kind == "attribute":
            term = term.operands[0]
        if imported := resolved(site.at(term)):
            known[term.detail] = imported
    ways = [
        name + dotted.removeprefix(imported)
        for name, imported in known.items()
        if dotted == imported or dotted.startswith(f"{imported}.")
    ]
    return min(ways, key=lambda way: (way.count("."), way), default=None)


def is_builtin(site: Site, name: str) -> bool:
    return not any(name in body.bindings or body.star_imports for body in scopes(site.frame.body))


def place_for_import(site: Site) -> Term | None:
    """An import of a part of torch that has run by then. Beside it `import torch` asks for nothing new."""
    if any("torch" in body.bindings for body in scopes(site.frame.body)):
        return None
    imports = (binding for _, binding in _imports(site) if binding.statement and binding.statement.line)
    return next((one for one in imports if one.operands[0].detail[1].startswith("torch.")), None)


def scopes(body: Body) -> Iterator[Body]:
    """Those whose names a body sees, innermost first."""
    yield body
    while body.definition:
        body = body.definition.enclosing
        if not (body.definition and body.definition.is_class):
            yield body


def _imports(site: Site) -> Iterator[tuple[str, Term]]:
    """Those that stand above a place, under no condition, and whose name means nothing else."""
    assert site.term.syntax
    offset = site.frame.body.fragment.extent(site.term.syntax).start
    shadowed: set[str] = set()
    for body in scopes(site.frame.body):
        for name, (first, *others) in body.bindings.items():
            is_sure = (
                name not in shadowed
                and _imported([first, *others])
                and first.statement
                and first.statement.block is body.statements
                and body.fragment.extent(first.statement.syntax).end <= offset
                and not site.frame.module.declares_shared(name)
            )
            if is_sure:
                yield name, first
        shadowed.update(body.bindings)
