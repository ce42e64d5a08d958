"""Half precision is followed from where it is switched on into the functions that run under it."""

import pytest
import torch
from linting import IMPORTS, function, lint, load, module, verdicts

from torchlint.explain.overflows import OPTIMIZERS

GATE = module("""
    class Gate(nn.Module):
        def __init__(self, dtype=None):
            super().__init__()
            self.score = nn.Linear(4, 4, dtype=dtype)

        def forward(self, x, mask):
            return FORMULA
""")
LOST = "torch.log(self.score(x).sigmoid() + 1e-8)"
FILLED = "self.score(x).masked_fill(mask, -1e9)"


def used(formula, user, **files):
    files = {"train.py": f"{IMPORTS}from library import Gate\n{user}", **files}
    return [one.name for one in lint(GATE.replace("FORMULA", formula), path="library.py", files=files)]


def under(context):
    relay = "def relay(gate, x):\n    return gate(x, x > 0)\n"
    return f"{relay}def f(x):\n    with {context}:\n        return relay(Gate(), x)"


@pytest.mark.parametrize("formula", [LOST, FILLED])
@pytest.mark.parametrize(
    ("user", "is_found"),
    [
        (under("torch.autocast('cuda')"), True),
        (under("torch.cuda.amp.autocast(enabled=fast)"), True),
        (under("torch.autocast('cpu', dtype=torch.half)"), True),
        ("@torch.autocast('cuda')\ndef f(x):\n    return Gate()(x, x > 0)", True),
        ("def f(x):\n    gate = Gate()\n    gate.half()\n    return gate(x, x > 0)", True),
        ("def f(x):\n    return Gate().to(torch.float16)(x, x > 0)", True),
        ("def build():\n    return Gate(dtype=torch.float16)", True),
        (under("torch.autocast('cuda', dtype=torch.bfloat16)"), False),
        (under("torch.autocast('cpu')"), False),
        (under("torch.autocast('cuda', enabled=False)"), False),
        (under("torch.no_grad()"), False),
        ("def f(x):\n    return Gate()(x, x > 0).half()", False),
    ],
)
def test_a_caller_puts_a_model_in_float16(formula, user, is_found):
    assert used(formula, user) == ["half-precision"] * is_found


@pytest.mark.parametrize(
    ("trainer", "is_found"),
    [
        ("Trainer(precision='16-mixed')", True),
        ("Trainer(precision='bf16-mixed')", False),
        ("Trainer()", False),
    ],
)
def test_so_does_a_trainer(trainer, is_found):
    task = "class Task(LightningModule):\n    def training_step(self, x):\n        return Gate()(x, x > 0)\n"
    assert used(LOST, f"{task}{trainer}.fit(Task())") == ["half-precision"] * is_found


@pytest.mark.parametrize(
    "formula",
    [
        "torch.log(self.score(x).softmax(1) + 1e-8)",
        "torch.log(self.score(x).float().sigmoid() + 1e-8)",
        "self.score(x).sigmoid().sum()",
    ],
)
def test_what_autocast_runs_in_float32_is_spared(formula):
    assert not used(formula, under("torch.autocast('cuda')"))


@pytest.mark.parametrize(
    ("body", "x", "cured"),
    [
        (
            "x.half().sigmoid().sum()",
            torch.full((256, 256), 20.0),
            "x.half().sigmoid().sum(dtype=torch.float)",
        ),
        ("x.half().pow(2).mean(-1)", torch.full((2,), 256.0), "x.float().pow(2).mean(-1)"),
        ("h = x.half()\nreturn h @ h.T", torch.full((1, 64), 32.0), "h = x.float()\nreturn h @ h.T"),
        ("(1 - x.half()) * -1e9", torch.zeros(1), "(1 - x.half()) * -1e4"),
    ],
)
def test_what_passes_the_largest_float16(body, x, cured):
    for source, is_finite in ((function(body), False), (function(cured), True)):
        names = {}
        exec(source, names)
        assert names["f"](x).isfinite().all() == is_finite
        assert [one.name for one in lint(source)] == ["half-precision"] * (not is_finite)


def test_a_method_named_normalize_is_no_tensor_s():
    assert not hasattr(torch.Tensor, "normalize")
    assert not lint(function("x.normalize()"), precision="float16", low=True)


def test_a_boolean_mask_times_a_large_number_is_float32():
    assert (torch.ones(1, dtype=torch.bool) * -1e9).dtype is torch.float32
    assert not lint(function("x.half() + (x > 0) * -1e9"), precision="float16")


@pytest.mark.parametrize(
    ("made", "options", "is_found"),
    [
        ("net = nn.Linear(2, 2).half()", "", True),
        ("net = nn.Linear(2, 2)\nnet.to(torch.float16)", "", True),
        ("net = nn.Linear(2, 2).half()", ", eps=1e-4", False),
        ("net = nn.Linear(2, 2).half()\nnet.float()", "", False),
        ("net = nn.Linear(2, 2)", "", False),
        ("net = nn.Linear(2, 2).half().bfloat16()", "", False),
        ("kind = torch.float16\nnet = nn.Linear(2, 2).to('cpu', kind).train()", "", True),
        (
            "def make():\n    built = nn.Linear(2, 2)\n    built.half()\n    return built\nnet = make()",
            "",
            True,
        ),
        ("def make():\n    return nn.Linear(2, 2).half()\nnet = make().float()", "", False),
    ],
)
def test_adam_s_epsilon_is_lost_on_float16_parameters(made, options, is_found):
    source = function(f"{made}\nreturn net, torch.optim.Adam(net.parameters(){options})", "")
    names = {}
    exec(source, names)
    net, optimizer = names["f"]()
    (net.weight * 0).sum().backward()
    optimizer.step()
    assert net.weight.isnan().any() == is_found
    assert verdicts(source) == ["half-precision high"] * is_found


@pytest.mark.parametrize("name", sorted(OPTIMIZERS))
@pytest.mark.parametrize(
    ("given", "is_found"),
    [
        ("[{'params': [p for p in self.net.parameters() if p.requires_grad]}]", True),
        ("lr=0.1, params=filter(lambda p: p.requires_grad, self.net.parameters())", True),
        ("[p.detach().float().requires_grad_() for p in self.net.parameters()]", False),
    ],
)
def test_an_optimizer_is_given_the_parameters_of_an_attribute(name, given, is_found):
    source = module(f"""
        class Trainer:
            def __init__(self):
                self.net = nn.Linear(2, 2).half()
            def optimizer(self):
                return torch.optim.{name}({given})
    """)
    optimizer = load(source).Trainer().optimizer()
    weight = optimizer.param_groups[0]["params"][0]
    weight.grad = torch.zeros_like(weight)
    optimizer.step()
    assert weight.isnan().any() == is_found
    assert verdicts(source) == ["half-precision high"] * is_found
