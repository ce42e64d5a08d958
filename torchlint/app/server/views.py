"""One checked version of a buffer, in the protocol's terms: diagnostics, actions and hovers."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from difflib import SequenceMatcher
from functools import cached_property
from pathlib import Path

from lsprotocol import types
from pygls.workspace import PositionCodec

from torchlint.app.server.coordinates import BOM, Coordinates
from torchlint.app.server.linter import Answer, Request
from torchlint.engine.catalogue import all_rules
from torchlint.model.escaping import markdown
from torchlint.model.findings import Confidence, Edit, Evidence, Finding, Position, Span
from torchlint.model.rules import Rule
from torchlint.source.documents import Document
from torchlint.source.loading import read_document
from torchlint.source.rows import Rows
from torchlint.source.suppression import silencing

FIX_ALL = "source.fixAll.torchlint"
_SUPPRESSION = re.compile(r"#\s*(?:torchlint|noqa)\s*:.*")


@dataclass(frozen=True)
class Buffer:
    uri: str
    version: int
    text: str
    """As the client holds it, which may be with a BOM."""

    @property
    def source(self) -> str:
        return self.text.removeprefix(BOM)


@dataclass(frozen=True)
class View:
    request: Request
    answer: Answer
    open_files: Mapping[Path, Buffer]
    codec: PositionCodec
    versioned_edits: bool
    """Whether the client can refuse an edit that was made for an older version."""

    @property
    def buffer(self) -> Buffer:
        return self.open_files[self.request.path]

    @property
    def depends_on_others(self) -> bool:
        """Any file of the project may come to call this one."""
        return self.answer.checked is not None and bool(self.answer.checked.result.consulted)

    def diagnostics(self) -> list[types.Diagnostic]:
        return [diagnostic for _, diagnostic in self._findings]

    def on_lines(self, asked: types.Range) -> list[tuple[Finding, types.Diagnostic]]:
        return [
            (finding, diagnostic)
            for finding, diagnostic in self._findings
            if asked.start.line <= diagnostic.range.end.line and diagnostic.range.start.line <= asked.end.line
        ]

    def quick_fixes(self, asked: types.Range, faulty: list[Finding]) -> Iterator[types.CodeAction]:
        kind = types.CodeActionKind.QuickFix
        for finding, diagnostic in self.on_lines(asked):
            if (fix := finding.fix) and finding not in faulty:
                is_safe = finding.has_safe_fix
                title = f"torchlint ({finding.code}{'' if is_safe else ', unsafe'}): {fix.message}"
                yield types.CodeAction(
                    title, kind, [diagnostic], is_safe, edit=self._workspace_edit(*fix.edits)
                )
            if finding.code not in ("TL001", "TL002"):
                edit = self._workspace_edit(silencing(finding, self._rows))
                yield types.CodeAction(
                    f"torchlint ({finding.code}): suppress on this line", kind, [diagnostic], edit=edit
                )

    def fix_all(self, fixed: Document) -> types.CodeAction:
        """Replaces only the rows that differ, so that the cursor and marks stay where they are."""
        old, new = ([rows.with_end(row + 1) for row in range(len(rows))] for rows in (self._rows, fixed.rows))
        edits = [
            Edit("".join(new[first:last]), Span(Position(start + 1, 1), Position(end + 1, 1)))
            for change, start, end, first, last in SequenceMatcher(None, old, new).get_opcodes()
            if change != "equal"
        ]
        return types.CodeAction("torchlint: apply all safe fixes", FIX_ALL, edit=self._workspace_edit(*edits))

    def hover(self, at: types.Position) -> types.Hover | None:
        """The rule of the innermost finding at `at`, or the rule that a suppression comment names there."""
        if around := [pair for pair in self._findings if pair[1].range.start <= at < pair[1].range.end]:
            finding, diagnostic = max(around, key=lambda pair: pair[0].span.start)
            return _hover(_rules()[finding.code], f"{markdown(finding.message)}\n\n", diagnostic.range)
        row = at.line + 1
        if comment := _SUPPRESSION.search(line := self._rows.row(row)):
            for word in re.compile(r"[\w-]+").finditer(line, comment.start()):
                extent = self._coordinates.range(
                    Span(Position(row, word.start() + 1), Position(row, word.end() + 1))
                )
                if extent.start <= at < extent.end and word[0] in _rules():
                    return _hover(_rules()[word[0]], "", extent)
        return None

    @cached_property
    def _rows(self) -> Rows:
        return Rows(self.buffer.source)

    @cached_property
    def _coordinates(self) -> Coordinates:
        return Coordinates(self.buffer.text, self.codec)

    @cached_property
    def _findings(self) -> list[tuple[Finding, types.Diagnostic]]:
        findings = self.answer.checked.findings if self.answer.checked else ()
        return [(finding, self._diagnostic(finding)) for finding in findings]

    def _diagnostic(self, finding: Finding) -> types.Diagnostic:
        severity = types.DiagnosticSeverity.Warning
        if finding.is_unreadable_source:
            severity = types.DiagnosticSeverity.Error
        elif finding.confidence is Confidence.LOW:
            severity = types.DiagnosticSeverity.Information
        advice = f"\nhelp: {finding.advice}" if finding.advice else ""
        reason = f"\nnote: {finding.confidence}, because {finding.reason}" if finding.reason else ""
        return types.Diagnostic(
            range=self._coordinates.range(finding.span),
            message=f"{finding.message} ({finding.confidence}){reason}{advice}",
            severity=severity,
            code=finding.code,
            source="torchlint",
            tags=[types.DiagnosticTag.Unnecessary] if finding.code == "TL002" else None,
            related_information=[self._related(step) for step in finding.evidence],
        )

    def _related(self, step: Evidence) -> types.DiagnosticRelatedInformation:
        if step.path == self.request.path:
            uri, coordinates = self.buffer.uri, self._coordinates
        else:
            other = self.open_files.get(step.path) or Buffer(
                step.path.as_uri(), 0, read_document(step.path).text
            )
            uri, coordinates = other.uri, Coordinates(other.text, self.codec)
        return types.DiagnosticRelatedInformation(
            types.Location(uri, coordinates.range(step.span)), step.message
        )

    def _workspace_edit(self, *edits: Edit) -> types.WorkspaceEdit:
        converted = [self._coordinates.edit(edit) for edit in edits]
        if not self.versioned_edits:
            return types.WorkspaceEdit(changes={self.buffer.uri: converted})
        document = types.OptionalVersionedTextDocumentIdentifier(
            uri=self.buffer.uri, version=self.buffer.version
        )
        return types.WorkspaceEdit(document_changes=[types.TextDocumentEdit(document, converted)])


def _rules() -> dict[str, Rule]:
    return {spelling: rule for rule in all_rules() for spelling in (rule.code, rule.name)}


def _hover(rule: Rule, message: str, extent: types.Range) -> types.Hover:
    page = f"# {rule.name} ({rule.code})\n\n{message}{rule.documentation}"
    return types.Hover(types.MarkupContent(types.MarkupKind.Markdown, page), extent)
