"""No fix changes a program, whatever its spelling, arguments, layout and surroundings.

FUZZ_PROGRAMS sets how many programs are tried and FUZZ_SEED which. The first harm is shrunk and shown.
With FUZZ_SURVEY=1 the run goes on instead, and shows the shortest program for each formula and kind of harm.
"""

import os
import random
from collections import Counter

import pytest
import torch
from fuzzing import comparing
from fuzzing.comparing import judge
from fuzzing.formulas import FORMULAS
from fuzzing.programs import CHOICES, Program, program
from hypothesis import HealthCheck, given, seed, settings
from hypothesis import strategies as st
from linting import fixed, function

PROGRAMS = int(os.environ.get("FUZZ_PROGRAMS", "200"))
SEED = int(os.environ.get("FUZZ_SEED", "0"))
IS_SURVEY = os.environ.get("FUZZ_SURVEY") == "1"

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::DeprecationWarning")


@pytest.fixture(autouse=True)
def one_thread():
    usual = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(usual)


def drawn(choices):
    """One draw makes a whole program, so that each choice has the chance that the generator states."""
    names = list(FORMULAS)
    return program(names[int.from_bytes(choices[:2], "big") % len(names)], choices[2:])


def tallied(verdicts):
    counts = {name: Counter() for name in (*FORMULAS, "all")}
    for generated, verdict in verdicts.items():
        marks = ["ran" if verdict.ran else "skipped", *verdict.fixes, *["harmed"] * bool(verdict.harm)]
        counts[generated.formula].update(marks)
        counts["all"].update(marks)
    return counts


def table(counts):
    columns = ("ran", "skipped", "safe", "unsafe", "harmed")
    rows = [("", *columns)] + [(name, *(row[column] for column in columns)) for name, row in counts.items()]
    return "\n".join(f"{name:28}" + "".join(f"{cell:>9}" for cell in cells) for name, *cells in rows)


def survey(verdicts):
    reports = {}
    for generated, verdict in verdicts.items():
        if verdict.harm:
            reports.setdefault((verdict.harm, generated.formula), []).append(verdict.report)
    return [
        f"==== {formula}, {len(found)} times: {min(found, key=len)}"
        for (_, formula), found in sorted(reports.items())
    ]


def test_no_fix_changes_a_generated_program():
    verdicts = {}

    @seed(SEED)
    @settings(max_examples=PROGRAMS, database=None, deadline=None, suppress_health_check=list(HealthCheck))
    @given(st.binary(min_size=CHOICES, max_size=CHOICES).map(drawn))
    def check(generated):
        if generated not in verdicts:
            verdicts[generated] = judge(generated)
        if verdicts[generated].harm and not IS_SURVEY:
            pytest.fail(verdicts[generated].report, pytrace=False)

    check()
    counts = tallied(verdicts)
    print("", *survey(verdicts), table(counts), sep="\n")
    total = counts["all"]
    assert total["harmed"] == 0
    assert total["ran"] >= 0.9 * PROGRAMS
    assert total["safe"] >= 0.12 * PROGRAMS
    assert total["unsafe"] >= 0.12 * PROGRAMS


@pytest.mark.parametrize("name", FORMULAS)
def test_the_plainest_spelling_of_each_formula_is_unharmed(name):
    verdict = judge(program(name, b""))
    assert verdict.ran
    assert not verdict.harm, verdict.report


@pytest.mark.parametrize("name", [name for name, formula in FORMULAS.items() if formula.fix])
def test_each_formula_gets_its_fix_in_some_program(name):
    sources = (program(name, random.Random(count).randbytes(CHOICES)).source for count in range(60))
    assert any(fixed(source, unsafe=FORMULAS[name].fix == "unsafe") != source for source in sources)


@pytest.mark.parametrize(
    ("before", "after", "harm"),
    [
        ("x * 2", "x * 2.00001", "the result differs"),
        ("x * 2", "x + x.detach()", "a gradient differs"),
        ("x * 2 + y * y", "x * 2 + y * y + (y - y.detach()) ** 2", "a second derivative differs"),
        ("x * 2", "x.real * 2", "the result has another form"),
        ("x - y * 1.0", "(x - y) * 1.0", "the result differs"),
        ("(x.mT * 2).mT.view(-1)", "(x.mT * 2).contiguous().mT.view(-1)", "raises RuntimeError"),
        ("x * 2", "(x * 2).float()", "the result has another form"),
        ("x * 2", "(x * 2)[None]", "the result has another form"),
        ("x * 2", "x * 2 / (x > 0)", "the result is no longer finite"),
        ("x * 2", "x.mul_(2)", "an argument differs"),
        ("x * 2", "x * 2 + 0 * torch.rand(())", "the random state differs"),
        ("x * 2", "x * two", "raises NameError"),
        ("x * 2", "x * max(x.dim() - 1, 1)", "torch.fx refuses it"),
        ("x * 2  # remark 0.", "x * 2", "a comment is lost"),
        ("(x.exp() * 1).add_(1)", "x.exp().add_(1)", "a saved tensor is overwritten"),
        ("x, LOG.append(1), LOG.append(2)", "x, LOG.append(2), LOG.append(1)", "the log has another form"),
    ],
)
def test_each_kind_of_harm_is_noticed(monkeypatch, before, after, harm):
    before, after = (f"LOG = []\n{function(body, 'x, y')}" for body in (before, after))
    monkeypatch.setattr(comparing, "fixed", lambda source, unsafe: after)
    assert (
        judge(Program("softmax", before, "f", ("f(x, y)",), "float64", (), False)).harm == f"safe fix: {harm}"
    )
