"""What else may hold a tensor, and what is done through it. Followed through the project, in any order."""

from collections.abc import Iterable, Iterator
from enum import Enum, auto
from itertools import islice
from typing import NamedTuple

from torchlint import ops
from torchlint.fixes import callers, reading
from torchlint.fixes.editing import require
from torchlint.fixes.namespaces import resolved
from torchlint.ir import terms as ir
from torchlint.ir.scope import is_in_place
from torchlint.ir.terms import Term, path_of
from torchlint.solve.graph import calls
from torchlint.solve.graph.nodes import Arguments, Node, Site, alternatives, force
from torchlint.solve.graph.uses import CARRIERS, calls_of

_MOST_FOLLOWED = 1000
_CARRIERS = (*CARRIERS, ir.Opaque, ir.Delete)
_ALIASING_OPERATORS = frozenset({"and", "or", "clone"})
_VIEWING_ATTRIBUTES = frozenset({"T", "mT", "H", "mH", "data", "real", "imag"})
_COPIES = frozenset({"clone", "gather", "index_select", "masked_select", "cat", "stack", "repeat", "item"})
_WATCHERS = frozenset({"retain_grad", "register_hook", "grad", "backward"})
_LIBRARIES = ("torch.", "numpy.", "math.", "builtins.", "einops.", "typing.")
_CONTAINERS = frozenset(f"builtins.{name}" for name in ("list", "tuple", "zip", "enumerate", "dict", "next"))


class Fate(Enum):
    WRITTEN = auto()
    WATCHED = auto()
    """Its own gradient is asked for."""
    HANDED_ON = auto()
    """To code that is not in view."""
    KEPT = auto()
    """In an attribute, a global or a closure."""
    RETURNED = auto()


class Use(NamedTuple):
    fate: Fate
    site: Site


def uses(starts: Iterable[Site]) -> list[Use]:
    """Of the tensors that `starts` give, and of every view of them. Too many to follow withhold the fix."""
    found: list[Use] = []
    pending = list(dict.fromkeys(starts))
    seen = set(pending)
    for site in pending:
        for event in _onward(site):
            if isinstance(event, Use):
                found.append(event)
            elif event not in seen:
                require(len(seen) < _MOST_FOLLOWED)
                seen.add(event)
                pending.append(event)
    return found


def _onward(site: Site) -> Iterator[Site | Use]:
    if isinstance(site.term, ir.Bind):
        yield from _readers(site, site.term.path)
    for user in site.term.users:
        there, is_first = site.at(user), user.operands[0] is site.term
        match user:
            case ir.Store() | ir.Operator(is_augmented=True) if is_first:
                yield from _written(there)
            case ir.Store(container, _, value):
                # A tensor copies what is written into it, and a list or a dict keeps it.
                if value is site.term and not reading.is_tensor(site.at(container)):
                    yield Use(Fate.KEPT, there)
                    yield from _holders(site.at(container))
            case ir.Operator(operation) if operation in _ALIASING_OPERATORS:
                yield there
            case ir.Attribute(_, name):
                for call in map(site.at, calls_of(user)):
                    yield from _as_receiver(call, name)
                if name in _VIEWING_ATTRIBUTES:
                    yield there
                elif name == "grad":
                    yield Use(Fate.WATCHED, there)
            case ir.Call() if not is_first:
                yield from _as_argument(there, user, site)
            case ir.Escape():
                yield Use(Fate.KEPT, there)
            case ir.Return():
                yield Use(Fate.RETURNED, there)
                for call in callers.call_sites(site.graph):
                    # In a sequence, the next layer gets the result.
                    is_written = any(map(_is_in_place_layer, _layers(call.operands[0]())))
                    yield from _written(call) if is_written else [call]
            case _ if isinstance(user, _CARRIERS) or (isinstance(user, ir.Index) and is_first):
                yield there


def _written(site: Site) -> Iterator[Site | Use]:
    yield Use(Fate.WRITTEN, site)
    yield site


def _holders(container: Site) -> Iterator[Site]:
    """The later reads of a container that has been given a member."""
    path, after = path_of(container.term), container.term.order
    terms = container.unit.body.terms[after + 1 :]
    return (container.at(term) for term in terms if path and path_of(term) == path and _is_read(term))


def _is_read(term: Term) -> bool:
    return not any(isinstance(user, ir.Store) and user.container is term for user in term.users)


