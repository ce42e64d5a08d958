"""The stable functions that rewrites call, and how each can differ from its formula apart from its values."""

from typing import NamedTuple


class Replacement(NamedTuple):
    saves_input: bool = False
    saves_result: bool = False
    """For the backward pass, which raises if a saved tensor has since been written to."""
    keeps_half: bool = False
    """CUDA autocast leaves it in half precision, though it runs `exp`, `log` and `pow` in float32."""


REPLACEMENTS = {
    "softmax": Replacement(saves_result=True),
    "log_softmax": Replacement(saves_result=True),
    "logsumexp": Replacement(saves_input=True, saves_result=True),
    "logaddexp": Replacement(saves_input=True, keeps_half=True),
    "sigmoid": Replacement(saves_result=True, keeps_half=True),
    "logsigmoid": Replacement(saves_input=True, keeps_half=True),
    "softplus": Replacement(saves_input=True),
    "logdet": Replacement(saves_input=True),
    "log1p": Replacement(saves_input=True),
    "expm1": Replacement(saves_result=True),
    "norm": Replacement(saves_input=True, saves_result=True),
    "vector_norm": Replacement(saves_input=True, saves_result=True),
    "std": Replacement(saves_input=True, saves_result=True, keeps_half=True),
}
