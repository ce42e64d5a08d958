"""Against git itself. `GITIGNORE_SETS=5000 pytest tests/source/test_gitignore.py` is the long run."""

import os
import random
import re
import subprocess

import pytest
from samples import LOG

from torchlint.app.checking.discovery import find_files
from torchlint.app.settings.resolving import Resolver

FOLDERS = ["", "a/", "a/a/", "a/b/", "a/b/a/", "b/", "b/c.py/", "ab/", "a b/", "[a]/", "é/"]
FILES = ["a.py", "b.py", "ab.py", "A1.py", "#a.py", "!a.py", "-.py", "].py", "é.py"]
NAMES = [
    *["a", "b", "ab", "c.py", "a.py", "b.py", "*.py", "a*", "?.py", "??.py", "é", "a b", r"a\ b"] * 2,
    *["*", "**"] * 8,
    *["***", "**.py", "*b**", "?", "#a.py", r"\#a.py", r"\!a.py", r"\[a]", r"\a", "a\\", "", ".", "[a"],
]
IN_BRACKETS = [*"abzA1-]![^/\\:é", "a-b", "b-a", "[:alpha:]", "[:upper:]", "[:punct:]", "[:nil:]", "[:"]
# Some versions of git take the stars of `a**/b` for those of `**/b`, against its manual.
DISPUTED = re.compile(r"^[^*?\[\\]*[^*?\[\\/]\*\*")


@pytest.fixture(autouse=True)
def plain_git(monkeypatch, tmp_path):
    for name in [name for name in os.environ if name.startswith("GIT_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", os.devnull)
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))


def git(*arguments):
    settings = ["user.name=a", "user.email=a@example.com", "core.ignorecase=false"]
    return subprocess.check_output(["git", *(part for one in settings for part in ("-c", one)), *arguments])


def kept_by_git(folder="."):
    listed = git("ls-files", "-z", "-c", "-o", "--exclude-standard", "--", f":(literal){folder}")
    return sorted(name for name in os.fsdecode(listed).split("\0") if name.endswith(".py"))


def kept(tree, folder="."):
    found = find_files([tree.root / folder], Resolver(tree.root, []))
    return sorted(path.relative_to(tree.root).as_posix() for path in found)


def random_name(generator):
    if generator.random() < 0.85:
        return generator.choice(NAMES)
    members = "".join(generator.choices(IN_BRACKETS, k=generator.randrange(5)))
    return f"[{members}]{generator.choice(['', '*', '.py'])}"


def random_patterns(generator):
    text = generator.choice(["", "", "\ufeff"])
    for _ in range(generator.randrange(6)):
        glob = "/".join(random_name(generator) for _ in range(generator.choice([1, 1, 2, 2, 3])))
        if not DISPUTED.match(glob):
            start = generator.choice(["", "", "", "/", "!", "!", "!/", " "])
            end = generator.choice(["", "", "", "", "/", "/", "  ", "/ ", "\\ ", "\t"])
            text += start + glob + end + generator.choice(["\n", "\n", "\r\n"])
    return text.removesuffix(generator.choice(["", "\n"]))


def test_random_patterns_keep_what_git_keeps(tree):
    git("init", "-q")
    names = [folder + file for folder in FOLDERS for file in FILES]
    for name in names:
        tree.write(name, "")
    git("add", "a/b/a/b.py", "ab/ab.py")
    generator, outcomes, sets = random.Random(0), set(), int(os.environ.get("GITIGNORE_SETS", "120"))
    for _ in range(sets):
        written = {
            name: random_patterns(generator) if generator.random() < chance else ""
            for name, chance in [(".gitignore", 1), ("a/.gitignore", 0.5), (".git/info/exclude", 0.3)]
        }
        for name, patterns in written.items():
            tree.write(name, patterns)
        expected = kept_by_git()
        assert kept(tree) == expected, written
        outcomes.add(tuple(expected))
        if inside := [name for name in expected if name.startswith("a/a/")]:
            assert kept(tree, "a/a") == inside, written
    assert len(outcomes) > sets / 10


@pytest.mark.parametrize(
    "patterns",
    ["runs/**\n!runs/*.py\n", "runs/**\n!runs/**/\n!runs/**/a.py\n", "runs/**/\n", "*\n!*/\n!a.py\n"],
)
def test_a_folder_is_not_ignored_by_a_pattern_for_what_it_holds(tree, patterns):
    git("init", "-q")
    tree.write(".gitignore", patterns)
    tree.write("runs/a.py", LOG)
    tree.write("runs/old/b.py", LOG)
    assert tree.files() == tree.files("runs") == kept_by_git() == ["runs/a.py"]


def test_a_tracked_file_is_kept_where_git_is_there_to_say_so(tree, monkeypatch):
    git("init", "-q")
    tree.write(".gitignore", "data/\n")
    tree.write("src/data/.gitignore", "!dump.py\n")
    for name in ("a.py", "src/data/loader.py", "src/data/dump.py"):
        tree.write(name, "")
    git("add", "-f", "src/data/loader.py")
    assert kept(tree) == kept_by_git() == ["a.py", "src/data/loader.py"]
    monkeypatch.setenv("PATH", "")
    assert kept(tree) == ["a.py"]


@pytest.mark.skipif(os.name != "posix", reason="needs a shell and symlinks")
def test_no_monitor_is_run_and_no_linked_ignore_file_read(tree):
    git("init", "-q")
    tree.write(".gitignore", "a.py\n")
    tree.write("all", "*\n")
    tree.write("a.py", "")
    tree.write("src/b.py", "")
    (tree.root / "src/.gitignore").symlink_to("../all")
    git("add", "-f", "a.py")
    git("config", "core.fsmonitor", "touch ran #")
    assert kept(tree) == ["a.py", "src/b.py"]
    assert not (tree.root / "ran").exists()


def test_a_worktree_shares_the_excludes_of_its_repository(tree):
    git("init", "-q", "main")
    git("-C", "main", "commit", "-q", "--allow-empty", "-m", "Start")
    git("-C", "main", "worktree", "add", "-q", "../linked")
    tree.write("main/.git/info/exclude", "/local.py\n")
    tree.write("linked/local.py", "")
    tree.write("linked/a.py", "")
    assert git("-C", "linked", "ls-files", "-o", "--exclude-standard") == b"a.py\n"
    assert kept(tree) == kept(tree, "linked") == ["linked/a.py"]


def test_a_submodule_has_only_its_own_rules(tree):
    git("init", "-q")
    git("init", "-q", "--separate-git-dir", ".git/inner", "vendor/inner")
    git("-C", "vendor/inner", "commit", "-q", "--allow-empty", "-m", "Start")
    git("add", "--no-warn-embedded-repo", "vendor/inner")
    tree.write(".gitignore", "a.py\nvendor/\n")
    tree.write(".git/inner/info/exclude", "b.py\n")
    for name in ("vendor/c.py", "vendor/inner/a.py", "vendor/inner/b.py"):
        tree.write(name, "")
    assert kept(tree) == ["vendor/inner/a.py"]


@pytest.mark.parametrize("patterns", ["out/", "out/**", "/out/*", "*"])
def test_without_a_repository_patterns_hold_and_a_named_folder_is_searched(tree, patterns):
    tree.write(".gitignore", patterns)
    tree.write("out/run/.gitignore", "b.py")
    tree.write("out/run/a.py", "")
    tree.write("out/run/b.py", "")
    assert (kept(tree), kept(tree, "out/run")) == ([], ["out/run/a.py"])
