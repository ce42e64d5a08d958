"""The accuracy benchmark takes out each kind of safeguard, and marks the operation that it protected."""

import importlib.util
import sys
from pathlib import Path

import pytest

spec = importlib.util.spec_from_file_location(
    "drafting", Path(__file__).parents[1] / "benchmarks" / "accuracy" / "drafting.py"
)
drafting = sys.modules["drafting"] = importlib.util.module_from_spec(spec)
spec.loader.exec_module(drafting)

HEAD = """\
import torch
import torch.nn.functional as F
import torchvision.transforms.functional as T
def forward(x, y, mask, eps, least=1e-5):
"""

# The kind, the published code, and its draft with the site between « and ».
EXAMPLES = [
    ("root", "(x.sum() + 1e-8).sqrt()", "«(x.sum()).sqrt()»"),
    ("root", "torch.sqrt(torch.max(x, torch.tensor(1e-8)))", "«torch.sqrt(x)»"),
    ("root", "z = 'é', torch.sqrt(x\n  + eps)\nz", "z = 'é', «torch.sqrt((x\n))»\nz"),
    ("log", "torch.clamp(x - y, eps, 1 - eps).log()", "«(x - y).log()»"),
    ("log", "torch.log(x.clamp(min=least))", "«torch.log(x)»"),
    ("log", "torch.log1p(-x.clamp(max=1 - eps))", "«torch.log1p(-x)»"),
    ("acos", "x.clamp(-1, 1).acos()", "«x.acos()»"),
    ("division", "(x + eps) / (y + eps)", "«(x) / (y)»"),
    ("division", "x /= y.clamp_min(eps)", "«x /= y»"),
    ("division", "torch.div(x, y + eps)", "«torch.div(x, y)»"),
    ("power", "torch.pow(x + eps, 0.3)", "«torch.pow(x, 0.3)»"),
    ("count", "x / mask.sum().clamp(min=1)", "«x / mask.sum()»"),
    ("count", "x / max(mask.float().sum(), 1)", "«x / mask.float().sum()»"),
    ("earlier-division", "d = y.sum() + 1e-8\nx / d", "d = y.sum()\n«x / d»"),
    ("earlier-log", "x = x.clamp(min=eps)\nx.log()", "x = x\n«x.log()»"),
    ("earlier-root", "x += eps\nx.sqrt()", "pass\n«x.sqrt()»"),
    ("earlier-acos", "x.clamp_(-1, 1)\nx.acos()", "x\n«x.acos()»"),
    ("earlier-power", "z = x + eps\nz**-2", "z = x\n«z**-2»"),
    ("earlier-count", "n = mask.sum().clamp(1)\nx / n", "n = mask.sum()\n«x / n»"),
    (
        "masked-softmax",
        "if y: x = x.masked_fill(mask, -1e9)\nx.softmax(-1)",
        'if y: x = x.masked_fill(mask, float("-inf"))\n«x.softmax(-1)»',
    ),
    ("nan_to_num", "2 * torch.nan_to_num(x / y)", "2 * («x / y»)"),
    ("hypot", "torch.hypot(x, y - 1)", "«torch.sqrt(x ** 2 + (y - 1) ** 2)»"),
    ("normalize", "F.normalize(x - y, dim=-1)", "«(x - y) / (x - y).norm(dim=-1, keepdim=True)»"),
    ("cosine", "F.cosine_similarity(x, y)", "«(x * y).sum(dim=1) / (x.norm(dim=1) * y.norm(dim=1))»"),
    ("softmax", "x.softmax(1)", "«x.exp() / x.exp().sum(dim=1, keepdim=True)»"),
    ("log_softmax", "F.log_softmax(x, 1)", "«torch.log(torch.softmax(x, dim=1))»"),
    ("logsumexp", "(x + y).logsumexp(0)", "«(x + y).exp().sum(dim=0).log()»"),
    ("logsigmoid", "F.logsigmoid(x)", "«torch.log(torch.sigmoid(x))»"),
    ("softplus", "F.softplus(x)", "«torch.log(1 + torch.exp(x))»"),
]


def module(body: str) -> str:
    return HEAD + "".join(f"{'' if line[0] == ')' else '    '}{line}\n" for line in body.split("\n"))


@pytest.mark.parametrize(("kind", "published", "expected"), EXAMPLES)
def test_undoing(tmp_path: Path, kind: str, published: str, expected: str) -> None:
    path = tmp_path / "model.py"
    path.write_text(module(published), encoding="utf-8")
    [site] = drafting.drafted(tmp_path)["model.py"]
    rows = path.read_text(encoding="utf-8").split("\n")
    for (row, column), sign in ((site.end, "»"), (site.start, "«")):
        rows[row - 1] = rows[row - 1][: column - 1] + sign + rows[row - 1][column - 1 :]
    assert (site.kind, "\n".join(rows)) == (kind, module(expected))


@pytest.mark.parametrize(
    "body",
    [
        "x / y.max(1)",
        "x / (y.norm() / 5).clamp(min=1)",
        "x / (len(y) + eps)",
        "(x + eps) ** 2",
        "d = y + eps\nd = mask\nx / d",
        "T.normalize(x, 2, 1)",
        "F.normalize(F.dropout(x))",
        "x.masked_fill(mask, -torch.inf).softmax(1)",
        "p = x.softmax(1)\np.log()",
    ],
)
def test_left_alone(body: str) -> None:
    assert drafting.draft(module(body)) == (module(body), [])


def test_one_guard_can_protect_two_sites() -> None:
    _, sites = drafting.draft(module("x / torch.sqrt(y + eps)"))
    assert [(s.kind, s.text) for s in sites] == [("division", "x / torch.sqrt(y)"), ("root", "torch.sqrt(y)")]
