"""What the text of one function shows of its calls. A default, a name or a caller shows nothing."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache

from torchlint import ops
from torchlint.fixes.namespaces import resolved
from torchlint.ir import terms as ir
from torchlint.ir.scope import is_in_place
from torchlint.ir.terms import Term, literal_of
from torchlint.solve.graph.nodes import Site

METHODS = "torch.Tensor"
_OPERATORS = {
    "add": ("input", "other"),
    "sub": ("input", "other"),
    "mul": ("input", "other"),
    "div": ("input", "other"),
    "pow": ("input", "exponent"),
    "neg": ("input",),
}
_NO_TENSORS = frozenset(
    {"instance", "class", "module", "external", "super", "layer", "sequential", "function"}
)
_ALSO_OF_ARRAYS = frozenset(
    """abs add all any argmax argmin argsort astype clip conj copy cumprod cumsum diagonal diff div divide dot
    eq fill flatten ge gt item le lt max mean median min mode mul multiply ne nonzero pad pow prod quantile
    ravel repeat reshape round select size sort split squeeze std sub subtract sum swapaxes take tolist trace
    transpose var view where""".split()  # noqa: SIM905
)
"""Methods that NumPy, pandas or Python's own containers have too."""
_LEAVE_TORCH = frozenset({"astype", "item", "size", "tolist"})
_FARTHEST = 24


@dataclass(frozen=True)
class Call:
    """A call or an operator of PyTorch's, with every argument under its parameter's name."""

    term: Term
    name: str
    """Of the function, whatever its alias: `div` for `true_divide`, but `sqrt` and not `pow`."""
    namespace: str | None
    """None for an operator."""
    arguments: dict[str, Term]
    spec: ops.OpSpec

    @property
    def input(self) -> Term:
        return next(iter(self.arguments.values()))

    @property
    def operands(self) -> tuple[Term, ...]:
        return tuple(term for name, term in self.arguments.items() if name in ("input", "other", "exponent"))

    @property
    def callee(self) -> Term:
        return self.term.operands[0]

    @property
    def keywords(self) -> tuple[str | None, ...]:
        return self.term.keywords if isinstance(self.term, ir.Call) else ()

    @property
    def is_method(self) -> bool:
        return self.namespace == METHODS and self.input in self.callee.operands

    @property
    def writes(self) -> bool:
        flag = self.arguments.get("inplace")
        is_named_so = isinstance(self.term, ir.Call) and is_in_place(self.callee.name)
        return is_named_so or "out" in self.arguments or (flag is not None and literal_of(flag) is not False)


def call_at(site: Site) -> Call | None:
    """None unless the table knows the function and all of its arguments."""
    term = site.term
    if isinstance(term, ir.Operator):
        if term.operation not in _OPERATORS or term.is_augmented:
            return None
        arguments = dict(zip(_OPERATORS[term.operation], term.operands, strict=True))
        return Call(term, term.operation, None, arguments, ops.OPERATIONS[term.operation])
    if not isinstance(term, ir.Call) or {"*", "**"}.intersection(term.keywords):
        return None
    callee = term.operands[0]
    positional, named = _arguments(term)
    if dotted := resolved(site.at(callee)):
        namespace, _, name = dotted.rpartition(".")
        if not dotted.startswith("torch.") or namespace == "torch.nn":
            return None
    elif isinstance(callee, ir.Attribute) and _may_be_tensor_method(site.at(callee)):
        namespace, name, positional = METHODS, callee.attribute, [callee.operands[0], *positional]
    elif isinstance(callee, ir.Call) and (layer := resolved(site.at(callee.operands[0]))):
        # A layer that is made on the spot, which nobody can replace.
        namespace, _, name = layer.rpartition(".")
        if namespace != "torch.nn" or {"*", "**"}.intersection(callee.keywords):
            return None
        settings, more = _arguments(callee)
        positional, named = [*positional, *settings], named | more
    else:
        return None
    found = ops.bind(namespace, name, positional, named, literal_of)
    if found is None or not found.arguments:
        return None
    is_plain = not (found.spelling.expand or found.spelling.implies or found.spelling.gives)
    names = [parameter.name for parameter in found.signature.parameters]
    order = sorted(found.arguments, key=lambda key: names.index(key) if key in names else len(names))
    arguments = {key: found.arguments[key] for key in order}
    return Call(
        term, found.spec.name if is_plain else name.removesuffix("_"), namespace, arguments, found.spec
    )


def _arguments(call: ir.Call) -> tuple[list[Term], dict[str, Term]]:
    given = list(zip(call.keywords, call.arguments, strict=True))
    return [term for key, term in given if key is None], {key: term for key, term in given if key}


def wording(term: Term) -> object:
    """What tells it from other terms with the same operands."""
    match term:
        case ir.Constant(value):
            return ir.Constant, repr(value)
        case ir.Free(word) | ir.Read(word) | ir.Bind(word) | ir.Attribute(_, word) | ir.Operator(word):
            return type(term), word
        case ir.Call():
            return ir.Call, term.keywords
        case ir.Unpack():
            return ir.Unpack, term.position
        case ir.Dict() | ir.Join() | ir.Define():
            return term  # Its keys, tests or body are not among its operands.
    return type(term)


