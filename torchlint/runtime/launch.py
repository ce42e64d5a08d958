"""Starts a module of torchlint in the user's Python: `python launch.py MODULE ARGS`.

That Python need not have torchlint, and must not see the packages installed beside it.
"""

import gc
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def load(name: str) -> "Any":
    from importlib import import_module, util
    from pathlib import Path

    if "torchlint" not in sys.modules:
        spec = util.spec_from_file_location("torchlint", Path(__file__).parents[1] / "__init__.py")
        assert spec and spec.loader
        sys.modules["torchlint"] = util.module_from_spec(spec)
        spec.loader.exec_module(sys.modules["torchlint"])
    return import_module(name)


def _launch(entry: str, *arguments: str) -> None:
    gc.disable()  # Collecting garbage is a third of the time that importing torch takes.
    if complaint := load("torchlint.runtime.versions").objection():
        print(f"error: {complaint}", file=sys.stderr)
        sys.exit(2)
    module = load(entry)
    gc.freeze()
    gc.enable()
    module.main(*arguments)


if __name__ == "__main__":
    if sys.version_info < (3, 11):
        print(
            f"error: {sys.executable} is older than Python 3.11. Name another with --python.", file=sys.stderr
        )
        sys.exit(2)
    if not sys.flags.safe_path:
        del sys.path[0]
    _launch(*sys.argv[1:])
