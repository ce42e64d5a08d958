"""Saving a trigger: its tensors bit for bit, and a script that needs no torchlint."""

import ast
import inspect
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

import torch

from torchlint.runtime.confirm import containment, landlock, overlay, replay
from torchlint.runtime.confirm.calls import Call, autocast_dtype, storage_dtype
from torchlint.runtime.confirm.loading import abridged_modules
from torchlint.runtime.confirm.requests import Target
from torchlint.runtime.confirm.trials import Bench
from torchlint.runtime.storing import FORMAT_VERSION, store

_IMPORTS = {
    r"\bast\.": "import ast",
    r"\bcopy\.": "import copy",
    r"\bimportlib\.": "import importlib.util",
    r"\bjson\.": "import json",
    r"\bsys\.": "import sys",
    r"\btokenize\.": "import tokenize",
    r"@contextmanager": "from contextlib import contextmanager",
    r"\bimport_module\(": "from importlib import import_module",
    r"\bPath\(": "from pathlib import Path",
}


def saved(folder: Path, target: Target, bench: Bench, call: Call, words: str, roots: Sequence[str]) -> Path:
    """Gives the script's path. `roots` are the folders that it must import from."""
    setting, row = bench.setting, target.original.extent.start[0]
    stem = re.sub(r"\W", "_", f"{target.path.stem}_{row}_{target.code}_{setting.device}_{setting.dtype}")
    contents = {"inputs": call.inputs(setting), "trigger": words, "seed": call.seed, **setting._asdict()}
    script = store(folder, stem, contents).with_suffix(".py")
    classes = " ".join(torch.serialization.get_unsafe_globals_in_checkpoint(script.with_suffix(".pt")))
    summary = f"{target.code} {target.name} at {target.path.name}:{row}, with {words}."
    main = "\n    ".join(["def main():", *_steps(target, bench, call, roots, classes)])
    body = "\n\n\n".join([main, *_helpers(main)])
    needed, guard = _containment()
    needed |= {line for pattern, line in _IMPORTS.items() if re.search(pattern, body)}
    imports = "\n".join(sorted(needed, key=lambda line: (line.startswith("from"), line)))
    body += f'\n\n\n{guard}\n\n\nif __name__ == "__main__":\n    main()\n'
    # `repr` keeps the user's names as text.
    script.write_text(
        f"{summary!r}\n\nfrom __future__ import annotations\n\n{imports}\n\nimport torch\n\n\n{body}", "utf-8"
    )
    return script


def _steps(target: Target, bench: Bench, call: Call, roots: Sequence[str], classes: str) -> Iterator[str]:
    setting = bench.setting
    yield "contain(passing_folder()).include_torch()"
    yield f"sys.path[:0] = {list(roots)!r}"
    for name, loader in abridged_modules(f"{bench.module.__name__} {call.expression} {classes}").items():
        yield f"load_definitions({name!r}, {str(loader.path)!r}, {loader.ran!r})"
    yield f"module = import_module({bench.module.__name__!r})"
    if "run_excerpt(" in call.expression:
        yield f"text = source_of({str(target.path)!r})"
    yield 'saved = torch.load(Path(__file__).with_suffix(".pt"), weights_only=False)'
    yield f'assert saved["version"] == {FORMAT_VERSION}, "the saved tensors are of another format"'
    yield 'inputs = saved["inputs"]'
    yield f"torch.manual_seed({call.seed})"
    if not call.grad:
        yield "torch.set_grad_enabled(False)"
    if call.dirty:
        yield "torch.use_deterministic_algorithms(True, warn_only=True)  # It fills new memory with NaN."
    yield "given = working_copy(inputs)"
    yield from (f"{name} = given[{name!r}]" for name in call.values)
    if call.setup and (setting.device, storage_dtype(setting)) != ("cpu", torch.float32):
        yield f"with defaults({setting.device!r}, {storage_dtype(setting)}):"
        yield from (f"    {step}" for step in call.setup)
    else:
        yield from call.setup
    if "subject" not in call.values and call.expression.startswith("subject"):
        yield 'given["subject"] = subject'
    if lowered := autocast_dtype(setting):
        yield f"with torch.autocast({torch.device(setting.device).type!r}, {lowered}):"
    yield f"{'    ' * bool(lowered)}result = {call.expression}"
    yield "sys.exit(complaint(outcomes(result, given, inputs)))"


def _containment() -> tuple[set[str], str]:
    """The imports, and the rest, of the modules that keep the user's code from writing."""
    imports = set[str]()
    parts = ["# The rest diverts what your code writes to a temporary folder. It has no part in the failure."]
    for source in map(inspect.getsource, (landlock, overlay, containment)):
        own = [s for s in ast.parse(source).body if isinstance(s, (ast.Import, ast.ImportFrom))]
        imports |= {line for line in map(ast.unparse, own) if "torchlint" not in line}
        parts.append("\n".join(source.split("\n")[own[-1].end_lineno :]).strip())
    return imports, "\n\n\n".join(parts)


def _helpers(source: str) -> list[str]:
    """The functions of `replay` that it calls, and those that they call."""
    functions = {n: f for n, f in vars(replay).items() if getattr(f, "__module__", None) == replay.__name__}
    sources = [source]
    for caller in sources:
        sources += [
            inspect.getsource(functions.pop(n)).rstrip() for n in list(functions) if f"{n}(" in caller
        ]
    return sources[1:]
