"""The labelled cases: the marked lines are reported and no others, and no fix changes an ordinary result."""

import pytest
import torch
from linting import CASES, MARK, PROOF_LINE, fixed, is_finite, lint, load, observe

MISSED = {
    ("graph_normalization.bad.py", "root-of-negative"): "an argument's sign is of low confidence",
    ("mixture_regressor.bad.py", "exp-overflow"): "the exponential of a plain argument is of low confidence",
}
FALSE_ALARMS = {
    "pressure_field_scaler.good.py": {17},  # Nothing in it shows that the fields need no gradient.
}
LABELLED = sorted([*CASES.glob("*.py"), *CASES.glob("indirect/*.py"), *CASES.glob("reports/*.py")])
every_case = pytest.mark.parametrize("path", LABELLED, ids=lambda path: path.stem)


def parts(path):
    marked, proof = path.read_text().split(PROOF_LINE)
    marks = {row: mark[1] for row, line in enumerate(marked.split("\n"), 1) if (mark := MARK.search(line))}
    return MARK.sub("", marked), proof, marks


def run(source, inputs):
    torch.manual_seed(0)
    call, arguments = getattr(load(source), inputs)()
    return observe(call, *arguments)


@every_case
def test_the_label_holds_in_torch(path):
    source, proof, marks = parts(path)
    assert is_finite(run(source + proof, "ordinary"))
    assert is_finite(run(source + proof, "trigger")) == (not marks)


@every_case
def test_the_findings_are_on_the_marked_lines(path):
    source, _, marks = parts(path)
    findings = lint(source)
    spans = [span for finding in findings for span in (finding.span, *finding.formula)]
    rows = {row for span in spans for row in range(span.start.row, span.end.row + 1)}
    assert {finding.span.start.row for finding in findings} - marks.keys() == FALSE_ALARMS.get(
        path.name, set()
    )
    missed = {(path.name, kind) for row, kind in marks.items() if row not in rows}
    assert missed == {key for key in MISSED if key[0] == path.name}


@pytest.mark.parametrize("path", sorted(CASES.rglob("*.py")), ids=lambda path: path.stem)
@pytest.mark.parametrize(("unsafe", "tolerance"), [(False, 1e-4), (True, 1e-2)])
def test_fixes_keep_ordinary_values_and_gradients(path, unsafe, tolerance):
    source, proof, _ = parts(path)
    before, after = run(source + proof, "ordinary"), run(fixed(source, unsafe=unsafe) + proof, "ordinary")
    tolerance = 2e-2 if before[0].dtype is torch.float16 else tolerance
    torch.testing.assert_close(after, before, rtol=tolerance, atol=tolerance)


@pytest.mark.parametrize(
    "path", sorted(CASES.glob("[sp][tl][oa][ri][yn]_*.bad.py")), ids=lambda path: path.stem
)
def test_fixes_cure_the_stories_and_the_textbook_forms(path):
    source, proof, _ = parts(path)
    repaired = fixed(source, unsafe=path.name.startswith("story"))
    # Squared, because a gradient of 1e23 is finite and still ruins Adam's state.
    assert is_finite([t.abs().float() ** 2 for t in run(repaired + proof, "trigger")])


@every_case
@pytest.mark.parametrize("low", [pytest.param(False, marks=pytest.mark.slow), True])
def test_the_shortcuts_change_no_finding(path, low):
    source, _, _ = parts(path)
    assert lint(source, low=low) == lint(source, low=low, shortcuts=False)


@every_case
def test_asking_for_low_confidence_only_adds_findings(path):
    source, _, _ = parts(path)
    assert [finding for finding in lint(source, low=True) if finding.confidence > 1] == list(lint(source))
