"""What else may hold a tensor, and what is done through it. Followed through the project, in any order."""

from collections.abc import Iterable, Iterator
from enum import Enum, auto
from typing import NamedTuple

from torchlint import ops
from torchlint.fixes import callers, reading
from torchlint.fixes.namespaces import resolved
from torchlint.ir.scope import is_in_place
from torchlint.ir.terms import Operator, Term, path_of
from torchlint.solve.graph import calls
from torchlint.solve.graph.nodes import Arguments, Node, Site, alternatives, force

_CARRIERS = frozenset(
    {"read", "join", "loop", "tuple", "collection", "append", "unpack", "element", "dict", "opaque"}
)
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
    """Of the tensors that `starts` give, and of every view of them."""
    found: list[Use] = []
    pending = list(dict.fromkeys(starts))
    seen = set(pending)
    for site in pending:
        for event in _onward(site):
            if isinstance(event, Use):
                found.append(event)
            elif event not in seen:
                seen.add(event)
                pending.append(event)
    return found


def _onward(site: Site) -> Iterator[Site | Use]:
    if site.term.kind == "bind" and site.term.detail:
        yield from _readers(site)
    for user in site.term.users:
        there, is_first = site.at(user), user.operands[0] is site.term
        if user.kind in _CARRIERS or user.kind == "bind" or (user.kind == "index" and is_first):
            yield there
        elif user.kind == "store":
            yield from _written(there) if is_first else _stored(there, site.term)
        elif user.kind == "operator":
            if _is_augmented(user) and is_first:
                yield from _written(there)
            elif user.detail in ("and", "or", "clone"):
                yield there
        elif user.kind == "attribute":
            for use in user.users:
                if use.kind == "call" and use.operands[0] is user:
                    yield from _as_receiver(site.at(use))
            if user.detail in _VIEWING_ATTRIBUTES:
                yield there
            elif user.detail == "grad":
                yield Use(Fate.WATCHED, there)
        elif user.kind == "call" and not is_first:
            yield from _as_argument(there, site)
        elif user.kind == "escape":
            yield Use(Fate.KEPT, there)
        elif user.kind == "return":
            yield Use(Fate.RETURNED, there)
            for call in callers.call_sites(site.graph):
                # In a sequence, the next layer gets the result.
                is_written = any(map(_is_in_place_layer, _layers(call.at(call.term.operands[0])())))
                yield from _written(call) if is_written else [call]


def _written(site: Site) -> Iterator[Site | Use]:
    yield Use(Fate.WRITTEN, site)
    yield site


def _stored(store: Site, value: Term) -> Iterator[Site | Use]:
    """A tensor copies what is written into it, and a list or a dict keeps it."""
    container = store.at(store.term.operands[0])
    if store.term.operands[2] is value and not reading.is_tensor(container):
        yield Use(Fate.KEPT, store)
        yield from _holders(container)


def _holders(container: Site) -> Iterator[Site]:
    """The later reads of a container that has been given a member."""
    path, after = path_of(container.term), container.term.order
    terms = container.frame.body.terms[after + 1 :]
    return (container.at(term) for term in terms if path and path_of(term) == path and _is_read(term))


def _is_augmented(term: Term) -> bool:
    return isinstance(term, Operator) and term.is_augmented


def _is_read(term: Term) -> bool:
    return not any(user.kind == "store" and user.operands[0] is term for user in term.users)


def _readers(binding: Site) -> Iterator[Site | Use]:
    """Those that no edge leads to: in handlers, in a loop's next turn, and in other functions."""
    body, name = binding.frame.body, binding.term.detail
    is_global = body.definition is None or body.definition.is_class or name in body.shared
    if "." in name or is_global:
        last = name.rpartition(".")[2]
        others = [one for one in callers.named(binding.graph, last) if one.term.kind != "read"]
        yield from (one for one in others if one.term.kind == "free" or "." in name)
        return
    yield from (binding.at(term) for term in body.terms if term.kind == "free" and term.detail == name)
    pending = [binding.graph]
    for graph in pending:
        for inner in map(graph.workspace.alone, callers.children_that_mention(graph, name)):
            pending.append(inner)
            for term in inner.body.terms:
                if term.kind == "free" and term.detail == name:
                    yield from (Use(Fate.KEPT, binding), Site(inner, term))


def _as_receiver(call: Site) -> Iterator[Site | Use]:
    name = call.term.operands[0].detail
    if is_in_place(name):
        yield from _written(call)
    elif name in ("retain_grad", "register_hook"):
        yield Use(Fate.WATCHED, call)
    elif _may_be_view(ops.lookup(reading.METHODS, name), name):
        yield call


