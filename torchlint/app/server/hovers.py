"""A rule's page, on a finding or on the rule's name in a suppression comment."""

import re
from textwrap import indent

from lsprotocol import types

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
    """Of the findings at `at`, the innermost counts."""
    rules = {spelling: rule for rule in all_rules() for spelling in (rule.code, rule.name)}
    if around := [pair for pair in view.findings(text) if pair[1].range.start <= at < pair[1].range.end]:
        finding, diagnostic = max(around, key=lambda pair: pair[0].span.start)
        page = rule_page(rules[finding.code], finding.message, in_markdown=view.abilities.markdown)
        return types.Hover(page, diagnostic.range)
    row = at.line + 1
    if comment := _SUPPRESSION.search(line := Rows(text.source).row(row)):
        for word in _WORD.finditer(line, comment.start()):
            span = Span(Position(row, word.start() + 1), Position(row, word.end() + 1))
            extent = text.coordinates.range(span)
            if extent.start <= at < extent.end and word[0] in rules:
                return types.Hover(rule_page(rules[word[0]], "", in_markdown=view.abilities.markdown), extent)
    return None


def rule_page(rule: Rule, message: str, *, in_markdown: bool) -> types.MarkupContent:
    title = f"{rule.name} ({rule.code})"
    if in_markdown:
        kind, pieces = types.MarkupKind.Markdown, [f"# {title}", markdown(message), rule.documentation]
    else:
        kind = types.MarkupKind.PlainText
        pieces = [title, *(_MARKUP.sub(_plain, piece) for piece in (printable(message), rule.documentation))]
    return types.MarkupContent(kind, "\n\n".join(filter(None, pieces)))


def _plain(markup: re.Match[str]) -> str:
    if markup["code"] is not None:
        return indent(markup["code"].rstrip(), "    ")
    return f"{markup['heading']}:" if markup["heading"] else markup["span"]
