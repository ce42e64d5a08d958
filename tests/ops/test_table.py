"""The table against real torch. The calls are generated, so an entry is tested by being there."""

import itertools
import math
import random
import re
from functools import cache

import pytest
import torch
from linting import graph_of
from spellings import MODULES, TENSORS, Calls, all_spellings, places, run

from torchlint.domains.dtypes import BY_NAME, COMPLEX, FLOAT64
from torchlint.domains.facts import Facts, Kind, Source
from torchlint.domains.ranges import FINITE, between, exactly, rounded
from torchlint.model.options import Options
from torchlint.ops import OPERATIONS, Breaks, Role, Setting
from torchlint.ops.distributions import DENSITIES, DISTRIBUTIONS
from torchlint.ops.signatures import parse
from torchlint.ops.spec import settings_of
from torchlint.solve.facts.interpreter import Interpreter

CANNOT_RUN = {"cuda", "pin_memory", "einops.repeat", "rearrange"}
"""They need a GPU, or einops."""
OF_OBJECTS = re.compile(r"(?:[dD]istributions?|Layer|utils)\.|Tensor\.(?:to_empty|new)$")
"""They take or give a distribution or a module, or, as `new` does, either sizes or data.

`test_distributions.py` and `test_library_calls.py` run them.
"""
TRUNCATES_INTEGERS = re.compile(r"\d\.\d|[aA]vg_?[pP]ool|[lL]1_?[lL]oss|pow")
"""Calls that may give integers for integers, where the analysis takes the result for a float."""
REGROUPED = re.compile(r"addc|addmm|addbmm|stft|numpy|normalize.*, 0\)|[sS]imilarity.*, 0\)|eps=0\)")
"""Calls that round in another order or dtype than the analysis does. They get moderate float64 values."""
INTERVALS = [
    (0, 0),
    (1, 1),
    (0, 1),
    (1e-3, 0.4),
    (0.5, 2),
    (-1, 1),
    (-3, -0.5),
    (-110, -17),
    (9, 300),
    (1e-44, 1e-18),
    (1e4, math.inf),
    (-math.inf, math.inf),
]
DTYPES = ["float32", "float32", "float16", "bfloat16", "float64", "int64"]


