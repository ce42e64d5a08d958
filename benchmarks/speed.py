"""Time torchlint on a copy of one package, against TorchFix and libcst in the same run."""

import argparse
import os
import shutil
import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from statistics import median

from editor import latencies
from edits import KINDS, edited, functions
from timing import CHECK, count_lines, files_of_about, heading, row, timed


def _after_edits(files: Sequence[Path], kind: str, *, names_the_file: bool) -> Iterator[float]:
    """The cache is warm before each."""
    for number, file in enumerate(files, 1 + names_the_file * len(files)):
        file.write_text(edited(file.read_text(encoding="utf-8"), kind, number), encoding="utf-8")
        yield timed((*CHECK, file if names_the_file else "."), 1).seconds
        timed((*CHECK, "."), 1)


def _measure(package: Path, torchfix: Path | None, runs: int) -> None:
    def editable(lines: int) -> list[Path]:
        return [one for one in files_of_about(lines, package) if functions(one.read_text(encoding="utf-8"))]

    def beside_torchfix(name: str, *seconds: float) -> None:
        line(name, seconds, f"{rival / median(seconds):.1f}x TorchFix's speed" if rival else "")

    def line(name: str, seconds: Sequence[float], ratio: str) -> None:
        row(name, f"{median(seconds):.3f}", f"{max(seconds):.3f}", ratio)

    heading(f"{count_lines(package.rglob('*.py')):,} lines", "Median seconds", "Slowest", "Ratio")
    rival = timed((torchfix, "--jobs", str(os.cpu_count()), "."), 1).seconds if torchfix else 0
    if rival:
        line("TorchFix", [rival], "")
    beside_torchfix("No cache", *(timed((*CHECK, "--no-cache", "."), 1).seconds for _ in range(runs)))
    timed((*CHECK, "."), 1)
    beside_torchfix("Nothing changed", *(timed((*CHECK, "."), 1).seconds for _ in range(5)))
    for kind, found in latencies(package, editable(1000)).items():
        ratio = median(one.seconds / one.parse for one in found)
        line(f"In the editor, {kind}", [one.seconds for one in found], f"{ratio:.2f}x the time of a parse")
        line(f"In the editor, {kind}, until complete", [one.settled for one in found], "")
    files = editable(500)[::2]
    for kind in KINDS:
        beside_torchfix(f"One function edited, {kind}", *_after_edits(files, kind, names_the_file=False))
    for kind in KINDS:
        importing = timed((sys.executable, "-c", "import libcst"), 9).seconds
        seconds = list(_after_edits(files, kind, names_the_file=True))
        line(f"The hook, {kind}", seconds, f"{median(seconds) / importing:.2f}x the time of importing libcst")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("package", type=Path, help="a folder of Python source")
    parser.add_argument("--torchfix", type=Path, help="its command, in an environment of its own")
    parser.add_argument("--runs", type=int, default=3, help="without a cache")
    given = parser.parse_args()
    torchfix = given.torchfix and given.torchfix.absolute()
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(package := shutil.copytree(given.package, Path(folder).resolve() / "project"))
        _measure(package, torchfix, given.runs)


if __name__ == "__main__":
    main()
