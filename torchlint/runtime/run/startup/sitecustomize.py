"""Python imports this as it starts, in each process below `torchlint run`. That may be any Python."""

import sys


def _join() -> None:
    import os.path

    here = os.path.dirname(__file__)  # noqa: PTH120
    sys.path[:] = [folder for folder in sys.path if folder != here]
    if sys.version_info >= (3, 11) and os.path.isdir(os.environ.get("TORCHLINT_JOB", "")):  # noqa: PTH112
        from pathlib import Path
        from runpy import run_path

        run_path(str(Path(here).parents[1] / "launch.py"))["load"]("torchlint.runtime.run.running").join()


def _give_way() -> None:
    """To the installation's own file of this name."""
    own = sys.modules.pop(__name__)
    try:
        __import__(__name__)
    except ModuleNotFoundError as error:
        if error.name != __name__:
            raise
    finally:
        sys.modules.setdefault(__name__, own)


if __name__ == "sitecustomize":
    _join()
    _give_way()
