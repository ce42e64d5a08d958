"""Whether a place may run under `torch.autocast`, as far as the project shows."""

import libcst as cst

from torchlint.fixes import callers, places
from torchlint.ir.declarations import dotted
from torchlint.program.links import FunctionId
from torchlint.solve.graph.nodes import Site
from torchlint.solve.identities import identity

_MARKS = ("autocast", "custom_fwd")
_OTHER_CONTEXTS = frozenset({"no_grad", "inference_mode", "enable_grad", "set_grad_enabled", "open"})


def is_in_view(site: Site) -> bool:
    return any(map(_may_be_under, callers.ancestry(site)))


def _may_be_under(site: Site) -> bool:
    """In a file that uses autocast, any context may be it, and any callback or module may run under it."""
    project, module, definition = (
        site.graph.workspace.solver.project,
        site.unit.module,
        site.unit.body.definition,
    )
    if not any(project.contains(module.path, word) for word in _MARKS):
        return False
    marks = {name for name in project.outline(FunctionId(module.path, 0, 0)).names if _is_mark(name)}
    marks |= {alias for pair in project.aliases(module.path) if any(map(_is_mark, pair)) for alias in pair}
    if not marks:
        return False
    if site.term.mode.autocast or any(mark.startswith("set_") for mark in marks):
        return True
    if definition:
        is_handed_on = definition.name in ("forward", "__call__") or (
            definition.parent and not definition.owner
        )
        if marks.intersection(definition.decorators) or (
            is_handed_on and project.has_unknown_caller(identity(definition))
        ):
            return True
    contexts = places.contexts(module.syntax(site.unit.body), site.term)
    return any(not _is_another(item.item) for context in contexts for item in context.items)


def _is_mark(name: str) -> bool:
    return "autocast" in name or name in _MARKS


def _is_another(manager: cst.BaseExpression) -> bool:
    return isinstance(manager, cst.Call) and dotted(manager).rpartition(".")[2] in _OTHER_CONTEXTS
