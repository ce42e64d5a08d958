"""Keeping users' text as text, wherever a report is shown."""

import json
import re
from typing import Any

_CONTROL = re.compile("[\x00-\x08\x0a-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_COMMAND_AT_START = re.compile(r"^(\s*):(?=:)")
_MARKUP = re.compile(r"[][\\`*_<>&~|#!$]")


def printable(text: str) -> str:
    """On one line, with nothing that a terminal or a CI runner would obey."""
    text = _CONTROL.sub(lambda match: match[0].encode("unicode_escape").decode(), text)
    # Runners obey `::command::` at the start of a line, and `##[command]` or `##vso[command]` anywhere.
    return _COMMAND_AT_START.sub(r"\1\\:", text).replace("##[", "##\\[").replace("##vso[", "##vso\\[")


def unlinked(text: str) -> str:
    """For plain text in which `[a](b)` is a link all the same."""
    return printable(text).replace("](", "] (")


def markdown(text: str) -> str:
    """With no markup but the code spans, inside which Markdown is off."""
    pieces = printable(text).split("`")
    if len(pieces) % 2 == 0 or "" in pieces[1:-1]:
        return _MARKUP.sub(r"\\\g<0>", "`".join(pieces))
    return "`".join(
        piece if index % 2 else _MARKUP.sub(r"\\\g<0>", piece) for index, piece in enumerate(pieces)
    )


def json_text(value: Any) -> str:
    """Pure ASCII, and as harmless in a CI log as `printable` text."""
    return json.dumps(value, indent=2).replace("##", "#\\u0023") + "\n"
