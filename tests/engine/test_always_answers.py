"""Whatever is composed from the table of operations, the analysis ends with an answer."""

import os
import random

import pytest
from linting import IMPORTS, function, lint, verdicts

from torchlint.ops import SPELLINGS
from torchlint.ops.signatures import parse
from torchlint.solve import summaries
from torchlint.solve.graph import queries

PROGRAMS = int(os.environ.get("FUZZ_PROGRAMS", "240"))
CALLS = [
    (key, [one for one in parse(spelling.signature or spec.declared).parameters if one.stars < 2])
    for key, overloads in sorted(SPELLINGS.items())
    for spec, spelling in overloads
]
CONSTANTS = [
    *("0", "1", "-1", "2", "0.5", "1e-8", "1e9", "math.inf", "-math.inf", "math.nan", "None", "True", "1j"),
    *("torch.zeros(4)", "torch.ones(4)", "torch.randn(4)", "torch.eye(3)", "torch.arange(4)", "()", "[]"),
]
OPTIONS = ["0", "1", "-1", "2", "True", "False", "None", "(0, 1)", "'none'", "torch.half", "0.0", "y"]
COMMON = [
    "{}.abs()",
    "{}.sum()",
    "{}.max()",
    "{} ** 2",
    "{}.relu()",
    "{}.exp()",
    "{}.softmax(-1)",
    "{}.half()",
]
COMMON += ["{} + {}", "{} - {}", "{} * {}", "{} / {}", "{} ** {}", "{} @ {}", "{}[{} > 0]", "{} if y else {}"]
RISKY = ["x / {}", "torch.log({})", "torch.sqrt({})", "torch.acos({})", "torch.exp({})", "torch.mean({})"]
RISKY += ["torch.softmax({}, -1)", "torch.angle({})", "torch.where({} > 0, {}, {})", "{} * -math.inf"]


class Composer:
    def __init__(self, seed):
        self.chance = random.Random(seed)

    def filled(self, form, names, depth):
        return form.format(*(f"({self.value(names, depth)})" for _ in range(form.count("{}"))))

    def value(self, names, depth):
        chance, kind = self.chance, self.chance.random()
        if depth == 0 or kind < 0.1:
            return chance.choice(names if chance.random() < 0.7 else CONSTANTS)
        if kind < 0.6:
            return self.filled(chance.choice(COMMON), names, depth - 1)
        key, parameters = chance.choice(CALLS)
        given = [one for one in parameters if one.is_required or chance.random() < 0.3]
        values = [self.value(names, depth - 1) if one.is_operand else chance.choice(OPTIONS) for one in given]
        named = [
            f"{one.name}={value}" for one, value in zip(given, values, strict=True) if not one.is_required
        ]
        plain = [value for one, value in zip(given, values, strict=True) if one.is_required]
        named = [one for one in named if not one.startswith(("from=", "lambda=", "in="))]
        space, _, name = key.rpartition(".")
        if space == "nn":
            return f"nn.{name}({', '.join(named)})({', '.join(plain)})"
        if space in ("Tensor", "property") and plain:
            return f"({plain[0]}).{name}" + f"({', '.join(plain[1:] + named)})" * (space == "Tensor")
        prefix = {"": "torch.", "builtins": ""}.get(
            space, f"{space}." if space in ("F", "np", "math") else f"torch.{space}."
        )
        return f"{prefix}{name}({', '.join(plain + named)})"

    def program(self):
        chance, inside = self.chance, ["x", "y", "z", "self.state", "g(x, z)"]
        mode = chance.choice(["torch.no_grad()", "torch.autocast('cuda')", "open('a')"])
        return f"""{IMPORTS}
def g(x, y=0):
    return {self.value(["x", "y"], 2)}

class Net(nn.Module):
    def __init__(self, y):
        self.state = {self.value(["y", "nn.Parameter(y)"], 1)}

    def forward(self, x, y):
        z = {self.value(["x", "y"], 2)}
        for _ in range(3):
            if {self.value(["x", "y", "z", "y > 0"], 1)}:
                z = {self.value(inside, 1)}
        return {self.filled(chance.choice(RISKY), inside, 3)}

def use(x, y):
    with {mode}:
        return Net({self.value(["y"], 0)})({self.value(CONSTANTS, 1)}, {self.value(["x", "y"], 2)})
"""


@pytest.mark.parametrize("share", range(4))
def test_composed_programs(share):
    with_findings = 0
    for seed in range(share, PROGRAMS, 4):
        source = Composer(seed).program()
        try:
            found = lint(source, low=True)
        except Exception as error:
            raise AssertionError(f"seed {seed}:\n{source}") from error
        assert "TL001" not in [one.code for one in found], source
        with_findings += bool(found)
    assert with_findings > PROGRAMS / 16


@pytest.mark.parametrize("formula", ["x / x.abs().max()", "torch.log(x.abs())", "1 / x**2"])
def test_the_magnitude_of_a_known_zero(formula):
    source = function(formula, "x: torch.Tensor") + "f(torch.zeros(4, requires_grad=True)).backward()\n"
    assert lint(source + "f(torch.zeros(4)).backward()\n", low=True)


def test_variants_that_multiply_are_capped(monkeypatch):
    def summarise(self, *key, summarise=summaries.Summaries._summarise):
        made.append(key[0].name)
        return summarise(self, *key)

    made, passed = [], ", ".join("abcdefghijkl")
    calls = (
        f"def g{n}(x, {passed}):\n"
        f"    return g{n + 1}(x, 0, {passed[:-3]}) if x.dim() else g{n + 1}(x, 1, {passed[:-3]})\n"
        for n in range(12)
    )
    source = (
        function(f"g0(x, {'2, ' * 12}).log()") + "".join(calls) + "def g12(x, *_):\n    return x.relu()\n"
    )
    monkeypatch.setattr(summaries.Summaries, "_summarise", summarise)
    assert [one.name for one in lint(source)] == ["unguarded-log"]
    assert max(map(made.count, made)) == summaries._MOST_VARIANTS + 1


@pytest.mark.parametrize(
    ("calls", "expected"), [(100, []), (queries.MOST_STEPS + 1, ["unguarded-log medium"])]
)
def test_a_budget_turns_a_proof_into_unknown(calls, expected):
    chain = "".join(f"def g{n}(x):\n    return g{n + 1}(x)\n" for n in range(calls))
    source = function("torch.log(g0(x))") + chain + f"def g{calls}(x):\n    return x.abs() + 1\n"
    assert verdicts(source) == expected
