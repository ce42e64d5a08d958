"""When a fix may drop or move an epsilon that is added to a sum of exponentials."""

from torchlint.domains.facts import Source
from torchlint.domains.ranges import between
from torchlint.fixes import places, reading
from torchlint.fixes.editing import Editor
from torchlint.ir.terms import Attribute, Term

_NEGLIGIBLE = between(0, 1e-6)


def is_constant(editor: Editor, term: Term) -> bool:
    """Whether it is a number that no caller, and no subclass, can set."""
    origin = reading.definition_of(editor.site(term))
    parts = places.parts(editor.body, origin) if origin.span else []
    if any(isinstance(part, Attribute) and editor.graph.node(part.owner).op == "instance" for part in parts):
        return False
    facts = editor.inference(editor.graph.node(term))
    return facts.source is Source.CONSTANT and not (facts.presumed or facts.is_tensor)


def is_negligible(editor: Editor, term: Term) -> bool:
    return is_constant(editor, term) and editor.facts(term).range <= _NEGLIGIBLE
