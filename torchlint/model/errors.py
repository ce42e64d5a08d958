"""The user's own mistakes, which get a message and no traceback."""

from collections.abc import Iterable


class UserError(Exception):
    """Bad usage or bad settings. The message names the file and the key, where there is one."""


def nearest(typed: str, valid: Iterable[str]) -> str:
    """A clause that offers the nearest valid spelling."""
    from difflib import get_close_matches

    spellings = {spelling.lower(): spelling for spelling in valid}
    closest = get_close_matches(typed.lower(), spellings, n=1, cutoff=0)
    return f"did you mean `{spellings[closest[0]]}`?"
