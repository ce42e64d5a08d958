"""The rounds of fixing, driven by a toy analysis in which each finding replaces a word."""

import re
from pathlib import Path

import pytest

from torchlint.app.checking.checker import Checker
from torchlint.app.checking.repairing import repair
from torchlint.app.settings.resolving import Resolver
from torchlint.engine.jobs import Job, Result
from torchlint.engine.store import Store
from torchlint.model.findings import Confidence, Edit, Finding, Fix, Position, Span
from torchlint.source.documents import Document

PATH = Path("a.py").absolute()


def repaired(source, replacements):
    """Returns the repair, and how many analyses it took."""
    analyses = []

    def findings(text):
        for row, line in enumerate(text.splitlines(), 1):
            for old, new in replacements.items():
                for match in re.finditer(old, line):
                    span = Span(Position(row, match.start() + 1), Position(row, match.end() + 1))
                    fix = new and Fix("safe", "", (Edit(match.expand(new), span),))
                    code = "TL103" if fix else "TL001"
                    scope = line[4] if line.startswith("def ") else ""
                    yield Finding(code, "", "bad", Confidence.HIGH, PATH, span, fix=fix, scope=scope)

    def analyser(requests, snapshot):
        analyses.extend(one for one in requests if isinstance(one, Job))
        return [Result(tuple(findings(one.text))) for one in requests]

    checker = Checker(Resolver(PATH.parent, only=()), Store(analyser))
    [one] = repair(checker, checker.check([Document(PATH, source)], {}), {}, lambda *_: True)
    return one, len(analyses)


def test_overlapping_fixes_repeat_until_stable():
    one, _ = repaired("log(root(x))\n", {r"log\((.*)\)": r"abs(\1)", r"root\((\w)\)": r"max(\1)"})
    assert (one.after.document.text, len(one.fixed), one.after.findings) == ("abs(max(x))\n", 2, [])


def test_a_fix_that_another_makes_needless_is_not_applied():
    one, _ = repaired("a + b\n", {"a": "1", r"(?<=a \+ )b": "2"})
    assert (one.after.document.text, one.cured) == ("1 + b\n", 2)


def test_very_many_fixes_in_one_function_take_few_analyses():
    one, analyses = repaired("log\n" * 500, {"log": "abs"})
    assert (one.after.document.text, len(one.fixed)) == ("abs\n" * 500, 500)
    assert analyses < 20


@pytest.mark.parametrize(
    ("faulty", "refusal"),
    [
        ({"pow": "max", "max": "pow"}, "a fix for TL103 in `f` does not end the finding"),
        ({"pow": "pow(pow, 1)"}, "a fix in `f` never settles"),
        ({"pow": "bin", "bin": None}, "a fix for TL103 in `f` gives code that cannot be checked"),
        ({"pow": "1 +* 1"}, "a fix for TL103 in `f` gives code that does not compile: invalid syntax"),
        ({"pow": "1 + 1"}, "a fix for TL103 in `f` changes more than its own expression"),
        ({"pow": "unheard_of"}, "a fix for TL103 in `f` uses `unheard_of` where it is not bound"),
        ({"pow": "(x := 1)"}, "a fix for TL103 in `f` changes more than its own expression"),
    ],
)
def test_a_faulty_fix_is_left_out_and_the_others_are_applied(faulty, refusal):
    source = "def e(): return log\ndef f(x): return 2 * pow, x\ndef g(): return log\n"
    one, _ = repaired(source, {"log": "abs", **faulty})
    assert (one.after.document.text, len(one.fixed)) == (source.replace("log", "abs"), 2)
    assert one.refusals == [refusal]


def test_code_that_this_python_could_not_compile_before_is_still_fixed():
    one, _ = repaired("return log\n", {"log": "abs"})
    assert one.after.document.text == "return abs\n"
