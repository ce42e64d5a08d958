"""A file in parts that change one at a time: each outermost function's body, and the frame around them."""

import ast
from collections import Counter
from collections.abc import Sequence

from torchlint.program.index import Parts
from torchlint.program.scoping import Draft
from torchlint.program.snapshots import digest
from torchlint.source.blanking import blanked, without_idle_lines
from torchlint.source.deferring import declared_in, deferrable
from torchlint.source.positions import Lines

FRAME = ""
_LAMBDA = "<lambda>"


def undivided(text: str, scopes: int) -> Parts:
    return Parts([FRAME] * scopes, {FRAME: digest(text)}, digest(text), [1])


def divided(text: str, tree: ast.Module, scopes: Sequence[Draft]) -> Parts:
    lines = Lines(text)
    bodies = {one.row: one.body for one in deferrable(tree, text, blanked(text), lines)}
    names, texts, taken = [FRAME], {}, Counter[str]()
    for scope in scopes[1:]:
        assert scope.parent
        name = names[scope.parent.number]
        if scope.place[0] in bodies and scope.name != _LAMBDA:
            taken[qualified := f"{scope.parent.name}.{scope.name}"] += 1
            texts[name := f"{qualified}.{taken[qualified]}"] = text[slice(*bodies[scope.place[0]])]
        names.append(name)
    cuts = [0, *(offset for body in bodies.values() for offset in body), len(text)]
    around = [text[start:end] for start, end in zip(cuts[::2], cuts[1::2], strict=True)]
    # What a body defines and declares, and which attributes it writes, matter to code that never reads it.
    shown = [
        (name, one.name, sorted(one.assigned))
        for name, one in zip(names, scopes, strict=True)
        if one.assigned or one.name != _LAMBDA
    ]
    frame = digest(ascii((list(map(without_idle_lines, around)), shown, *map(sorted, declared_in(tree)))))
    digests = {FRAME: frame} | {name: digest(frame + body) for name, body in texts.items()}
    # The last body may end with no line end, and then no row starts after it.
    rows = [row + (column > 1) for row, column in map(lines.position, cuts[:-1])]
    return Parts(names, digests, digest(ascii(around)), rows)
