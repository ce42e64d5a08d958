"""What a program may call or read. It gets the definitions whose names it uses."""

import re

_DEFINITIONS = {
    "LOG": ["LOG = []"],
    "CURRENT": ["CURRENT = None"],
    "EPS": ["EPS = 1e-8"],
    "noted": ["def noted(value, label):", "\tLOG.append(label)", "\treturn value"],
    "drifting": ["def drifting(value):", "\tLOG.append('drift')", "\treturn value * (1 - len(LOG) / 50)"],
    "halve": ["def halve(value):", "\tvalue.mul_(0.5)", "\treturn 1"],
    "bump": ["def bump(value):", "\tvalue += 0.0625"],
    "each": ["def each(value):", "\tyield value"],
    "flattened": ["def flattened(value):", "\treturn value.view(-1)"],
    "cleaned": ["def cleaned(value):", "\treturn value.masked_fill(~value.isfinite(), 0.0)"],
    "hide": ["def hide(value):", "\treturn value.masked_fill(~KEEP, -math.inf)"],
    "KEEP": ["KEEP = torch.ones(3, 3).tril(-1).bool()"],
    "advance": ["def advance():", "\tglobal CURRENT", "\tCURRENT = CURRENT * 0.5", "\treturn 1"],
    "Holder": [
        "class Holder:",
        "\tdef __init__(self, value):",
        "\t\tself.value = value",
        "\tdef shrink(self):",
        "\t\tself.value = self.value * 0.5",
        "\t\treturn 1",
        "\t@property",
        "\tdef counted(self):",
        "\t\tLOG.append('read')",
        "\t\treturn self.value",
    ],
    "Table": [
        "class Table:",
        "\tdef __init__(self, cells):",
        "\t\tself.cells = cells",
        *(
            line
            for name in ("exp", "log", "sqrt", "sigmoid", "softmax", "sum", "var")
            for line in (f"\tdef {name}(self, *args):", f"\t\treturn Table(self.cells.{name}(*args))")
        ),
    ],
}


def mentions(lines, name):
    return re.search(rf"\b{name}\b", "\n".join(lines)) is not None


def needed_by(lines):
    names = {name for name in _DEFINITIONS if mentions(lines, name)}
    names |= {name for name in _DEFINITIONS for user in names if mentions(_DEFINITIONS[user], name)}
    return [line for name, definition in _DEFINITIONS.items() if name in names for line in definition]
