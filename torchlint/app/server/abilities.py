"""What the client has said that it can take."""

from dataclasses import dataclass
from operator import attrgetter
from typing import Any

from lsprotocol import types


@dataclass(frozen=True)
class Abilities:
    markdown: bool = False
    related_information: bool = False
    faded_text: bool = False
    versioned_edits: bool = False
    """Whether it can refuse an edit that was made for an older version."""
    watching: bool = False
    progress: bool = False


def read_abilities(capabilities: types.ClientCapabilities) -> Abilities:
    def stated(name: str) -> Any:
        try:
            return attrgetter(name)(capabilities)
        except AttributeError:
            return None

    def has(name: str) -> bool:
        return bool(stated(name))

    preferred = stated("text_document.hover.content_format") or ()
    tags = stated("text_document.publish_diagnostics.tag_support.value_set") or ()
    return Abilities(
        markdown=types.MarkupKind.Markdown in preferred[:1],
        related_information=has("text_document.publish_diagnostics.related_information"),
        faded_text=types.DiagnosticTag.Unnecessary in tags,
        versioned_edits=has("workspace.workspace_edit.document_changes"),
        watching=has("workspace.did_change_watched_files.dynamic_registration"),
        progress=has("window.work_done_progress"),
    )
