"""Walking forward, from a value to the operations that consume it."""

from collections.abc import Iterator

from torchlint.ir.terms import Term
from torchlint.solve.graph.nodes import Node, Site

_CARRIERS = frozenset(
    {"bind", "read", "join", "loop", "tuple", "collection", "append", "unpack", "element", "dict"}
)


def consumers(node: Node) -> Iterator[Node | None]:
    """None stands for a use that the graph does not follow, such as a return to an unseen caller."""
    pending, seen = [node.site], {node.site}
    while pending:
        site = pending.pop()
        for onward in _onward(site):
            if onward is None:
                yield None
            elif onward not in seen:
                seen.add(onward)
                if (
                    onward.term.kind in _CARRIERS
                    or onward.term.kind == "parameter"
                    or onward == site.frame.caller
                    or (consumer := onward()) is node
                    or _is_member(node, consumer)
                ):
                    pending.append(onward)
                elif consumer.site != onward:
                    yield from _enter(site, onward, pending)
                else:
                    yield consumer.operands[0] if consumer.op == "tuple" and consumer.detail else consumer


def _is_member(node: Node, consumer: Node) -> bool:
    return consumer.op == "tuple" and consumer.site == node.site


def _enter(argument: Site, call: Site, pending: list[Site]) -> Iterator[None]:
    parameters = [
        Site(frame, frame.body.bindings[name][0])
        for frame in call.frame.entered.get(call.term, ())
        for name, source in frame.arguments.items()
        if source == argument
    ]
    pending += parameters
    if not parameters:
        yield None


def _onward(site: Site) -> Iterator[Site | None]:
    frame, term = site
    if term.kind == "bind" and _outlives(site):
        yield None
    for user in term.users:
        if user.kind == "escape":
            yield None
        elif user.kind == "return":
            yield frame.caller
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
