"""A program that is being written, and the choices that write it."""

from typing import NamedTuple

ATOM, POWER, UNARY, PRODUCT, SUM, LOOSE = range(6)
BREAK = "§"
"""Stands wherever the layout may start a new line."""


class Code(NamedTuple):
    text: str
    binding: int = ATOM
    is_tensor: bool = True
    is_fresh: bool = False
    """Nothing else holds the value, so an in-place spelling may overwrite it."""

    def within(self, binding):
        return self.text if self.binding <= binding else f"({BREAK}{self.text}{BREAK})"

    @property
    def atom(self):
        return self.within(ATOM)


def number(text):
    return Code(text, UNARY if text.startswith("-") else ATOM, is_tensor=False)


class Draft:
    """Each choice takes one byte. A zero, or no byte left, is the plainest option: shrinking simplifies."""

    def __init__(self, choices):
        self._choices = iter(choices)
        self.lines = []
        """Of the function's body, indented by tabs."""
        self.imports = {}
        self.parameters = {}
        """For each name its default, then what other callers pass."""
        self.layers = {}
        """For each attribute of `self` the layer, and what a subclass may put in its place."""
        self.places = []
        """What the formula reads its operands from."""
        self.temporaries = []
        self.also_returned = []

    def pick(self, *options):
        return options[next(self._choices, 0) % len(options)]

    def chance(self, percent):
        return next(self._choices, 0) >= 256 - 2.56 * percent

    def mostly(self, usual, *unusual, percent=15):
        return self.pick(*unusual) if self.chance(percent) else usual

    def write(self, *lines):
        self.lines.extend(lines)

    def temporary(self):
        self.temporaries.append(f"t{len(self.temporaries)}")
        return self.temporaries[-1]

    def parameter(self, name, default, *others):
        self.parameters.setdefault(name, (default, *others))
        return name


def indented(lines):
    return [f"\t{line}" for line in lines]
