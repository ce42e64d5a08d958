"""A suppression comment that silences nothing.

## Why
Once the code under it has been mended, the comment only hides the next hazard that is written there.
A comment that silences a low-confidence finding counts as used, whatever `min-confidence` is.

## What to do
Remove the comment, or the code in it that is no longer needed.
"""

from torchlint.model.rules import Rule

RULE = Rule("TL002", "unused-suppression", __doc__)
