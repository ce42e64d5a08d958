"""The statements around a finding in code that cannot be called for it: a script's top level, or its loop."""

import ast
from typing import NamedTuple

from torchlint.runtime.confirm.bench.regions import enclosing, extent_of, parsed
from torchlint.runtime.confirm.bench.replay import blocks_of
from torchlint.runtime.confirm.bench.requests import Target
from torchlint.runtime.confirm.inputs.entries import entry_at


class Excerpt(NamedTuple):
    where: tuple[int, int, int]
    """As `run_excerpt` takes it."""
    rows: range
    """Those of its first statement."""
    names: frozenset[str]


def excerpt_for(target: Target) -> Excerpt | None:
    """From the first evidence in the finding's block to the backward pass, if the block has one."""
    text, extent = target.original.text, target.original.extent
    holders = enclosing(text, extent)
    entry = entry_at(text, extent)
    if entry and not (entry.takes_nothing or any(map(_trains, _loops(holders)))):
        return None
    own = [node for node in holders if isinstance(node, ast.stmt)][-1]
    number, block = next((n, block) for n, block in enumerate(blocks_of(parsed(text))) if own in block)
    first = last = block.index(own)
    # Other loops and blocks are the script's work, and stay out.
    for index in range(first - 1, -1, -1):
        if hasattr(block[index], "body"):
            break
        first = index if any(map(extent_of(block[index]).holds, target.evidence)) else first
    for index in range(last, len(block)):
        if index > last and hasattr(block[index], "body"):
            break
        if _trains(block[index]):
            last = index
            break
    nodes = [node for statement in block[first : last + 1] for node in ast.walk(statement)]
    if any(
        isinstance(node, (ast.Return, ast.Yield, ast.YieldFrom, ast.Await, ast.Break, ast.Continue))
        for node in nodes
    ):
        return None
    rows = range(block[first].lineno, extent_of(block[first]).end[0] + 1)
    return Excerpt((number, first, last + 1 - len(block)), rows, _read_first(block[first : last + 1]))


def _loops(nodes: list[ast.expr | ast.stmt]) -> list[ast.stmt]:
    return [node for node in nodes if isinstance(node, (ast.For, ast.While))]


def _trains(statement: ast.stmt) -> bool:
    return any(isinstance(node, ast.Attribute) and node.attr == "backward" for node in ast.walk(statement))


def _read_first(statements: list[ast.stmt]) -> frozenset[str]:
    """The names that come from outside."""
    read: set[str] = set()
    bound: set[str] = set()
    for statement in statements:
        names = [node for node in ast.walk(statement) if isinstance(node, ast.Name)]
        updates = isinstance(statement, ast.AugAssign)
        read |= {name.id for name in names if updates or isinstance(name.ctx, ast.Load)} - bound
        bound |= {name.id for name in names if isinstance(name.ctx, ast.Store)}
    return frozenset(read)
