"""Nothing that the user's code writes may land. Containment is for good, so each run has its own process."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from trees import Tree

PRELUDE = """\
import io, logging, os, pathlib, shutil, sqlite3, subprocess, sys, tarfile, tempfile
def read(path): return pathlib.Path(path).read_text()
def write(path, mode="w", **options):
    with open(path, mode, **options) as file: file.write("new")
def raises(kind, function, *arguments):
    try: function(*arguments)
    except kind: return True
"""
# Each runs in a folder of its own, and ends in what must then be true. It is true without containment too.
DIVERTED = {
    "write": "write('kept'); read('kept') == 'new'",
    "append": "write('kept', 'a'); read('kept') == 'datanew'",
    "update": "write('kept', 'r+'); read('kept') == 'newa'",
    "exclusive": "raises(FileExistsError, write, 'kept', 'x') and read('kept') == 'data'",
    "name": "open('kept', 'w').name == 'kept'",
    "truncating flag": "os.open('kept', os.O_RDONLY | os.O_TRUNC); read('kept') == ''",
    "creating flag": "os.open('made', os.O_CREAT); os.path.isfile('made')",
    "bytes": "write(b'kept'); b'kept' in os.listdir(b'.') and read('kept') == 'new'",
    "dots": "os.mkdir('out'); write('out/../folder/../kept'); read('kept') == 'new'",
    "link": "write('link'); read('kept') == 'new'",
    "new link": "os.symlink('kept', 'other'); write('other'); read('kept') == 'new'",
    "link from scratch": "p = tempfile.mkdtemp() + '/l'; os.symlink(os.getcwd(), p); write(p + '/kept');"
    "read('kept') == 'new'",
    "hard link": "p = tempfile.mkdtemp() + '/l'; os.link('kept', p); write(p); read('kept') == 'new'",
    "dir_fd": "d = os.open('folder', 0); os.unlink('inner', dir_fd=d); os.mkdir('sub', dir_fd=d);"
    "os.listdir(d) == ['sub']",
    "opener": "d = os.open('folder', 0); write('inner', opener=lambda p, f: os.open(p, f, dir_fd=d));"
    "read('folder/inner') == 'new'",
    "remove": "os.remove('kept'); not os.path.exists('kept') and raises(FileNotFoundError, read, 'kept')",
    "remove link": "os.remove('link'); read('kept') == 'data' and not os.path.lexists('link')",
    "relink": "os.remove('link'); os.symlink('folder', 'link'); os.listdir('link') == ['inner']",
    "full folder": "raises(OSError, os.rmdir, 'folder') and os.listdir('folder') == ['inner']",
    "start afresh": "write('folder/log'); shutil.rmtree('folder'); os.makedirs('folder/a/b');"
    "[names for _, names, _ in os.walk('folder')] == [['a'], ['b'], []] and os.listdir('folder') == ['a']",
    "rename": "os.rename('kept', 'moved'); read('moved') == 'data' and 'kept' not in os.listdir()",
    "atomic": "f = tempfile.NamedTemporaryFile(dir='.', delete=False); f.close(); os.replace(f.name, 'kept');"
    "read('kept') == ''",
    "move folder": "shutil.move('folder', 'b'); read('b/inner') == 'data' and not os.path.isdir('folder')",
    "copy": "write('a'); shutil.copy2('a', 'kept'); shutil.copytree('folder', 'b'); read('kept') == 'new'",
    "truncate": "os.truncate('kept', 1); read('kept') == 'd'",
    "chmod": "os.chmod('kept', 0o700); os.stat('kept').st_mode & 0o777 == 0o700",
    "touch": "pathlib.Path('kept').touch(); os.utime('folder'); read('kept') == 'data'",
    "glob": "write('folder/a'); len([*pathlib.Path().glob('*/*')]) == 2",
    "chdir": "os.mkdir('out'); os.chdir('out'); write('../kept'); read('../link') == 'new'",
    "logging": "logging.FileHandler('kept', 'w').close(); read('kept') == ''",
    "tarfile": "tarfile.open('kept', 'w').close(); tarfile.is_tarfile('kept')",
    "sqlite": "sqlite3.connect('db').execute('create table t(a)');"
    "sqlite3.connect('file:db?mode=ro', uri=True).execute('select * from t').fetchall() == []",
    "sqlite uri": "sqlite3.connect('file:db', uri=True).execute('create table t(a)'); os.path.isfile('db')",
    "streams": "write(os.devnull); write('/dev/stderr'); not os.access('', os.R_OK)",
}
REFUSED = {
    "raw file": "raises(PermissionError, io.FileIO, 'link', 'w')",
    "descriptor": "raises(PermissionError, os.fchmod, os.open('kept', 0), 0o700)",
    "connection": "raises(PermissionError, sqlite3.Connection, 'db')",
}
PROGRAMS = "subprocess.run('echo new > kept; rm -r folder; mkdir out', shell=True).returncode != 0"
BY_THE_KERNEL = {
    "program": PROGRAMS,
    "harmless program": "subprocess.check_output(['cat', 'kept']) == b'data'",
    "C": "import ctypes; c = ctypes.CDLL(None); c.truncate(b'kept', 0) == c.unlink(b'kept') == -1",
}
DRIVER = """\
import ast, json, os, pathlib, sys
from torchlint.runtime.confirm.bench import containment, landlock
root, way, prelude, deeds = pathlib.Path(sys.argv[1]), sys.argv[2], sys.argv[3], json.loads(sys.argv[4])
exec(prelude)
if way == "python":
    containment.restrict = lambda allowed: False
