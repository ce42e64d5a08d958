"""Which files, functions and terms are worth a rule's time, judged by their outlines."""

from collections.abc import Iterator, Mapping
from functools import cache
from pathlib import Path

from torchlint.engine.catalogue import all_rules
from torchlint.ir import terms as ir
from torchlint.ir.modules import Body
from torchlint.ir.terms import Term
from torchlint.model.rules import Mark
from torchlint.ops import names_of
from torchlint.ops.nn import ATTENTION_LAYERS
from torchlint.ops.signatures import parse
from torchlint.program.links import FunctionId
from torchlint.program.view import ProjectView

_LONGEST_ALIAS = 2
"""As in `loss = make_loss()`, where that returns `nn.CTCLoss()`."""
# A layer that is one of a list is called by any name, and is known by what it is passed.
_MASK_KEYWORDS = frozenset(
    keyword
    for _, call in ATTENTION_LAYERS.values()
    for parameter in parse(call).parameters
    if parameter.name in ("mask", "padding")
    for keyword in parameter.keywords[1:]
)


class Candidates:
    """With `everything`, no function is skipped: the plain path that the tests compare this one with."""

    def __init__(self, path: Path, project: ProjectView, *, everything: bool) -> None:
        self._project = project
        self._everything = everything
        self._attends = not project.outline(FunctionId(path, 0, 0)).called.isdisjoint(ATTENTION_LAYERS)
        self._names = dict(_wanted())
        for mark, names in self._names.items():
            for _ in range(_LONGEST_ALIAS):
                names = self._names[mark] = names.union(
                    alias for name, alias in project.aliases(path) if name in names
                )

    def may_be_in(self, function: FunctionId) -> bool:
        """Or in a definition inside it."""
        return self._everything or self._attends or any(self._spelt_in(function))

    def among(self, function: FunctionId, body: Body) -> Iterator[Term]:
        names = set(self._spelt_in(function))
        if self._everything:
            names |= self._names[None]
        for term in body.terms:
            if isinstance(term, ir.Call | ir.Operator):
                name = _name_of(term.callee) if isinstance(term, ir.Call) else term.operation
                if name in names or (self._attends and _is_masked(term)):
                    yield term

    def _spelt_in(self, function: FunctionId) -> Iterator[str]:
        outline = self._project.outline(function)
        for mark, names in self._names.items():
            spelt = (names & outline.called) | (names & outline.marks)
            if spelt and (mark is None or self._project.is_beside(function, mark)):
                yield from spelt


def _name_of(callee: Term) -> str | None:
    """A layer may be called where it is made, as in `nn.KLDivLoss()(a, b)`."""
    return callee.callee.name if isinstance(callee, ir.Call) else callee.name


def _is_masked(term: Term) -> bool:
    return isinstance(term, ir.Call) and not _MASK_KEYWORDS.isdisjoint(term.keywords)


@cache
def _wanted() -> Mapping[Mark | None, frozenset[str]]:
    """How the rules' operations are spelt, by what a function must mention for them to count."""
    operations: dict[Mark | None, set[str]] = {None: set()}
    for rule in all_rules():
        for op in rule.on:
            operations.setdefault(dict(rule.beside).get(op), set()).add(op)
    spellings = {mark: names_of(some) for mark, some in operations.items()}
    return {mark: frozenset({*names, *(f"{name}_" for name in names)}) for mark, names in spellings.items()}
