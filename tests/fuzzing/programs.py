"""A whole module around one formula, and the calls to make of it."""

from typing import NamedTuple

from fuzzing import definitions, layout, surroundings
from fuzzing.draft import Draft, indented
from fuzzing.formulas import FORMULAS

CHOICES = 400
"""The bytes that one program takes, at most. What is chosen after them is plain."""


class Program(NamedTuple):
    formula: str
    source: str
    entry: str
    """An expression for the function or module that holds the formula."""
    calls: tuple[str, ...]
    """Expressions in `x` and `y`. The linter does not see them."""
    dtype: str
    far_calls: tuple[str, ...]
    """Calls that nothing in the text hints at, which only a safe fix must suit."""
    takes_arrays: bool
    """No annotation says that `x` and `y` are tensors."""


def program(formula, choices):
    draft = Draft(choices)
    dtype, is_annotated = draft.mostly("float64", "float32", percent=30), not draft.chance(50)
    surroundings.finish(draft, FORMULAS[formula].write(draft))
    parameters = [f"{name}: torch.Tensor" if is_annotated else name for name in "xy"]
    parameters += [f"{name}={default}" for name, (default, *_) in draft.parameters.items()]
    host = _in_class if draft.layers or draft.chance(12) else _in_function
    lines, entries = host(draft, ", ".join(parameters))
    calls = [f"{entry}(x, y)" for entry in entries]
    calls += [
        f"{entries[0]}(x, y, {name}={other})"
        for name, (_, *others) in draft.parameters.items()
        for other in others
    ]
    if draft.chance(20):
        lines += ["def caller(x, y):", *indented(_caller(draft, entries[0]))]
        calls.append("caller(x, y)")
    lines = layout.with_imports(draft, definitions.needed_by(lines) + lines)
    far_calls = tuple(f"with_softplus(Head(), '{name}')(x, y)" for name in draft.layers)
    source = layout.text(draft, lines)
    return Program(formula, source, entries[0], tuple(calls), dtype, far_calls, not is_annotated)


def _in_function(draft, parameters):
    name = draft.mostly("loss", "_loss", "forward", percent=30)
    return [f"def {name}({parameters}):", *indented(draft.lines)], [name]


def _in_class(draft, parameters):
    def constructor(which):
        layers = [f"\tself.{name} = {pair[which]}" for name, pair in draft.layers.items()]
        return ["def __init__(self):", "\tsuper().__init__()", *layers]

    forward = [f"def forward(self, {parameters}):", *indented(draft.lines)]
    lines, entries = ["class Head(nn.Module):", *indented(constructor(0) + forward)], ["Head()"]
    if draft.layers and draft.chance(50):
        lines += ["class Variant(Head):", *indented(constructor(1))]
        entries.append("Variant()")
    return lines, entries


def _caller(draft, entry):
    passed = "".join(f", {name}={draft.pick(*values)}" for name, values in draft.parameters.items())
    bodies = [
        [f"return {entry}(x, y{passed})"],
        [f"return {entry}(x, x{passed})"],
        [f"return {entry}(x, x{passed}), {entry}(x, y)"],
        [f"out = {entry}(x, y)", "x *= 0.5", "return out"],
    ]
    if not draft.also_returned:
        bodies += [
            [f"out = {entry}(x, y)", "out += 0.25", "return out"],
            [f"out = next(map({entry}, [x], [y]))", "out += 0.25", "return out"],
            [f"out = {entry}({draft.pick('x', 'x.mT')}, y)", f"return {surroundings.use(draft, 'out')}"],
        ]
    return draft.pick(*bodies)
