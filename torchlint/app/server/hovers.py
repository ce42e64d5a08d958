"""What `explain` says of an operation, and a rule's page on its finding or in a suppression comment."""

import re
from textwrap import indent

from lsprotocol import types

from torchlint.app.report.explanations import Explanation, explain_row, row_of
from torchlint.app.server.buffers import Text
from torchlint.app.server.views import View
from torchlint.engine.catalogue import all_rules
from torchlint.model.escaping import markdown, printable
from torchlint.model.findings import Position, Span
from torchlint.model.rules import Rule
from torchlint.source.rows import Rows

_SUPPRESSION = re.compile(r"#\s*(?:torchlint|noqa)\s*:.*")
_WORD = re.compile(r"[\w-]+")
_MARKUP = re.compile(r"^```\w*\n(?P<code>(?s:.*?))^```$|^#+ (?P<heading>.*)|`(?P<span>[^`]*)`", re.MULTILINE)


def hover(view: View, text: Text, at: types.Position) -> types.Hover | None:
    """Of the findings and risky operations at `at`, the innermost counts. It blocks."""
    rules = {spelling: rule for rule in all_rules() for spelling in (rule.code, rule.name)}
    if around := [pair for pair in _on_line(view, text, at.line) if pair[1].start <= at < pair[1].end]:
        one, extent = max(
            around, key=lambda pair: (pair[0].place.span.start, *(-n for n in pair[0].place.span.end))
        )
        rule = rules[one.entry.finding.code] if one.entry else None
        return types.Hover(page(rule, list(one.words()), in_markdown=view.abilities.markdown), extent)
    row = at.line + 1
    if comment := _SUPPRESSION.search(line := Rows(text.source).row(row)):
        for word in _WORD.finditer(line, comment.start()):
            span = Span(Position(row, word.start() + 1), Position(row, word.end() + 1))
            extent = text.coordinates.range(span)
            if extent.start <= at < extent.end and word[0] in rules:
                return types.Hover(page(rules[word[0]], [], in_markdown=view.abilities.markdown), extent)
    return None


def _on_line(view: View, text: Text, line: int) -> list[tuple[Explanation, types.Range]]:
    checked, cell = view.answer.checked, next(key for key, one in view.buffer.parts.items() if one is text)
    if not checked or checked.result.failure or not (row := row_of(checked.document, cell, line + 1)):
        return []
    explanations, _ = explain_row(view.answer.checker, checked, row, view.request.buffers)
    return [(one, text.coordinates.range(one.place.local)) for one in explanations]


def page(rule: Rule | None, lines: list[str], *, in_markdown: bool) -> types.MarkupContent:
    """The first line is a paragraph, and the rest are a list."""
    title, documentation = (f"{rule.name} ({rule.code})", rule.documentation) if rule else ("", "")
    if in_markdown:
        kind, title, lines = types.MarkupKind.Markdown, title and f"# {title}", list(map(markdown, lines))
    else:
        kind, documentation = types.MarkupKind.PlainText, _MARKUP.sub(_plain, documentation)
        lines = [_MARKUP.sub(_plain, printable(line)) for line in lines]
    pieces = [title, *lines[:1], "\n".join(f"- {line}" for line in lines[1:]), documentation]
    return types.MarkupContent(kind, "\n\n".join(filter(None, pieces)))


def _plain(markup: re.Match[str]) -> str:
    if markup["code"] is not None:
        return indent(markup["code"].rstrip(), "    ")
    return f"{markup['heading']}:" if markup["heading"] else markup["span"]
