"""Every value that torch computes lies in the range that the analysis computes."""

import math
import random

import pytest
import torch
import torch.nn.functional as F
from linting import function, graph_of
from spellings import all_spellings, places

from torchlint.domains.dtypes import BY_NAME
from torchlint.model.options import Options
from torchlint.ops import Role
from torchlint.ops.signatures import parse
from torchlint.solve.facts.interpreter import Interpreter


def elementwise_forms():
    """Each of the table's real functions of one or two tensors. `ops/test_table.py` tests them one by one."""
    for key, spec, spelling in all_spellings():
        required = [p for p in parse(spelling.signature or spec.declared).parameters if p.is_required]
        is_plain = spec.role is Role.ELEMENTWISE and spec.pure and isinstance(spec.result, str)
        if (
            is_plain
            and len(required) < 3
            and not spelling.implies
            and all(p.is_operand and not p.only for p in required)
        ):
            for namespace, name in places(key, spelling)[:1]:
                if namespace in ("torch", "torch.nn.functional") and name not in ("clamp", "clip"):
                    yield f"{namespace}.{name}({', '.join(['{a}', '{b}'][: len(required)])})"


FORMS = [
    *elementwise_forms(),
    *(
        f"{{a}}.{name}(-1, keepdim=True)"
        for name in ["sum", "mean", "amax", "amin", "prod", "logsumexp", "var", "std"]
    ),
    *(f"{{a}}.{name}(-1)" for name in ["softmax", "log_softmax", "cumsum", "cumprod", "flip"]),
    *(f"({{a}} {operator} {{b}})" for operator in "+-*/"),
    *(f"({{a}} {operator} {{c}})" for operator in "+-*/"),
    *(f"({{c}} {operator} {{a}})" for operator in "+-*"),
    *(f"({{a}} ** {power})" for power in (2, 3, 0.5, 0.3, -1, 1.5)),
    "{a}.clamp(min={c})",
    "{a}.clamp(max={c})",
    "F.threshold({a}, {c}, 1.0)",
    "{a}.norm(dim=-1, keepdim=True)",
    "F.normalize({a}, dim=-1)",
    "({a} > {c}).to(x.dtype)",
    "(x * x)",
    "(x - x.amax(-1, keepdim=True))",
    "(x.amax(-1, keepdim=True) - x.amin(-1, keepdim=True))",
    "(x.abs() / x.abs().sum(-1, keepdim=True))",
    "torch.where(x > {c}, x, {b})",
    "torch.where(x.abs() < 1e-3, 1e-3, x)",
    "y.masked_fill(y == 0, 1)",
]
CONSTANTS = ["0", "1", "-1", "2", "0.5", "1e-3", "1e-8", "1e-12", "(1 - 1e-7)", "(1 + 1e-8)", "100"]


def expression(rng, depth):
    if depth == 0:
        return rng.choice("xy")
    operands = {name: expression(rng, rng.randrange(depth)) for name in "ab"}
    # The analysis presumes that a zero which never was negative has no sign.
    return f"({rng.choice(FORMS).format(**operands, c=rng.choice(CONSTANTS))} + 0.0)"


def extremes(rng, dtype):
    info = torch.finfo(dtype)
    sizes = [
        0,
        info.tiny * info.eps,
        info.tiny,
        1e-20,
        1e-8,
        1e-3,
        0.5,
        1 - info.eps / 2,
        1,
        2,
        9,
        17,
        89,
        104,
        1e4,
    ]
    values = [rng.choice([-1, 1]) * rng.choice([*sizes, info.max, rng.random()]) for _ in range(64 * 3)]
    tensor = torch.tensor(values, dtype=torch.float64).to(dtype).view(64, 3)
    tensor[:16] = tensor[:16, :1]
    return tensor + 0.0


def facts_of(source, precision="float32"):
    graph = graph_of(source)
    return Interpreter(Options(precision=precision))(graph.node(graph.body.returns[0]))


@pytest.mark.parametrize("precision", ["float32", "float16", "bfloat16"])
@pytest.mark.parametrize("seed", [0, pytest.param(1, marks=pytest.mark.slow)])
def test_observed_values_lie_in_the_computed_range(precision, seed):
    rng, dtype = random.Random(seed), getattr(torch, precision)
    x, y = extremes(rng, dtype), extremes(rng, dtype)
    for _ in range(400):
        code = expression(rng, rng.randint(1, 3))
        computed = facts_of(function(code, "x: torch.Tensor, y: torch.Tensor"), precision).range
        observed = eval(code, {"torch": torch, "F": F, "x": x, "y": y}).flatten().tolist()
        assert [value for value in observed if value not in computed][:1] == [], (code, computed)


@pytest.mark.parametrize("name", ["float16", "bfloat16", "float32"])
def test_rounding_is_torch_s(name):
    rng = random.Random(0)
    values = torch.tensor([rng.uniform(-2, 2) * 2.0 ** rng.randint(-150, 127) for _ in range(2000)])
    assert [BY_NAME[name].round(value) for value in values.tolist()] == values.to(
        getattr(torch, name)
    ).tolist()


@pytest.mark.parametrize(
    ("body", "inside", "outside"),
    [
        ("x**2 + 1e-8", [1e-7, math.inf], [0, -1]),
        ("x.softmax(-1)", [0, 1], [2]),
        ("x.clamp(0, 1 - 1e-8)", [1], [2]),
        ("x[x.abs() < 0.5] = 0.5\nreturn x", [-1, 0.5], [0, 0.25, -0.25]),
        ("(x - x.max()).exp().sum()", [1, 5], [0, 0.5]),
        ("total = 1.0\nfor item in x:\n    total = total + item.abs()\nreturn total", [1, 1e9], [0, -1]),
        ("total = x.abs()\nfor _ in range(3):\n    total = total - 1\nreturn total", [-3, 3], []),
        ("if x > 2:\n    y = x\nelse:\n    y = 1\nreturn y", [1, 3], [0, -1]),
    ],
)
def test_ranges_are_as_narrow_as_the_rules_need(body, inside, outside):
    computed = facts_of(function(body, "x: torch.Tensor")).range
    assert [value in computed for value in inside + outside] == [True] * len(inside) + [False] * len(outside)


@pytest.mark.parametrize(
    "code",
    [
        "x + 1",
        "x.half() * 2.5",
        "x.half() + x.float()",
        "x.half() + x.bfloat16()",
        "(x > 0).sum()",
        "(x > 0) * 2",
        "(x > 0) * 2.5",
        "x.long() / 2",
        "x.long().sqrt()",
        "x.to(torch.float64).mean()",
        "x.half().to('cpu')",
        "x.type_as(x.half())",
        "x.half().sum(dtype=torch.float32)",
        "x.half().new_zeros(2)",
        "torch.complex(x, x) * 2",
        "torch.complex(x, x).abs()",
        "x.detach() * 2",
        "x.argmax()",
    ],
)
def test_dtypes_and_gradient_flow_are_torch_s(code):
    facts = facts_of(function(code, "x: torch.Tensor"))
    result = eval(code, {"torch": torch, "x": torch.ones(2, requires_grad=True)})
    assert f"torch.{facts.dtype.name if facts.dtype else 'float32'}" == str(result.dtype)
    assert facts.gradient == result.requires_grad
