import json
import os

import pytest
from repositories import commit
from samples import CLEAN, HEAD, LOG, ROOT, SAFE_HEAD, SOFTMAX, USES_HEAD

from torchlint.app.settings.keys import FORMATS
from torchlint.engine import text
from torchlint.runtime.confirm import confirming
from torchlint.runtime.verdicts import Confirmation

confirms = pytest.mark.skipif(os.name != "posix", reason="`--confirm` needs POSIX")


def test_findings_go_to_standard_output_and_the_summary_to_standard_error(tree):
    tree.write("a.py", LOG)
    tree.write("b.py", SOFTMAX)
    done = tree.check("--output-format", "concise")
    assert done.exit_code == 1
    assert [line.split()[:2] for line in done.stdout.splitlines()] == [
        ["a.py:5:12:", "TL103"],
        ["b.py:5:12:", "TL202"],
    ]
    assert done.stderr == (
        "2 findings in 2 files.\n1 fixable with `--fix`, and 1 more with `--fix --unsafe-fixes`.\n"
    )


def test_a_clean_project_passes(tree):
    tree.write("a.py", CLEAN)
    done = tree.check()
    assert (done.exit_code, done.stdout, done.stderr) == (0, "", "No findings in 1 file.\n")


def test_no_python_files_is_a_note(tree):
    tree.write("README.md", "torch.log(x)")
    done = tree.check("--output-format", "json")
    assert (done.exit_code, done.stdout) == (0, "[]\n")
    assert done.stderr == "No Python files or notebooks to check.\n"


def test_exit_zero_and_quiet(tree):
    tree.write("a.py", LOG)
    done = tree.check("--exit-zero", "--quiet")
    assert (done.exit_code, done.stderr) == (0, "")
    assert "TL103" in done.stdout


def test_min_confidence(tree):
    tree.write("a.py", LOG)
    tree.write("b.py", SOFTMAX)
    assert tree.found("--min-confidence", "high") == ["b.py:5:12 TL202"]


def test_advice_stands_in_for_a_fix_that_is_not_offered(tree):
    tree.write("a.py", SOFTMAX)
    [fixable], [unfixable] = tree.findings(), tree.findings("--config", "unfixable = ['ALL']")
    assert (unfixable["fix"], unfixable["advice"]) == (None, fixable["advice"] or fixable["fix"]["message"])


def test_a_file_named_twice_is_reported_once(tree):
    tree.write("src/a.py", LOG)
    assert tree.files("src", "src/../src/a.py", ".") == ["src/a.py"]


def test_a_named_file_needs_no_suffix(tree):
    tree.write("train", LOG)
    assert (tree.files(), tree.files("train")) == ([], ["train"])


def test_standard_input(tree):
    assert tree.found("-", stdin=LOG) == ["-:5:12 TL103"]
    assert list(tree.root.iterdir()) == []


def test_standard_input_takes_the_settings_and_neighbours_of_its_name(tree):
    tree.write("src/head.py", HEAD)
    tree.write("src/loss.py", CLEAN)
    assert tree.found("--stdin-filename", "src/loss.py", stdin=USES_HEAD) == ["src/loss.py:6:12 TL202"]
    tree.write("src/torchlint.toml", 'ignore = ["TL202"]')
    assert tree.found("--stdin-filename", "src/loss.py", stdin=USES_HEAD) == []


def test_a_finding_follows_an_import(tree):
    tree.write("loss.py", USES_HEAD)
    tree.write("head.py", HEAD)
    [finding] = tree.findings("loss.py")
    assert ("head.py", 5) in [(step["filename"], step["location"]["row"]) for step in finding["evidence"]]
    tree.write("head.py", SAFE_HEAD)
    assert tree.findings("loss.py") == []


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["absent.py"], "'absent.py' does not exist"),
        (["-", "a.py"], "standard input cannot be checked together with paths"),
        (["--select", "TL1O3"], "unknown rule `TL1O3`; did you mean `TL103`?"),
        (["--ignore", "log-softmax"], "did you mean `log-of-softmax`?"),
        (["--jobs", "0"], "--jobs"),
        (["--config", "absent.toml"], "absent.toml: No such file"),
        (["--diff", "--write-baseline", "b.json"], "`--diff` and `--write-baseline` cannot be used together"),
        pytest.param(["--confirm", "-"], "cannot read standard input", marks=confirms),
        (["--fix", "--statistics", "--output-format", "sarif"], "`--statistics` has no sarif format"),
        (["--fix", "-o", "a.py"], "`--output-file` will not write over a source file"),
        (["--write-baseline", "a.py"], "`--write-baseline` will not write over a source file"),
        (["--fix", "--baseline", "absent.json"], "`--write-baseline` makes a baseline"),
        (["-o", "a.py/report.txt"], "a.py: File "),
    ],
)
def test_bad_usage_is_exit_2_and_changes_nothing(tree, arguments, message):
    tree.write("a.py", SOFTMAX)
    done = tree.check(*arguments, stdin="")
    assert (done.exit_code, done.stdout) == (2, "")
    assert message in done.stderr
    assert "Traceback" not in done.stderr
    assert tree.read("a.py") == SOFTMAX


