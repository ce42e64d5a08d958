import errno
import json
import os
import stat
import subprocess

import pytest
from samples import CLEAN, LOG, LOG_FIXED, SOFTMAX, SOFTMAX_FIXED

from torchlint.app.cli import fixing


def test_fix_applies_only_safe_fixes_and_counts_the_rest(tree):
    tree.write("a.py", LOG)
    tree.write("b.py", SOFTMAX)
    done = tree.check("--fix", "--output-format", "json")
    assert (tree.read("a.py"), tree.read("b.py")) == (LOG, SOFTMAX_FIXED)
    assert [one["filename"] for one in json.loads(done.stdout)] == ["a.py"]
    assert done.exit_code == 1
    assert done.stderr == "Fixed 1 finding; 1 left in 2 files.\n1 more fixable with `--fix --unsafe-fixes`.\n"


def test_unsafe_fixes_and_a_second_run_changes_nothing(tree):
    path = tree.write("a.py", LOG)
    assert tree.check("--fix", "--unsafe-fixes").exit_code == 0
    assert tree.read("a.py") == LOG_FIXED
    written = path.stat()
    assert tree.check("--fix", "--unsafe-fixes").stderr == "No findings in 1 file.\n"
    assert (path.stat().st_ino, path.stat().st_mtime_ns) == (written.st_ino, written.st_mtime_ns)


def test_unsafe_fixes_alone_fixes_nothing(tree):
    tree.write("a.py", LOG)
    assert tree.check("--unsafe-fixes").exit_code == 1
    assert tree.read("a.py") == LOG


def test_settings_turn_fixing_on_and_flags_turn_it_off(tree):
    tree.write("torchlint.toml", "fix = true\nunsafe-fixes = true\nepsilon = 1e-6")
    tree.write("a.py", LOG)
    for flag in ("--no-fix", "--no-unsafe-fixes"):
        tree.check(flag)
        assert tree.read("a.py") == LOG
    tree.check()
    assert tree.read("a.py").replace("1e-06", "1e-6") == LOG_FIXED.replace("1e-12", "1e-6")


@pytest.mark.parametrize(
    ("source", "arguments"),
    [
        (SOFTMAX.rstrip() + "  # torchlint: ignore[TL202]\n", []),
        (SOFTMAX, ["--ignore", "TL202"]),
        (SOFTMAX, ["--config", "unfixable = ['log-of-softmax']"]),
        (SOFTMAX, ["--baseline", "known.json"]),
    ],
)
def test_a_finding_that_is_silenced_or_unfixable_is_not_fixed(tree, source, arguments):
    tree.write("a.py", source)
    tree.check("--write-baseline", "known.json")
    assert tree.check("--fix", "--unsafe-fixes", *arguments).exit_code != 2
    assert tree.read("a.py") == source


@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.replace("\n", "\r\n").encode(),
        lambda text: text.replace("\n", "\r").encode(),
        lambda text: text.replace("\n", "\r\n", 2).encode(),
        lambda text: text.encode("utf-8-sig"),
        lambda text: f"# coding: latin-1\n# café\n{text}".encode("latin-1"),
        lambda text: f"# coding: shift_jis\n# 損失\n{text}".encode("shift_jis"),
        lambda text: text.replace("    ", "\t").encode(),
        lambda text: text.replace("\n\n\n", "\n\f\n").encode(),
        lambda text: text.replace("return", "_ = '🔥é'; return").encode(),
        lambda text: text.rstrip().encode(),
    ],
    ids=[
        "crlf",
        "cr",
        "mixed",
        "bom",
        "latin-1",
        "shift-jis",
        "tabs",
        "form-feed",
        "emoji",
        "no-last-newline",
    ],
)
def test_every_other_byte_stays(tree, save):
    path = tree.write("a.py", save(SOFTMAX))
    assert tree.check("--fix").exit_code == 0
    assert path.read_bytes() == save(SOFTMAX_FIXED)


def test_the_mode_and_a_symlink_stay(tree):
    target = tree.write("real/a.py", SOFTMAX)
    target.chmod(0o751)
    link = tree.root / "link.py"
    link.symlink_to("real/a.py")
    assert tree.check("--fix", "link.py", "real").exit_code == 0
    assert link.is_symlink()
    assert (tree.read("real/a.py"), stat.S_IMODE(target.stat().st_mode)) == (SOFTMAX_FIXED, 0o751)
    assert list(target.parent.iterdir()) == [target]


def test_a_read_only_file_is_an_error_and_the_others_are_fixed(tree):
    tree.write("a.py", SOFTMAX).chmod(0o444)
    tree.write("b.py", SOFTMAX)
    done = tree.check("--fix", "--output-format", "json")
    assert (done.exit_code, tree.read("a.py"), tree.read("b.py")) == (2, SOFTMAX, SOFTMAX_FIXED)
    assert "error: a.py is left as it was: the file is read-only" in done.stderr
    assert [one["filename"] for one in json.loads(done.stdout)] == ["a.py"]


