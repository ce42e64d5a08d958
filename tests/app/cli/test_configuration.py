"""A project's own configuration files, as people save them."""

import pytest

LOSS = "import torch\n\ndef surprise(x, args):\n    return torch.log(torch.relu(x) + args.eps)\n"
NO_EPSILON = "# réglages\nloss:\n  eps: 0.0\n"


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_a_yaml_file_gives_its_values_however_it_is_saved(tree, encoding, newline):
    tree.write("loss.py", LOSS)
    assert tree.found() == []
    tree.write("run.yaml", NO_EPSILON.replace("\n", newline).encode(encoding))
    assert tree.found() == ["loss.py:4:12 TL103"]


def test_a_yaml_file_that_does_not_parse_gives_no_values(tree):
    tree.write("loss.py", LOSS)
    tree.write("run.yaml", NO_EPSILON + "  {{ template\n")
    assert tree.found() == []
