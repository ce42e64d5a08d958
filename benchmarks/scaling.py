"""How time grows with the size of awkward files."""

import argparse
import tempfile
from collections.abc import Callable
from pathlib import Path

from timing import CHECK, heading, row, timed


def _function(*rows: str) -> str:
    return "import torch\ndef f(x, y):\n" + "".join(f" {line}\n" for line in (*rows, "return torch.log(x)"))


def _chain(depth: int) -> str:
    calls = "".join(f"def g{i}(x):\n return g{i + 1}(x) * 2\n" for i in range(depth))
    return _function("x = g0(x)") + calls + f"def g{depth}(x):\n return x.abs()\n"


_SHAPES: dict[str, tuple[int, Callable[[int], str]]] = {
    "statements": (5000, lambda n: _function(*(f"x = x * y + {i}" for i in range(n)))),
    "findings in a function": (1000, lambda n: _function(*(f"x = x + y[{i}].log()" for i in range(n)))),
    "branches on one variable": (40, lambda n: _function(*(f"if y[{i}]: x = x + {i}" for i in range(n)))),
    "lines of `x = x + x`": (60, lambda n: _function(*["x = x + x"] * n)),
    "nested loops": (
        20,
        lambda n: _function(*(" " * i + "for i in y:" for i in range(n)), " " * n + "x = x * i"),
    ),
    "calls in a chain": (200, _chain),
}


def _functions(count: int, body: Callable[[int], str], main: Callable[[int], str] | None = None) -> str:
    functions = "".join(f"def g{i}(x, y):\n {body(i)}\n" for i in range(count))
    calls = "".join(f" {main(i)}\n" for i in range(count)) if main else " pass\n"
    last = f"def g{count}(x, y):\n return ((x - y) ** 2).mean().sqrt()\n"
    return f"import torch\n{last}{functions}def main(x, y):\n{calls}"


_FILES: dict[str, Callable[[int], str]] = {
    "each with a finding": lambda n: _functions(n, lambda i: "return ((x - y) ** 2).mean().sqrt()"),
    "each calling the next": lambda n: _functions(n, lambda i: f"return g{i + 1}(x, y) / y.abs().sum()"),
    "all calling one": lambda n: _functions(n, lambda i: f"return g{n}(x, y * {i + 1})"),
    "all called by one": lambda n: _functions(
        n, lambda i: "return x / y.abs().sum()", lambda i: f"x = g{i}(x, y)"
    ),
}


def _files(runs: int) -> None:
    heading("Functions in a file", "Seconds for 50", "For 500", "For 5,000")
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "many.py")
        for name, source in _FILES.items():
            seconds = []
            for count in (50, 500, 5000):
                file.write_text(source(count))
                seconds.append(f"{timed((*CHECK, '--no-cache', file), runs).seconds:.2f}")
            row(name.capitalize(), *seconds)


def _shapes(runs: int) -> None:
    heading("One function", "Seconds at half the size", "At that size", "At twice the size")
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "awkward.py")
        for name, (size, source) in _SHAPES.items():
            seconds = []
            for tried in (size // 2, size, size * 2):
                file.write_text(source(tried))
                seconds.append(f"{timed((*CHECK, '--no-cache', file), runs).seconds:.2f}")
            row(f"{size:,} {name}", *seconds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=1)
    given = parser.parse_args()
    _shapes(given.runs)
    _files(given.runs)


if __name__ == "__main__":
    main()
