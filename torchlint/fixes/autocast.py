"""Whether a place may run under `torch.autocast`, as far as its file shows."""

import libcst as cst

from torchlint.fixes import callers, places
from torchlint.ir.declarations import dotted
from torchlint.solve.graph.nodes import Site

_MARKS = ("autocast", "custom_fwd")
_OTHER_CONTEXTS = frozenset({"no_grad", "inference_mode", "enable_grad", "set_grad_enabled", "open"})


def is_in_view(site: Site) -> bool:
    """In a file that uses autocast, any context may be it, and any module may be the one that it calls."""
    if not any(mark in site.frame.module.source.code for mark in _MARKS):
        return False
    return any(map(_may_be_under, callers.ancestry(site))) or "set_autocast" in site.frame.module.source.code


def _may_be_under(site: Site) -> bool:
    body = site.frame.body
    if definition := body.definition:
        aliases = {alias for mark in _MARKS for alias in definition.module.aliases.get(mark, ())}
        if aliases.union(_MARKS).intersection(definition.decorators):
            return True
        is_nested = definition.parent is not None and not definition.owner
        if is_nested or definition.is_lambda or definition.name in callers.CALLED_THROUGH_INSTANCE:
            return True
    items = (
        item
        for context in places.contexts(site.frame.module.syntax(body), site.term)
        for item in context.items
    )
    return any(not _is_another(item.item) for item in items)


def _is_another(manager: cst.BaseExpression) -> bool:
    return isinstance(manager, cst.Call) and dotted(manager).rpartition(".")[2] in _OTHER_CONTEXTS
