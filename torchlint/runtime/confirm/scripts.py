"""Saving a trigger: its tensors bit for bit, and a script that needs no torchlint."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

import torch

from torchlint.runtime.confirm.bench import containment, landlock, overlay, replay
from torchlint.runtime.confirm.bench.calls import Call, autocast_dtype, storage_dtype
from torchlint.runtime.confirm.bench.loading import abridged_modules
from torchlint.runtime.confirm.bench.requests import Target
from torchlint.runtime.confirm.bench.trials import Bench
from torchlint.runtime.replay import definitions
from torchlint.runtime.replay.standalone import joined
from torchlint.runtime.storing import FORMAT_VERSION, store


def saved(folder: Path, target: Target, bench: Bench, call: Call, words: str, roots: Sequence[str]) -> Path:
    """Gives the script's path. `roots` are the folders that it must import from."""
    setting, row = bench.setting, target.original.extent.start[0]
    stem = re.sub(r"\W", "_", f"{target.path.stem}_{row}_{target.code}_{setting.device}_{setting.dtype}")
    contents = {"inputs": call.inputs(setting), "trigger": words, "seed": call.seed, **setting._asdict()}
    script = store(folder, stem, contents).with_suffix(".py")
    classes = " ".join(torch.serialization.get_unsafe_globals_in_checkpoint(script.with_suffix(".pt")))
    summary = f"{target.code} {target.name} at {target.path.name}:{row}, with {words}."
    main = "\n    ".join(["def main():", *_steps(target, bench, call, roots, classes)])
    main += "\n\n\n# The rest loads your code, and diverts what it writes. It has no part in the failure."
    body = joined([replay, definitions, landlock, overlay, containment], main)
    # `repr` keeps the user's names as text.
    script.write_text(f'{summary!r}\n\n{body}\n\nif __name__ == "__main__":\n    main()\n', "utf-8")
    return script


def _steps(target: Target, bench: Bench, call: Call, roots: Sequence[str], classes: str) -> Iterator[str]:
    setting = bench.setting
    yield "contain(passing_folder()).include_torch()"
    yield f"sys.path[:0] = {list(roots)!r}"
    for name, loader in abridged_modules(f"{bench.module.__name__} {call.expression} {classes}").items():
        yield f"load_definitions({name!r}, {str(loader.file)!r}, {loader.ran!r})"
    yield f"module = importlib.import_module({bench.module.__name__!r})"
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
