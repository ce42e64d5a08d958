"""The rules about library calls against real torch: what is reported fails, and what is sound is quiet."""

import textwrap
import warnings

import pytest
import torch
from library_programs import FAILING, NOT_SHOWN, SOUND
from linting import IMPORTS, fixed, is_finite, lint, load, observe, trainable

MODULE = """\
import torch.distributions as D
class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.head = nn.Linear(3, 3)
        self.head.weight.data, self.head.bias.data = torch.eye(3), torch.zeros(3)
        self.p = nn.Parameter(torch.full((3,), 0.5))
{}
    def forward(self, x, y):
{}
"""
REPORTED = [(name, *case) for name, cases in FAILING.items() for case in cases]


@pytest.fixture(autouse=True)
def empty_memory_holds_nan():
    torch.use_deterministic_algorithms(True)
    yield
    torch.use_deterministic_algorithms(False)


def source_of(program):
    setup, _, body = program.rpartition("---\n")
    body = body if "return " in body else f"return {body}"
    return IMPORTS + MODULE.format(*(textwrap.indent(part, " " * 8) for part in (setup, body)))


def fails(source, arguments):
    torch.manual_seed(0)
    x, y, *_ = (*map(torch.as_tensor, eval(f"[{arguments}]")), None)
    with warnings.catch_warnings(action="ignore"):
        try:
            return not is_finite(observe(load(source).Model(), *trainable(x, y)))
        except (torch.linalg.LinAlgError, ValueError, RuntimeError) as error:
            refusals = (
                "singular",
                "is zero",
                "positive-definite",
                "to satisfy",
                "support",
                "between 0",
                "negative",
            )
            if any(words in str(error) for words in refusals):
                return True
            raise


@pytest.mark.parametrize(("name", "program", "arguments"), REPORTED)
def test_what_fails_is_reported_and_any_fix_cures_it(name, program, arguments):
    source = source_of(program)
    assert fails(source, arguments)
    findings = lint(source)
    assert [finding.name for finding in findings] == [name]
    assert findings == lint(source, shortcuts=False)
    if findings[0].fix:
        assert not fails(repaired := fixed(source), arguments)
        assert not lint(repaired)


@pytest.mark.parametrize(("program", "arguments"), SOUND)
def test_what_is_sound_is_quiet(program, arguments):
    assert not fails(source_of(program), arguments)
    assert not lint(source_of(program))


@pytest.mark.parametrize("program", NOT_SHOWN)
def test_an_argument_is_presumed_to_be_in_the_domain(program):
    assert not lint(source_of(program))
