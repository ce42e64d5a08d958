"""Reading a tensor that was allocated and never filled.

## Why
`torch.empty` and `torch.Tensor(n)` hand back whatever the memory last held. That is often zeros, so the
code seems to work, until one run finds NaN there. A parameter made that way needs an initialiser; the rule
is silent if its file names it in one, or initialises parameters in a loop.

## Example
```python
def impossible(like):
    return (torch.empty_like(like) - math.inf).exp()
```
It fails on `impossible(torch.ones(3))`, whenever the memory holds NaN.

## Use instead
```python
def impossible(like):
    return torch.full_like(like, -math.inf).exp()
```

## Fix safety
There is no fix: only the author knows the initial value.
"""

import re
from collections.abc import Iterator

from torchlint.explain.chain import Step
from torchlint.explain.evidence import Evidence
from torchlint.explain.signs import Sign
from torchlint.fixes.hazard import Hazard
from torchlint.ir import terms as ir
from torchlint.ir.terms import Body, Term, path_of
from torchlint.model.rules import rule
from torchlint.ops import OPERATIONS, Role
from torchlint.solve.facts.inference import Inference
from torchlint.solve.graph.calls import arguments_of
from torchlint.solve.graph.nodes import Node, Site, force
from torchlint.solve.graph.numbering import before, keeps_values
from torchlint.solve.graph.uses import consumers

_ADVICE = "use `torch.zeros` or `torch.full`, or call an initialiser from `torch.nn.init`"
_INITIALISE_ALL = {"post_init", "init_weights", "_init_weights", "load_state_dict"}
_INITIALISER = re.compile(r"init|reset|zeros|glorot|uniform|_$")


@rule("TL402", "uninitialized-tensor", on=["empty", "empty_like", "new_empty", "Tensor"])
def check(memory: Node, inference: Inference) -> Hazard | None:
    if memory.library == "python" or not _has_elements(memory, inference):
        return None
    pending = [memory]
    while pending:
        for user in filter(None, consumers(pending.pop())):
            if user.op == "Parameter" and _is_never_initialised(user):
                step = Step("note", user, "nothing in this file initialises this parameter")
                return Hazard(
                    "this parameter starts as uninitialised memory",
                    Evidence.seen(Sign.MAYBE_LOADED, step),
                    _ADVICE,
                )
            if user.op == "long" or (keeps_values(user) and user.op != "given"):
                pending.append(user)
            elif _reads(user, memory):
                step = Step("note", user, "it is read here before anything is written to it")
                return Hazard(
                    "this memory is uninitialised, and may hold NaN", Evidence.seen(Sign.MADE, step), _ADVICE
                )
    return None


def _has_elements(memory: Node, inference: Inference) -> bool:
    if memory.op == "empty_like":
        return True
    sizes = [force(size) for size in arguments_of(memory.site).positional]
    if memory.op == "Tensor" and len(sizes) == 1 and not _is_size(sizes[0], memory, inference):
        return False
    facts = [inference(size) for size in sizes if size.op != "input"]
    return bool(sizes) and not any(size.integral and size.range.zero for size in facts)


def _is_size(argument: Node, memory: Node, inference: Inference) -> bool:
    """A lone argument of `torch.Tensor` is data, unless it is a number."""
    facts = inference(argument)
    usual = argument.operand if argument.op == "input" and argument.sources else argument  # Its default.
    if usual.op in ("tuple", "collection", "append") or facts.is_tensor:
        return False
    is_parameter = any(user and user.op == "Parameter" for user in consumers(memory))
    return (facts.integral and argument.op in ("constant", "input")) or (
        is_parameter and facts.range.low >= 1
    )


def _reads(user: Node, memory: Node) -> bool:
    operation = OPERATIONS.get(user.op)
    if not operation or operation.role not in (Role.ELEMENTWISE, Role.REDUCES, Role.MIXES):
        return False
    has_out = isinstance(user.site.term, ir.Call) and "out" in user.site.term.keywords
    if has_out or all(before(o) is not memory for o in user.operands):
        return False
    if user.spelled.startswith(("addmm", "baddbmm")):
        return False  # With `beta=0` they ignore it, which is why it is passed.
    # It may have been filled through a view, or by a function that it was passed to.
    earlier = [other for other in consumers(memory) if not other or _moment(other.site) < _moment(user.site)]
    return all(other and (keeps_values(other) or other.op == "size") for other in earlier)


def _moment(site: Site | None) -> list[int]:
    """Sorts in the order of execution, across calls."""
    return [*_moment(site.unit.caller), site.term.order] if site else []


def _is_never_initialised(parameter: Node) -> bool:
    names = [one.path for one in parameter.site.term.users if isinstance(one, ir.Bind) and "." in one.path]
    # A frozen one is a slot for a checkpoint's value.
    if not names or parameter.literal("requires_grad") is False:
        return False
    name = names[0].rpartition(".")[2]
    constructor = parameter.site.unit.body.definition
    methods = constructor.enclosing.children if constructor else []
    initialisers = [m for m in methods if m is not constructor and re.search("init|reset", m.name)]
    if any(term.name == name for method in initialisers for term in method.body.terms):
        return False
    return not any(
        (body.definition and body.definition.name in _INITIALISE_ALL)
        or any(_initialises(term, name) for term in body.terms)
        for body in _bodies(parameter.site.unit.module.body)
    )


def _bodies(body: Body) -> Iterator[Body]:
    yield body
    for child in body.children:
        yield from _bodies(child.body)


def _initialises(term: Term, name: str) -> bool:
    """Whether it may fill every parameter, or the attribute `name`."""
    if term.name in _INITIALISE_ALL or (isinstance(term, ir.Constant) and term.value == name):
        return True
    if path_of(term) in ("self.parameters", "self.named_parameters"):
        return any(map(_is_iterated, term.users))
    is_attribute = term.name == name and path_of(term) != name
    return is_attribute and any(_writes(user, term) for user in term.users)


def _writes(user: Term, target: Term) -> bool:
    match user:
        case ir.Call(callee, (first, *_)):
            return first is target and bool(_INITIALISER.search(callee.name or ""))
        case ir.Attribute(_, name):
            return name == "data" or name.endswith("_")
        case ir.Store(container):
            return container is target
    return isinstance(user, ir.Tuple) and _is_iterated(user)


def _is_iterated(term: Term) -> bool:
    return any(isinstance(user, ir.Element) for user in term.users)
