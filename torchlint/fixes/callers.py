"""The calls in a file that may lead to a function, found by its name. Too many do no harm."""

from collections.abc import Iterator

from torchlint.ir.definitions import Definition
from torchlint.ir.terms import Term
from torchlint.solve.graph.frames import Frame
from torchlint.solve.graph.nodes import Site, alternatives

CALLED_THROUGH_INSTANCE = ("forward", "__call__")


def named(frame: Frame, names: set[str]) -> Iterator[Site]:
    """Each reference in the file that ends in one of `names`."""
    pending = [frame.graph.module_frame(frame.module)]
    for one in pending:
        yield from (Site(one, term) for term in one.body.terms if term.name in names)
        pending += [
            frame.graph.root(child) for child in one.body.children if any(map(child.may_mention, names))
        ]


def call_sites(frame: Frame) -> Iterator[Site]:
    if (definition := frame.body.definition) is None:
        return
    for reference in named(frame, _names(definition)):
        for user in reference.term.users:
            if user.kind == "call" and user.operands[0] is reference.term:
                site = reference.at(user)
                is_constructor = all(one.op == "class" for one in alternatives(reference()))
                yield from (site.at(u) for u in user.users if _calls(u, user)) if is_constructor else [site]


def _calls(call: Term, callee: Term) -> bool:
    return call.kind == "call" and call.operands[0] is callee


def _names(definition: Definition) -> set[str]:
    aliases = definition.module.aliases
    if definition.is_lambda:
        made = (term for term in definition.enclosing.terms if term.detail is definition)
        return {user.detail.rpartition(".")[2] for term in made for user in term.users if user.kind == "bind"}
    names = {definition.name}
    if definition.owner and definition.name in CALLED_THROUGH_INSTANCE:
        names |= {definition.owner.name, "self"}
    return names.union(*(aliases.get(name, ()) for name in names))


def ancestry(site: Site) -> Iterator[Site]:
    """A place, then the calls that may lead to it, nearest first."""
    sites, seen = [site], set()
    for one in sites:
        yield one
        if one.frame.body not in seen:
            seen.add(one.frame.body)
            sites += call_sites(one.frame)
