"""Whether the torch at hand is one that torchlint supports. It is not imported to find out."""

import re
import sys
from importlib.util import find_spec
from pathlib import Path

OLDEST_TORCH = (2, 6)


def objection() -> str | None:
    """For the user. A torch that does not say its version gets the benefit of the doubt."""
    if sys.version_info < (3, 11):
        # Older code objects hold no columns and no qualified names.
        return f"{sys.executable} is older than Python 3.11, which torchlint needs to run code."
    spec = find_spec("torch")
    if spec is None:
        return (
            f"{sys.executable} has no torch. Activate your project's environment, "
            "name its interpreter with --python, or install torchlint[confirm]."
        )
    try:
        text = Path(spec.origin or "torch").with_name("version.py").read_text("utf-8")
    except OSError:
        return None
    found = re.search(r"""^__version__ = ['"]((\d+)\.(\d+).*)['"]""", text, re.MULTILINE)
    if found and (int(found[2]), int(found[3])) < OLDEST_TORCH:
        return (
            f"{sys.executable} has torch {found[1]}, and to run code torchlint needs "
            f"{'.'.join(map(str, OLDEST_TORCH))} or later. `torchlint check` works with any."
        )
    return None
