import shutil
import subprocess
from pathlib import Path

import pytest
from samples import HEAD, LOG, ROOT, SAFE_HEAD, SOFTMAX, USES_HEAD

from torchlint.engine import cache
from torchlint.engine.jobs import Job
from torchlint.engine.text import answer
from torchlint.model.findings import Confidence
from torchlint.model.options import Options
from torchlint.program.project import Project


def entries(tree):
    return [path for path in tree.root.glob(".torchlint_cache/results/*") if path.name not in cache._MARKERS]


def test_every_result_comes_back_as_it_was_stored(tmp_path):
    findings = 0
    for path in sorted(Path(__file__).parents[1].glob("cases/*.bad.py"))[::4]:
        job = Job(path, path.read_text(), Options(Confidence.LOW))
        result = answer(job, Project({}))
        cache.store(tmp_path, job, kept := cache.Kept("whole", result))
        assert repr(cache.load(tmp_path, job)) == repr(kept)
        findings += len(result.findings)
    assert findings > 10


def test_only_a_changed_file_of_a_large_project_is_analysed_again(tree, monkeypatch):
    monkeypatch.setattr("torchlint.program.scopes.MOST_CHARACTERS", 0)
    tree.write("a.py", ROOT)
    tree.write("b.py", LOG)
    cold = tree.findings()
    assert (tree.findings(), tree.analyser.analysed) == (cold, [])
    tree.write("b.py", "\n" + LOG)
    assert (tree.found(), tree.analyser.analysed) == (["a.py:6:12 TL101", "b.py:6:12 TL103"], ["b.py"])


def test_an_import_that_appears_changes_or_goes_is_noticed(tree):
    tree.write("loss.py", USES_HEAD)
    alone = tree.found("loss.py")
    assert "loss.py:6:12 TL202" not in alone
    tree.write("head.py", HEAD)
    assert tree.found("loss.py") == ["loss.py:6:12 TL202"]
    tree.write("head.py", SAFE_HEAD)
    assert tree.found("loss.py") == []
    (tree.root / "head.py").unlink()
    assert tree.found("loss.py") == alone


def test_an_import_of_an_import_is_noticed_by_each_file_that_reaches_it(tree):
    for name in ("a.py", "b.py"):
        tree.write(name, USES_HEAD)
    tree.write("head.py", "from inner import probabilities\n")
    tree.write("inner.py", HEAD)
    assert tree.files() == ["a.py", "b.py"]
    tree.write("inner.py", SAFE_HEAD)
    assert tree.files() == []


def test_settings_are_part_of_the_key(tree):
    tree.write("a.py", LOG)
    assert tree.files("--min-confidence", "high") == []
    assert tree.files("--ignore", "TL103") == []
    [plain] = tree.findings()
    [coarse] = tree.findings("--config", "epsilon = 1e-3")
    assert plain["fix"]["edits"] != coarse["fix"]["edits"]


def test_a_change_to_our_own_code_empties_it(tree, monkeypatch):
    package = tree.root.parent / "site" / "ours"
    package.mkdir(parents=True)
    monkeypatch.syspath_prepend(package.parent)
    monkeypatch.setattr(cache, "_OWN_CODE", {"ours": "**/*.py"})
    monkeypatch.setattr(cache, "_own_code", cache._own_code.__wrapped__)
    tree.write("a.py", LOG)
    for code, analysed in (("1", ["a.py"]), ("1", []), ("2", ["a.py"])):
        (package / "__init__.py").write_text(code)
        assert (tree.files(), tree.analyser.analysed) == (["a.py"], analysed)


@pytest.mark.parametrize(
    "spoil",
    [
        lambda data: b"",
        lambda data: data[: len(data) // 2],
        lambda data: data.replace(b"TL202", b"TL103"),
        lambda data: data + data[-20:],
        lambda data: bytes(len(data)),
    ],
    ids=["empty", "half-written", "altered", "two-writers", "zeros"],
)
def test_a_spoilt_entry_changes_no_result(tree, spoil):
    tree.write("a.py", SOFTMAX)
    expected = tree.findings()
    [entry] = entries(tree)
    entry.write_bytes(spoil(entry.read_bytes()))
    assert (tree.findings(), tree.analyser.analysed) == (expected, ["a.py"])
    assert (tree.findings(), tree.analyser.analysed) == (expected, [])


def test_a_cache_that_cannot_be_written_changes_no_result(tree):
    tree.write("a.py", SOFTMAX)
    expected = tree.check()
    shutil.rmtree(".torchlint_cache")
    tree.write(".torchlint_cache", "a file is in the way")
    assert tree.check().output == expected.output


@pytest.mark.parametrize(("flags", "env"), [(["--no-cache"], {}), ([], {"TORCHLINT_NO_CACHE": "1"})])
def test_no_cache_neither_reads_nor_writes(tree, flags, env):
    tree.write("a.py", LOG)
    tree.check(*flags, env=env)
    assert not (tree.root / ".torchlint_cache").exists()
    tree.check()
    tree.check(*flags, env=env)
    assert tree.analyser.analysed == ["a.py"]


def test_git_does_not_see_it(tree):
    tree.write("a.py", LOG)
    subprocess.run(["git", "init", "-q"], check=True)
    tree.check()
    assert entries(tree)
    assert subprocess.check_output(["git", "status", "--porcelain"], text=True) == "?? a.py\n"


def test_a_diff_leaves_the_results_of_the_saved_files(tree):
    tree.write("a.py", SOFTMAX)
    expected = tree.findings()
    tree.check("--diff")
    assert tree.findings() == expected


def test_it_holds_no_text_of_a_file_that_is_not_python(tree):
    tree.write("a.py", SOFTMAX)
    tree.write("secrets.yaml", "api_key: DUMMY-KEY\nhost: a.DUMMY_HOST\n")
    tree.write("run.sh", "python a.py --hf-token DUMMY-TOKEN\n")
    tree.write("pyproject.toml", "[project]\nname = 'DUMMY'\n")
    tree.check()
    stored = [path.read_bytes() for path in tree.root.glob(".torchlint_cache/*/*")]
    assert [b"TL202" in b"".join(stored), b"DUMMY" in b"".join(stored)] == [True, False]


def test_what_an_earlier_release_left_there_is_removed_and_nothing_else(tree):
    tree.write("a.py", SOFTMAX)
    for name in ("indexes/CACHEDIR.TAG", "indexes/0123", "graphs/mine.svg"):
        tree.write(f".torchlint_cache/{name}", "DUMMY-KEY")
    tree.check()
    assert sorted(path.name for path in tree.root.glob(".torchlint_cache/*")) == [
        "digests",
        "graphs",
        "results",
    ]
