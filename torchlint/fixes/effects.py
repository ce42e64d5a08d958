"""What evaluating a term may change, and so whether it can be moved, repeated or dropped."""

from enum import IntEnum

import libcst as cst

from torchlint import ops
from torchlint.fixes import reading
from torchlint.fixes.namespaces import resolved
from torchlint.solve.graph.nodes import Site

_INERT_BUILTINS = frozenset(
    f"builtins.{name}"
    for name in ("abs", "bool", "float", "int", "isinstance", "len", "pow", "range", "round", "slice")
)
_INERT_KINDS = frozenset(
    {"constant", "read", "free", "slice", "tuple", "collection", "dict", "unpack", "join", "loop"}
    | {"import", "definition", "parameter", "return"}
)


class Effect(IntEnum):
    NONE = 0
    OUTWARD = 1
    """It prints, draws random numbers or keeps a value. No tensor changes."""
    ANY = 2


def effect(site: Site) -> Effect:
    """Of the term itself, apart from its operands. An assignment statement's new name does not count."""
    term = site.term
    match term.kind:
        case "call":
            return _of_call(site)
        case "operator":
            return Effect.ANY if isinstance(term.syntax, cst.AugAssign) else Effect.NONE
        case "attribute":
            is_called = any(user.kind == "call" and user.operands[0] is term for user in term.users)
            if is_called or resolved(site):
                return Effect.NONE
            site()
            is_property = reading.is_defined_here(site, term.detail) or term in site.frame.entered
            return Effect.ANY if is_property else Effect.NONE
        case "index":
            is_custom = reading.is_defined_here(site, "__getitem__") and not reading.is_tensor(site)
            return Effect.OUTWARD if is_custom else Effect.NONE
        case "bind":
            is_walrus = any(isinstance(user.syntax, cst.NamedExpr) for user in term.users)
            return Effect.OUTWARD if is_walrus else Effect.NONE
        case "escape" | "append":
            return Effect.OUTWARD
    return Effect.NONE if term.kind in _INERT_KINDS else Effect.ANY


def _of_call(site: Site) -> Effect:
    term = site.term
    dotted = resolved(site.at(term.operands[0])) or ""
    if dotted in _INERT_BUILTINS or dotted.startswith("math."):
        return Effect.NONE
    if dotted == "builtins.print":
        return Effect.OUTWARD
    if dotted.startswith("torch.nn.") and ops.lookup("torch.nn", dotted.removeprefix("torch.nn.")):
        return Effect.NONE  # It makes a layer without weights.
    call = reading.call_at(site)
    # A call whose result goes unused is made for its effect, as `model.half()` and `seen.add(x)` are.
    if call is None or call.writes or all(user.detail == "returned" for user in term.users):
        return Effect.ANY
    return Effect.NONE if call.spec.pure else Effect.OUTWARD


def is_fixed_name(site: Site) -> bool:
    """Whether no call can change what this reference stands for."""
    term, body = site.term, site.frame.body
    if term.kind == "read" and "." not in term.detail:
        is_local = body.definition is not None and not body.definition.is_class
        return bool(resolved(site)) or (is_local and not site.frame.module.declares_shared(term.detail))
    return bool(resolved(site))


def is_indifferent(site: Site) -> bool:
    """Whether it gives the same before and after any call: it looks at no tensor's values and no state."""
    term = site.term
    if term.kind in ("constant", "tuple", "slice") or (term.kind == "bind" and not effect(site)):
        return True
    if term.kind == "operator" and term.detail == "neg":
        return term.operands[0].kind == "constant"
    is_method = term.kind == "attribute" and ops.lookup(reading.METHODS, term.detail) is not None
    return (is_method and not effect(site)) or is_fixed_name(site)
