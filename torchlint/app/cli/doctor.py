"""`torchlint doctor`: test the installation, for the NaN that is not in the code."""

import json
import subprocess
import sys
from collections.abc import Iterator
from itertools import groupby

import click

from torchlint.runtime.interpreters import NoInterpreter, interpreter, launching

_ADVICE = """\
The fault is in this installation, and no change to your code will cure it.
- Install torch and NumPy afresh in a new environment, both from pip or both from conda.
- Look for a second BLAS or OpenMP library in LD_PRELOAD and LD_LIBRARY_PATH.
- If only an accelerator fails, check its driver against torch's CUDA version, and try another card."""


@click.command()
@click.option("--python", metavar="PATH", help="The Python to examine. Default: the active environment's.")
def doctor(python: str | None) -> None:
    """Test torch's kernels, for the NaN that comes from a broken installation.

    Runs linear, matmul, convolution, softmax and FFT, forward and backward, on each device and dtype,
    against references that use no BLAS. The status is 1 if any is wrong.
    """
    try:
        done = subprocess.run(
            launching(interpreter(python), "doctor.examining"), stdout=subprocess.PIPE, errors="replace"
        )
    except (NoInterpreter, OSError) as error:
        raise click.UsageError(str(error)) from error
    # Whatever an import printed comes before the records.
    records = [
        json.loads(line) for line in done.stdout.splitlines() if line.startswith(('{"facts', '{"device'))
    ]
    if not records:
        if done.returncode == 2:
            sys.exit(2)
        click.echo(f"torch or NumPy could not be loaded (status {done.returncode}).\n\n{_ADVICE}")
        sys.exit(1)
    for name, fact in records[0]["facts"].items():
        click.echo(f"{name:<15}{fact}")
    # Each test is first recorded as crashed, and again once it has finished.
    tests = list({(r["device"], r["dtype"], r["kernel"]): r for r in records[1:]}.values())
    click.echo("\n".join(["", *_table(tests), ""]))
    faults = [test for test in tests if test["outcome"] not in ("ok", "unsupported")]
    for fault in faults:
        click.echo("{kernel} in {dtype} on {device}: {detail}".format_map(fault))
    if faults:
        click.echo(f"\n{_ADVICE}")
        sys.exit(1)
    click.echo("Every kernel that ran agrees with its reference.")


def _table(tests: list[dict[str, str]]) -> Iterator[str]:
    kernels = dict.fromkeys(test["kernel"] for test in tests)
    yield (" " * 18 + "".join(f"{kernel:<13}" for kernel in kernels)).rstrip()
    for setting, row in groupby(tests, "{device} {dtype}".format_map):
        yield (f"{setting:<18}" + "".join(f"{test['outcome']:<13}" for test in row)).rstrip()
