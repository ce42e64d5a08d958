"""What stays the same about a finding when its lines move or are reformatted."""

import re

from torchlint.model.findings import Finding, Span
from torchlint.source.documents import Document

_STRING_OR_COMMENT = re.compile(r"""("[^"\n]*"|'[^'\n]*')|#[^\r\n]*|\\(?=[\r\n])""")
_NUMBER = re.compile(r"(?<![\w.])(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?", re.IGNORECASE)
_LAYOUT = re.compile(r"""[\s(),"']""")


def expression(finding: Finding, document: Document, span: Span | None = None) -> str:
    """The finding's source, or that of another span, on one line and without the comments inside it."""
    source = document.rows.between(span or finding.span)
    if not source.startswith("#"):
        source = _STRING_OR_COMMENT.sub(lambda match: match[1] or "", source)
    return " ".join(source.split())


def identity(code: str, scope: str, expression: str) -> str:
    """Blind to all that a formatter changes: spaces, parentheses, commas, quotes and numbers' spelling."""
    return f"{code} {scope} {_LAYOUT.sub('', _NUMBER.sub(lambda match: repr(float(match[0])), expression))}"
