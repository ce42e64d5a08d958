"""What an argument's name says of its values."""

import re
from enum import IntEnum


class Domain(IntEnum):
    """Each holds the one before."""

    UNIT = 1
    POSITIVE = 2
    SIGNED = 3


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


SIGNED = _words(
    "log logit logvar logp logprob score feature feat embedding diff delta residual advantage raw"
)
UNIT = _words(
    "p prob proba probability probabilities confidence conf iou posterior mask image img rgb fraction"
)
POSITIVE = _words(
    "weight mag magnitude amplitude power energy std stddev sigma var variance scale depth dist distance "
    "count area length norm rate freq frequency density degree mel spectrogram sq squared radius intensity "
    "width height temperature gain duration"
)
TARGET = _words("target tgt label gt truth true y ref reference clean teacher reward return adj adjacency")
TRUTH = _words("target tgt label gt truth true")
"""Data wherever it stands."""
RAW = _words("image img pixel video frame audio wave wav waveform obs observation batch data")
"""Data where a model takes it. A loss may be given a generated one."""
MASK = _words("mask masked valid keep padding pad done visible adj adjacency is has present ignore")
INDEX = _words(
    "index indices idx id label action token tag edge src dst sender receiver group segment class classes "
    "length len lens sizes timestep step"
)
LENGTH = _words("length len lens size count")
SIZE = _words(
    "n num dim size channel feature hidden head count classes actions depth width height k layer nc ch "
    "chunk band bin order step vocab units"
)
NUMBER = _words(
    "eps epsilon alpha beta gamma tau temperature temp margin lr lam lambda momentum threshold thresh coef "
    "coeff factor dropout decay smoothing clip slope"
)
NETWORK = _words(
    "model net network module encoder decoder backbone policy critic actor discriminator generator fn func "
    "criterion activation layer"
)


def says(name: str, vocabulary: frozenset[str]) -> bool:
    words = [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)]
    return any(word in vocabulary or word.removesuffix("s") in vocabulary for word in words)


def named_domain(name: str) -> Domain | None:
    """`log_probs` are signed, though `probs` are not."""
    vocabularies = ((SIGNED, Domain.SIGNED), (UNIT, Domain.UNIT), (POSITIVE, Domain.POSITIVE))
    return next((domain for vocabulary, domain in vocabularies if says(name, vocabulary)), None)
