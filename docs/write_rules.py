"""Write rules.md from the rules' docstrings."""

import re
from pathlib import Path

from torchlint.engine.catalogue import all_rules

PAGE = Path(__file__).with_name("rules.md")
INTRODUCTION = """\
# Rules

<!-- Written by `make docs` from the docstrings in rules/. -->

`torchlint rule CODE` prints any of these pages. The tests run each example with torch 2.13 on the CPU,
forward and backward: the first form goes non-finite, the second does not, and the linter agrees with both.
Thresholds are for float32 unless a dtype is named.

| Code | Name | What it finds |
|---|---|---|
"""


def page() -> str:
    rows = [f"| {r.code} | [{r.name}](#{r.code.lower()}-{r.name}) | {r.summary} |\n" for r in all_rules()]
    sections = [
        f"\n## {rule.code} {rule.name}\n\n{re.sub(r'(?m)^## ', '### ', rule.documentation.strip())}\n"
        for rule in all_rules()
    ]
    return "".join([INTRODUCTION, *rows, *sections])


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
