"""A file that cannot be read or parsed.

## Why
Nothing in such a file is checked, so staying silent would pass off its hazards as absent. The finding
gives the position and the cause: a syntax error, bytes that are not in the declared encoding, a broken
notebook, or a limit on size or nesting. The other files are still checked, and so are the other cells
of a notebook. Where Python accepts a function's body and libcst does not, only that function is left out.

## What to do
Mend the file, or leave it out with `exclude`.
"""

from torchlint.model.rules import Rule

RULE = Rule("TL001", "unreadable-source", __doc__)
