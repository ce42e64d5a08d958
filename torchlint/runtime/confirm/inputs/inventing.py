"""Making up a healthy call: a ladder of shapes, then a climb from the attempts that got furthest."""

import ast
import heapq
import linecache
import re
import traceback
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, count, islice, product

from torchlint.runtime.confirm.bench.calls import Call
from torchlint.runtime.confirm.bench.regions import enclosing
from torchlint.runtime.confirm.bench.trials import Bench, Outcome
from torchlint.runtime.confirm.inputs.choices import (
    FILLS,
    LARGE_SHAPES,
    SHAPES,
    Choice,
    Constant,
    Data,
    Omitted,
    Shape,
)
from torchlint.runtime.confirm.inputs.signatures import Recipe, Signature

_ATTEMPTS = 900
_ATTEMPTS_AFTER_SUCCESS = 120
_ALIKE_KEPT = 3
"""How many attempts that end in the same way are climbed from."""
_OPTIONS_SWITCHED = 4
_SEEDS = 12
_LARGEST_SIZE = 4096


def standing(outcome: Outcome) -> tuple[int, ...]:
    """Higher is nearer to a healthy call."""
    return (0, *outcome.progress) if outcome.error else (1 + outcome.reached, -len(outcome.origins))


def openings(signature: Signature, *, with_complex: bool) -> list[tuple[Choice, ...]]:
    """The likeliest choices, then other readings: complex tensors, real ones throughout, larger numbers."""
    likeliest = tuple(one.choices[0] for one in signature.guesses)
    real = tuple(Data() if isinstance(c, Data) and c.held == "alone" else c for c in likeliest)
    imaginary = tuple(
        Data("complex") if choice == Data() and with_complex else choice for choice in likeliest
    )
    above_one = tuple(Constant("2.0") if choice == Constant("0.5") else choice for choice in likeliest)
    return list(dict.fromkeys([likeliest, imaginary, real, above_one]))


def attempts(signature: Signature, bench: Bench, first: tuple[Choice, ...]) -> Iterator[tuple[Call, Outcome]]:
    """Every call that is tried, beginning with the choices `first`."""
    has_run = False
    ladder = (Recipe(shape, first) for shape in SHAPES + LARGE_SHAPES if shape in SHAPES or not has_run)
    order = count()
    # The ladder outranks any attempt, and an attempt's neighbours are tried in the order of its standing.
    frontier: list[tuple[list[int], int, Iterator[Recipe]]] = [([-3], next(order), ladder)]
    seen: set[Recipe] = set()
    endings: Counter[object] = Counter()
    limit = _ATTEMPTS
    while frontier and len(seen) < limit:
        recipe = next(frontier[0][2], None)
        if recipe is None:
            heapq.heappop(frontier)
            continue
        if recipe in seen:
            continue
        seen.add(recipe)
        try:
            call = signature.call(recipe)
        except Exception:
            # Not every choice can be made for every shape, and an annotation's class may refuse to be built.
            continue
        outcome = bench.run(call)
        has_run = has_run or not outcome.error
        yield call, outcome
        if outcome.healthy:
            limit = min(limit, len(seen) + _ATTEMPTS_AFTER_SUCCESS)
            continue
        endings[ending := (standing(outcome), re.sub(r"[\d, ]+", "", str(outcome.error))[:60])] += 1
        if endings[ending] <= _ALIKE_KEPT:
            neighbours = _neighbours(signature, recipe, outcome)
            if not (outcome.reached or outcome.error):
                neighbours = chain(_switched(signature, recipe, bench), neighbours)
            rank = [-level for level in standing(outcome)]
            heapq.heappush(frontier, ([*rank, 1], next(order), neighbours))


def _neighbours(signature: Signature, recipe: Recipe, outcome: Outcome) -> Iterator[Recipe]:
    """One change each, the likeliest first."""
    message, suspects = str(outcome.error or ""), _names_at(outcome.error)
    ranked: list[tuple[float, Recipe]] = []
    for index, one in enumerate(signature.guesses):
        weight = 1 if one.name in suspects or not outcome.error else 2.5
        for rank, choice in enumerate(one.choices):
            # Once it runs, the kinds are right, and a wilder guess would only run by accident.
            if outcome.error or not outcome.spoilt or rank < 4:
                choices = (*recipe.choices[:index], choice, *recipe.choices[index + 1 :])
                ranked.append((rank * weight, replace(recipe, choices=choices)))
    shapes = [*_hinted(recipe.shape, message), *SHAPES]
    ranked += [(rank / 2 + 2, replace(recipe, shape=shape)) for rank, shape in enumerate(shapes)]
    if re.search(r"small|least|larger|greater|less than|exceed", message):
        ranked += [(10, replace(recipe, shape=shape)) for shape in LARGE_SHAPES]
    late = 20 if outcome.error else -_SEEDS
    ranked += [(late + rank, replace(recipe, fill=fill)) for rank, fill in enumerate(FILLS)]
    if outcome.spoilt:
        ranked += [(seed - _SEEDS, replace(recipe, seed=seed)) for seed in range(_SEEDS)]
    if "grad" in message:
        ranked.append((3, replace(recipe, differentiable=False)))
    if not outcome.reached:
        ranked.append((4, replace(recipe, training=False)))
    return (neighbour for _, neighbour in sorted(ranked, key=lambda pair: pair[0]))


def _switched(signature: Signature, recipe: Recipe, bench: Bench) -> Iterator[Recipe]:
    """The options in the conditions around the finding may have to change together."""
    version = bench.region.version
    tests = [
        node.test for node in enclosing(version.text, version.extent) if isinstance(node, (ast.If, ast.IfExp))
    ]
    names = set(re.findall(r"\w+", " ".join(map(ast.unparse, tests))))
    options = [
        one.choices[:_OPTIONS_SWITCHED]
        if one.name in names and isinstance(one.choices[0], Omitted)
        else [chosen]
        for one, chosen in zip(signature.guesses, recipe.choices, strict=True)
    ]
    return (replace(recipe, choices=choices) for choices in islice(product(*options), _OPTIONS_SWITCHED**3))


def _names_at(error: BaseException | None) -> set[str]:
    frames = traceback.walk_tb(error.__traceback__) if error else ()
    lines = [linecache.getline(frame.f_code.co_filename, row) for frame, row in frames]
    return set(re.findall(r"\w+", " ".join([*lines, str(error)])))


def _hinted(shape: Shape, message: str) -> Iterator[Shape]:
    """An error mostly names the size that was expected."""
    numbers = [int(number) for number in re.findall(r"(?<![\d.])\d{1,4}(?![\d.])", message)]
    numbers += [number + 1 for number in numbers] if "out of" in message else []
    for size in list(dict.fromkeys(number for number in numbers if 1 <= number <= _LARGEST_SIZE))[:5]:
        yield (*shape[:-1], size)
        if len(shape) > 2:
            yield (shape[0], size, *shape[2:])
