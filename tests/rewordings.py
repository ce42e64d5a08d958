"""Changes to a project that prove nothing about its hazards. Each takes the files and a random generator."""

import ast
import builtins
import re

from linting import lint

from torchlint.solve.facts import names

MAIN = "main.py"
_STAND_INS = [one for one in vars(names).values() if isinstance(one, re.Pattern)]
_OWN_SCOPE = (ast.Lambda, ast.ListComp, ast.GeneratorExp, ast.DictComp, ast.SetComp, ast.JoinedStr)


def _functions(tree):
    return [node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef)]


def _locals(function):
    stored = [
        node.id
        for node in ast.walk(function)
        if isinstance(getattr(node, "ctx", None), ast.Store) and isinstance(node, ast.Name)
    ]
    return {*stored, *(node.arg for node in ast.walk(function) if isinstance(node, ast.arg))}


def _calls(text, argument):
    """One of each function and public method, with `argument` for each parameter that has no default."""

    def call(function, skipped):
        required = len(function.args.args) - len(function.args.defaults) - skipped
        return f"({', '.join([argument] * required)})"

    for node in ast.parse(text).body:
        if isinstance(node, ast.FunctionDef):
            yield f"main.{node.name}", call(node, 0)
        elif isinstance(node, ast.ClassDef):
            methods = {one.name: one for one in node.body if isinstance(one, ast.FunctionDef)}
            made = (
                call(methods["__init__"], 1).replace(argument, "lib.made") if "__init__" in methods else "()"
            )
            for name, method in methods.items():
                if name != "__init__":
                    yield f"main.{node.name}{made}.{name}", call(method, not method.decorator_list)


def add_a_yaml_file(files, chance):
    words = sorted(set(re.findall(r"[a-z_]+", files[MAIN])))
    values = (f"  {word}: {chance.choice(['false', '0', '1', '0.5', 'none'])}\n" for word in words)
    return files | {chance.choice(["config.yaml", ".github/codecov.yml"]): "all:\n" + "".join(values)}


def add_a_training_script(files, chance):
    net = "import torch\nclass Net(torch.nn.Linear):\n    def forward(self, x):\n        return x * 2\n"
    loop = "import torch, main\nfrom net import Net\nNet(4, 4)(torch.load('x')).sum().backward()\n"
    return files | {"net.py": net, chance.choice(["train.py", "examples/train.py"]): loop}


def add_a_docstring(files, chance):
    tree = ast.parse(files[MAIN])
    for function in _functions(tree):
        function.body.insert(0, ast.Expr(ast.Constant("It never gives NaN.")))
    return files | {MAIN: ast.unparse(tree)}


def rename(files, chance):
    """Variables and parameters, but none whose name stands in for something."""
    tree = ast.parse(files[MAIN])
    kept = {node.arg for node in ast.walk(tree) if isinstance(node, ast.keyword)} | {"self", *vars(builtins)}
    own = set().union(*map(_locals, _functions(tree))) - kept
    plain = [name for name in sorted(own) if not any(one.search(name.lower()) for one in _STAND_INS)]
    new = {name: f"{chance.choice('uvw')}{at}q" for at, name in enumerate(plain)}
    for node in ast.walk(tree):
        for field in ("id", "arg"):
            if getattr(node, field, None) in new:
                setattr(node, field, new[getattr(node, field)])
    return files | {MAIN: ast.unparse(tree)}


def extract_a_helper(files, chance):
    """From a value that is assigned or returned. An operation that has a finding stays in its function."""
    tree, taken = ast.parse(files[MAIN]), {finding.span.start.row for finding in lint(files[MAIN])}
    places = [
        (function, statement)
        for function in _functions(tree)
        if len(_functions(function)) == 1
        for statement in ast.walk(function)
        if isinstance(statement, ast.Assign | ast.Return)
        and isinstance(statement.value, ast.Call | ast.BinOp)
        if statement.lineno not in taken
        if not any(
            isinstance(node, _OWN_SCOPE) or getattr(node, "id", "") == "super" for node in ast.walk(statement)
        )
    ]
    if not places:
        return files
    function, statement = chance.choice(places)
    used = sorted(
        {node.id for node in ast.walk(statement.value) if isinstance(node, ast.Name)} & _locals(function)
    )
    owner = next((one for one in tree.body if function in getattr(one, "body", ()) and "self" in used), tree)
    used = [one for one in used if owner is tree or one != "self"]
    name, receiver = f"part{len(owner.body)}", [] if owner is tree else ["self"]
    helper = f"def {name}({', '.join(receiver + used)}):\n    return {ast.unparse(statement.value)}"
    owner.body += ast.parse(helper).body
    statement.value = ast.parse(f"{'.'.join([*receiver, name])}({', '.join(used)})").body[0].value
    return files | {MAIN: ast.unparse(tree)}


def call_through_unknown_code(files, chance):
    argument = chance.choice(["lib.prepare_it(x)", "lib.sample()", "lib.state.value", "lib.encode(x)['y']"])
    calls = (f"{callee}{arguments}.sum().backward()\n" for callee, arguments in _calls(files[MAIN], argument))
    return files | {
        "use.py": "import lib, main, torch\nx = torch.nn.Linear(4, 4)(torch.randn(4))\n" + "".join(calls)
    }


def hand_to_a_library(files, chance):
    """The only calls in view are harmless."""
    calls = list(_calls(files[MAIN], "torch.ones(4)"))
    handed = "".join(f"lib.fit({callee})\n" for callee, _ in calls)
    shown = "".join(f"with torch.no_grad():\n    print({callee}{arguments})\n" for callee, arguments in calls)
    return files | {"fit.py": f"import lib, main, torch\n{handed}{shown}"}


CHANGES = [
    add_a_yaml_file,
    add_a_training_script,
    add_a_docstring,
    rename,
    call_through_unknown_code,
    hand_to_a_library,
    extract_a_helper,
]
