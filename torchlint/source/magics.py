"""Turning an IPython cell into Python with the same rows, and with its Python in the same columns."""

import re
from collections.abc import Sequence

from torchlint.source.deferring import parse_natively

_ABOVE_PYTHON = r"\s*(?:#|%%(?:capture|debug|prun|time|timeit)\b).*\n"
_CELL_MAGIC = re.compile(rf"(?:{_ABOVE_PYTHON})*(?!{_ABOVE_PYTHON})\s*%%(?!\w+\?)")
"""One whose body is not Python. Those whose body is can stand above it."""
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
_TIMED = re.compile(r"(\s*)(%time\s+)(?!(?:for|while|if|with|def|class|try|async)\b)[A-Za-z_].*")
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


def as_python(rows: Sequence[str]) -> list[str]:
    """A magic becomes a statement that does nothing."""
    source = "\n".join(rows)
    if _CELL_MAGIC.match(source) or (
        _LONE_AUTOMAGIC.fullmatch(source.strip()) and not parse_natively(source.strip())
    ):
        return [""] * len(rows)
    python, statement, in_magic = [], _Statement(), False
    for line in rows:
        code = line
        if in_magic or (not statement.is_open and line.lstrip().startswith("%%")):
            masked = ""
        elif statement.is_open:
            masked = statement.read(line)
        elif timed := _TIMED.fullmatch(line):
            code = timed[1] + "0;".ljust(len(timed[2])) + line[timed.end(2) :]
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
