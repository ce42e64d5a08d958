"""A file in parts that change one at a time: each outermost function's body, and the frame around them."""

import ast
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from torchlint.program.scoping import Draft
from torchlint.program.snapshots import digest
from torchlint.source.blanking import blanked, without_idle_lines
from torchlint.source.deferring import declared_in, deferrable
from torchlint.source.positions import Lines

FRAME = ""


class Parts(NamedTuple):
    names: list[str]
    """For each scope, the part that it lies in."""
    digests: dict[str, str]
    """They hold no position, so an edit leaves those of the other bodies as they were."""


def undivided(text: str, scopes: int) -> Parts:
    return Parts([FRAME] * scopes, {FRAME: digest(text)})


def divided(text: str, tree: ast.Module, scopes: Sequence[Draft]) -> Parts:
    bodies = {one.row: one.body for one in deferrable(tree, text, blanked(text), Lines(text))}
    names, texts, taken = [FRAME], {}, Counter[str]()
    for scope in scopes[1:]:
        assert scope.parent
        name = names[scope.parent.number]
        if scope.place[0] in bodies and scope.name != "<lambda>":
            taken[qualified := f"{scope.parent.name}.{scope.name}"] += 1
            texts[name := f"{qualified}.{taken[qualified]}"] = text[slice(*bodies[scope.place[0]])]
        names.append(name)
    cuts = [0, *(offset for body in bodies.values() for offset in body), len(text)]
    around = [without_idle_lines(text[start:end]) for start, end in zip(cuts[::2], cuts[1::2], strict=True)]
    # What a body declares, and which attributes it writes, matter to code that never reads the body.
    written = [(name, sorted(one.assigned)) for name, one in zip(names, scopes, strict=True) if one.assigned]
    frame = digest(ascii((around, written, *map(sorted, declared_in(tree)))))
    return Parts(names, {FRAME: frame} | {name: digest(frame + body) for name, body in texts.items()})
