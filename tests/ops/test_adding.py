"""An operation that has a domain is one entry in the table."""

import json
import subprocess
import sys

import pytest
from linting import function, lint

# In a process of its own, since rules read the table when they are imported.
PROGRAM = """
import json, sys
from pathlib import Path
from torchlint.domains.ranges import ANYTHING, INF, ONE, ZERO, exactly
from torchlint.ops import Breaks, Family, Requires, Role, define

for name, signature, family, requirement in [
    ("fmod", "input other", Family.QUOTIENT, Requires("other", ZERO, Breaks.VALUE)),
    ("polygamma", "n input", Family.LOG, Requires("input", ZERO, Breaks.BOTH, exactly(-INF))),
    ("ndtri", "input", Family.INVERSE, Requires("input", ONE, Breaks.BOTH, exactly(INF))),
    ("cbrt", "input", Family.ROOT, Requires("input", ZERO, Breaks.GRADIENT)),
]:
    define(name, Role.ELEMENTWISE, signature, lambda *_: ANYTHING, requires=[requirement], families=[family])

from torchlint.engine.analysis import analyse
from torchlint.model.options import Options
from torchlint.program.project import Project

def found(expression):
    text = f"import torch\\ndef f(x: torch.Tensor, y: torch.Tensor):\\n    return {expression}\\n"
    line = text.splitlines()[2]
    return [
        [one.name, line[one.evidence[0].span.start.column - 1 : one.evidence[0].span.end.column - 1]]
        for one in analyse(text, Path("main.py").absolute(), Project({}), Options()).findings
    ]

print(json.dumps({expression: found(expression) for expression in sys.argv[1:]}))
"""
EXPECTED = {
    "torch.fmod(x.relu(), y.relu())": [["unguarded-division", "y.relu()"]],
    "x.fmod_(other=(y > 0).sum())": [["division-by-sum", "y > 0"]],
    "torch.fmod(x.relu(), y.relu() + 1)": [],
    "torch.polygamma(0, y.relu())": [["unguarded-log", "y.relu()"]],
    "torch.polygamma(0, y.relu() + 1)": [],
    "x.tanh().ndtri()": [["inverse-trig-domain", "x.tanh()"]],
    "(x.tanh() / 2).ndtri()": [],
    "(x - y).abs().cbrt()": [["root-at-zero", "x - y"]],
    "(x - y).abs().detach().cbrt()": [],
}


def test_its_family_s_rule_reports_it_and_blames_the_right_operand():
    done = subprocess.run([sys.executable, "-c", PROGRAM, *EXPECTED], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout) == EXPECTED


@pytest.mark.parametrize(
    ("bad", "message", "sound"),
    [
        ("x.tanh().erfinv()", "`erfinv` is infinite at 1", "(x.tanh() / 2).erfinv()"),
        ("x.relu().lgamma()", "`lgamma` is not finite when its input is 0", "(x.relu() + 1).lgamma()"),
        (
            "torch.digamma(x.relu())",
            "`digamma` is not finite when its input is 0",
            "torch.digamma(x.relu() + 1)",
        ),
        (
            "torch.special.entr(x.softmax(0))",
            "the gradient of `entr` is not finite when its input is 0",
            "torch.special.entr(x.softmax(0).detach())",
        ),
    ],
)
def test_the_special_functions_are_reported_by_their_entries_alone(bad, message, sound):
    assert [finding.message for finding in lint(function(f"return {bad}"))] == [message]
    assert not lint(function(f"return {sound}"), low=True)