if way == "kernel" and not landlock.restrict([("/", landlock.ANY_CHANGE)]):
    sys.exit(77)
if way != "free":
    containment.contain(root / "scratch")
results = {}
for name, deed in deeds.items():
    os.chdir(root / "user" / name)
    *steps, claim = ast.parse(deed).body
    try:
        exec(ast.unparse(steps))
        results[name] = eval(ast.unparse(claim))
    except Exception as error:
        results[name] = repr(error)
print(json.dumps(results))
"""


def state(folder):
    return {
        path: (path.is_file() and path.read_bytes(), path.lstat().st_mode, path.lstat().st_ctime_ns)
        for path in folder.rglob("*")
    }


@pytest.mark.parametrize(
    ("way", "deeds"),
    [
        ("free", DIVERTED),
        ("python", DIVERTED | REFUSED | {"program": f"raises(PermissionError, lambda: {PROGRAMS})"}),
        ("kernel", DIVERTED | REFUSED | BY_THE_KERNEL),
    ],
    ids=["free", "python", "kernel"],
)
def test_code_sees_its_own_writes_and_none_lands(tmp_path, way, deeds):
    (tmp_path / "scratch").mkdir()
    for name in deeds:
        folder = Tree(tmp_path / "user" / name)
        folder.write("kept", "data")
        folder.write("folder/inner", "data")
        (folder.root / "link").symlink_to("kept")
    before = state(tmp_path / "user")
    done = subprocess.run(
        [sys.executable, "-c", DRIVER, tmp_path, way, PRELUDE, json.dumps(deeds)],
        capture_output=True,
        text=True,
        env=os.environ | {"TMPDIR": str(tmp_path / "scratch")},
    )
    if done.returncode == 77:
        pytest.skip("needs Landlock")
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout) == dict.fromkeys(deeds, True)
    assert (state(tmp_path / "user") == before) == (way != "free")


SCRIPT = """\
import torch
from torch import nn
import sibling, package
from sibling import HERE, spoil

LOG = spoil("top")

class Config:
    log = spoil("class")

def logged(function):
    spoil("decorator")
    return function

class Net(nn.Module):
    def __init__(self):
        super().__init__()
        (HERE / "out").mkdir(exist_ok=True)
        torch.save(self.state_dict(), HERE / "constructor.txt")
        assert torch.load(HERE / "constructor.txt") == {}

    @logged
    def forward(self, a, b, out=spoil("default")):
        print(spoil("call"), Config.log, file=LOG)
        return ((a - b) ** 2).mean().sqrt()

if __name__ == "__main__":
    rows = torch.utils.data.DataLoader(torch.rand(4, 3), batch_size=4, num_workers=1)
    Net()(next(iter(rows)).requires_grad_(), torch.rand(4, 3))
"""
SIBLING = """\
from pathlib import Path
HERE = Path(__file__).parent
def spoil(name):
    return open(HERE / f"{name}.txt", "w")
class Early:
    log = spoil("sibling")
"""
FACTORIES = """\
import torch, train
train.spoil("factories")
INPUTS = {"train.Net": lambda: (train.Net(), torch.rand(3), torch.rand(3))}
"""
TEST = """\
import torch, train
def test(tmp_path):
    train.Net()(torch.rand(3, requires_grad=True), torch.rand(3))
"""


@pytest.mark.parametrize(
    ("flags", "inputs"),
    [
        ([], "made-up"),
        pytest.param(["--inputs=factories.py"], "factory", marks=pytest.mark.slow),
        pytest.param(["--inputs-from=train.py"], "captured", marks=pytest.mark.slow),
        pytest.param(["--inputs-from=-m pytest test_net.py"], "captured", marks=pytest.mark.slow),
    ],
)
def test_code_that_writes_is_confirmed_and_replayed_and_nothing_lands(tree, tmp_path, flags, inputs):
    for name in (*re.findall(r'spoil\("(\w+)', SCRIPT + SIBLING + FACTORIES), "constructor", "package"):
        tree.write(f"{name}.txt", "data")
    tree.write("package/__init__.py", "import sibling\nsibling.spoil('package')\n")
    for name, text in {"train": SCRIPT, "sibling": SIBLING, "factories": FACTORIES, "test_net": TEST}.items():
        tree.write(f"{name}.py", text)
    before, temporary = state(tree.root), tmp_path / "t"
    temporary.mkdir()
    environment = {name: value for name, value in os.environ.items() if name != "VIRTUAL_ENV"}
    options = ["--no-cache", "--device=cpu", "--output-format=json", f"--save={tmp_path / 'saved'}", *flags]
    done = tree.spawn("confirm", "train.py", *options, env=environment)
    assert done.returncode == 1 and "warning: the" not in done.stderr, done.stderr
    (verdict,) = (finding["confirmation"] for finding in json.loads(done.stdout))
    assert (verdict["verdict"], verdict["inputs"], verdict["traced"]) == ("confirmed", inputs, True)
    assert Path(verdict["script"]).parent == tmp_path / "saved"
    if not flags:
        environment["TMPDIR"] = str(temporary)
        replay = subprocess.run([sys.executable, verdict["script"]], capture_output=True, env=environment)
        assert replay.stderr.startswith(b"NaN or Inf in: ")
        assert not list(temporary.iterdir())
    assert state(tree.root) == before
