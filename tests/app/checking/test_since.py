"""`check --since`, on real repositories."""

import os

import pytest
from repositories import commit, edit, git
from samples import CLEAN, HEAD, LOG, ROOT, SAFE_HEAD, SOFTMAX, SOFTMAX_FIXED, USES_HEAD, notebook
from trees import Tree

SINCE = ("--since", "main")
FLOORED = "import torch\n\ndef _floored(x, eps):\n    return torch.log(torch.relu(x) + eps)\n"
CALLER = "from floor import _floored\n\ndef loss(x):\n    return _floored(x, 1e-6)\n"
TWO = "import torch\n\ndef f(x):\n    a = torch.log(x)\n    return a\n"
ROOT_CALLER = "from root import _root\n\ndef loss(a, b):\n    return _root(a)\n"
BARE_ROOT = "import torch\n\ndef _root(x):\n    return torch.sqrt(x)\n"
SAFE_CALLER = ROOT_CALLER.replace("(a)", "(a.abs() + 1)")
NAMES_IT = "_target_: root._root\n"
BROKEN = "def broken(:\n"

NOTHING_NEW = {
    "no change": ({"a.py": LOG}, {}),
    "lines move": ({"a.py": ROOT}, {"a.py": "# A licence.\n\n" + ROOT}),
    "reformatted": ({"a.py": LOG}, {"a.py": LOG.replace("(x)\n", "(\n        x,  # why\n    )\n")}),
    "line ends": ({"a.py": LOG}, {"a.py": LOG.replace("\n", "\r\n")}),
    "variable renamed": ({"a.py": LOG}, {"a.py": LOG.replace("(x)", "(values)")}),
    "function renamed": ({"a.py": ROOT}, {"a.py": ROOT.replace("rmse", "distance")}),
    "file renamed": ({"old/损失.py": ROOT}, {"old/损失.py": None, "new/é\tb.py": ROOT}),
    "function moved": ({"a.py": LOG + ROOT, "b.py": CLEAN}, {"a.py": LOG, "b.py": CLEAN + ROOT}),
    "cell added": ({"a.ipynb": notebook(LOG)}, {"a.ipynb": notebook("n = 1\n", LOG)}),
    "notebook made a module": ({"a.ipynb": notebook(LOG)}, {"a.ipynb": None, "a.py": LOG}),
    "rule turned on": ({"a.py": LOG, "torchlint.toml": 'ignore = ["TL103"]'}, {"torchlint.toml": ""}),
    "broken before": ({"a.py": BROKEN}, {"b.py": CLEAN}),
    "configuration renamed": (
        {"root.py": BARE_ROOT, "a.py": SAFE_CALLER, "a.yaml": NAMES_IT},
        {"a.yaml": None, "b.yml": NAMES_IT},
    ),
    "less confident": (
        {"root.py": BARE_ROOT, "a.py": ROOT_CALLER.replace("(a)", "(((a - b) ** 2).mean())")},
        {"a.py": ROOT_CALLER},
    ),
}
NEW = {
    "new file": ({"a.py": LOG}, {"b.py": ROOT}, "b.py:6:12 TL101"),
    "file copied": ({"a.py": LOG}, {"b.py": LOG}, "b.py:5:12 TL103"),
    "copied from an edited file": ({"b.py": LOG}, {"a.py": LOG, "b.py": "\n" + LOG}, "a.py:5:12 TL103"),
    "copied above itself": (
        {"a.py": TWO},
        {"a.py": TWO.replace("    a =", "    x.y = torch.log(x)\n    a =")},
        "a.py:4:11 TL103",
    ),
    "one mended and another made": (
        {"a.py": LOG},
        {"a.py": CLEAN, "b.py": LOG.replace("entropy", "other").replace("(x)", "(y)")},
        "b.py:5:12 TL103",
    ),
    "comment removed": ({"a.py": "# torchlint: file-ignore\n" + LOG}, {"a.py": LOG}, "a.py:5:12 TL103"),
    "callee": ({"head.py": SAFE_HEAD, "a.py": USES_HEAD}, {"head.py": HEAD}, "a.py:6:12 TL202"),
    "caller": (
        {"floor.py": FLOORED, "a.py": CALLER},
        {"a.py": CALLER.replace("1e-6", "0")},
        "floor.py:4:12 TL103",
    ),
    "caller added": (
        {"floor.py": FLOORED, "a.py": CALLER},
        {"b.py": CALLER.replace("1e-6", "0")},
        "floor.py:4:12 TL103",
    ),
    "configuration": (
        {"root.py": BARE_ROOT, "a.py": SAFE_CALLER},
        {"a.yaml": NAMES_IT},
        "root.py:4:12 TL101",
    ),
    "more confident": (
        {"root.py": BARE_ROOT, "a.py": ROOT_CALLER},
        {"a.py": ROOT_CALLER.replace("(a)", "(((a - b) ** 2).mean())")},
        "root.py:4:12 TL101",
    ),
    "cell": ({"a.ipynb": notebook(LOG)}, {"a.ipynb": notebook(ROOT, LOG)}, "a.ipynb:cell 1:6:12 TL101"),
    "edited and still broken": ({"a.py": BROKEN}, {"a.py": BROKEN + ROOT}, "a.py:1:12 TL001"),
}


