"""How often `torchlint run` and `detect_anomaly` blame the right line of the labelled cases.

    python benchmarks/blame.py [CASES [DEVICE]]

Each case runs as a script of its own, which takes a few seconds.
"""

import contextlib
import io
import os
import re
import runpy
import subprocess
import sys
import tempfile
import warnings
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import torch

CASES = Path(__file__).parents[1] / "tests" / "cases"
NO_GRADIENT = "no gradient"
# The weights are uneven, or a softmax's gradient would be all zero.
DRIVER = f"""

def _tensors(value):
    if isinstance(value, (dict, list, tuple)):
        items = value.values() if isinstance(value, dict) else value
        return [tensor for item in items for tensor in _tensors(item)]
    return [value] if isinstance(value, torch.Tensor) and value.requires_grad else []


torch.manual_seed(0)
_function, _arguments = trigger()
_roots = [torch.view_as_real(t) if t.is_complex() else t for t in _tensors(_function(*_arguments))]
if _roots:
    sum((root * (torch.rand(root.shape) + 0.5)).sum() for root in _roots).backward()
else:
    print({NO_GRADIENT!r})
"""


def marked_rows(source: str) -> set[int]:
    return {row for row, line in enumerate(source.split("\n"), 1) if "  # hazard: " in line}


def blamed_by_run(script: Path) -> int | str | None:
    done = subprocess.run([sys.executable, "-m", "torchlint", "run", script], capture_output=True, text=True)
    if NO_GRADIENT in done.stdout:
        return NO_GRADIENT
    if done.returncode == 0:
        return None
    blamed = re.search(rf"--> {re.escape(str(script))}:(\d+)", done.stderr)
    return int(blamed[1]) if blamed else 0


def blamed_by_anomaly_mode(script: Path) -> int | None:
    """The innermost line of the script in the forward traceback that it prints."""
    with warnings.catch_warnings(record=True) as caught, contextlib.redirect_stdout(io.StringIO()):
        warnings.simplefilter("always")
        try:
            with torch.autograd.detect_anomaly():
                runpy.run_path(str(script))
        except RuntimeError:
            rows = re.findall(rf'"{re.escape(str(script))}", line (\d+)', str(caught[-1].message))
            return int(rows[-1]) if rows else 0
    return None


def outcome(row: int | str | None, marked: set[int]) -> str:
    if not marked:
        return "good, quiet" if row in (None, NO_GRADIENT) else "good, false alarm"
    return "bad, silent" if row is None else "bad, marked line" if row in marked else "bad, another line"


def main(cases: str | Path = CASES, device: str = "cpu") -> None:
    tallies: dict[str, Counter[str]] = {"torchlint run": Counter(), "detect_anomaly": Counter()}
    driver = DRIVER if device == "cpu" else f"\ntorch.set_default_device({device!r}){DRIVER}"
    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor(os.cpu_count()) as pool:
        scripts = []
        for case in sorted(Path(cases).glob("*.py")):
            scripts.append(Path(scratch, case.name))
            scripts[-1].write_text(case.read_text() + driver)
        for script, ours in zip(scripts, pool.map(blamed_by_run, scripts), strict=True):
            marked = marked_rows(script.read_text())
            if marked and ours == NO_GRADIENT:
                continue
            tallies["torchlint run"][verdict := outcome(ours, marked)] += 1
            tallies["detect_anomaly"][outcome(blamed_by_anomaly_mode(script), marked)] += 1
            if verdict not in ("good, quiet", "bad, marked line"):
                print(f"{script.name}: {verdict} ({ours})", flush=True)
    for tool, tally in tallies.items():
        print(f"{tool}: " + "; ".join(f"{name}: {count}" for name, count in sorted(tally.items())))


if __name__ == "__main__":
    main(*sys.argv[1:])
