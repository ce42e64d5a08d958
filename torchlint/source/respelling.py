"""Other spellings of the few forms that Python accepts and libcst refuses."""

import re

from torchlint.source.blanking import blanked

_REFUSED = re.compile(
    r"""(?P<fraction>(?<=[a-z])(?=\.\d))
      | (?:^|(?<=[;:]))[ \t]*(?P<target>\([ \t]*[\w.]+[ \t]*\))(?=[ \t]*:)
      | ^(?P<indent>[ \t]*)(?P<backslash>\\\r?\n(?:[ \t]*\\\r?\n)*)(?P<second_indent>[ \t]*)""",
    re.VERBOSE | re.MULTILINE,
)


def respelled(text: str) -> tuple[str, str]:
    """What libcst is to parse, and the text with a space for each bracket that this lacks.

    The two differ only in white space and backslashes, on which no extent depends.
    """
    parsable, aligned, done = [], list(text), 0
    for match in _REFUSED.finditer(blanked(text)):
        if match["target"]:  # `(x): int`
            start, end = match.span("target")
            new = text[start + 1 : end - 1].strip()
            aligned[start] = aligned[end - 1] = " "
        elif match["backslash"]:  # Alone on its line. Python takes the first indent, if there is one.
            start, end = match.span()
            if text[start:end] != match[0]:
                continue  # The spaces stand for a string.
            new = match["indent"] or match["second_indent"]
        else:  # `x or.5`
            (start, end), new = match.span(), " "
        parsable += [text[done:start], new]
        done = end
    return "".join([*parsable, text[done:]]), "".join(aligned)
