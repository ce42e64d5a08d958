"""Timing a command from process start to exit. Needs POSIX, for the memory that a process used."""

import os
import platform
import subprocess
import sys
import sysconfig
import time
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

SCRIPTS = Path(sysconfig.get_path("scripts"))
CHECK = (SCRIPTS / "torchlint", "check", "--isolated")


class Run(NamedTuple):
    seconds: float
    megabytes: float
    """The peak resident size of the largest process, workers included."""
    cpu_seconds: float


def timed(command: Sequence[str | Path], runs: int) -> Run:
    """The median run. A status above 1 ends the benchmark, as a tool that fails is quick."""
    return sorted(_once(command) for _ in range(runs))[runs // 2]


def _once(command: Sequence[str | Path]) -> Run:
    started = time.perf_counter()
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    seconds = time.perf_counter() - started
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode not in (0, 1):
        sys.exit(f"exit status {process.returncode} from {' '.join(map(str, command[:8]))}")
    megabytes = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6
    return Run(seconds, megabytes, usage.ru_utime + usage.ru_stime)


def count_lines(files: Iterable[Path]) -> int:
    return sum(file.read_bytes().count(b"\n") for file in files)


def files_of_about(lines: int, folder: Path) -> list[Path]:
    """Those within a tenth of that length."""
    return [file for file in sorted(folder.rglob("*.py")) if abs(count_lines([file]) - lines) <= lines / 10]


def heading(*columns: str) -> None:
    print(f"\n{platform.machine()}, {os.cpu_count()} cores, Python {platform.python_version()}\n")
    row(*columns)
    row(*["---"] * len(columns))


def row(*cells: str) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)
