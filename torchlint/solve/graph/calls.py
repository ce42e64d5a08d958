"""Calls: into the project's own code, through `nn` layers, and to libraries."""

from __future__ import annotations

import re
from functools import cache
from typing import TYPE_CHECKING

from torchlint.solve.graph import containers, layers, objects, spelling
from torchlint.solve.graph.nodes import Arguments, Node, Operand, Site, alternatives

if TYPE_CHECKING:
    from torchlint.ir.definitions import Definition

_WRAPPERS = re.compile(
    r"torch\..*\b(?:compile|script|DataParallel|DistributedDataParallel|(?:weight|spectral)_norm)$|copy\.\w*copy"
)
_KEEP_MODULE = frozenset({"to", "cuda", "cpu", "eval", "train", "float", "half", "double", "requires_grad_"})
_PLAIN_TYPES = frozenset(
    {"int", "bool", "str", "tuple", "Tuple", "list", "List", "torch.device", "torch.Size"}
)
_OBJECTS = frozenset({"external", "module", "instance", "class", "super"})
_CALLABLE = frozenset({"external", "instance", "class", "function", "layer", "sequential", "partial"})


def evaluate(site: Site) -> Node:
    callee, arguments = site.at(site.term.operands[0]), arguments_of(site)
    if callee.term.kind != "attribute":
        return call(site, callee(), arguments)
    receiver, name = callee.at(callee.term.operands[0]), callee.term.detail
    owner = receiver()
    if owner.op in ("instance", "layer", "sequential"):
        if name in _KEEP_MODULE and not (owner.op == "instance" and owner.detail.made_by.frame.own(name)):
            return owner
        if name == "forward" and owner.op != "instance":
            return call(site, owner, arguments)
    if owner.op in _OBJECTS or (owner.op == "join" and all(n.op in _OBJECTS for n in alternatives(owner))):
        return call(site, callee(), arguments)
    found = containers.method(site, owner, name, arguments) or spelling.method(
        site, receiver, name, arguments
    )
    return found or site.node("call", receiver, *arguments.all(), detail=name)


def arguments_of(site: Site) -> Arguments:
    positional: list[Operand] = []
    named: dict[str, Operand] = {}
    rest = None
    for keyword, argument in zip(site.term.detail, site.operands[1:], strict=True):
        if keyword == "*":
            rest = rest or argument
        elif keyword is None and not rest:
            positional.append(argument)
        elif keyword and keyword != "**":
            named[keyword] = argument
    return Arguments(tuple(positional), named, rest, bool(rest) or "**" in site.term.detail)


def bind(site: Site, definition: Definition, arguments: Arguments) -> dict[str, Operand]:
    bound: dict[str, Operand] = {}
    pending = list(arguments.positional)
    for parameter in definition.parameters:
        if parameter.star == "*":
            if not arguments.rest:
                bound[parameter.name] = site.node("tuple", *pending)
        elif pending and not parameter.keyword_only and not parameter.star:
            bound[parameter.name] = pending.pop(0)
        elif arguments.named and parameter.name in arguments.named:
            bound[parameter.name] = arguments.named[parameter.name]
    return bound


def call(site: Site, callee: Node, arguments: Arguments) -> Node:
    found: Node | None = None
    match callee.op:
        case "function":
            found = _function(site, callee.detail, arguments)
        case "class":
            found = objects.Instance(site, callee.detail, arguments).node
        case "instance":
            found = _instance(site, callee.detail, arguments)
        case "external":
            found = _external(site, callee.detail, arguments)
        case "layer":
            found = layers.apply(site, callee, arguments)
        case "sequential":
            found = _sequence(site, callee, arguments)
        case "partial":
            fixed: Arguments = callee.detail
            named = {**(fixed.named or {}), **(arguments.named or {})}
            merged = Arguments(arguments.positional, named, arguments.rest, arguments.open or fixed.open)
            found = call(site, callee.operand, merged.after(*fixed.positional[1:]))
        case "join" | "given":
            choices = alternatives(callee)
            if any(choice.op in _CALLABLE for choice in choices):
                found = site.either([call(site, choice, arguments) for choice in choices])
    return found or site.node(
        "call", callee, *arguments.all(), detail=site.term.operands[0].name, spelled="()"
    )


def _function(site: Site, function: objects.Function, arguments: Arguments) -> Node | None:
    definition = function.definition
    if "abstractmethod" in definition.decorators:
        return None
    is_imported = definition.module is not site.frame.graph.importer.checked
    if is_imported and _is_plain(definition.signature.returns):
        return site.node("call", detail=definition.name, library="python")  # Not worth parsing.
    given = arguments.after(function.bound) if function.bound else arguments
    frame = site.frame.enter(site, definition, function.enclosing, given)
    if frame is None or frame.body.generator:
        return None
    result = frame.result(site)
    return None if result.op == "unknown" else result


def _is_plain(types: tuple[str, ...]) -> bool:
    return bool(types) and types[-1].lower() not in ("tuple", "list") and _PLAIN_TYPES.issuperset(types)


def _instance(site: Site, instance: objects.Instance, arguments: Arguments) -> Node | None:
    made_by = instance.made_by
    method = made_by.frame.own("__call__") or made_by.member("forward") or made_by.member("__call__")
    if method and method.op == "function":
        return call(site, instance.bound(site, method), arguments)
    return site.node("network", *arguments.all(), library="torch")


def _sequence(site: Site, sequence: Node, arguments: Arguments) -> Node:
    def through(count: int) -> Node:
        earlier = Arguments((cache(lambda: through(count - 1)),)) if count > 1 else arguments
        return call(site, sequence.operands[count - 1], earlier)

    return through(len(sequence.sources))


def _external(site: Site, name: str, arguments: Arguments) -> Node | None:
    first = arguments.positional[0] if arguments.positional else None
    if name == "builtins.super":
        return _super(site)
    if name == "functools.partial" and first:
        return site.node("partial", first, detail=arguments)
    if first and _WRAPPERS.match(name) and "functional" not in name:
        return first if isinstance(first, Node) else first()
    return (
        containers.function(site, name, arguments)
        or layers.construct(site, name, arguments)
        or spelling.function(site, name, arguments)
    )


def _super(site: Site) -> Node | None:
    frame, definition = site.frame, site.frame.body.definition
    if not (definition and definition.owner and definition.takes_instance):
        return None
    receiver = frame.node(frame.body.bindings[definition.parameters[0].name][0])
    if receiver.op != "instance":
        return None
    return site.node("super", detail=(receiver.detail, objects.class_of(frame.graph, definition.owner)))
