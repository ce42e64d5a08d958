import pytest

from torchlint.engine.catalogue import all_rules


def test_without_an_argument_it_lists_every_rule(tree):
    listed = [line.split()[:2] for line in tree.run("rule").stdout.splitlines()]
    assert listed == [[rule.code, rule.name] for rule in all_rules()]


@pytest.mark.parametrize("spelling", ["TL202", "tl202", "log-of-softmax", "log_of_softmax"])
def test_a_rule_is_explained_by_code_or_name(tree, spelling):
    [rule] = [rule for rule in all_rules() if rule.code == "TL202"]
    assert tree.run("rule", spelling).stdout == f"# log-of-softmax (TL202)\n\n{rule.documentation}\n"


def test_an_unknown_rule_gets_the_nearest(tree):
    done = tree.run("rule", "root-of-zero")
    assert (done.exit_code, done.stdout) == (2, "")
    assert done.stderr == "error: unknown rule `root-of-zero`; did you mean `root-at-zero`?\n"


def test_version(tree):
    assert tree.run("--version").stdout.startswith("torchlint 0.")