@pytest.mark.parametrize(("before", "change"), NOTHING_NEW.values(), ids=NOTHING_NEW)
def test_what_was_there_is_not_reported(tree, before, change):
    commit(tree, before)
    edit(tree, change)
    assert tree.found()
    assert tree.found(*SINCE) == []


@pytest.mark.parametrize(("before", "change", "expected"), NEW.values(), ids=NEW)
def test_what_the_change_brought_is_reported(tree, before, change, expected):
    commit(tree, before)
    edit(tree, change)
    assert tree.found(*SINCE) == [expected]
    assert tree.found(*SINCE, "--no-cache", expected.partition(":")[0]) == [expected]


def test_a_finding_that_rises_to_the_shown_level_is_new(tree):
    before, change, expected = NEW["more confident"]
    commit(tree, before)
    assert tree.found("--min-confidence=high") == []
    edit(tree, change)
    assert tree.found(*SINCE, "--min-confidence=high") == [expected]


def test_commits_and_all_that_is_uncommitted_count_from_the_merge_base(tree):
    commit(tree, {"old.py": SOFTMAX})
    git(tree.root, "branch", "topic")
    commit(tree, {"old.py": SOFTMAX_FIXED, "committed.py": LOG})
    git(tree.root, "switch", "topic")
    commit(tree, {"committed.py": LOG})
    edit(tree, {"staged.py": LOG, "untracked.py": LOG})
    git(tree.root, "add", "staged.py")
    assert tree.files(*SINCE) == ["committed.py", "staged.py", "untracked.py"]
    assert "3 findings in 4 files. 2 repeat a formula. The merge base with main had 1 more." in (
        tree.check(*SINCE).stderr
    )
    assert tree.files("--since", "HEAD") == ["staged.py", "untracked.py"]


def test_before_the_first_commit_all_is_new(tree):
    git(tree.root, "init")
    tree.write("a.py", CLEAN)
    assert tree.check("--since=HEAD").exit_code == 0
    tree.write("b.py", LOG)
    assert tree.files("--since=HEAD") == ["b.py"]


@pytest.mark.parametrize("others", [["main"], ["side", "main"]])
def test_an_unfinished_merge_is_not_blamed_for_what_it_takes_in(tree, others):
    commit(tree, {})
    for branch in ("side", "topic"):
        git(tree.root, "switch", "-c", branch, "main")
        commit(tree, {f"{branch}.py": ROOT if branch == "topic" else CLEAN})
    git(tree.root, "switch", "main")
    commit(tree, {"main.py": SOFTMAX})
    git(tree.root, "switch", "topic")
    git(tree.root, "merge", "--no-commit", "--no-ff", *others)
    tree.write("resolution.py", LOG)
    assert tree.files("--since=HEAD") == ["resolution.py"]
    assert tree.files(*SINCE) == ["resolution.py", "topic.py"]
    commit(tree, {})
    assert tree.files(*SINCE) == ["resolution.py", "topic.py"]


@pytest.mark.parametrize("is_kept", [False, True])
def test_of_two_copies_the_same_one_is_new_whichever_is_named(tree, is_kept):
    commit(tree, {"z.py": LOG, "c.py": CLEAN} if is_kept else {"z.py": LOG})
    edit(tree, {"z.py": None, "b.py": LOG, "c.py": LOG})
    assert tree.files(*SINCE) == ["c.py"]
    edit(tree, {"unnamed/torchlint.toml": "[", "unnamed/a.py": LOG})
    assert (tree.files(*SINCE, "b.py"), tree.files(*SINCE, "c.py")) == ([], ["c.py"])


def test_nothing_is_written_to_the_work_tree_or_the_repository(tree):
    def state():
        return {path: path.is_file() and path.read_bytes() for path in tree.root.rglob("*")}

    commit(tree, {"a.py": LOG, "b.py": ROOT, "touched.py": LOG})
    edit(tree, {"a.py": None, "b.py": ROOT + SOFTMAX})
    os.utime(tree.root / "touched.py", (1, 1))  # `git diff` would now refresh the index.
    before = state()
    assert tree.files(*SINCE, "--no-cache") == ["b.py"]
    assert state() == before


