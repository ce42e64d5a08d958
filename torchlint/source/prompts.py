"""What IPython strips from the start of a pasted cell's rows: a common indent, and prompts."""

import re
from collections.abc import Sequence

from torchlint.source.blanking import blanked

_FIRST = r"[ \t]*>>>[ \t]?|(?:(?:\[nav\]|\[ins\])? )?In \[\d+\]: |[ \t]*\.{3,}: ?"
_HAS_PROMPT = re.compile(rf"(?m)^(?:{_FIRST})")
_PROMPT = re.compile(rf"{_FIRST}|[ \t]*\.\.\.[ \t]?")
"""`...` is one only beside another, as it is also Python."""
_INDENT_OF_CODE = re.compile(r"(?m)^([ \t]*)(?!%%)[^\s#]")


def unprompted(rows: Sequence[str]) -> list[str]:
    """Each row is the end of the row that was given."""
    rows = _dedented(rows)
    if not _HAS_PROMPT.search(blanked("\n".join(rows))):
        return rows
    return _dedented([row[prompt.end() :] if (prompt := _PROMPT.match(row)) else row for row in rows])


def _dedented(rows: Sequence[str]) -> list[str]:
    first = _INDENT_OF_CODE.search("\n".join(rows))
    return [row.removeprefix(first[1] if first else "") for row in rows]
