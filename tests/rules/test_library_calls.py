"""The rules about library calls against real torch: what is reported fails, and what is sound is quiet."""

import textwrap
import warnings

import pytest
import torch
from library_programs import FAILING, NOT_SHOWN, SOUND
from linting import IMPORTS, fixed, is_finite, lint, load, observe, trainable

MODULE = """\
import torch.distributions as D
class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.head = nn.Linear(3, 3)
        self.head.weight.data, self.head.bias.data = torch.eye(3), torch.zeros(3)
        self.p = nn.Parameter(torch.full((3,), 0.5))
{}
    def forward(self, x, y):
{}
"""
REPORTED = [(name, *case) for name, cases in FAILING.items() for case in cases]


@pytest.fixture(autouse=True)
def empty_memory_holds_nan():
    torch.use_deterministic_algorithms(True)
    yield
    torch.use_deterministic_algorithms(False)


def source_of(program):
    setup, _, body = program.rpartition("---\n")
    body = body if "return " in body else f"return {body}"
    return IMPORTS + MODULE.format(*(textwrap.indent(part, " " * 8) for part in (setup, body)))


def fails(source, arguments):
    torch.manual_seed(0)
    x, y, *_ = (*map(torch.as_tensor, eval(f"[{arguments}]")), None)
    with warnings.catch_warnings(action="ignore"):
        try:
            return not is_finite(observe(load(source).Model(), *trainable(x, y)))
        except (torch.linalg.LinAlgError, ValueError, RuntimeError) as error:
            refusals = (
                "singular",
                "is zero",
                "positive-definite",
                "to satisfy",
                "support",
                "between 0",
                "negative",
            )
            if any(words in str(error) for words in refusals):
                return True
            raise


@pytest.mark.parametrize(("name", "program", "arguments"), REPORTED)
def test_what_fails_is_reported_and_any_fix_cures_it(name, program, arguments):
    source = source_of(program)
    assert fails(source, arguments)
    findings = lint(source)
    assert [finding.name for finding in findings] == [name]
    assert findings == lint(source, shortcuts=False)
    if findings[0].fix:
        assert not fails(repaired := fixed(source), arguments)
        assert not lint(repaired)


@pytest.mark.parametrize(("program", "arguments"), SOUND)
def test_what_is_sound_is_quiet(program, arguments):
    assert not fails(source_of(program), arguments)
    assert not lint(source_of(program))


@pytest.mark.parametrize("program", NOT_SHOWN)
def test_an_argument_is_presumed_to_be_in_the_domain(program):
    assert not lint(source_of(program))


SLOT = """
class Model(nn.Module):
    def __init__(self, given=None):
        super().__init__()
        self.w = nn.Parameter(torch.empty(3))
        {}
    def reset_parameters(self):
        {}
    def forward(self, x, y):
        return x * self.w
"""
LAYERS = """
class Model(nn.Module):
    def forward(self, x, y):
        net = nn.Sequential(nn.Linear(3, 3), {}).to_empty(device="cpu")
        {}
        return net(x)
"""
CRITIC = """
def slope(y, x):
    return torch.autograd.grad(y.sum(), x, create_graph={})[0]
class Critic(nn.Module):
    def forward(self, x):
        return x.norm(dim=-1) + x.square().sum()
class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.critic = Critic()
    def forward(self, x, y):
        return {}
"""
EACH = "for m in net.modules(): isinstance(m, {}) and m.reset_parameters()"
MATRICES = "for p in self.parameters():\n            if {}: nn.init.ones_(p)"


@pytest.mark.parametrize(
    ("program", "name"),
    [
        (SLOT.format("pass", "nn.init.ones_(self.w)"), "uninitialized-tensor"),
        (SLOT.format("self.reset_parameters()", "nn.init.ones_(self.w)"), None),
        (SLOT.format("if given is not None: self.w.data.copy_(given)", "pass"), "uninitialized-tensor"),
        (SLOT.format("self.reset_parameters()", "if self.w is not None: nn.init.ones_(self.w)"), None),
        (SLOT.format(MATRICES.format("p.dim() > 1"), "pass"), "uninitialized-tensor"),
        (SLOT.format(MATRICES.format("p.dim() > 0"), "pass"), None),
        (LAYERS.format("nn.LayerNorm(3)", EACH.format("nn.Linear")), "uninitialized-tensor"),
        (LAYERS.format("nn.LayerNorm(3)", EACH.format("(nn.Linear, nn.LayerNorm)")), None),
        (CRITIC.format(True, "slope(self.critic(x), x)"), "second-derivative"),
        (CRITIC.format(False, "slope(self.critic(x), x)"), None),
        (CRITIC.format(True, "slope(x * x, x) + self.critic(x)"), None),
        (
            CRITIC.format(True, "penalty(Critic().__call__, x)") + "def penalty(f, x): return slope(f(x), x)",
            "second-derivative",
        ),
        (
            "def energy(x): return x.norm()\nclass Model(nn.Module):\n"
            "    def forward(self, x, y): return torch.autograd.functional.hessian(energy, x)",
            "second-derivative",
        ),
    ],
)
def test_what_other_functions_do_decides(program, name):
    assert fails(IMPORTS + program, "torch.zeros(1, 3)") == bool(name)
    assert [finding.name for finding in lint(IMPORTS + program)] == [name] * bool(name)
