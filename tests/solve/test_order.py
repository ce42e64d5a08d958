"""A file's findings are the same whichever files were checked before it."""

from itertools import permutations

import pytest
from linting import ROOT, module

from torchlint.engine.analysis import analyse
from torchlint.model.findings import Confidence
from torchlint.model.options import Options
from torchlint.program.project import Project

LOG = "def log(x):\n    return torch.log(x)\n"
RECURSION = """
    import a, b

    def doubled(v):
        return v * 2

    def f(p, n):
        y = doubled(p.abs())
        a.log(y)
        b.log(p)
        if n:
            f(y, n - 1)

    f(torch.ones(3), 3)
"""
USER = "from shared import run\ndef f(x):\n    y = run({}, x)\n    return y / y.norm()\n"
LAYER = """
    class Net(nn.Module):
        def __init__(self, bias):
            super().__init__()
            self.linear = nn.Linear(3, 3, bias=bias)

        def forward(self, x):
            return self.linear(x)

    def run(bias, x):
        return Net(bias)(x)
"""


@pytest.mark.parametrize(
    ("a", "b", "shared"),
    [
        pytest.param(LOG, LOG, RECURSION, id="a circle through a summary"),
        pytest.param(USER.format(False), USER.format(0), LAYER, id="equal constants of two types"),
    ],
)
def test_the_order_of_files_changes_no_finding(a, b, shared):
    texts = {ROOT / "a.py": module(a), ROOT / "b.py": module(b), ROOT / "shared.py": module(shared)}

    def findings(order):
        project, options = Project(texts), Options(Confidence.LOW)
        return {path: analyse(texts[path], path, project, options).findings for path in order}

    first, *others = map(findings, permutations(texts))
    assert first[ROOT / "a.py"]
    assert all(other == first for other in others)
