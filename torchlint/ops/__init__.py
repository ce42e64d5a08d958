"""All that is known of PyTorch's operations. Importing the package fills the table."""

from torchlint.ops import creation, distributions, layout, linalg, math, nn, reductions  # noqa: F401
from torchlint.ops.spec import Breaks, Family, OpSpec, Requires, Role, Setting, Spelling, Trait
from torchlint.ops.table import (
    NAMESPACES,
    OPERATIONS,
    SPELLINGS,
    Call,
    bind,
    define,
    has,
    lookup,
    names_of,
    of_family,
)

__all__ = [
    "NAMESPACES",
    "OPERATIONS",
    "SPELLINGS",
    "Breaks",
    "Call",
    "Family",
    "OpSpec",
    "Requires",
    "Role",
    "Setting",
    "Spelling",
    "Trait",
    "bind",
    "define",
    "has",
    "lookup",
    "names_of",
    "of_family",
]
