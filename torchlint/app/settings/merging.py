"""The settings in force for a folder: its settings file, with the command line over it."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from torchlint.app.settings.globs import Globs
from torchlint.app.settings.keys import Layer
from torchlint.app.settings.selection import Selection, closeness
from torchlint.model.findings import Confidence, Finding
from torchlint.model.options import Options

_EXCLUDED = (
    *(".bzr", ".direnv", ".eggs", ".git-rewrite", ".hg", ".ipynb_checkpoints", ".mypy_cache", ".nox"),
    *(".pants.d", ".pyenv", ".pytest_cache", ".pytype", ".ruff_cache", ".svn", ".torchlint_cache", ".tox"),
    *(".venv", ".vscode", "__pypackages__", "buck-out", "node_modules", "site-packages"),
)
_DEFAULTS = {
    "min-confidence": str(Options.min_confidence),
    "precision": Options.precision,
    "epsilon": Options.epsilon,
    "exclude": _EXCLUDED,
    "force-exclude": False,
    "respect-gitignore": True,
    "fix": False,
    "unsafe-fixes": False,
    "unfixable": (),
    "baseline": None,
    "output-format": "full",
    "cache-dir": ".torchlint_cache",
}


class Settings:
    def __init__(self, root: Path, layers: Sequence[Layer]) -> None:
        self.root = root
        last = {key: layer for layer in [Layer(_DEFAULTS, root), *layers] for key in layer.values}
        values: dict[str, Any] = {key: layer.values[key] for key, layer in last.items()}
        self.options = Options(
            Confidence[values["min-confidence"].upper()], values["precision"], values["epsilon"]
        )
        self.force_exclude: bool = values["force-exclude"]
        self.respect_gitignore: bool = values["respect-gitignore"]
        self.fix: bool = values["fix"]
        self.unsafe_fixes: bool = values["unsafe-fixes"]
        self.output_format: str = values["output-format"]
        self.baseline: Path | None = values["baseline"] and last["baseline"].root / values["baseline"]
        self.cache_dir: Path = last["cache-dir"].root / values["cache-dir"]
        self._unfixable: Sequence[str] = values["unfixable"]
        self._excluded = [Globs(values["exclude"], last["exclude"].root)]
        self._selections: list[Selection] = []
        self._ignored: list[tuple[Globs, bool, list[str]]] = []
        for layer in layers:
            get = layer.values.get
            self._selections.append(Selection(get("select"), get("extend-select", ()), get("ignore", ())))
            if patterns := get("extend-exclude"):
                self._excluded.append(Globs(patterns, layer.root))
            for pattern, rules in get("per-file-ignores", {}).items():
                self._ignored.append(
                    (Globs([pattern.removeprefix("!")], layer.root), pattern[:1] != "!", rules)
                )

    def excludes(self, path: Path) -> bool:
        return any(globs.match(path) for globs in self._excluded)

    def selects(self, finding: Finding) -> bool:
        is_on = True
        for selection in self._selections:
            is_on = selection.amend(finding, is_on)
        return is_on and not any(
            closeness(rules, finding) and globs.cover(finding.path) == wanted
            for globs, wanted, rules in self._ignored
        )

    def applies_fix(self, finding: Finding) -> bool:
        """Whether `--fix` alone would."""
        return finding.fix is not None if self.unsafe_fixes else finding.has_safe_fix

    def is_fixable(self, finding: Finding) -> bool:
        return not closeness(self._unfixable, finding)
