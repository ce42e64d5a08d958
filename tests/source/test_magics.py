import pytest

from torchlint.source.magics import as_python


@pytest.mark.parametrize(
    ("cell", "python"),
    [
        ("%load_ext autoreload\nx = 1", "pass\nx = 1"),
        ("if x:\n    !echo it's (\ny = 1", "if x:\n    pass\ny = 1"),
        ("!pip install \\\n    torch\nx = 1", "pass\n\nx = 1"),
        ("pip install torch\nx = 1", "pass\nx = 1"),
        ("torch.log?\n??torch.log", "pass\npass"),
        ("files = !ls\na, b = %sx ls", "files = get_ipython()\na, b = get_ipython()"),
        ("d['a=b'] = !ls\n(a, b) = !ls (", "d['a=b'] = get_ipython()\n(a, b) = get_ipython()"),
        ("x.y = %env A\nf(k=1).z: list =!ls", "x.y = get_ipython()\nf(k=1).z: list =get_ipython()"),
        ("[a,\n b] = !echo it's \\\n  so\nc = 1", "[a,\n b] = get_ipython()\n\nc = 1"),
        ("x = \\\n  !ls\nf(x,\n  y).z?", "x = \\\n  get_ipython()\nf(x,\n  y).z"),
        ("if x: y = !ls", "if x: y = get_ipython()"),
        ("if x:\n  y = f(x).sum?\n%%time?\nz = 1", "if x:\n  pass\n\nz = 1"),
        (",print a b\n;print a b\n/print 1", "pass\npass\npass"),
        ("ls *.py\n", "\n"),
        ("autoreload 2", ""),
        ("%%capture\n%%bash\nif true; then", "\n\n"),
        ("%time y = f(x,\n  z)", "0;    y = f(x,\n  z)"),
        ("%time for i in x: f(i)", "pass"),
        ("%%time\ny = f(x)", "\ny = f(x)"),
        ("# Set up.\n%%bash\nif true; then", "\n\n"),
        ("a, b = %time f(x)", "a, b =       f(x)"),
        ("%%writefile a.py\ny = f(x", "\ny = f(x"),
        ('%%file -a "my model.py"\ny = f(x)', "\ny = f(x)"),
        ("%%writefile a.yaml\ny: f", "\n"),
        ("%%writefile a.py.txt\ny = f(x)", "\n"),
        ("%%script /usr/bin/python3.11\ny = f(x)", "\ny = f(x)"),
        ("%%script false\ny = f(x)", "\n"),
        ("%%bash\ny=1", "\n"),
        ("%%px --local\ny = f(x)", "\ny = f(x)"),
        ("%%cython\ncdef int y", "\n"),
    ],
)
def test_a_magic_becomes_python_in_the_same_rows(cell, python):
    assert as_python(cell.split("\n")) == python.split("\n")


@pytest.mark.parametrize(
    "cell",
    [
        "x = (a\n  % b\n  != c)",
        "x = a \\\n  % b",
        "text = '''\n%time\n!ls\nwhy?\n'''",
        "x = 1  # why?",
        "x = 'a = !b'  # c = %d",
        "x %= 2\ny = a != b",
        "run (x)",
        "run = 1\ntime -= 1\ncat (x)\nenv if a else b",
        "x = '(' # (\ny = a % b",
    ],
)
def test_python_that_looks_like_a_magic_stays(cell):
    assert as_python(cell.split("\n")) == cell.split("\n")
