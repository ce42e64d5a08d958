"""`torch.nn` layers, as the functions that they apply."""

import re

from torchlint.solve.graph import spelling
from torchlint.solve.graph.nodes import Arguments, Node, Site, force

_LAYER = re.compile(r"torch\.nn\.(?:modules\.(?:\w+\.)?)?([A-Z]\w+)$")


def construct(site: Site, name: str, arguments: Arguments) -> Node | None:
    if not (match := _LAYER.match(name)) or match[1] in ("Parameter", "Buffer"):
        return None
    if match[1] == "Sequential":
        members = force(arguments.rest) if arguments.rest and not arguments.positional else None
        if members and members.op == "tuple" and members.sources:
            return site.node("sequential", *members.sources)
        if members and members.op == "append":
            return site.node("sequential", site.node("layer", detail=""), members.sources[1])
        if arguments.positional and not arguments.rest:
            return site.node("sequential", *arguments.positional)
    return arguments.packed(site, "layer", match[1])


def apply(site: Site, layer: Node, arguments: Arguments) -> Node:
    name, settings = layer.detail, Arguments.of(layer)
    named = {**(settings.named or {}), **(arguments.named or {})}
    merged = Arguments(
        (*arguments.positional, *settings.positional), named, settings.rest, arguments.open or settings.open
    )
    # Inputs that are not passed one by one leave the positions of the constructor's arguments unknown.
    is_in_order = not (settings.positional and (arguments.named or arguments.rest))
    if is_in_order and (found := spelling.operation(site, "torch.nn", name, merged, "torch")):
        return found
    return site.node("network", *arguments.all(), detail=name, options=settings.named, library="torch")