@pytest.mark.skipif(os.name != "posix", reason="Windows keeps a working folder from being deleted")
def test_a_working_folder_that_was_deleted(tree):
    tree.root.rmdir()
    assert tree.check(str(tree.root.parent)).stderr == "error: the working folder no longer exists\n"


def test_output_file_takes_the_report_without_colour(tree):
    tree.write("a.py", ROOT)
    shown = tree.check().stdout
    done = tree.check("--output-file", "reports/out.txt", env={"FORCE_COLOR": "1"})
    assert (done.exit_code, done.stdout) == (1, "")
    assert tree.read("reports/out.txt") == shown


@pytest.mark.parametrize("flag", ["--ignore=TL001", "--since=HEAD"])
def test_a_file_that_does_not_parse_never_passes_for_clean(tree, flag):
    commit(tree, {"a.py": "def (", "b.py": "x = 1"})
    done = tree.check(flag)
    assert done.exit_code == 0
    assert done.stderr.startswith("Nothing to report in what could be checked of 2 files.")
    assert done.stderr.endswith("1 file could not be checked in full.\n")


def test_a_bug_on_one_file_names_it_and_spares_the_rest(tree, monkeypatch):
    analyse = text.analyse

    def faulty(source, path, *rest, **more):
        return 1 / 0 if path.name == "b.py" else analyse(source, path, *rest, **more)

    for name in ("a.py", "b.py", "c.py"):
        tree.write(name, LOG)
    monkeypatch.setattr(text, "analyse", faulty)
    done = tree.check("--output-format", "json", "--exit-zero")
    assert done.exit_code == 2
    assert [one["code"] for one in json.loads(done.stdout)] == ["TL103", "TL001", "TL103"]
    assert "b.py was not checked, through a bug in torchlint: ZeroDivisionError" in done.stderr
    commit(tree, {})
    for name in FORMATS:
        done = tree.check("b.py", "--output-format", name, "--ignore=TL001", "--since=HEAD")
        assert "not checked, through a bug" in done.stdout
        assert done.stderr.endswith("1 finding in 1 file.\n1 file could not be checked in full.\n")

    monkeypatch.setattr(text, "analyse", analyse)
    assert tree.files() == ["a.py", "b.py", "c.py"]


@confirms
def test_confirm_adds_verdicts_and_keeps_the_exit_status_of_check(tree, monkeypatch):
    tree.write("a.py", LOG)
    verdict = Confirmation("not-run", "cpu", "float32", reason="no inputs")
    monkeypatch.setattr(confirming, "confirm_findings", lambda findings, **_: [(verdict,) for _ in findings])
    done = tree.check("--confirm", "--output-format", "json")
    [finding] = json.loads(done.stdout)
    assert (finding["confirmation"]["verdict"], finding["confirmation"]["reason"]) == ("not-run", "no inputs")
    assert (done.exit_code, done.stderr.splitlines()[-2]) == (1, "1 not run.")


@confirms
def test_findings_are_still_reported_where_confirm_cannot_run(tree, monkeypatch):
    def refuse(findings, **_):
        raise confirming.CannotConfirm("there is no torch")

    tree.write("a.py", LOG)
    monkeypatch.setattr(confirming, "confirm_findings", refuse)
    done = tree.check("--confirm")
    assert done.exit_code == 2
    assert "TL103" in done.stdout
    assert "error: there is no torch" in done.stderr
