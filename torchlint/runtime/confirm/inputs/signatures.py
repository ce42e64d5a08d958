"""From an entry and a choice for each of its parameters to a call."""

import ast
import inspect
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from types import ModuleType, SimpleNamespace
from typing import Any

import torch

from torchlint.runtime.confirm.bench import roles
from torchlint.runtime.confirm.bench.calls import Call, seed_for, variable
from torchlint.runtime.confirm.bench.regions import parsed
from torchlint.runtime.confirm.inputs.choices import Choice, Context, Data, Omitted, Record, Shape
from torchlint.runtime.confirm.inputs.entries import CALLED, Entry
from torchlint.runtime.confirm.inputs.guessing import Guess, Uses, guess

_MOST_SUBCLASSES = 2


@dataclass(frozen=True)
class Recipe:
    shape: Shape
    choices: tuple[Choice, ...]
    """One for each of `Signature.guesses`."""
    fill: str = "uniform"
    seed: int = 0
    differentiable: bool = True
    training: bool = True


@dataclass(frozen=True)
class _Part:
    """A constructor, or the function itself."""

    callee: str
    parameters: tuple[tuple[inspect.Parameter, Guess], ...] | None
    """None for a property."""


class Signature:
    def __init__(self, constructor: _Part | None, function: _Part) -> None:
        self._constructor, self._function = constructor, function
        parts = [part for part in (constructor, function) if part]
        self.guesses = [g for part in parts for _, top in part.parameters or () for g in _with_fields(top)]

    def call(self, recipe: Recipe) -> Call:
        chosen = {id(one): choice for one, choice in zip(self.guesses, recipe.choices, strict=True)}
        reals = [key for key, choice in chosen.items() if isinstance(choice, Data) and choice.kind == "real"]
        values: dict[str, Any] = {}

        def made(one: Guess) -> Any:
            choice = chosen[id(one)]
            if isinstance(choice, Record):
                fields = {field.name: made(field) for field in one.fields}
                return fields if choice.keyed else SimpleNamespace(**fields)
            assert not isinstance(choice, Omitted)
            # Nobody asks for the gradient of a target.
            learnt = recipe.differentiable and (reals == [id(one)] or not roles.says(one.name, roles.TARGET))
            position = reals.index(id(one)) if id(one) in reals else 0
            seed = seed_for(f"argument {list(chosen).index(id(one))}", recipe.seed)
            return choice.make(Context(recipe.shape, recipe.fill, seed, position, learnt))

        def written(part: _Part) -> str:
            arguments, by_keyword = [], False
            for parameter, one in part.parameters or ():
                by_keyword = by_keyword or parameter.kind is parameter.KEYWORD_ONLY
                if isinstance(chosen[id(one)], Omitted):
                    by_keyword = True
                    continue
                values[name := variable(parameter.name, values)] = made(one)
                arguments.append(f"{parameter.name}={name}" if by_keyword else name)
            return part.callee if part.parameters is None else f"{part.callee}({', '.join(arguments)})"

        setup = [f"subject = {written(self._constructor)}"] if self._constructor else []
        setup += ["subject.eval()"] * (not recipe.training)
        expression = written(self._function)
        return Call("made-up", expression, values, tuple(setup), seed=recipe.seed, lends_gradients=True)


def signatures(entry: Entry, module: ModuleType, text: str) -> Iterator[Signature]:
    """A method of a base class may only work in a subclass."""
    name = entry.node.name

    def part(callee: str, function: Any, trees: Sequence[ast.AST], skip: int = 0) -> _Part:
        uses, constructs = Uses(trees), isinstance(function, type)
        parameters = list(inspect.signature(function).parameters.values())[skip:]
        # `*tensors` gets one value, and a constructor's `*args` none.
        spread = (
            inspect.Parameter.VAR_KEYWORD,
            *[inspect.Parameter.VAR_POSITIONAL] * (constructs or len(parameters) > 2),
        )
        named = [parameter for parameter in parameters if parameter.kind not in spread]
        return _Part(callee, tuple((p, guess(p, uses, module, constructs=constructs)) for p in named))

    if not entry.classes:
        yield Signature(None, part(f"module.{name}", getattr(module, name), [entry.node]))
        return
    owner: Any = reduce(getattr, entry.owner.split("."), module)
    member = inspect.getattr_static(owner, name)
    if issubclass(owner, torch.autograd.Function) and name in ("forward", "backward"):
        takes_context = "setup_context" not in vars(owner)
        yield Signature(
            None, part(f"module.{entry.owner}.apply", owner.forward, entry.classes[-1:], takes_context)
        )
        return
    if isinstance(member, (staticmethod, classmethod)):
        yield Signature(None, part(f"module.{entry.name}", getattr(owner, name), [entry.node]))
        return
    heirs = {
        key: kind
        for key, kind in vars(module).items()
        if isinstance(kind, type) and owner in kind.__mro__[1:]
    }
    for key, kind in [(entry.owner, owner), *list(heirs.items())[:_MOST_SUBCLASSES]]:
        if inspect.isabstract(kind):
            continue
        lineage = {base.__name__ for base in kind.__mro__}
        trees = [
            node for node in ast.walk(parsed(text)) if isinstance(node, ast.ClassDef) and node.name in lineage
        ]
        constructor = part(f"module.{key}", kind, trees)
        if name in ("__init__", "__post_init__"):
            yield Signature(constructor, _Part("subject", None))
        elif not callable(member):
            yield Signature(constructor, _Part(f"subject.{name}", None))
        else:
            plain = name in CALLED and (name == "__call__" or issubclass(kind, torch.nn.Module))
            yield Signature(
                constructor,
                part("subject" if plain else f"subject.{name}", getattr(kind, name), [entry.node], 1),
            )


def _with_fields(top: Guess) -> Iterator[Guess]:
    yield top
    for field in top.fields:
        yield from _with_fields(field)
