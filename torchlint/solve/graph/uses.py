"""Walking forward, from a value to the operations that consume it."""

from collections.abc import Iterator

from torchlint.ir.terms import Term
from torchlint.solve.graph.nodes import Node, Site
from torchlint.solve.graph.slices import CopiedUnit, Copy

_CARRIERS = frozenset(
    {"bind", "read", "join", "loop", "tuple", "collection", "append", "unpack", "element", "dict"}
)
_WRAPPERS = _CARRIERS | {"given"}
_LOOKS = frozenset({"shape", "dtype", "device", "ndim", "is", "is_not", "del"})


def consumers(node: Node) -> Iterator[Node | None]:
    """None stands for a use that is not followed, such as a return to a caller."""
    unit = node.site.frame
    if not isinstance(unit, CopiedUnit):
        return _from_site(node, node.site)
    return _from_entry(node, unit.copy, unit.copy.entries.get(node))


def _from_site(node: Node, start: Site) -> Iterator[Node | None]:
    pending, seen = [start], {start}
    while pending:
        site = pending.pop()
        for onward in _onward(site):
            if onward is None:
                yield None
            elif onward.term.kind == "return":
                use = onward.graph.after_return
                yield onward.node(use, node) if use else None
            elif onward not in seen:
                seen.add(onward)
                if (
                    onward.term.kind in _CARRIERS
                    or (consumer := onward()) is node
                    or _is_member(node, consumer)
                ):
                    pending.append(onward)
                elif consumer.site != onward:
                    yield from _into_call(node, site, onward)
                else:
                    yield consumer.operands[0] if consumer.op == "tuple" and consumer.detail else consumer


def _is_member(node: Node, consumer: Node) -> bool:
    return consumer.op == "tuple" and consumer.site == node.site


def _into_call(node: Node, argument: Site, call: Site) -> Iterator[Node | None]:
    uses = [
        (copy, at)
        for application in call.graph.calls.get(call.term, ())
        if (copy := application.copy)
        for at, entry in enumerate(copy.slice.entries)
        if entry.op == "parameter" and copy.arguments[str(entry.detail)] == argument
    ]
    for copy, at in uses:
        yield from _from_entry(node, copy, at)
    if not uses:
        yield None


def _from_entry(node: Node, copy: Copy, start: int | None) -> Iterator[Node | None]:
    """Within a summary, and then on from the call that it was applied at."""
    if start is None or copy.call is None:
        yield None
        return
    entries, reached = copy.slice.entries, [start]
    for at in reached:
        if entries[at].escapes:
            yield None
        if any(at == root for _, root in copy.slice.roots):
            yield from _from_site(node, copy.call)
        for user in copy.slice.users[at]:
            if entries[user].op not in _WRAPPERS:
                yield copy.node(user)
            elif user not in reached:
                reached.append(user)


def reaches_only(start: Site, terms: set[Term]) -> bool:
    """Whether nothing but `terms` and a return takes a value. No node is made to find out."""
    reached = [start]
    for site in reached:
        for onward in _onward(site):
            if onward is None:
                return False
            if onward.term.kind in _CARRIERS:
                reached += [onward] * (onward not in reached)
            elif onward.term not in terms and onward.term.kind != "return" and not _only_looks(onward.term):
                return False
    return True


def _only_looks(term: Term) -> bool:
    return term.kind in ("attribute", "operator") and term.detail in _LOOKS


def _onward(site: Site) -> Iterator[Site | None]:
    term = site.term
    if term.kind == "bind" and _outlives(site):
        yield None
    for user in term.users:
        if user.kind == "escape":
            yield None
        elif user.kind == "attribute" and (calls := _calls_of(user)):
            yield from map(site.at, calls)
        elif user.detail != "del":
            yield site.at(user)


def _calls_of(attribute: Term) -> list[Term]:
    return [user for user in attribute.users if user.kind == "call" and user.operands[0] is attribute]


def _outlives(site: Site) -> bool:
    """Whether a binding is seen from outside its body: by other functions, or through an argument."""
    body, name = site.frame.body, site.term.detail
    if name is None:
        return False
    if body.definition is None or body.definition.is_class or name in body.shared:
        return body.final.get(name) is site.term
    mutates_argument = site.term.span is None and site.term.operands[0].kind != "parameter"
    if mutates_argument and body.bindings.get(name, [site.term])[0].operands[0].kind in (
        "parameter",
        "store",
    ):
        return not site.term.users
    return any(child.captured.get(name) is site.term for child in body.children)
