"""Turning an IPython cell into Python with the same rows, and with its Python in the same columns."""

import re
from collections.abc import Sequence

from torchlint.source.deferring import parse_natively

_WRAPPING = r"\s*(?:#|%%(?:capture|debug|prun|time|timeit)\b).*\n"
_CELL_MAGIC = re.compile(rf"(?:{_WRAPPING})*(?!{_WRAPPING})\s*%%(?!\w+\?)(.*)")
"""One that does not simply run its body in the kernel. Those that do can stand above it."""
_OF_PYTHON = re.compile(
    r"""(?:writefile|file)\s.*\.pyw?["']?(?:\s|$)|(?:script\s(?:.*[\s/])?)?(?:python|pypy)[\d.]*(?:\s|$)"""
)
_OF_ANOTHER_LANGUAGE = re.compile(
    r"(?i)!|(?:writefile|file|script|bash|sh|shell|sx|system|cmd|html|js|javascript|latex|markdown|svg"
    r"|perl|ruby|r|julia|scala|sql|bigquery|configure)\b"
)
_AUTOMAGICS = "cat|cd|conda|cp|env|load_ext|ls|mamba|matplotlib|mkdir|mv|pip|rm|rmdir|run|timeit|time|uv"
_RARER_AUTOMAGICS = (
    "aimport|alias|alias_magic|autoawait|autocall|automagic|autoreload|bookmark|clear|code_wrap|colors|config"
    "|debug|dhist|ed|edit|gui|hist|history|ldir|less|lf|lk|ll|load|loadpy|logstart|lsmagic|lx|macro|man"
    "|micromamba|more|notebook|page|pastebin|pdb|pdef|pdoc|pfile|pinfo|pinfo2|precision|prun|psearch|psource"
    "|pushd|pycat|pylab|recall|reload_ext|rep|rerun|reset|reset_selective|save|sc|set_env|store|sx|system|tb"
    "|tensorboard|unalias|unload_ext|who|who_ls|whos|xdel|xmode"
)
_LONE_AUTOMAGIC = re.compile(rf"(?:{_AUTOMAGICS}|{_RARER_AUTOMAGICS})[ \t]+[^\s=,].*")
"""A cell of one row is a magic even without the `%`."""
_TIMED = re.compile(
    r"(\s*(?P<target>\w[\w, .]*=\s*)?)(?P<magic>%time\s+)"
    r"(?!(?:for|while|if|with|def|class|try|async)\b)[A-Za-z_].*"
)
_MAGIC = re.compile(
    rf"""(\s*)(?:
        [%!?,;/].*
      | (?:{_AUTOMAGICS})\s+(?!(?:and|or|if|in|is|not)\b)(?:[\w~$"']|\.\.|\./|--?[A-Za-z]|/[A-Za-z]).*
    )""",
    re.VERBOSE,
)
_TOKEN = re.compile(
    r"""\\.?|\"\"\"|\'\'\'|["'#()\[\]{}]
      | (?P<captures>(?<![=!<>])=\s*(?=!|%\s*\w)|^\s*(?=!(?!=)))
      | (?P<asks>(?<=[\w*\]])\?\??\s*$)""",
    re.VERBOSE,
)


def runs_apart(rows: Sequence[str]) -> bool:
    """Whether a cell's Python may be a program of its own, which lacks the kernel's names."""
    return bool(_CELL_MAGIC.match("\n".join(rows)))


def as_python(rows: Sequence[str]) -> list[str]:
    """A magic becomes a statement that does nothing. The body of an unfamiliar one counts if it parses."""
    source, nothing = "\n".join(rows), [""] * len(rows)
    if _LONE_AUTOMAGIC.fullmatch(source.strip()) and not parse_natively(source.strip()):
        return nothing
    python = _without_magics(rows)
    if not (magic := _CELL_MAGIC.match(source)) or _OF_PYTHON.match(magic[1]):
        return python
    return (
        nothing if _OF_ANOTHER_LANGUAGE.match(magic[1]) or not parse_natively("\n".join(python)) else python
    )


def _without_magics(rows: Sequence[str]) -> list[str]:
    python, statement, in_magic = [], _Statement(), False
    for line in rows:
        code = line
        if in_magic or (not statement.is_open and line.lstrip().startswith("%%")):
            masked = ""
        elif statement.is_open:
            masked = statement.read(line)
        elif timed := _TIMED.fullmatch(line):
            code = (
                timed[1]
                + ("" if timed["target"] else "0;").ljust(len(timed["magic"]))
                + line[timed.end("magic") :]
            )
            masked = statement.read(code)
        else:
            masked = magic[1] + "pass" if (magic := _MAGIC.fullmatch(line)) else statement.read(line)
        in_magic = masked != code and line.endswith("\\")
        python.append(masked)
    return python


class _Statement:
    """Tells a row that starts a statement from one that goes on with it, where `% n` is Python."""

    def __init__(self) -> None:
        self._depth = 0
        self._quote = ""
        self._continued = False

    @property
    def is_open(self) -> bool:
        return bool(self._depth or self._quote or self._continued)

    def read(self, line: str) -> str:
        """The row, less the magic that it may end in."""
        is_first, self._continued = not self.is_open, False
        for match in _TOKEN.finditer(line):
            token = match[0]
            if token == "\\":
                self._continued = True
            elif self._quote:
                if token.startswith(self._quote):
                    self._quote = ""
            elif token == "#":
                break
            elif match.lastgroup and self._depth:
                continue
            elif match.lastgroup == "captures":
                return line[: match.end()] + "get_ipython()"
            elif match.lastgroup == "asks":
                return line.removesuffix(line.lstrip()) + "pass" if is_first else line[: match.start()]
            elif token[0] in "\"'":
                self._quote = token
            elif token in "([{":
                self._depth += 1
            elif token in ")]}":
                self._depth = max(self._depth - 1, 0)
        if len(self._quote) == 1 and not self._continued:
            self._quote = ""
        return line
