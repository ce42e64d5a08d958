"""From logical lines to a file's text: imports, line breaks, comments and white space."""

import itertools
import re

from fuzzing.definitions import mentions
from fuzzing.draft import BREAK

COMMENT = re.compile(r"# remark \d+\.")

_IMPORTS = {
    "math": (("math", "import math"),),
    "np": (("np", "import numpy as np"),),
    "F": (
        ("F", "import torch.nn.functional as F"),
        ("fn", "from torch.nn import functional as fn"),
        ("torch.nn.functional", None),
    ),
    "nn": (("nn", "from torch import nn"), ("nn", "import torch.nn as nn"), ("torch.nn", None)),
    "torch": (("torch", "import torch"), ("torch", "import torch"), ("th", "import torch as th")),
}


def with_imports(draft, lines):
    imports = []
    for module, spellings in _IMPORTS.items():
        if mentions(lines, module) or (module in ("F", "torch") and not draft.chance(40)):
            name, statement = draft.pick(*spellings)
            lines = [re.sub(rf"(?<![\w.]){module}\.", f"{name}.", line) for line in lines]
            imports += [statement] if statement else []
    if not any("torch" in statement for statement in imports):
        imports.append("from torch import Tensor")
    head = draft.mostly([], ['"""A loss."""'], ["from __future__ import annotations"])
    tail = draft.mostly([], ["import torch.nn.functional as F"], ["F = 3"], percent=4)
    return [*head, *imports, *draft.imports, *lines, *([] if mentions(lines, "F") else tail)]


def text(draft, lines):
    remarks = (f"# remark {count}." for count in itertools.count())
    indent, line_end = draft.mostly("    ", "\t", "  "), draft.mostly("\n", "\r\n", percent=8)
    broken, remarked = draft.mostly(0, 15, 50, percent=35), draft.mostly(0, 20, 60, percent=35)
    rows = []
    for line in _joined(draft, lines) if draft.chance(20) else lines:
        margin = indent * _depth(line)
        if remarked and draft.chance(remarked / 2):
            rows.append(margin + next(remarks))
        row, *pieces = (margin + line.lstrip("\t")).split(BREAK)
        brackets = _opened(row)
        for piece in pieces:
            if broken and draft.chance(broken if brackets else broken / 2):
                ending = " \\" if not brackets else f"  {next(remarks)}" if draft.chance(remarked) else ""
                rows.append(row.rstrip() + ending if row.strip() else row + ending)
                row = margin + indent
            row += piece
            brackets += _opened(piece)
        rows.append(f"{row}  {next(remarks)}" if remarked and draft.chance(remarked) else row)
    return line_end.join(rows) + draft.mostly(line_end, "", percent=5)


def _depth(line):
    return len(line) - len(line.lstrip("\t"))


def _opened(piece):
    return sum(map(piece.count, "([{")) - sum(map(piece.count, ")]}"))


def _is_simple(line):
    return not line.endswith(":") and not line.lstrip().startswith("@")


def _joined(draft, lines):
    """With semicolons between some statements, and some bodies on their header's line."""
    runs = []
    for line in lines:
        follows = runs and _is_simple(runs[-1]) and _is_simple(line) and _depth(runs[-1]) == _depth(line)
        if follows and draft.chance(50):
            runs[-1] += f"; {line.lstrip()}"
        else:
            runs.append(line)
    joined = []
    for line, following in itertools.pairwise([*runs, ""]):
        is_body = (
            joined and joined[-1].endswith(":") and _is_simple(line) and _depth(following) < _depth(line)
        )
        if is_body and draft.chance(60):
            joined[-1] += f" {line.lstrip()}"
        else:
            joined.append(line)
    return joined
