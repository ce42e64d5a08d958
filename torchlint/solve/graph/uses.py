"""Walking forward, from a value to the operations that consume it."""

from collections.abc import Iterator

from torchlint.ir import terms as ir
from torchlint.ir.modules import Body
from torchlint.ir.terms import Term
from torchlint.solve.graph.graphs import graph_of
from torchlint.solve.graph.nodes import Node, Site
from torchlint.solve.graph.slices import CopiedUnit, Copy

CARRIERS = (
    *(ir.Bind, ir.Read, ir.Join, ir.Await, ir.Loop),
    *(ir.Tuple, ir.Collection, ir.Append, ir.Unpack, ir.Element, ir.Dict),
)
_WRAPPERS = frozenset({"given", "join", "loop", "tuple", "collection", "append", "element", "dict"})
_LOOKS = frozenset({"shape", "dtype", "device", "ndim"})


def consumers(node: Node) -> Iterator[Node | None]:
    """None stands for a use that is not followed, such as a return to a caller."""
    unit = node.site.unit
    if not isinstance(unit, CopiedUnit):
        return _from_site(node, node.site)
    return _from_entry(node, unit.copy, unit.copy.entries.get(node))


def _from_site(node: Node, start: Site) -> Iterator[Node | None]:
    pending, seen = [start], {start}
    while pending:
        site = pending.pop()
        for onward in _onward(site):
            if onward is None or isinstance(onward.term, ir.Return):
                yield None
            elif onward not in seen:
                seen.add(onward)
                if (
                    isinstance(onward.term, CARRIERS)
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
        for application in graph_of(call).calls.get(call.term, ())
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
            if isinstance(onward.term, CARRIERS):
                reached += [onward] * (onward not in reached)
            elif onward.term not in terms and not (
                isinstance(onward.term, ir.Return) or _only_looks(onward.term)
            ):
                return False
    return True


def _only_looks(term: Term) -> bool:
    if isinstance(term, ir.Operator):
        return term.operation in ("is", "is_not")
    return isinstance(term, ir.Attribute) and term.attribute in _LOOKS


def _onward(site: Site) -> Iterator[Site | None]:
    if isinstance(site.term, ir.Bind) and _outlives(site.term, site.unit.body):
        yield None
    for user in site.term.users:
        if isinstance(user, ir.Escape):
            yield None
        elif isinstance(user, ir.Attribute) and (calls := calls_of(user)):
            yield from map(site.at, calls)
        elif not isinstance(user, ir.Delete):
            yield site.at(user)


def calls_of(callee: Term) -> list[ir.Call]:
    return [user for user in callee.users if isinstance(user, ir.Call) and user.callee is callee]


def _outlives(binding: ir.Bind, body: Body) -> bool:
    """Whether a binding is seen from outside its body: by other functions, or through an argument."""
    name = binding.path
    if body.definition is None or body.definition.is_class or name in body.shared:
        return body.final.get(name) is binding
    mutates_argument = binding.span is None and not isinstance(binding.value, ir.Argument)
    if mutates_argument and isinstance(body.bindings.get(name, [binding])[0].value, ir.Argument | ir.Store):
        return not binding.users
    return any(child.captured.get(name) is binding for child in body.children)