def _readers(binding: Site, name: str) -> Iterator[Site | Use]:
    """Those that no edge leads to: in handlers, in a loop's next turn, and in other functions."""
    body = binding.unit.body
    is_global = body.definition is None or body.definition.is_class or name in body.shared
    if "." in name or is_global:
        last = name.rpartition(".")[2]
        others = [one for one in callers.named(binding.graph, last) if not isinstance(one.term, ir.Read)]
        yield from (one for one in others if isinstance(one.term, ir.Free) or "." in name)
        return
    yield from (binding.at(term) for term in body.terms if isinstance(term, ir.Free) and term.path == name)
    pending = [binding.graph]
    for graph in pending:
        for inner in map(graph.workspace.alone, callers.children_that_mention(graph, name)):
            pending.append(inner)
            for term in inner.body.terms:
                if isinstance(term, ir.Free) and term.path == name:
                    yield from (Use(Fate.KEPT, binding), Site(inner, term))


def _as_receiver(call: Site, name: str) -> Iterator[Site | Use]:
    if is_in_place(name):
        yield from _written(call)
    elif name in ("retain_grad", "register_hook"):
        yield Use(Fate.WATCHED, call)
    elif _may_be_view(ops.lookup(reading.METHODS, name), name):
        yield call


def _as_argument(call: Site, term: ir.Call, argument: Site) -> Iterator[Site | Use]:
    callee, position = call.at(term.callee), term.arguments.index(argument.term)
    dotted, name = resolved(callee) or "", callee.term.name
    is_first = position == 0 and (dotted or not isinstance(callee.term, ir.Attribute) or _is_layer(callee()))
    if applied := calls.applications(call):
        receivers = [
            Site(call.graph.workspace.alone(one.definition), bindings[0])
            for one in applied
            for name, source in one.arguments.items()
            if source == argument and (bindings := one.definition.body.bindings.get(name))
        ]
        yield from receivers
        if not receivers:
            yield Use(Fate.HANDED_ON, call)
        yield from _written(call) if _writes_first(call, term) else ()
    elif name in _WATCHERS and (position or term.keywords[position] == "inputs"):
        yield Use(Fate.WATCHED, call)
    elif term.keywords[position] == "out" or (is_first and _writes_first(call, term)):
        yield from _written(call)
    elif _is_layer(callee()) or dotted.startswith(_LIBRARIES):
        spec = ops.OPERATIONS.get(call().op)
        is_unknown = dotted.startswith("torch.") and (spec is None or name == "einsum")
        if dotted in _CONTAINERS or is_unknown or (is_first and _may_be_view(spec, call().spelled)):
            yield call
    elif name in ("append", "extend"):
        yield Use(Fate.KEPT, call)
    elif not (reading.call_at(call) or (is_in_place(name) and isinstance(callee.term, ir.Attribute))):
        yield Use(Fate.HANDED_ON, call)


def _is_layer(callee: Node) -> bool:
    return all(one.op in ("layer", "sequential") for one in alternatives(callee))


def _writes_first(call: Site, term: ir.Call) -> bool:
    if is_in_place(term.callee.name) or any(map(_is_in_place_layer, _first_layers(call.at(term.callee)()))):
        return True
    known = reading.call_at(call)
    return "inplace" in known.arguments and known.writes if known else "inplace" in term.keywords


def _layers(callee: Node) -> list[Node]:
    choices = alternatives(callee)
    return [layer for one in choices for layer in (one.operands if one.op == "sequential" else [one])]


def _first_layers(callee: Node) -> Iterator[Node]:
    """Those that may get the very tensor, as one after a dropout does."""
    for one in alternatives(callee):
        for layer in _layers(one):
            yield layer
            if not _passes_through(layer):
                break


def _is_in_place_layer(layer: Node) -> bool:
    if layer.op != "layer":
        return False
    name, settings = layer.detail, Arguments.of(layer)
    flag = (settings.named or {}).get("inplace")
    takes_flag = any(word in name for word in ("LU", "Dropout", "Hard", "Mish", "Threshold"))
    by_position = takes_flag and any(force(one).detail is True for one in settings.positional)
    return by_position or (flag is not None and force(flag).detail is not False)


def _passes_through(layer: Node) -> bool:
    return layer.op == "layer" and _may_be_view(ops.lookup("torch.nn", layer.detail), layer.detail)


def _may_be_view(spec: ops.OpSpec | None, spelled: str | None) -> bool:
    if spec is None or spelled in _COPIES:
        return False
    return spec.role in (ops.Role.KEEPS, ops.Role.SELECTS) or spec.name.endswith("dropout")