def is_operator(term: Term, operation: str) -> bool:
    return isinstance(term, ir.Operator) and term.operation == operation


def _may_be_tensor_method(callee: Site) -> bool:
    receiver = callee.at(callee.term.operands[0])
    if receiver().op in _NO_TENSORS:
        return False
    return not is_defined_here(callee, str(callee.term.name)) or _is_made_by_torch(receiver)


def is_defined_here(site: Site, name: str) -> bool:
    """Whether a class of this file has a method or a property of that name, which a tensor's could be."""
    return name in _indented_definitions(site.unit.module.source.code)


@lru_cache(maxsize=16)
def _indented_definitions(code: str) -> frozenset[str]:
    return frozenset(re.findall(r"[ \t]def\s+(\w+)\s*\(", code))


def bindings(site: Site) -> Iterator[ir.Bind]:
    """The assignments that a plain name's value passes through, last first, up to a branch or a loop."""
    term = site.term
    while isinstance(term, ir.Read) and not term.is_walrus:
        binding = term.operands[0]
        while isinstance(binding, ir.Loop) and binding.carried is None:
            binding = binding.operands[0]
        if not isinstance(binding, ir.Bind) or site.unit.module.declares_shared(binding.path):
            return
        yield binding
        term = binding.operands[0]


def definition_of(site: Site) -> Term:
    """The expression that computes a value."""
    return next((binding.operands[0] for binding in reversed(list(bindings(site)))), site.term)


def literal(site: Site) -> object:
    """What is written out, there or in a local name's only assignment. Otherwise Ellipsis."""
    is_fixed = all(len(site.unit.body.bindings[binding.path]) == 1 for binding in bindings(site))
    term = definition_of(site)
    if isinstance(term, ir.Tuple) and is_fixed and (term is site.term or (term.span and not term.is_list)):
        return tuple(literal(site.at(item)) for item in term.operands)
    return literal_of(term) if is_fixed and "." not in (site.term.name or "") else ...


def is_integer(site: Site) -> bool:
    term = definition_of(site)
    if isinstance(term, ir.Argument):
        default = term.parameter.default
        return term.parameter.is_int and (default is None or type(literal_of(default)) is int)
    return type(literal(site)) is int


def is_tensor(site: Site, *, apart_from: Term | None = None) -> bool:
    """Whether the text shows a tensor, by how it is made or by what is done with it."""
    return any(_is_made_by_torch(one) or _is_taken_by_torch(one, apart_from) for one in _lineage(site))


def _lineage(site: Site) -> Iterator[Site]:
    """A value, and some of those that it is computed from. It is a tensor if one of them is."""
    values = [site.term]
    for value in values:
        yield site.at(value)
        origin = definition_of(site.at(value))
        if (
            isinstance(origin, ir.Operator)
            and origin.operation in ops.OPERATIONS
            and origin.operation != "not"
        ):
            values += origin.operands
        elif isinstance(origin, ir.Index) or (
            isinstance(origin, ir.Attribute) and origin.attribute in ("T", "mT", "data")
        ):
            values.append(origin.operands[0])
        elif isinstance(origin, ir.Call) and origin.operands[0].name in _ALSO_OF_ARRAYS - _LEAVE_TORCH:
            values += origin.operands[0].operands if isinstance(origin.operands[0], ir.Attribute) else ()
        del values[_FARTHEST:]


def _is_made_by_torch(site: Site) -> bool:
    term = definition_of(site)
    if isinstance(term, ir.Argument):
        names = term.parameter.annotation
        return len(names) == 1 and names[0].endswith("Tensor")
    call = call_at(site.at(term)) if isinstance(term, ir.Call) else None
    if call is None or ops.Trait.LEAVES_TORCH in call.spec.traits or call.spec.role is ops.Role.MEASURES:
        return False
    return is_only_torch(site, call)


def _is_taken_by_torch(site: Site, apart_from: Term | None) -> bool:
    names = [binding for binding in definition_of(site).users if isinstance(binding, ir.Bind)]
    for value in (
        site.term,
        *(read for binding in names for read in binding.users if isinstance(read, ir.Read)),
    ):
        for use in (
            call for user in value.users for call in (user, *user.users) if isinstance(call, ir.Call)
        ):
            call = (
                call_at(site.at(use))
                if use.guard in (None, site.term.guard) and use is not apart_from
                else None
            )
            if call and call.input is value and is_only_torch(site, call) and _takes_only_tensors(call):
                return True
    return False


def is_only_torch(site: Site, call: Call) -> bool:
    """Whether an array of another library would not take this call."""
    if not call.is_method:
        return call.namespace is not None
    name = str(call.callee.name)
    is_shared = name in _ALSO_OF_ARRAYS and not {"dim", "keepdim"}.intersection(call.keywords)
    return not is_shared and not is_defined_here(site, name)


def _takes_only_tensors(call: Call) -> bool:
    """`torch.pow(2, x)` takes a number, and `torch.as_tensor` anything."""
    computes = call.spec.role in (ops.Role.ELEMENTWISE, ops.Role.REDUCES, ops.Role.MIXES)
    return call.is_method or (computes and not call.arguments.keys() & {"other", "exponent"})
