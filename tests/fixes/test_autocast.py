"""The dtype of each stable form under autocast, against torch."""

import pytest
import torch
from linting import fixed, function, lint, load, module
from torch._subclasses.fake_tensor import FakeTensorMode

SAME_DTYPE = [
    "x.exp() / x.exp().sum(0)",
    "x.softmax(0).log()",
    "x.exp().sum(0).log()",
    "torch.log(1 + x.exp())",
    "1 / torch.log(1 + x)",
    "1 / (x.exp() - 1)",
    "(x * x).sum(0).sqrt()",
    "(x * x).sum().sqrt()",
    "x.var(0).sqrt()",
]
NARROWER = [
    "1 / (1 + torch.exp(-x))",
    "x.exp() / (x.exp() + x.T.exp())",
    "x.sigmoid().log()",
    "x.var(dim=0) ** 0.5",
    "x.softmax(0, torch.half).log()",
]
needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


@pytest.fixture(params=["fake", pytest.param("real", marks=needs_cuda)])
def dtype_under_autocast(request):
    """Fake tensors go through CUDA's own autocast rules, with no GPU."""

    def run(source):
        with FakeTensorMode() if request.param == "fake" else torch.no_grad():
            x = torch.ones(2, 2, device="cuda", dtype=torch.half)
            torch.set_autocast_enabled("cuda", True)
            try:
                return load(source).f(x).dtype
            finally:
                torch.set_autocast_enabled("cuda", False)

    return run


@pytest.mark.parametrize("formula", SAME_DTYPE + NARROWER)
def test_under_autocast_only_the_rewrites_that_keep_the_dtype_are_offered(formula, dtype_under_autocast):
    plain = function(formula)
    rewritten = fixed(plain, unsafe=False)
    assert rewritten != plain
    keeps_dtype = dtype_under_autocast(rewritten) is dtype_under_autocast(plain)
    assert keeps_dtype == (formula in SAME_DTYPE)
    under = function(f"with torch.autocast('cuda'):\n    return {formula}")
    assert (fixed(under, unsafe=False) != under) == keeps_dtype


GATE = "def gate(x):\n    return 1 / (1 + torch.exp(-x))\n"


@pytest.mark.parametrize(
    "source",
    [
        f"@torch.autocast('cuda')\n{GATE}",
        f"from torch.cuda.amp import autocast as amp\n@amp()\n{GATE}",
        f"{GATE}def step(x):\n    return gate(x)\nwith torch.autocast('cuda'):\n    step(batch)\n",
        f"{GATE}ctx = torch.autocast('cuda') if half else nullcontext()\nwith ctx:\n    gate(batch)\n",
        f"{GATE}def run(step, x):\n    with torch.autocast('cuda'):\n        return step(x)\n"
        "run(gate, batch)\n",
        "class Gate(nn.Module):\n    def forward(self, x):\n        return 1 / (1 + torch.exp(-x))\n"
        "def train(model, x):\n    with torch.autocast('cuda'):\n        return model(x)\n",
    ],
)
def test_an_autocast_is_seen_wherever_it_stands_in_the_file(source):
    source = module(source)
    assert lint(source)
    assert fixed(source) == source


def test_so_is_one_in_the_file_of_a_caller():
    step = "import torch\nfrom main import gate\ndef step(x):\n    return gate(x)\n"
    train = "import torch\nfrom step import step\nwith torch.autocast('cuda'):\n    step(batch)\n"
    assert lint(module(GATE), files={"step.py": step})[0].has_safe_fix
    assert not lint(module(GATE), files={"step.py": step, "train.py": train})[0].fix
