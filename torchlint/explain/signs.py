"""What the cause search and the rules can observe. What each sign is worth is for `judge/policy.py`."""

from collections.abc import Iterable
from enum import Enum, IntEnum


class Need(IntEnum):
    """What must happen for a bad value to arise. The search prefers the cause that needs least."""

    NOTHING = 0
    INPUT = 1
    LUCK = 2
    SETTING = 3


class Sign(Enum):
    """Each has a sentence that says what was seen."""

    def __init__(self, seen: str, need: Need = Need.NOTHING) -> None:
        self.seen = seen
        self.need = need

    # How the value is born, and what lies on its way.
    MADE = "the code itself produces the bad value, on ordinary input"
    UNCONSTRAINED = "nothing keeps a learned parameter on one side of the limit"
    ARBITRARY = "nothing rules the bad value out, and nothing shows that the data holds it", Need.INPUT
    PARTICULAR = "it takes a special but legal input, such as two equal points", Need.INPUT
    MASKED = "it depends on the data whether a mask selects nothing here", Need.INPUT
    DRAWN = "a random sample hits the bad value now and then", Need.INPUT
    FAR_OUT = "an exponential or a product must leave the dtype's range", Need.INPUT
    MODERATE = "the logits are no data, and tend to stay where they start", Need.INPUT
    TEMPERED = "a setting, or a value named as a temperature, scales the logits", Need.INPUT
    ALL_AT_ONCE = "every element of a reduction must be bad at once", Need.INPUT
    SEVERAL = "several values must be bad together", Need.INPUT
    ONE_BRANCH = "another branch is sound, and may be the one in use", Need.INPUT
    EXACT_HIT = "a computed result must hit one exact value", Need.LUCK
    ALL_BY_CHANCE = "many computed results must hit the bad value together", Need.LUCK
    LEARNED = "a learned parameter must land on the bad value", Need.LUCK
    BOUNDED = "the input of the curve is bounded", Need.LUCK
    UNEXPLAINED = "the range allows the bad value, but nothing shows how it arises", Need.LUCK
    CONFIGURED = "the bad value would have to come from a setting, a constant or stored state", Need.SETTING
    TESTED = "a test or a stand-in may rule the bad value out", Need.SETTING
    HIDDEN_OPTION = "it rests on an option or an exponent that is not in view", Need.SETTING
    MAYBE_NO_TENSOR = "nothing shows that the operand is a tensor", Need.SETTING
    EXPECTED_POSITIVE = "the code expects a value from elsewhere not to be negative", Need.SETTING
    FILLED_IN = "the zeros are padding, which is often cut off or masked", Need.SETTING

    # What a rule sees at the operation.
    LENGTH = "the operand is a length, which is 0 for a blank input or an exact prediction"
    BAND = "a whole band of values around 0 is bad"
    SIGNED_SUM = "the terms are a network's outputs, which readily cancel"
    FORESEEN = "the author's own guard says that the value occurs, and repairs only the forward pass"
    SOFTMAX = "the formula is a softmax"
    RARE_ZERO = "the root's input is 0 only by underflow or by a random draw"
    RESULTS_AT_ZERO = "several computed results must all be about 0 together"
    BARE_DIVISOR = "nothing in the code drives the denominator to 0"
    ADDITIVE_MASK = "the log of a mask is the usual way to make an additive one"
    USUAL_IGNORE_INDEX = "the loss names no index of its own to ignore"
    ONLY_IMPRECISE = "precision is lost, but nothing divides by the result"
    NOT_TRAINED = "no gradient passes through the exponential"
    UNLIKELY_LENGTH = "the length is of a mask, an edge, a network's output or several arguments"
    SIGMOID_ZERO = "a sigmoid reaches 1 readily, but 0 only far out"
    SAMPLED = "the denominator is a probability, usually that of what was sampled"
    COUNTED = "the discarded value divides by a count"
    PARTLY_SHIFTED = "a maximum is subtracted from some terms, and may bound the others"
    BOUNDED_IN_HALF = "the exponent is bounded, but not enough for half precision"
    RIGHT_VALUE = "the formula overflows to the right value"
    MAYBE_LOADED = "a checkpoint or another file may fill the parameter"

    # What surrounds the operation, and what its callers do.
    CHECKED = "the result is checked straight away"
    OF_TARGET = "the operand is named as a target"
    IN_CONSTRUCTOR = "it runs in a constructor"
    ONLY_REPORTED = "the result is only printed, logged, compared or ranked"
    CONSTRAINED = "other code keeps the parameter in range"
    SAFE_REWRITE = "it has an exact stable form"


def need_of(signs: Iterable[Sign]) -> Need:
    return max((sign.need for sign in signs), default=Need.NOTHING)