def _as_argument(call: Site, argument: Site) -> Iterator[Site | Use]:
    term, callee = call.term, call.at(call.term.operands[0])
    position = term.operands.index(argument.term, 1) - 1
    dotted, name = resolved(callee) or "", callee.term.name
    is_first = position == 0 and (dotted or callee.term.kind != "attribute" or _is_layer(callee()))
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
        yield from _written(call) if _writes_first(call) else ()
    elif name in _WATCHERS and (position or term.detail[position] == "inputs"):
        yield Use(Fate.WATCHED, call)
    elif term.detail[position] == "out" or (is_first and _writes_first(call)):
        yield from _written(call)
    elif _is_layer(callee()) or dotted.startswith(_LIBRARIES):
        spec = ops.OPERATIONS.get(call().op)
        is_unknown = dotted.startswith("torch.") and (spec is None or name == "einsum")
        if dotted in _CONTAINERS or is_unknown or (is_first and _may_be_view(spec, call().spelled)):
            yield call
    elif name in ("append", "extend"):
        yield Use(Fate.KEPT, call)
    elif not (reading.call_at(call) or (is_in_place(name) and callee.term.kind == "attribute")):
        yield Use(Fate.HANDED_ON, call)


def _is_layer(callee: Node) -> bool:
    return all(one.op in ("layer", "sequential") for one in alternatives(callee))


def _writes_first(call: Site) -> bool:
    callee = call.term.operands[0]
    if is_in_place(callee.name) or any(map(_is_in_place_layer, _first_layers(call.at(callee)()))):
        return True
    known = reading.call_at(call)
    return "inplace" in known.arguments and known.writes if known else "inplace" in call.term.detail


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
    is_activation = any(word in name for word in ("LU", "Dropout", "Hard", "Mish", "Threshold"))
    by_position = is_activation and any(force(one).detail is True for one in settings.positional)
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
    term = site.term
    if term.kind in _CARRIERS or term.kind == "bind":
        return list(term.operands)
    is_written = term.kind == "store" or _is_augmented(term)
    if (
        is_written
        or term.kind == "index"
        or (term.kind == "attribute" and term.detail in _VIEWING_ATTRIBUTES)
    ):
        return [term.operands[0]]
    call = reading.call_at(site) if term.kind == "call" else None
    return [call.input] if call and (call.writes or _may_be_view(call.spec, call.callee.name)) else []


def is_fresh(origin: Site) -> bool:
    """Whether it is made here, so that nothing else holds it."""
    term = origin.term
    if term.kind == "call":
        return reading.call_at(origin) is not None
    return term.kind == "constant" or (term.kind == "operator" and term.detail not in ("and", "or", "clone"))


def holders(origin: Site) -> Iterator[Site]:
    """An origin, and what may hold the same tensor outside its function."""
    yield origin
    term = origin.term
    if term.kind in ("free", "attribute"):
        yield from callers.named(origin.graph, str(term.name))
    elif term.kind == "parameter":
        for call in callers.call_sites(origin.graph):
            passed = [
                one.arguments.get(term.detail.name) for one in calls.applications(call)
            ] or call.operands[1:]
            yield from (one for source in passed if isinstance(source, Site) for one in origins(source))


def may_follow(later: Site, earlier: Site, origin: Site) -> bool:
    """Whether `later` may run after `earlier`, on the tensor that `origin` gave."""
    if later.frame.body is earlier.frame.body:
        pairs = [(later.term, earlier.term)]
    else:
        before = list(callers.ancestry(earlier))
        pairs = [
            (one.term, other.term)
            for one in callers.ancestry(later)
            for other in before
            if one.frame.body is other.frame.body
        ]
    return any(one.order > other.order or _share_a_loop(one, other, origin.term) for one, other in pairs)


def _share_a_loop(one: Term, other: Term, origin: Term) -> bool:
    """A tensor that is made in the loop is a new one at each turn."""
    loops = [term.statement and term.statement.loop for term in (one, other)]
    is_remade = origin.kind in ("call", "operator") and origin.statement and origin.statement.loop == loops[1]
    return all(loops) and not is_remade


def is_written_after(value: Site, moment: Site) -> Fate | None:
    """The worst that can befall a tensor once `moment` has saved it for the backward pass."""
    fates = {
        use.fate
        for origin in origins(value)
        for use in uses(holders(origin))
        if use.fate is Fate.WRITTEN
        or (use.fate is Fate.HANDED_ON and use.site.frame.body is moment.frame.body)
        if may_follow(use.site, moment, origin)
    }
    return next((fate for fate in (Fate.WRITTEN, Fate.HANDED_ON) if fate in fates), None)
