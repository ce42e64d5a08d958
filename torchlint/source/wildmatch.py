"""Git's glob patterns, as regular expressions over the bytes of a path."""

import re
import string

_MEMBER = rb"(?:\[:([^\]]*):\]|\\?(.)(?:-(?!\])\\?(.))?)"
"""Of a bracket: a named class, a character or a range."""
_TOKEN = re.compile(
    rb"""(?P<folders>(?<![^/])\*\*+/)
      | (?P<anything>(?<![^/])\*\*+(?=\\/|\Z))
      | (?P<star>\*+)
      | (?P<one>\?)
      | \[(?=(?P<bracket>(?P<negated>[!^]?)(?P<members>%b(?:(?!\])%b)*)))
        (?P=bracket)\]  # Read ahead, so that it cannot be read again in another way.
      | (?P<malformed>\[|\\\Z)
      | \\?(?P<literal>.)"""
    % (_MEMBER, _MEMBER),
    re.VERBOSE | re.DOTALL,
)
_WILDCARDS = {"folders": rb"(?:.*/)?", "anything": rb".*", "star": rb"[^/]*", "one": rb"[^/]"}
_GRAPHIC = string.ascii_letters + string.digits + string.punctuation
_CLASSES = {
    b"alnum": string.ascii_letters + string.digits,
    b"alpha": string.ascii_letters,
    b"blank": " \t",
    b"cntrl": "".join(map(chr, [*range(32), 127])),
    b"digit": string.digits,
    b"graph": _GRAPHIC,
    b"lower": string.ascii_lowercase,
    b"print": f"{_GRAPHIC} ",
    b"punct": string.punctuation,
    b"space": " \t\n\r",
    b"upper": string.ascii_uppercase,
    b"xdigit": string.hexdigits,
}
_NOTHING = rb"(?!)"


def translate(glob: bytes) -> bytes:
    """For `re.DOTALL`. A malformed pattern matches nothing, as in git."""
    return b"".join(map(_piece, _TOKEN.finditer(glob)))


def _piece(token: re.Match[bytes]) -> bytes:
    match token.lastgroup:
        case "literal":
            return re.escape(token["literal"])
        case "bracket":
            return _one_of(token["members"], is_negated=bool(token["negated"]))
    return _WILDCARDS.get(token.lastgroup or "", _NOTHING)


def _one_of(members: bytes, *, is_negated: bool) -> bytes:
    listed = bytearray()
    for name, first, last in re.findall(_MEMBER, members, re.DOTALL):
        if first:
            listed += first + bytes(range(ord(first), ord(last or first) + 1))
        elif name in _CLASSES:
            listed += _CLASSES[name].encode()
        else:
            return _NOTHING
    return b"(?!/)[%s%s]" % (b"^" * is_negated, re.escape(bytes(listed)))