@pytest.mark.parametrize("flags", [(), ("--no-cache",)])
def test_only_what_the_change_reaches_is_analysed_twice(tree, flags, monkeypatch):
    monkeypatch.setattr("torchlint.program.scopes.MOST_CHARACTERS", 0)
    commit(tree, {"a.py": USES_HEAD, "head.py": SAFE_HEAD, "far.py": ROOT, "clean.py": CLEAN})
    edit(tree, {"head.py": HEAD})
    assert tree.files(*SINCE, *flags) == ["a.py"]
    assert sorted(tree.analyser.analysed) == ["a.py", "a.py", "clean.py", "far.py", "head.py", "head.py"]


def test_the_cache_keeps_the_present_results(tree):
    commit(tree, {"a.py": LOG})
    edit(tree, {"a.py": LOG + ROOT})
    tree.check(*SINCE)
    assert (len(tree.found()), tree.analyser.calls) == (2, 0)


def test_only_new_findings_are_fixed(tree):
    second, third = (SOFTMAX.replace("scores", name) for name in ("second", "third"))
    commit(tree, {"a.py": SOFTMAX, "b.py": SOFTMAX})
    edit(tree, {"a.py": second + SOFTMAX + third})
    done = tree.check(*SINCE, "--fix")
    assert (done.exit_code, tree.read("b.py")) == (0, SOFTMAX)
    fixed = [SOFTMAX_FIXED.replace("scores", name) for name in ("second", "third")]
    assert tree.read("a.py") == SOFTMAX.join(fixed)


def test_a_baseline_applies_as_well_and_excuses_no_copy(tree):
    commit(tree, {"a.py": LOG})
    tree.write("b.py", ROOT)
    tree.check("--write-baseline", "known.json")
    tree.write("a.py", LOG + LOG.replace("entropy", "copy"))
    assert tree.found(*SINCE, "--baseline", "known.json") == ["a.py:10:12 TL103"]


def test_standard_input_is_compared_with_the_file_that_it_stands_for(tree):
    commit(tree, {"a.py": LOG})
    assert tree.found(*SINCE, "--stdin-filename", "a.py", stdin=ROOT + LOG) == ["a.py:6:12 TL101"]


def test_the_repository_is_that_of_the_paths(tree, monkeypatch):
    commit(tree, {"src/a.py": LOG, "b.py": ROOT})
    edit(tree, {"src/a.py": LOG + SOFTMAX, "b.py": None, "src/b.py": ROOT})
    monkeypatch.chdir(tree.root / "src")
    assert tree.found(*SINCE) == ["a.py:10:12 TL202"]
    monkeypatch.chdir(tree.root.parent)
    assert tree.found(*SINCE, "project/src") == ["project/src/a.py:10:12 TL202"]


def test_a_submodule_is_compared_with_the_commit_that_was_recorded(tree):
    library = Tree(tree.root.parent / "library")
    commit(library, {"old.py": LOG})
    commit(tree, {})
    git(tree.root, "submodule", "add", library.root, "library")
    commit(tree, {})
    commit(Tree(tree.root / "library"), {"new.py": ROOT})
    assert tree.files(*SINCE) == ["library/new.py"]


@pytest.mark.parametrize("ref", ["mian", "", "--output=x", "-h", "^main", "main...HEAD"])
def test_a_ref_that_names_no_commit_is_an_error(tree, ref):
    commit(tree, {"a.py": CLEAN})
    done = tree.check("--since", ref)
    assert (done.exit_code, done.stdout) == (2, "")
    assert done.stderr == f"error: `--since {ref}`: there is no such branch, tag or commit\n"


def test_history_that_is_missing_is_an_error(tree, monkeypatch):
    def error(*arguments):
        done = tree.check(*arguments)
        assert done.exit_code == 2
        return done.stderr

    assert "in one git repository" in error(*SINCE)
    git(tree.root, "init")
    assert "no such branch" in error(*SINCE)
    commit(tree, {"a.py": LOG})
    git(tree.root, "switch", "--orphan", "other")
    assert "no commit yet" in error(*SINCE)
    git(tree.root, "switch", "main")
    git(tree.root, "switch", "-c", "topic")
    commit(tree, {"b.py": LOG})
    git(tree.root, "clone", "--depth=1", "--no-single-branch", tree.root.as_uri(), "../shallow")
    assert "shares no commit with HEAD in this shallow clone" in error("--since=origin/main", "../shallow")
    assert "cannot be used with `--since`" in error(*SINCE, "--write-baseline", "known.json")
    monkeypatch.setenv("PATH", str(tree.root))
    assert "git cannot be run" in error(*SINCE)
