"""What a run of `check` came to, before anything is printed."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from torchlint.app.checking.checker import Checked
from torchlint.app.settings.merging import Settings
from torchlint.model.findings import Finding

if TYPE_CHECKING:
    from torchlint.app.checking.repairing import Repair


@dataclass
class Outcome:
    settings: Settings
    """Those of the working folder, which choose the report's format."""
    checked: Sequence[Checked]
    """As the files now are. Under `--diff`, as they would be."""
    repairs: Sequence[Repair] = ()
    """One for each file that fixes changed."""
    errors: list[str] = field(default_factory=list)
    """What went wrong with single files. Any of them makes the exit status 2."""
    warnings: list[str] = field(default_factory=list)
    has_echoed: bool = False
    """Whether standard output is taken by the source from standard input."""

    @property
    def findings(self) -> list[Finding]:
        return [finding for one in self.checked for finding in one.findings]

    @property
    def cured(self) -> int:
        return sum(one.cured for one in self.repairs)
