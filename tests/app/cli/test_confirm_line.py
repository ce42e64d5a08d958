"""Choosing one finding to confirm, as an editor does. Nothing is run here."""

import pytest
from samples import LOG, SOFTMAX, notebook

from torchlint.runtime.verdicts import Confirmation


@pytest.mark.parametrize(
    ("line", "chosen"),
    [("5", ["a.py TL103"]), ("10", ["a.py TL202"]), ("3:5", ["a.ipynb TL202"]), ("1:5", []), ("0", [])],
)
def test_only_the_findings_on_the_line_are_run(tree, monkeypatch, line, chosen):
    asked = []

    def confirm_findings(findings, *_, **__):
        asked.extend(f"{one.path.name} {one.code}" for one in findings)
        return [(Confirmation("confirmed", "cpu", "float32"),) for _ in findings]

    monkeypatch.setattr("torchlint.app.cli.confirm.confirm_findings", confirm_findings)
    tree.write("a.py", LOG + SOFTMAX)
    tree.write("a.ipynb", notebook({"cell_type": "markdown", "source": ""}, LOG, SOFTMAX))
    done = tree.run("confirm", "--line", line, "--statistics")
    assert (asked, done.exit_code) == (chosen, len(chosen))


@pytest.mark.parametrize("line", ["", "a.py:5", "-1", "1:2:3"])
def test_what_is_no_line_is_refused(tree, line):
    done = tree.run("confirm", f"--line={line}")
    assert (done.exit_code, "such as 3:12" in done.stderr) == (2, True)
