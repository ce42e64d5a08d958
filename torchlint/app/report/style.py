"""How the reports for people are dressed."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

Role = Literal["error", "note", "gutter", "strong", "added"]


def _plain(text: str, role: Role) -> str:
    return text


@dataclass(frozen=True)
class Style:
    paint: Callable[[str, Role], str] = _plain


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}" + "s" * (number != 1)
