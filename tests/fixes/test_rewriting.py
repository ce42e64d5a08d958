"""What stands around a formula, and the tier of rewrite that it leaves: safe or none."""

import pytest
from linting import function, lint, module


def tier(source):
    fixes = [finding.fix for finding in lint(source, low=True)]
    assert fixes, source
    rewrites = [fix.applicability for fix in fixes if fix and fix.message.startswith("use ")]
    return rewrites[0] if rewrites else None


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        # Arguments.
        ("x.exp().sum(dim=y).log()", None),
        ("x.exp().sum(dim=()).log()", None),
        ("x.exp().sum(dim=None, keepdim=True).log()", None),
        ("x.exp().sum(1, dtype=torch.float64).log()", None),
        ("x.exp().sum(*y).log()", None),
        ("d = 1\nreturn x.exp().sum(d).log()", "safe"),
        ("x.exp().sum(1, keepdim=y).log()", "safe"),
        ("x.exp() / x.exp().sum(1, keepdim=y)", None),
        ("torch.exp(x) / sum(torch.exp(x))", None),
        ("torch.div(9, 1 + torch.exp(-x), rounding_mode='floor')", None),
        ("torch.sqrt(torch.float_power(x, 2).sum(-1))", None),
        ("x.softmax(1).view(torch.int32).log(), x.softmax(1).view(y.dtype).log()", None),
        # What may be no tensor.
        ("((x - y) ** 2).sum(1) ** 0.5", None),
        ("((x - y) ** 2).sum(dim=1) ** 0.5", "safe"),
        ("torch.log(y.softmax(x))", None),
        # Effects and order.
        ("torch.log(p := x.softmax(1)), p", None),
        ("torch.log((z := x * 2).softmax(1)), z", "safe"),
        ("y(x).exp() / y(x).exp().sum(1, keepdim=True)", None),
        ("torch.log(x.exp() + y(x).exp())", None),
        ("p = y(x).softmax(1)\nreturn 2 * p.log()", "safe"),
        ("p = y(x).softmax(1)\nreturn x.sum() * p.log()", None),
        ("p = y(x).softmax(1)\nreturn p.log() if y.training else 0", None),
        ("p = x.softmax(1)\nz = y()\nreturn p.log(), z", None),
        ("z = x * 2\np = z.softmax(1)\nv = y(x)\nreturn p.log(), v", "safe"),
        ("z = x * 2\np = z.softmax(1)\nv = y(z[0])\nreturn p.log(), v", None),
        ("p = x.softmax(1)\nprint(x)\nreturn p.log()", "safe"),
        ("p = x.softmax(1)\nreturn (p.log() for _ in y)", None),
        ("x = x.exp()\nreturn x / x.exp().sum(1, keepdim=True)", None),
        ("with y:\n    p = x.softmax(1)\nreturn p.log()", None),
        ("print(f'{x.softmax(1).log()=}')\nreturn x.softmax(1).log2()", None),
        # A step that stays.
        ("p = x.softmax(1)\np.retain_grad()\nreturn p.log()", None),
        ("p = x.softmax(1)\nloss = p.log().sum()\nreturn torch.autograd.grad(loss, [p])", None),
        ("p = x.softmax(1)\nreturn p.log(), p", None),
        ("p = x.softmax(1)\nreturn p.log(), p.argmax(1)", "safe"),
        ("p = x.softmax(1)\ntorch.set_grad_enabled(False)\nreturn p.log()", None),
        # What autograd saves.
        ("r = x.softmax(1).log()\ntorch.einsum('ab->ba', r).mul_(2)\nreturn r", None),
        ("nn.Sequential(nn.Identity(), nn.Dropout(), nn.ReLU(True))(x.softmax(1).log())", None),
        ("r = x.exp().sum(1).log()\nr -= 1\nreturn r", None),
        ("r = x.exp().sum(1).log()\nr = r - 1\nr -= 1\nreturn r", "safe"),
        ("r = x.softmax(1).log()\nr.view(-1)[0] = 0\nreturn r", None),
        ("r = [x.softmax(1).log()]\nr[0].mul_(2)\nreturn r", None),
        ("F.relu(x.softmax(1).log(), inplace=True)", None),
        ("nn.Dropout(0.1, True)(x.softmax(1).log())", None),
        ("nn.Dropout(0.1)(x.softmax(1).log())", "safe"),
        ("y(x.softmax(1).log())", None),
        ("z = x * 2\nr = torch.log(1 + z[0].exp())\nz += 1\nreturn r, z", None),
        ("z = x * 2\nz += 1\nreturn torch.log(1 + z.exp())", "safe"),
        ("z = x * 2\nr = torch.log(1 + (-z).exp())\nz += 1\nreturn r, z", "safe"),
        ("z = x * 2\nfor _ in y:\n    z += 1\n    r = torch.log(1 + z.exp())\nreturn r", None),
    ],
)
def test_within_a_function(body, expected):
    assert tier(function(body, "x, y")) == expected


