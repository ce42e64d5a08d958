"""The call that `--inputs-from` captured for a finding."""

import sys
from dataclasses import replace
from functools import reduce
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any

import torch

from torchlint.runtime.confirm.bench.calls import Call, call_of, variable
from torchlint.runtime.confirm.bench.loading import Importer
from torchlint.runtime.confirm.bench.requests import Target
from torchlint.runtime.confirm.inputs.entries import entry_at
from torchlint.runtime.confirm.inputs.excerpts import excerpt_for
from torchlint.runtime.confirm.inputs.snapshots import snapshot_path, thawed
from torchlint.runtime.replay.definitions import source_of


def captured_call(folder: Path, target: Target, module: ModuleType, importer: Importer) -> Call | None:
    path = snapshot_path(folder, target)
    if not path.exists():
        return None
    snapshot = torch.load(path, weights_only=False)
    importer.extend(snapshot["path"])

    def load(name: str, file: str) -> ModuleType:
        if Path(file).resolve() == target.path.resolve():
            return module
        if name == "__main__":
            return importer.load(Path(file), source_of(file), leading=False)
        return sys.modules.get(name) or import_module(name)

    contents = thawed(snapshot, load)
    if excerpt := excerpt_for(target):
        values: dict[str, Any] = {}
        items = []
        for name, value in contents["variables"].items():
            values[free := variable(name, values)] = value
            items.append(f"{name!r}: {free}")
        call = Call("captured", f"run_excerpt(text, module, {excerpt.where}, {{{', '.join(items)}}})", values)
    else:
        entry = entry_at(target.original.text, target.original.extent)
        assert entry
        function: Any = reduce(getattr, entry.name.split("."), module)
        call = call_of("captured", getattr(function, "fget", function), contents["variables"], module)
    if contents["globals"]:
        state = {**call.values, "globals_": contents["globals"]}
        call = replace(call, values=state, setup=("vars(module).update(globals_)",))
    return replace(call, grad=snapshot["grad"])
