import pytest
from samples import LOG, SOFTMAX

NO_LOG = 'ignore = ["TL103"]\n'


@pytest.mark.parametrize(
    ("name", "saved"),
    [
        ("torchlint.toml", NO_LOG),
        (".torchlint.toml", NO_LOG),
        ("pyproject.toml", f"[project]\nname = 'x'\n[tool.torchlint]\n{NO_LOG}"),
        ("pyproject.toml", f"[tool.torchlint.lint]\n{NO_LOG}"),
        ("pyproject.toml", 'tool.torchlint = {\n  ignore = ["TL103"],\n}\n'),
        ("torchlint.toml", f"[tool.torchlint]\n{NO_LOG}"),
        ("torchlint.toml", f"# café\n{NO_LOG}".replace("\n", "\r\n").encode("utf-8-sig")),
        ("torchlint.toml", 'ignore = [" tl103 "]'),
        ("torchlint.toml", 'min-confidence = "HIGH"'),
    ],
)
def test_settings_as_people_save_them(tree, name, saved):
    tree.write("src/a.py", LOG)
    tree.write("src/b.py", SOFTMAX)
    tree.write(name, saved)
    assert tree.files() == ["src/b.py"]
    assert tree.files("--isolated") == ["src/a.py", "src/b.py"]


def test_each_file_takes_the_nearest_settings_and_only_those(tree):
    tree.write("torchlint.toml", NO_LOG)
    tree.write("own/torchlint.toml", "")
    tree.write("shared/pyproject.toml", "[project]\nname = 'x'")
    tree.write("template/pyproject.toml", "name = {{ name }}")
    for folder in (".", "own/deep", "shared", "template"):
        tree.write(f"{folder}/a.py", LOG)
    assert tree.files() == ["own/deep/a.py"]


def test_our_own_file_comes_before_pyproject(tree):
    tree.write("pyproject.toml", f"[tool.torchlint]\n{NO_LOG}")
    tree.write("torchlint.toml", "")
    tree.write("a.py", LOG)
    assert tree.files() == ["a.py"]


def test_config_names_one_file_for_all_or_gives_one_setting(tree):
    tree.write("ci/strict.toml", 'exclude = ["src/b.py"]')
    tree.write("src/torchlint.toml", NO_LOG)
    tree.write("src/a.py", LOG)
    tree.write("src/b.py", SOFTMAX)
    assert tree.files("--config", "ci/strict.toml") == ["src/a.py"]
    assert tree.files("--config", "extend-select = ['TL103']") == ["src/a.py", "src/b.py"]


def test_the_format_can_be_a_setting(tree):
    tree.write("torchlint.toml", 'output-format = "github"')
    tree.write("a.py", LOG)
    assert tree.check().stdout.startswith("::warning ")


@pytest.mark.parametrize(
    ("name", "saved", "message"),
    [
        ("torchlint.toml", "selct = []", "unknown setting `selct`; did you mean `select`?"),
        ("torchlint.toml", "min_confidence = 'low'", "`min_confidence`; did you mean `min-confidence`?"),
        ("torchlint.toml", "ignore = ['TL1003']", "`ignore`: unknown rule `TL1003`; did you mean `TL103`?"),
        ("torchlint.toml", "per-file-ignores = {a = ['ungarded-log']}", "did you mean `unguarded-log`?"),
        ("torchlint.toml", "per-file-ignores = ['a']", "`per-file-ignores`: expected a table"),
        ("torchlint.toml", "select = 'TL103'", '`select`: expected a list of strings, such as ["TL103"]'),
        ("torchlint.toml", "precision = 'flaot16'", "did you mean `float16`?"),
        ("torchlint.toml", "fix = 'yes'", "`fix`: expected true or false"),
        ("torchlint.toml", "epsilon = '1e-8'", "`epsilon`: expected a number"),
        ("torchlint.toml", "epsilon = nan", "`epsilon`: expected a number"),
        ("torchlint.toml", "baseline = 3", "`baseline`: expected a path"),
        ("torchlint.toml", "ignore = []\n[lint]\nignore = []", "both in `lint` and outside it"),
        ("torchlint.toml", "\nselect = [TL103]", "invalid TOML: Invalid value (at line 2"),
        ("torchlint.toml", "\n# café".encode("latin-1"), "line 2 is not UTF-8"),
        ("pyproject.toml", "[tool.torchlint]".encode("utf-16"), "line 1 is not UTF-8"),
        ("pyproject.toml", "[tool.torch-lint]", "did you mean `[tool.torchlint]`?"),
        ("pyproject.toml", "[torchlint]", "did you mean `[tool.torchlint]`?"),
    ],
)
def test_bad_settings_name_the_file_the_key_and_the_cure(tree, name, saved, message):
    tree.write("a.py", LOG)
    path = tree.write(name, saved)
    done = tree.check()
    assert (done.exit_code, done.stdout) == (2, "")
    assert done.stderr.startswith(f"error: {path}: ")
    assert message in done.stderr
