"""Which rules are on. A selector is `ALL`, a code, the start of a code, or a name."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from pathlib import Path

from torchlint.model.errors import UserError, nearest
from torchlint.model.findings import Finding

_DECLARATION = re.compile(rb'[Rr]ule\(\s*"(TL\d+)",\s*"([\w-]+)"')


@cache
def rule_names() -> dict[str, str]:
    """By code. Read from the rules' source, as importing them would load libcst in a run from the cache."""
    package = import_module("torchlint_rules")
    source = b"".join(file.read_bytes() for file in Path(*package.__path__).glob("*.py"))
    return {code.decode(): name.decode() for code, name in sorted(_DECLARATION.findall(source))}


def selector(typed: str) -> str:
    """Its usual spelling. Raises UserError where it picks no rule."""
    rules = rule_names()
    code, name = typed.strip().upper(), typed.strip().lower().replace("_", "-")
    if code == "ALL" or (code.startswith("TL") and any(known.startswith(code) for known in rules)):
        return code
    if name in rules.values():
        return name
    raise UserError(f"unknown rule `{typed}`; {nearest(typed, [*rules, *rules.values()])}")


def closeness(selectors: Sequence[str], finding: Finding) -> int:
    """How exactly the closest selector picks the finding's rule; 0 where none picks it."""
    prefixes = [{"ALL": "", finding.name: finding.code}.get(one, one) for one in selectors]
    return max((len(prefix) + 1 for prefix in prefixes if finding.code.startswith(prefix)), default=0)


@dataclass(frozen=True)
class Selection:
    """What one source of settings says. The closer selector wins, and `ignore` wins a tie."""

    select: Sequence[str] | None = None
    extend: Sequence[str] = ()
    ignore: Sequence[str] = ()

    def amend(self, finding: Finding, was_on: bool) -> bool:
        on, off = closeness([*(self.select or ()), *self.extend], finding), closeness(self.ignore, finding)
        # A file that went unchecked must not pass for clean because other rules were selected.
        if finding.is_unreadable_source:
            return off <= len(finding.code) and (was_on or on > 0)
        return on > off if on or off else was_on and self.select is None
