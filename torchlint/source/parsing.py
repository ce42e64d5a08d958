"""Parsing a module with libcst, leaving each function's body until it is needed."""

import re
from functools import cached_property

import libcst as cst

from torchlint.model.findings import Position
from torchlint.source.blanking import blanked
from torchlint.source.deferring import PLACEHOLDER, Deferred, declared_in, deferrable, parse_natively
from torchlint.source.limits import check_limits
from torchlint.source.positions import Extent, Fragment, Lines

_HEADER = re.compile(r"(?:#[^\r\n]*\n)+")
"""A licence, which is quicker to parse as one line."""
_INDENT_WITH_TABS = re.compile(r"(?<![^\r\n]) *\t[ \t]*")
_HEAD = "def f"
_WRAPPER = "if 1:\n"
_PARSER_NOISE = re.compile(r"^parser error: | at byte range \d+\.\.\d+$")


def _spaced(text: str) -> str:
    """With a space for each indenting tab. libcst refuses some mixtures of the two that Python accepts.

    Python accepts only those that mean the same whatever a tab's width.
    """
    if "\t" not in text:
        return text
    return _INDENT_WITH_TABS.sub(lambda indent: " " * len(indent[0]), text)


class Source:
    """Raises SyntaxError for text that is not Python or is past a limit.

    libcst is six times slower than Python's own parser, and most functions hold nothing to check. So
    where Python accepts the text, it supplies the extents of the functions, and libcst sees the
    text with those blanked out. With `whole`, libcst parses everything at once.
    """

    def __init__(self, text: str, *, whole: bool = False) -> None:
        self.text = text
        self.code = blanked(text)
        check_limits(text, self.code)
        tree = parse_natively(text)
        self._spaced = _spaced(text) if tree else text
        self.declared = declared_in(tree) if tree else None
        self._deferred = [] if whole or not tree else list(deferrable(tree, text, self.code, self.lines))
        try:
            self.outline = Fragment(self._outlined())
        except cst.ParserSyntaxError as error:
            raise self._syntax_error(error) from None
        except UnicodeEncodeError as error:
            position = self.lines.position(error.start)
            raise SyntaxError("half of a surrogate pair is no character", ("", *position, "")) from None
        except (cst.CSTValidationError, cst.CSTLogicError) as error:
            raise SyntaxError(str(error), ("", 1, 1, "")) from None

    @cached_property
    def lines(self) -> Lines:
        return Lines(self.text)

    def expand(self, fragment: Fragment, suite: cst.CSTNode) -> tuple[Fragment, cst.CSTNode]:
        """The real block behind one that may be a placeholder."""
        if not (deferred := self.stands_for(suite)):
            return fragment, suite
        start, end = deferred.body
        try:
            fragment = Fragment(_WRAPPER + self._spaced[start:end], start - len(_WRAPPER))
        except (cst.ParserSyntaxError, cst.CSTValidationError):
            # Python accepts a few forms that libcst does not, such as `(x): int`. Such a body stays unknown.
            return fragment, suite
        return fragment, cst.ensure_type(fragment.tree.body[0], cst.If).body

    def expand_signature(self, signature: Extent) -> tuple[Fragment, cst.FunctionDef]:
        start, end = signature
        fragment = Fragment(f"{_HEAD}{self._spaced[start:end]}:0\n", start - len(_HEAD))
        return fragment, cst.ensure_type(fragment.tree.body[0], cst.FunctionDef)

    def stands_for(self, suite: cst.CSTNode) -> Deferred | None:
        """What was set aside, if this block is a placeholder."""
        match suite:
            case cst.IndentedBlock(
                body=[cst.SimpleStatementLine(body=[cst.Expr(value=cst.Name(value=name))])]
            ):
                if self._deferred and name.startswith(PLACEHOLDER):
                    return self._deferred[int(name.removeprefix(PLACEHOLDER))]
        return None

    def _outlined(self) -> str:
        """Of the same length as the text, so that offsets into one are offsets into the other."""
        text, pieces, done = self._spaced, [], 0
        if self._deferred and (header := _HEADER.match(text)):
            pieces, done = ["#" * (header.end() - 1), "\n"], header.end()
        for number, ((start, end), signature, _) in enumerate(self._deferred):
            if signature:
                pieces += [text[done : signature.start], "()".ljust(signature.end - signature.start)]
                done = signature.end
            body = text[start:end]
            indent = body[: len(body) - len(body.lstrip())]
            pieces += [text[done:start], f"{indent}{PLACEHOLDER}{number}#".ljust(len(body) - 1), "\n"]
            done = end
        return "".join([*pieces, text[done:]])

    def _syntax_error(self, error: cst.ParserSyntaxError) -> SyntaxError:
        position = Position(error.raw_line, error.raw_column + 1)
        if offset := re.search(r"byte range (\d+)", error.message):
            before = self.text.encode(errors="replace")[: int(offset[1])]
            position = self.lines.position(len(before.decode(errors="ignore")))
        return SyntaxError(_PARSER_NOISE.sub("", error.message), ("", *position, ""))