@pytest.fixture(autouse=True, scope="module")
def one_thread():
    """On tensors this small, waking other threads takes longer than the work."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)


@cache
def pool(interval, name):
    """Values of an interval, mostly its ends, and their range."""
    dtype, (low, high) = getattr(torch, name), interval
    if name == "int64":
        values = [min(max(round(max(min(end, 1e3), -1e3)), -99), 99) for end in interval]
        return torch.tensor(values), between(*values)
    largest = torch.finfo(dtype).max
    low, high = max(low, -largest), min(high, largest)
    inner = [v for v in (0, 1, -1, 1e-8, 0.3, -89, 104, low / 3 + high / 1.5) if low < v < high]
    values = torch.tensor([low, high] * 3 + inner, dtype=torch.float64).to(dtype)
    held = between(values.min().item(), values.max().item())
    return values, rounded(held, BY_NAME[name]) & FINITE


def lowered(code):
    source = f"import numpy, operator, torch\ndef f(x, y, z): return {code}\n"
    graph = graph_of(source)
    inputs = [graph.node(graph.body.bindings[name][0]) for name in TENSORS]
    return inputs, graph.node(graph.body.returns[0])


def members(node, result):
    if isinstance(result, tuple) and node.op == "tuple":
        return list(zip(node.operands, result, strict=True))
    return [(node, part) for part in (result if isinstance(result, tuple) else [result])]


def faults(code, shape, rng, trials):
    inputs, node = lowered(code)
    if node.op not in (*OPERATIONS, "tuple", "join"):
        yield f"{code} is not understood"
        return
    for trial in range(trials):
        name = "float64" if REGROUPED.search(code) else DTYPES[trial % len(DTYPES)]
        if name == "int64" and TRUNCATES_INTEGERS.search(code):
            continue
        inference, tensors = Interpreter(Options()), {}
        intervals = [rng.choice(INTERVALS) for _ in TENSORS]
        is_huge = any(max(map(abs, interval)) > 1e3 for interval in intervals)
        if is_huge and REGROUPED.search(code):
            continue
        for letter, given, interval in zip(TENSORS, inputs, intervals, strict=True):
            values, held = pool(interval, name)
            tensors[letter] = values[torch.randint(len(values), shape)]
            facts = Facts(Kind.TENSOR, held, Source.DATA, BY_NAME[name], integral=name == "int64")
            inference.remember(given, lambda facts=facts: facts, facts)
        try:
            result = run(code, **tensors)
        except (RuntimeError, TypeError, ValueError, OverflowError):
            continue  # torch has no kernel for the dtype, or refuses the values.
        for part, observed in members(node, result):
            if (is_huge or "prod" in code) and getattr(observed, "dtype", None) in (torch.int32, torch.int64):
                continue  # A wide integer is presumed not to overflow.
            if fault := mismatch(part, inference, observed):
                yield f"{code} on {name} {intervals}: {fault}"
                return


def around(value, slack):
    return (
        between(*sorted([value * (1 - slack), value * (1 + slack)]))
        if math.isfinite(value)
        else exactly(value)
    )


def mismatch(node, inference, observed):
    facts = inference(node)
    if isinstance(observed, torch.Tensor):
        dtype = BY_NAME[str(observed.dtype).removeprefix("torch.").replace("complex32", "cfloat")]
        if facts.dtype is not dtype and (facts.dtype or not (observed.is_floating_point() or facts.integral)):
            return f"{observed.dtype} is taken for {facts.dtype and facts.dtype.name}"
    if (spec := OPERATIONS.get(node.op)) and spec.role is Role.CREATES and not spec.pure:
        return None  # Memory that is unset, or that training will set.
    if facts.dtype is COMPLEX:
        return "it can be 0" if (observed == 0).any() and not facts.range.zero else None
    observed = (
        observed.detach()
        if isinstance(observed, torch.Tensor)
        else torch.tensor(observed, dtype=torch.float64)
    )
    slack = 1e-14 if facts.dtype is FLOAT64 else 0  # Its last digits are not followed.
    for value in observed.double().unique().tolist():
        if not (value in facts.range or facts.range & around(value, slack)):
            return f"{value} is not in {facts.range}"
        if facts.integral and math.isfinite(value) and value % 1:
            return f"{value} is not whole"
    return None


SPELLINGS = [
    entry for entry in all_spellings() if entry[0] not in CANNOT_RUN and not OF_OBJECTS.match(entry[0])
]


@pytest.mark.parametrize(("key", "spec", "spelling"), SPELLINGS, ids=[key for key, _, _ in SPELLINGS])
def test_a_spelling_gives_what_torch_gives_with_each_argument(key, spec, spelling):
    rng = random.Random(key)
    torch.manual_seed(0)
    found, tried = [], set()
    for namespace, name in places(key, spelling):
        for code, shape, parameters in Calls(spec, spelling, namespace, name):
            found += faults(code, shape, rng, 6)
            tried |= parameters
    assert not found, found[0]
    untried = {
        p.name
        for p in parse(spelling.signature or spec.declared).parameters
        if p not in tried and p.stars < 2
    }
    assert not untried, f"torch takes no sample in tests/spellings.py for {untried} of `{key}`"


def test_every_operation_is_spelt_or_comes_from_syntax():
    assert {name for name, spec in OPERATIONS.items() if not spec.spellings} == {
        "index",
        "element",
        *("basis", "complex_basis", "phase", "status"),
        "not",
    }


REQUIREMENTS = [
    (spec, requirement)
    for spec in OPERATIONS.values()
    if not (spec.name in DISTRIBUTIONS or spec.name in DENSITIES)
    for requirement in spec.requires
]


def broken(spec, requirement, bad, others):
    """What torch breaks when the operand is `bad`, and the result."""
    names = [operand.name for operand in spec.signature.operands]
    values = {name: bad if name == requirement.operand else others[name] for name in names}
    tensors = {name: torch.tensor([value], requires_grad=True) for name, value in values.items()}
    options = {name: value for name, value in others.items() if name not in names}
    spelling = spec.spellings[0]
    key = spelling.names.split()[0] if "." in spelling.names else spec.name
    found = places(key, spelling)
    namespace, name = found[-1] if spec.name == "kl_div" else found[0]  # `torch.kl_div` is the bare kernel.
    call = getattr(MODULES[namespace], name)
    try:
        result = call(*tensors.values(), **options)
    except (RuntimeError, ValueError):
        return Breaks.RAISES, None
    result.backward()
    breaks = Breaks(0) if result.isfinite() else Breaks.VALUE
    for name, tensor in tensors.items():
        if not tensor.grad.isfinite():
            breaks |= Breaks.GRADIENT if name == requirement.operand else Breaks.OTHER_GRADIENTS
    return breaks, result.item()


@pytest.mark.parametrize(
    ("spec", "requirement"), REQUIREMENTS, ids=[f"{s.name}-{r.operand}" for s, r in REQUIREMENTS]
)
def test_a_requirement_breaks_in_torch_exactly_where_it_applies(spec, requirement):
    bad = requirement.bad
    value = bad.point if bad.point is not None else bad.low + 0.5 if bad.plus_inf else bad.high - 0.5
    asked = settings_of(requirement.unless) if requirement.unless else ()
    choices = {operand.name: [0.5] for operand in spec.signature.operands}
    choices |= {
        name: [-2.0, -0.5, 0.5, 2.0, 2.5] if name in choices else [None, 0.0, 1e-9, 1e-3] for name in asked
    }
    choices |= {"reduction": ["sum"]} if spec.name == "kl_div" else {}
    choices |= {name: [False, True] for name in asked if name.startswith("log_")}
    if spec.name.endswith("nll_loss") and "eps" in asked:
        choices["eps"] = [0.0, 1e-3]
    applied = 0
    for values in itertools.product(*choices.values()):
        others = dict(zip(choices, values, strict=True))
        breaks, result = broken(spec, requirement, value, others)

        def applies(one, others=others):
            return not (
                one.unless
                and one.unless(**{name: Setting.of(others[name]) for name in settings_of(one.unless)})
            )

        if applies(requirement):
            applied += 1
            assert requirement.breaks in breaks, others
            assert Breaks.VALUE not in requirement.breaks or result in requirement.gives, others
        elif not any(applies(one) for one in spec.requires if one.bad is bad):
            assert not breaks & Breaks.BOTH, others
    assert applied
