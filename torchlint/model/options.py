"""The settings that change what the analysis finds or how it fixes it."""

from dataclasses import dataclass
from typing import Literal

from torchlint.model.findings import Confidence

Precision = Literal["float32", "float16", "bfloat16"]


@dataclass(frozen=True)
class Options:
    min_confidence: Confidence = Confidence.MEDIUM
    """It only filters: no other finding, and no confidence, depends on it."""
    precision: Precision = "float32"
    """The dtype presumed for a floating-point tensor whose dtype the code does not show."""
    epsilon: float = 1e-12
    """The floor that guards use, raised where the value's dtype would lose it."""
