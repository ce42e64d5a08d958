"""What is kept of one file: its definitions, and how objects move between its variables.

An object is a function, class, instance or module, or a container of them. Variables are numbers
that hold sets of objects, whatever the order of the statements.
"""

import marshal
from typing import Any, NamedTuple

NOTHING = 0
"""The variable of constants and arithmetic."""
ANYTHING = 1
"""The variable of what a library returns."""

ITEM = "["
"""An item is a field named by this and its key. This alone is an item whose key is not known."""
ANY = "*"
"""In the name of a field or module, the part that is computed."""

Constraint = tuple[Any, ...]
"""One of:

    ("copy", to, source)             ("define", to, scope)       ("import", to, level, dotted)
    ("load", to, owner, field)       ("box", to)                 ("from", to, level, dotted, name)
    ("store", owner, field, source)  ("tuple", to, items)        ("library", to, dotted)
    ("escape", source)               ("super", to, class, self)  ("free", to, name)
    ("decorate", decorator, scope)
    ("call", to, callee, name, arguments, starred, keywords, site)
"""


class Scope(NamedTuple):
    kind: str
    """`module`, `class`, `function`, or how a method is bound: `method`, `classmethod`, `property`."""
    name: str
    parent: int
    variables: dict[str, int]
    """The names that a module or class binds, or a function's parameters. `*` and `**` are the starred."""
    positional: tuple[int, ...]
    """A function's positional parameters, or a class's bases."""
    hints: dict[int, int]
    """The annotation of each parameter that has a plain one."""
    result: int


class Flows(NamedTuple):
    """All that the solver reads. It holds no position, so most edits leave it as it was."""

    size: int
    scopes: list[Scope]
    constraints: list[Constraint]
    stars: list[tuple[int, str]]
    """The level and dotted name of each star import."""
    is_script: bool
    extends_path: bool
    trainers: list[int]
    """The scopes that start a backward pass, or that a framework's trainer calls."""
    halvers: list[int]
    """The scopes that mention a half type or autocast."""
    halving: list[int]
    """The calls that are `.half()`, or are passed float16."""
    words: tuple[str, ...] | None
    """Those of the text, or of a notebook's cells, where it does not parse."""


class Names(NamedTuple):
    """Of a file's scopes and calls, by their numbers. An edit changes few but those that it touches."""

    scopes: list[str]
    sites: list[str]


def names_in(flows: Flows) -> Names:
    taken: dict[str, int] = {}

    def counted(name: str) -> str:
        taken[name] = taken.get(name, 0) + 1
        return f"{name}{taken[name]}"

    scopes = [""]
    for scope in flows.scopes[1:]:
        scopes.append(counted(f"{scopes[scope.parent]}.{scope.name}#"))
    calls = (one for one in flows.constraints if one[0] == "call")
    return Names(scopes, [counted(f"{scopes[call[-1][1]]} {call[3]}#") for call in calls])


class Outline(NamedTuple):
    """What the text of a function, class or module mentions."""

    names: frozenset[str]
    """Variables and attributes."""
    assigned: frozenset[str]
    """Attributes that it binds, deletes or writes to in place."""
    called: frozenset[str]
    """The last name of each callee."""
    strings: frozenset[str]
    """The short ones."""
    marks: frozenset[str]
    """`*`; `@`; `/` other than by a plain number; `**` other than to a whole power; `large` for a number that
    float16 cannot hold; `unparsed` where all this is a guess from the file's words."""


class Parts(NamedTuple):
    names: list[str]
    """For each scope, the part that it lies in."""
    digests: dict[str, str]
    """They hold no position, so an edit leaves those of the other bodies as they were."""
    layout: str
    """The digest of the frame as it is written, to the last blank line."""
    cuts: list[int]
    """The first row of each body and of each stretch of the frame, in order."""


class Head(NamedTuple):
    """What is read of every file, however little has changed."""

    digest: str
    """Of the flows."""
    settings: list[tuple[str, Any]]
    """A name and a value that the file gives it. With a `+` first, it only adds to one declared elsewhere."""
    guarded: list[str]
    """The forms of its guarded roots, logs and quotients."""


class Index(NamedTuple):
    head: Head
    flows: Flows
    places: list[tuple[int, int]]
    """The row and column of each scope."""
    sites: list[tuple[int, int, int]]
    """The scope of each call, and the row and column of its end."""
    mentions: list[tuple[tuple[str, ...], ...]]
    """The fields of each scope's outline, less the definitions inside it."""
    aliases: list[tuple[str, str]]
    """A name, and another that stands for it, for a `partial` of it or for an instance of it."""
    parts: Parts

    def encoded(self) -> bytes:
        flows = (self.flows.size, [tuple(scope) for scope in self.flows.scopes], *self.flows[2:])
        return marshal.dumps((tuple(self.head), marshal.dumps((flows, tuple(self.parts), *self[2:-1]))))


def decoded_head(data: bytes) -> Head:
    return Head(*marshal.loads(data)[0])


def decoded(data: bytes) -> Index:
    head, body = marshal.loads(data)
    (size, scopes, *flows), parts, places, sites, mentions, aliases = marshal.loads(body)
    whole = Flows(size, [Scope(*scope) for scope in scopes], *flows)
    return Index(Head(*head), whole, places, sites, mentions, aliases, Parts(*parts))