@pytest.mark.parametrize(
    ("dim", "expected"),
    [("dim: int", "safe"), ("dim: int = -1", "safe"), ("dim=-1", None), ("dim: int | None = 1", None)],
)
def test_a_dimension_must_be_shown_to_be_one_integer(dim, expected):
    assert tier(function("x.exp().sum(dim).log()", f"x, {dim}")) == expected


@pytest.mark.parametrize(
    "source",
    [
        """
        def bound(x):
            return x.exp().sum(1).log()
        def f(x):
            total = bound(x)
            total -= 1
        """,
        """
        def smooth(x):
            return torch.log(1 + x.exp())
        def f(x):
            x += smooth(x)
        """,
        """
        def scale(t):
            return t.mul_(2)
        def f(x):
            return scale(x.softmax(1).log())
        """,
        """
        class Head(nn.Module):
            def forward(self, x):
                self.last = x.softmax(1).log()
            def decay(self):
                self.last *= 0.5
        """,
        """
        class Head(nn.Module):
            def __init__(self):
                self.act = nn.Sigmoid()
            def forward(self, x):
                return torch.log(self.act(x))
        """,
        """
        class Noisy(nn.Module):
            @property
            def logits(self):
                return self.layer(torch.randn(3))
            def forward(self):
                return torch.exp(self.logits) / torch.exp(self.logits).sum(0)
        """,
        """
        class Pool(nn.Module):
            def forward(self, x):
                return x.exp().sum(1).log()
        def f(x):
            return nn.Sequential(Pool(), nn.ReLU(inplace=True))(x)
        """,
        """
        class Pool(nn.Module):
            def forward(self, x):
                return x.exp().sum(1).log()
        def f(x):
            for pool in nn.ModuleList([Pool(), Pool()]):
                total = pool(x)
                total += 1
        """,
        """
        class Holder:
            def __init__(self, value):
                self.value = value
        def f(x):
            y = torch.log(1 + Holder(x).value.exp())
            x.mul_(2)
            return y
        """,
        """
        def same(t):
            return t
        def f(x):
            y = torch.log(1 + same(x).exp())
            x.mul_(2)
            return y
        """,
        """
        class Holder:
            def __init__(self, value):
                self.value = value
        def g(x):
            return torch.log(1 + Holder(x).value.exp())
        def f(x):
            y = g(x)
            x.mul_(2)
            return y
        """,
        """
        def g(x):
            return x.mul_(0.9).sigmoid().log()
        def f(x):
            return g(x), g(x)
        """,
        """
        class Scores:
            def softmax(self, dim):
                return self.values.softmax(dim) * 0.9
        def f(scores):
            return torch.log(scores.softmax(-1))
        """,
    ],
)
def test_the_rest_of_the_file_withholds_a_rewrite(source):
    assert tier(module(source)) is None


def test_so_does_a_caller_in_another_file():
    source = function("x.exp().sum(1).log()")
    for change, is_fixed in (("total = total / 2", True), ("total /= 2", False)):
        user = f"from main import f\ndef step(x):\n    total = f(x)\n    {change}\n    return total\n"
        (finding,) = lint(source, files={"train.py": user})
        assert finding.has_safe_fix == is_fixed


def test_an_initialiser_does_not_withhold_one():
    source = """
        class Layer(nn.Module):
            def __init__(self):
                self.rho = nn.Parameter(torch.ones(3))
                self.reset_parameters()
            def reset_parameters(self):
                self.rho.data.normal_()
            def forward(self, x):
                return torch.log1p(torch.exp(self.rho * x)) * torch.log1p(torch.exp(self.rho))
    """
    assert [finding.has_safe_fix for finding in lint(module(source), low=True)] == [True, True]
