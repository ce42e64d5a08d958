"""The ways in which a function is called from its own file."""

from collections.abc import Iterator
from functools import cached_property

from torchlint.ir.definitions import Definition
from torchlint.ir.modules import Module
from torchlint.ir.terms import Term
from torchlint.solve.graph.frames import Frame, Graph

_FARTHEST_CALLER = 3
_MOST_CONTEXTS = 6


def _uses_of_lambda(definition: Definition) -> list[Term]:
    """The lambda itself or, if it is given a name that only its own body reads, those reads."""
    body = definition.enclosing
    made = [term for term in body.terms if term.detail is definition]
    match [user for term in made for user in term.users]:
        case [Term(kind="bind", detail=str(name), users=[_, *_] as reads)] if name.isidentifier():
            if not any(name in child.body.free_names for child in body.children):
                return reads
    return made


class Contexts:
    def __init__(self, graph: Graph, module: Module) -> None:
        self.graph = graph
        self.module = module
        self._frames: dict[tuple[Definition, int], list[Frame]] = {}

    def frames(self, definition: Definition | None, depth: int = 0) -> list[Frame]:
        """A private function is judged by its callers alone, a public one by any caller too."""
        if definition is None:
            return [self.graph.module_frame(self.module)]
        if (definition, depth) not in self._frames:
            root = [self.graph.root(definition)]
            if definition.is_class or depth >= _FARTHEST_CALLER or (depth and not definition.is_private):
                return root
            called = list(self._calls(definition, depth))
            known = [frame for frame in called if frame][:_MOST_CONTEXTS]
            accounted_for = definition.is_private and known and len(known) == len(called)
            self._frames[definition, depth] = known if accounted_for else root + known
        return self._frames[definition, depth]

    def is_mentioned(self, definition: Definition) -> bool:
        """Whether its name stands anywhere but in its own `def`."""
        return self.module.source.code.count(definition.name) > 1 or definition.is_lambda

    def _calls(self, definition: Definition, depth: int) -> Iterator[Frame | None]:
        """None for a use that is not a call which the graph follows."""
        for user in self._users(definition):
            body = user.body if user else self.module.body
            uses = _uses_of_lambda(definition) if definition.is_lambda else ()
            for term in body.terms:
                is_it = term in uses or term.name == definition.name
                if is_it or self._may_call_module(term, definition):
                    calls = [call for call in term.users if call.kind == "call" and call.operands[0] is term]
                    for frame in self.frames(user, depth + 1):
                        if calls and frame.is_dead(calls[0].guard):
                            continue
                        if calls:
                            frame.node(calls[0])
                        entered = frame.entered.get(calls[0], []) if calls else []
                        ours = [callee for callee in entered if callee.body.definition is definition]
                        yield from ours
                        if not entered and is_it:
                            yield None

    def _may_call_module(self, term: Term, definition: Definition) -> bool:
        return definition.name in ("forward", "__call__") and term.name in self._holders(definition)

    def _holders(self, method: Definition) -> set[str]:
        """The names that instances of a method's class are assigned to."""
        return self.module.aliases.get(method.owner.name, set()) if method.owner else set()

    def _users(self, definition: Definition) -> Iterator[Definition | None]:
        if definition.is_lambda:
            yield definition.parent
            return
        names = {definition.name}
        if definition.name in ("forward", "__call__"):
            names = self._holders(definition)
        if definition.parent and not definition.parent.is_class:
            pending = [definition.parent]
        else:
            yield None
            pending = list(self._outermost)
        while pending:
            user = pending.pop(0)
            if user is not definition and any(user.may_mention(name) for name in names):
                pending += user.body.children
                yield user

    @cached_property
    def _outermost(self) -> list[Definition]:
        return self.module.body.children
