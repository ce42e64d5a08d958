"""Time torchlint on copies of two packages, each figure against another program in the same run."""

import argparse
import os
import random
import shutil
import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from statistics import median

from editor import latencies
from edits import edited, functions
from timing import CHECK, count_lines, files_of_about, heading, row, timed

_COLD = (*CHECK, "--no-cache")
_FILES = 9


def _line(name: str, seconds: Sequence[float], ratio: str = "") -> None:
    row(name, f"{median(seconds):.2f}", f"{max(seconds):.2f}" * (len(seconds) > 1), ratio)


def _beside_an_import(name: str, seconds: Sequence[float]) -> None:
    importing = timed((sys.executable, "-c", "import libcst"), 9).seconds
    _line(name, seconds, f"{median(seconds) / importing:.1f} times `import libcst`")


def _editable(lines: int, package: Path) -> list[Path]:
    found = [one for one in files_of_about(lines, package) if functions(one.read_text(encoding="utf-8"))]
    return random.Random(0).sample(found, min(_FILES, len(found)))


def _after_edits(files: Sequence[Path], *, names_the_file: bool) -> Iterator[float]:
    for number, file in enumerate(files, 1 + names_the_file * len(files)):
        file.write_text(edited(file.read_text(encoding="utf-8"), number), encoding="utf-8")
        yield timed((*CHECK, file if names_the_file else "."), 1).seconds


def _ordinary(package: Path, torchfix: Path | None, release: Path | None) -> None:
    def beside_torchfix(name: str, *seconds: float) -> None:
        _line(name, seconds, f"{rival / median(seconds):.0f} times TorchFix's speed" if rival else "")

    rival = timed((torchfix, "--jobs", str(os.cpu_count()), "."), 1).seconds if torchfix else 0
    if rival:
        _line("TorchFix", [rival])
    cold = timed((*CHECK, "."), 1)
    other = timed((release, *_COLD[1:], "."), 1).cpu_seconds if release else 0
    ratio = f"{cold.cpu_seconds / other:.2f} times the other release's" if other else ""
    _line("No cache, CPU time", [cold.cpu_seconds], ratio)
    beside_torchfix("No cache", cold.seconds)
    beside_torchfix("Nothing changed", *(timed((*CHECK, "."), 1).seconds for _ in range(5)))
    files = _editable(500, package)
    beside_torchfix("The project, after an edit", *_after_edits(files, names_the_file=False))
    _beside_an_import("The hook, after an edit", list(_after_edits(files, names_the_file=True)))
    found = latencies(package, _editable(1000, package))
    ratio = f"{median(one.seconds / one.parse for one in found):.1f} times a libcst parse"
    _line("The editor, after an edit", [one.seconds for one in found], ratio)


def _large(package: Path) -> None:
    seconds = [timed((*_COLD, file), 1).seconds for file in _editable(500, package)]
    _beside_an_import("One file of the large package, no cache", seconds)
    files = sorted(package.rglob("*.py"))
    lines, whole = count_lines(files), timed((*_COLD, "."), 1)
    for file in random.Random(0).sample(files, len(files) - len(files) // 10):
        file.unlink()
    tenth, its_lines = timed((*_COLD, "."), 1), count_lines(package.rglob("*.py"))
    ratio = f"{whole.cpu_seconds / tenth.cpu_seconds:.1f} times a tenth of its files ({its_lines:,} lines)"
    _line(f"All its {lines:,} lines, CPU time", [whole.cpu_seconds], f"{ratio}; {whole.megabytes:.0f} MB")


def _enter_a_copy(package: Path, folder: Path) -> Path:
    os.chdir(copy := shutil.copytree(package, folder, ignore=shutil.ignore_patterns(".torchlint_cache")))
    return copy


def main() -> None:
    def absolute(path: str) -> Path:
        return Path(path).absolute()

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("package", type=absolute, nargs="?", help="a folder of Python source")
    parser.add_argument("--large", type=absolute, help="another, of a million lines or so")
    parser.add_argument("--torchfix", type=absolute, help="its command, in an environment of its own")
    parser.add_argument("--release", type=absolute, help="the command of another release of torchlint")
    given = parser.parse_args()
    heading("Check", "Median seconds", "Slowest", "Ratio")
    with tempfile.TemporaryDirectory() as scratch:
        if given.package:
            copy = _enter_a_copy(given.package, Path(scratch).resolve() / "ordinary")
            _ordinary(copy, given.torchfix, given.release)
        if given.large:
            _large(_enter_a_copy(given.large, Path(scratch).resolve() / "large"))


if __name__ == "__main__":
    main()