@pytest.mark.parametrize(
    ("trouble", "status", "message"),
    [
        (OSError(errno.ENOSPC, "No space left on device"), 2, "a.py is left as it was: No space left"),
        (KeyboardInterrupt(), 130, "Interrupted."),
    ],
)
def test_a_write_that_is_cut_short_leaves_the_original(tree, monkeypatch, trouble, status, message):
    def fail(descriptor):
        raise trouble

    path = tree.write("src/a.py", SOFTMAX)
    monkeypatch.setattr(os, "fsync", fail)
    done = tree.check("--fix")
    assert done.exit_code == status
    assert message in done.stderr
    assert (tree.read("src/a.py"), list(path.parent.iterdir())) == (SOFTMAX, [path])


def test_a_file_saved_during_the_run_is_not_overwritten(tree, monkeypatch):
    repair = fixing.repair

    def while_the_user_saves(*arguments):
        tree.write("a.py", CLEAN)
        return repair(*arguments)

    tree.write("a.py", SOFTMAX)
    monkeypatch.setattr(fixing, "repair", while_the_user_saves)
    done = tree.check("--fix")
    assert (done.exit_code, tree.read("a.py")) == (2, CLEAN)
    assert "it changed during the run" in done.stderr


@pytest.mark.parametrize(
    ("name", "save"),
    [
        ("a.py", str.encode),
        ("my loss.py", lambda text: text.replace("\n", "\r\n").encode("utf-8-sig")),
        ("a.py", lambda text: text.rstrip().encode()),
        ("a.py", lambda text: f"# coding: latin-1\n{text}# café\n".encode("latin-1")),
    ],
)
def test_diff_changes_nothing_and_git_applies_it(tree, name, save):
    path = tree.write(name, save(SOFTMAX))
    done = tree.check("--diff")
    assert (done.exit_code, done.stderr, path.read_bytes()) == (1, "Would fix 1 finding.\n", save(SOFTMAX))
    subprocess.run(["git", "apply", "-p0"], input=done.stdout_bytes, check=True, capture_output=True)
    assert path.read_bytes() == save(SOFTMAX_FIXED)


@pytest.mark.parametrize("line", ["::error::forged", "\x1b[2J"])
def test_a_diff_shows_commands_as_text_and_a_file_gets_them_exactly(tree, line):
    tree.write("a.py", f'{SOFTMAX}"""\n{line}\n"""\n')
    done = tree.check("--diff")
    assert "+    return torch.log_softmax" in done.stdout
    assert f" {line}\n" not in done.stdout
    assert "`--output-file` gives the exact bytes" in done.stderr
    tree.check("--diff", "--output-file", "fixes.patch")
    assert f"\n {line}\n" in tree.read("fixes.patch")


def test_diff_passes_where_nothing_would_change(tree):
    tree.write("a.py", LOG)
    done = tree.check("--diff")
    assert (done.exit_code, done.stdout) == (0, "")
    assert done.stderr == "Would fix 0 findings, and 1 more with `--unsafe-fixes`.\n"
    assert "+    return torch.log(x.clamp_min(1e-12))\n" in tree.check("--diff", "--unsafe-fixes").stdout
    assert tree.files() == ["a.py"]


@pytest.mark.parametrize(
    ("source", "expected", "status"),
    [
        (SOFTMAX.encode(), SOFTMAX_FIXED.encode(), 0),
        (
            SOFTMAX.replace("\n", "\r\n").encode("utf-8-sig"),
            SOFTMAX_FIXED.replace("\n", "\r\n").encode("utf-8-sig"),
            0,
        ),
        (LOG.encode(), LOG.encode(), 1),
        (b"def broken(:\n", b"def broken(:\n", 1),
        (b"\xff\xfe\x00", b"\xff\xfe\x00", 1),
    ],
)
def test_standard_output_holds_only_the_source_when_fixing_standard_input(tree, source, expected, status):
    tree.write("a.py", CLEAN)
    done = tree.check("--fix", "--stdin-filename", "a.py", "-", stdin=source)
    assert (done.stdout_bytes, done.exit_code, tree.read("a.py")) == (expected, status, CLEAN)
    assert ("a.py:" in done.stderr) == bool(status)


def test_excluded_standard_input_comes_back_whole(tree):
    tree.write("torchlint.toml", 'exclude = ["old"]')
    done = tree.check("--fix", "--force-exclude", "--stdin-filename", "old/a.py", stdin=SOFTMAX)
    assert (done.stdout, done.exit_code) == (SOFTMAX, 0)


def test_the_fixable_mark_follows_each_files_own_settings(tree):
    tree.write("torchlint.toml", "unsafe-fixes = true\n")
    tree.write("sub/torchlint.toml", "")
    tree.write("a.py", LOG)
    tree.write("sub/b.py", LOG)
    lines = tree.check("--output-format", "concise").stdout.splitlines()
    assert ["[*]" in line for line in lines] == [True, False]
