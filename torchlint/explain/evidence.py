"""What a rule has observed of one hazard: all that the judge is told."""

from __future__ import annotations

from dataclasses import dataclass, replace

from torchlint.explain.chain import Cause, Elements, Step
from torchlint.explain.signs import Sign
from torchlint.solve.graph.nodes import Node, Site


@dataclass(frozen=True)
class Evidence:
    signs: frozenset[Sign]
    steps: tuple[Step, ...] = ()
    """From where the bad value is born to the operation."""
    elements: Elements = "one"
    only_gradient: bool = False
    path: tuple[Node, ...] = ()
    """Each value that the bad one passes through."""
    assumptions: tuple[Step, ...] = ()
    """The names and defaults that it rests on."""
    call: Site | None = None
    """The call that makes it worse than it is for an unknown caller."""

    @staticmethod
    def seen(sign: Sign, *steps: Step, elements: Elements = "one") -> Evidence:
        return Evidence(frozenset({sign}), steps, elements)

    @staticmethod
    def of(cause: Cause, *, only_gradient: bool = False) -> Evidence:
        return Evidence(cause.signs, cause.steps, cause.elements, only_gradient, cause.path)

    def noting(self, sign: Sign, when: object = True) -> Evidence:
        return replace(self, signs=self.signs | {sign}) if when else self

    def then(self, node: Node, message: str) -> Evidence:
        return replace(self, steps=(*self.steps, Step("note", node, message)))

    @property
    def remarks(self) -> tuple[Step, ...]:
        """What a finding shows after the steps."""
        call = [Step("note", self.call.node("call"), "this call brings it about")] if self.call else []
        return *call, *self.assumptions