def origins(site: Site) -> list[Site]:
    """What a value may be a view of, within its function: where each is made or comes in."""
    pending, found = [site.term], []
    for term in pending:
        earlier = _viewed(site.at(term))
        pending += [other for other in earlier if other not in pending]
        if not earlier:
            found.append(site.at(term))
    return found


def _viewed(site: Site) -> list[Term]:
    match term := site.term:
        case ir.Store(viewed) | ir.Index(viewed) | ir.Operator(_, (viewed, *_), is_augmented=True):
            return [viewed]
        case ir.Attribute(owner, name) if name in _VIEWING_ATTRIBUTES:
            return [owner]
        case _ if isinstance(term, _CARRIERS):
            return list(term.operands)
    call = reading.call_at(site) if isinstance(term, ir.Call) else None
    return [call.input] if call and (call.writes or _may_be_view(call.spec, call.callee.name)) else []


def is_fresh(origin: Site) -> bool:
    """Whether it is made here, so that nothing else holds it."""
    if isinstance(origin.term, ir.Operator):
        return origin.term.operation not in _ALIASING_OPERATORS
    if isinstance(origin.term, ir.Call):
        return reading.call_at(origin) is not None
    return isinstance(origin.term, ir.Constant)


def holders(origin: Site) -> Iterator[Site]:
    """An origin, and what may hold the same tensor outside its function."""
    yield origin
    term = origin.term
    for argument in _given_back(origin):
        yield from (holder for one in origins(argument) for holder in holders(one))
    if isinstance(term, ir.Free | ir.Attribute):
        yield from callers.named(origin.graph, str(term.name))
    elif isinstance(term, ir.Argument):
        for call in callers.call_sites(origin.graph):
            passed = [
                one.arguments.get(term.parameter.name) for one in calls.applications(call)
            ] or call.operands[1:]
            yield from (one for source in passed if isinstance(source, Site) for one in origins(source))


def _given_back(origin: Site) -> Iterator[Site]:
    """The arguments that a function of the project may return, or that an object made here may hold."""
    term = origin.term
    if isinstance(term, ir.Attribute):
        for owner in origins(origin.at(term.operands[0])):
            yield from _given_back(owner)
    elif isinstance(term, ir.Call):
        results = [(ops.OPERATIONS.get(one.op), one) for one in alternatives(origin())]
        is_new = all(
            spec and not _may_be_view(spec, one.spelled) and one.site.unit is not origin.unit
            for spec, one in results
        )
        if not is_new and (calls.applications(origin) or any(one.op == "instance" for _, one in results)):
            yield from map(origin.at, term.arguments)
            yield from _given_back(origin.at(term.callee))


def may_follow(later: Site, earlier: Site, origin: Site) -> bool:
    """Whether `later` may run after `earlier`, on the tensor that `origin` gave."""
    if later.unit.body is earlier.unit.body:
        pairs = [(later.term, earlier.term)]
    else:
        before = list(callers.ancestry(earlier))
        pairs = [
            (one.term, other.term)
            for one in callers.ancestry(later)
            for other in before
            if one.unit.body is other.unit.body
        ]
    return any(one.order > other.order or _share_a_loop(one, other, origin.term) for one, other in pairs)


def _share_a_loop(one: Term, other: Term, origin: Term) -> bool:
    """A tensor that is made in the loop is a new one at each turn."""
    loops = [term.statement and term.statement.loop for term in (one, other)]
    made_in = isinstance(origin, ir.Call | ir.Operator) and origin.statement and origin.statement.loop
    return all(loops) and made_in != loops[1]


def _is_written_by_the_next_call(use: Use, moment: Site, origin: Site) -> bool:
    """A function that writes to what it did not make may get the same tensor again."""
    if use.fate is not Fate.WRITTEN or use.site.unit.body is not moment.unit.body or is_fresh(origin):
        return False
    sites = [site.term for site in islice(callers.call_sites(moment.graph), 2)]
    return not isinstance(origin.term, ir.Call) and (
        len(sites) > 1 or any(site.statement and site.statement.loop for site in sites)
    )


def is_written_after(value: Site, moment: Site) -> Fate | None:
    """The worst that can befall a tensor once `moment` has saved it for the backward pass."""
    fates = {
        use.fate
        for origin in origins(value)
        for use in uses(holders(origin))
        if use.fate is Fate.WRITTEN or (use.fate is Fate.HANDED_ON and use.site.unit.body is moment.unit.body)
        if may_follow(use.site, moment, origin) or _is_written_by_the_next_call(use, moment, origin)
    }
    return next((fate for fate in (Fate.WRITTEN, Fate.HANDED_ON) if fate in fates), None)
