import pytest
from samples import LOG, LOGGED

ONE_LOW = "Left out 1 low finding; see `--min-confidence low`."


def test_no_findings_still_counts_the_low_ones_from_the_cache_too(tree):
    tree.write("a.py", LOGGED)
    for analysed in (["a.py"], []):
        done = tree.check()
        assert (done.exit_code, done.stderr) == (0, f"No findings in 1 file.\n{ONE_LOW}\n")
        assert tree.analyser.analysed == analysed


def test_each_level_is_counted(tree):
    for name, source in {"a.py": LOGGED, "b.py": LOGGED, "c.py": LOG}.items():
        tree.write(name, source)
    assert tree.check().stderr.endswith("Left out 2 low findings; see `--min-confidence low`.\n")
    assert "Left out 1 medium and 2 low findings;" in tree.check("--min-confidence", "high").stderr
    assert "Left out 2 low findings;" in tree.check("--fix", "--unsafe-fixes").stderr


@pytest.mark.parametrize(
    ("source", "flags"),
    [
        (LOGGED, ["--min-confidence", "low"]),
        (LOGGED, ["--ignore", "TL103"]),
        (LOGGED, ["--quiet"]),
        (LOGGED.rstrip() + "  # torchlint: ignore[TL103]\n", []),
    ],
)
def test_only_what_the_flag_would_add_is_counted(tree, source, flags):
    tree.write("a.py", source)
    assert "Left out" not in tree.check(*flags).stderr


def test_a_low_finding_in_the_baseline_is_not_counted(tree):
    tree.write("a.py", LOGGED)
    tree.check("--min-confidence", "low", "--write-baseline", "known.json")
    tree.write("b.py", LOGGED)
    assert ONE_LOW in tree.check("--baseline", "known.json").stderr
