"""Forms that Python accepts and libcst refuses."""

import pytest
from linting import lint
from samples import LOG, SOFTMAX, SOFTMAX_FIXED

REFUSED = "def g(x):\n    y = x * 2\n    (y[0]): int = 3\n    return torch.log(torch.softmax(y, -1))\n"


@pytest.mark.parametrize(
    "form",
    [
        "(y): int = 3",
        "y = 1; (y.z) : int",
        "\\\n    y = 1",
        "\\\n\\\ny = 1",
        "y = x or.5",
        "y = \\\n'a' \\\n'b'; (y): int",
    ],
)
@pytest.mark.parametrize("place", ["def scores(x):\n    {}", "if a:\n    {}\ndef scores(x):"])
def test_a_form_that_can_be_respelled_is_checked_and_kept(tree, form, place):
    head = place.format(form)
    tree.write("a.py", SOFTMAX.replace("def scores(x):", head))
    assert tree.found() == [f"a.py:{5 + head.count(chr(10))}:12 TL202"]
    tree.check("--fix")
    assert tree.read("a.py") == SOFTMAX_FIXED.replace("def scores(x):", head)


@pytest.mark.parametrize("comment", ["", "  # torchlint: ignore[TL101]"])
def test_any_other_spoils_only_its_function(tree, comment):
    for above in ("", "\n", "def h():\n    pass\n"):
        tree.write("a.py", f"{above}{LOG}{REFUSED}z = 1{comment}\n")
        moved = above.count("\n")
        assert tree.found("--ignore=TL002") == [f"a.py:{5 + moved}:12 TL103", f"a.py:{8 + moved}:1 TL001"]


def test_shortcuts_make_no_difference_to_it():
    findings = lint(LOG + REFUSED)
    assert findings == lint(LOG + REFUSED, shortcuts=False)
    assert findings[1].message.startswith("this function is not checked, as libcst cannot parse it: ")
