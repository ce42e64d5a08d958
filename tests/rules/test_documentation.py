"""Each rule's page is a test: its examples are run with torch, and the linter must agree."""

import re
import runpy
from pathlib import Path

import pytest
import torch
from linting import IMPORTS, fixed, is_finite, lint, load, observe, trainable

from torchlint.engine.catalogue import all_rules

REPOSITORY = Path(__file__).parents[2]
CHECKS = [rule for rule in all_rules() if rule.check]
every_check = pytest.mark.parametrize("rule", CHECKS, ids=lambda rule: rule.name)


def examples(rule):
    bad, good = re.findall(r"```python\n(.*?)```", rule.documentation, re.DOTALL)
    return IMPORTS + bad, IMPORTS + good


def run_trigger(rule, source):
    name, arguments = re.search(r"It fails on `(\w+)\((.*)\)`", rule.documentation).groups()
    arguments = trainable(*eval(f"[{arguments}]", {"torch": torch}))
    return observe(getattr(load(source), name), *arguments)


@pytest.fixture(autouse=True)
def empty_memory_holds_nan():
    torch.use_deterministic_algorithms(True)
    yield
    torch.use_deterministic_algorithms(False)


def test_codes_and_names_are_unique_and_supersede_real_rules():
    names = {rule.name for rule in all_rules()}
    assert len(names) == len({rule.code for rule in all_rules()}) == len(all_rules()) == 31
    assert all(rule.supersedes <= names for rule in all_rules())


@every_check
def test_the_page_has_its_sections(rule):
    assert re.findall(r"(?m)^## (.*)", rule.documentation) == ["Why", "Example", "Use instead", "Fix safety"]


@every_check
def test_the_example_fails_and_is_reported(rule):
    bad, _ = examples(rule)
    assert not is_finite(run_trigger(rule, bad))
    assert [finding.name for finding in lint(bad)] == [rule.name]


@every_check
def test_the_replacement_is_finite_and_quiet(rule):
    _, good = examples(rule)
    assert is_finite(run_trigger(rule, good))
    assert not lint(good)


@every_check
def test_a_fix_cures_the_example_unless_the_page_says_there_is_none(rule):
    bad, _ = examples(rule)
    if re.search(r"There is no fix|A product has no fix", rule.documentation):
        assert fixed(bad) == bad
    else:
        assert is_finite(run_trigger(rule, fixed(bad)))


def test_the_reference_is_current():
    writer = runpy.run_path(str(REPOSITORY / "docs" / "write_rules.py"))
    assert writer["PAGE"].read_text(encoding="utf-8") == writer["page"](), "run `make docs`"


def test_the_examples_show_what_they_say():
    paths = sorted((REPOSITORY / "examples").glob("*.py"))
    assert {path.stem: [finding.name for finding in lint(path.read_text())] for path in paths} == {
        "plain_linear": [],
        "policy_gradient": ["log-of-softmax"],
        "ratio_mask": ["manual-softmax", "root-at-zero"],
        "speech_enhancement": ["angle-at-zero", "root-at-zero"],
        "spread_loss": ["unguarded-log"],
    }
