"""Text that is odd, broken or huge."""

import sys

import pytest
from linting import IMPORTS, fixed, function, lint, spanned, verdicts

from torchlint.source import limits

PLAIN = f"{IMPORTS}\ndef f(x):\n    'Long enough for the body to be set aside.'\n    return torch.log(x)\n"


@pytest.mark.parametrize(
    "source",
    [
        PLAIN.replace("\n", "\r\n"),
        PLAIN.replace("\n", "\r"),
        PLAIN.replace("    ", "\t"),
        PLAIN.replace("    ", "\t\t\t").replace("def f", "if True:\n  def f"),
        PLAIN.replace("    return", "    if x is not None:\n\t\t    return"),
        PLAIN.rstrip(),
        "\f" + PLAIN,
        PLAIN.replace("def f", "def größe").replace("return", "'😀'; return"),
        PLAIN.replace("return", "return \\\n"),
        PLAIN.replace("def f", "type Pair[T] = tuple[T, T]\ndef f[T]"),
        PLAIN.replace("def f", "try:\n    pass\nexcept E :\n    pass\ndef f"),
    ],
)
@pytest.mark.parametrize("shortcuts", [True, False])
def test_the_finding_and_its_fix_are_placed_in_the_text_as_saved(source, shortcuts):
    (finding,) = lint(source, shortcuts=shortcuts)
    assert spanned(source.replace("\f", " "), finding.span) == "torch.log(x)"
    assert fixed(source) == source.replace("log(x)", "log(x.clamp_min(1e-12))")


@pytest.mark.parametrize(
    ("source", "row"),
    [
        ("if 1:\n\tx = 1\n y = 1\n", 3),
        ("x = 1\ndef f(:\n", 2),
        ("x = 1\ny = '\ud800'\n", 2),
        ("x = 1\n\ny = 'open\n", 3),
    ],
)
def test_broken_text_is_one_finding_at_its_place(source, row):
    (finding,) = lint(source)
    assert (finding.code, finding.span.start.row) == ("TL001", row)


@pytest.mark.parametrize(
    ("source", "limit"),
    [
        ("x = 1\n" * (limits.MOST_CHARACTERS // 6 + 1), "5,000,000 characters"),
        ("x = " + " + ".join(["y"] * 20_000), "more operators than the limit of 2,000"),
        ("x = f'{" + " + ".join(["y"] * 20_000) + "}'", "more operators than the limit of 2,000"),
        ("x = (y" + "\n.f(1, 2)" * 20_000 + ")", "more operators than the limit of 2,000"),
        ("x = " + "(" * 5_000 + ")" * 5_000, "deeper than the limit of 100"),
        ("if x:\n    pass\n" + "elif x:\n    pass\n" * 2_001, "more branches than the limit of 2,000"),
    ],
    ids=["size", "sum", "formatted sum", "chain", "brackets", "branches"],
)
def test_past_a_limit_the_finding_names_it(source, limit):
    (finding,) = lint(source)
    assert finding.code == "TL001" and limit in finding.message


@pytest.mark.parametrize(
    "body",
    [
        "x = x + 1\n" * 5_000,
        "x = x + x\n" * 60,
        "if x.dim():\n    x = x * 2\n" * 40,
        "x = " + " + ".join(["x"] * 1_900) + "\n",
        "x = " + "(" * 90 + "x" + ")" * 90 + "\n",
        "if x.dim():\n    pass\n" + "elif x.dim():\n    x = x + 1\n" * 600,
        "".join(f"{'    ' * depth}for _ in x:\n{'    ' * depth}    x = x + 1\n" for depth in range(18)),
        "table = [" + "-1.5, " * 20_000 + "]\n",
    ],
    ids=["statements", "doubling", "branches", "sum", "brackets", "elifs", "loops", "table"],
)
@pytest.mark.slow
def test_below_the_limits_the_analysis_gets_to_the_end(body):
    depth = sys.getrecursionlimit()
    assert verdicts(function(f"{body}return x.softmax(0).log()", "x: torch.Tensor")) == [
        "log-of-softmax high"
    ]
    assert sys.getrecursionlimit() == depth


@pytest.mark.parametrize(
    "body", ["x = x + x\n" * 60, "x = x * y + y\n" * 1_500], ids=["doubling", "statements"]
)
def test_a_hazard_is_not_lost_at_the_end_of_a_long_chain(body):
    assert verdicts(function(f"{body}return x.log()", "x: torch.Tensor, y")) == ["unguarded-log medium"]


@pytest.mark.slow
def test_a_call_chain_of_200_ends():
    chain = "".join(f"def f{n}(x):\n    return f{n + 1}(x) + f{n + 1}(x)\n" for n in range(200))
    assert verdicts(f"{IMPORTS}{chain}def g(x):\n    return f0(x).softmax(0).log()\n") == [
        "log-of-softmax high"
    ]
