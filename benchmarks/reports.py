"""How often `torchlint run --report` is right about the training scripts in `runs/`.

    python benchmarks/reports.py [--full] [NAME...]

Each script has one planted fault, or none. It states the expected report in a `# expect:` line, marks the
guilty line `# culprit`, and is sound under HEALTHY=1. Each takes 10 to 40 seconds.
"""

import json
import os
import re
import socket
import subprocess
import sys
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

RUNS = Path(__file__).with_name("runs")


def python(folder: str, *arguments: str, healthy: bool) -> int:
    environment = os.environ | {"HEALTHY": str(int(healthy)), "GLOO_SOCKET_IFNAME": "lo"}
    command = [sys.executable, *arguments]
    return subprocess.run(command, cwd=folder, env=environment, capture_output=True, timeout=300).returncode


def watched(folder: str, ranks: int, more: list[str], *, healthy: bool) -> tuple[int, list[dict[str, Any]]]:
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = ["--master-addr=127.0.0.1", f"--master-port={free.getsockname()[1]}"]
    launcher = ["-m", "torch.distributed.run", f"--nproc-per-node={ranks}", *address] if ranks else []
    flags = ["--python", sys.executable, "--save=saved", "--report=report.json", *more]
    status = python(folder, "-m", "torchlint", "run", *flags, *launcher, "train.py", healthy=healthy)
    return status, json.loads(Path(folder, "report.json").read_text())


def outcomes(source: str, folder: str, flags: list[str]) -> Iterator[tuple[str, Any, Any]]:
    """For each question, the answer and the right one."""
    (stated,) = re.findall(r"^# expect: (.*)", source, re.MULTILINE)
    expected = json.loads(stated)
    ranks, flags = expected.pop("processes", 0), flags + expected.pop("flags", [])
    has_replay = expected.pop("replay", "module" in expected and not ranks)
    Path(folder, "train.py").write_text(source)
    yield "calm", watched(folder, ranks, flags, healthy=True), (0, [])
    if expected["cause"] is None:
        return
    status, report = watched(folder, ranks, flags, healthy=False)
    root = report[0] if report else {}
    yield "alarm", (status, bool(report)), (1, True)
    yield from ((name, root.get(name), value) for name, value in expected.items())
    for row, line in enumerate(source.split("\n"), 1):
        if line.endswith("# culprit"):
            yield "line", (root.get("location") or {}).get("row"), row
    if has_replay:
        for name, healthy in (("replay fails", False), ("replay passes once repaired", True)):
            yield (
                name,
                root.get("replay") and python(folder, root["replay"], healthy=healthy),
                int(not healthy),
            )


def main(*arguments: str) -> None:
    flags, names = [a for a in arguments if a == "--full"], [a for a in arguments if a != "--full"]
    tally: dict[str, list[bool]] = defaultdict(list)
    for script in [RUNS / f"{name}.py" for name in names] or sorted(RUNS.glob("*.py")):
        with tempfile.TemporaryDirectory() as folder:
            for question, answer, right in outcomes(script.read_text(), folder, flags):
                tally[question].append(answer == right)
                if answer != right:
                    print(f"{script.name}: {question} is {answer!r}, and should be {right!r}", flush=True)
    print(", ".join(f"{question} {sum(marks)}/{len(marks)}" for question, marks in tally.items()))


if __name__ == "__main__":
    main(*sys.argv[1:])
