"""New tensors: constant, counted, uninitialised and random."""

import math

from torchlint.domains.dtypes import INTEGER
from torchlint.domains.ranges import BINARY, FINITE, ONE, POSITIVE, UNIT, ZERO, Range, between
from torchlint.ops import transfers as t
from torchlint.ops.spec import Role, Setting, Spelling, Trait
from torchlint.ops.table import define

CREATES, DRAWS = Role.CREATES, Role.DRAWS
_MADE = "~dtype= ~layout= ~device= ~requires_grad= ~pin_memory="
_SIZED = f"*~size|shape {_MADE}"
_LIKE = f"~like * {_MADE} ~memory_format="
_NEW = f"~like *~size {_MADE}"
_WHOLE = Trait.KEEPS_WHOLE

for _name, _value in (("zeros", ZERO), ("ones", ONE)):
    define(_name, CREATES, _SIZED, t.always(_value), also=[Spelling(f"init.{_name}", "~like")])
    define(f"{_name}_like", CREATES, _LIKE, t.always(_value))
    define(f"new_{_name}", CREATES, _NEW, t.always(_value))
define("zero", CREATES, "~like", t.always(ZERO))
define("full", CREATES, f"~size|shape fill_value * {_MADE}", traits=_WHOLE)
define("full_like", CREATES, f"~like fill_value * {_MADE} ~memory_format=", traits=_WHOLE)
define("new_full", CREATES, f"~like ~size fill_value * {_MADE}", traits=_WHOLE)
define("fill", CREATES, "~like fill_value|value|val", also=["constant"])
define(
    "eye",
    CREATES,
    f"~size|n ~m= * {_MADE}",
    t.always(BINARY),
    also=[Spelling("init.eye", "~like")],
    traits=Trait.MAKES_WHOLE,
)
define("hann_window", CREATES, f"~size|window_length ~periodic=True * {_MADE}", t.always(UNIT))


def _counting(first: Range, end: Range | None = None, step: Range = ONE) -> Range:
    start, end = (ZERO, first) if end is None else (first, end)
    if start.point is not None and end.point is not None and step.point:
        count = (end.point - start.point) / step.point
        if 0 < count < 2**53:
            last = start.point + (math.ceil(count) - 1) * step.point
            return between(min(start.point, last), max(start.point, last))
    if step.low >= 0:
        return between(start.low, max(start.high, end.high))
    if step.point == -1 and end.point is not None and end.point % 1 == 0:
        return between(end.point + 1, start.high)  # A countdown is presumed to start from a whole number.
    return t.spanning(start, end)


define(
    "arange",
    CREATES,
    f"start end|stop step= * {_MADE}",
    _counting,
    also=[Spelling("arange", f"end|stop * {_MADE}")],
    traits=_WHOLE,
)
define("linspace", CREATES, f"start end|stop ~steps|num * {_MADE}", t.spanning, "floating")

_UNSET = t.always(FINITE)
define("empty", CREATES, f"{_SIZED} ~memory_format=", _UNSET, pure=False)
define("empty_strided", CREATES, f"~size ~stride * {_MADE}", _UNSET, pure=False)
define("empty_like", CREATES, _LIKE, _UNSET, pure=False)
define("new_empty", CREATES, _NEW, _UNSET, pure=False)
define("new", CREATES, "~like *~size= ~device=", _UNSET, spelled=["Tensor.new"], pure=False)
# These give a module, whose parameters and buffers are unset.
define(
    "to_empty", CREATES, "~module * ~device ~recurse=True", _UNSET, spelled=["Tensor.to_empty"], pure=False
)
define("skip_init", CREATES, "~kind *~passed= **named", _UNSET, spelled=["utils.skip_init"], pure=False)
define(
    "Tensor",
    CREATES,
    "*~size= ~device=",
    _UNSET,
    also=[
        "FloatTensor",
        *(Spelling(name, implies={"dtype": name}) for name in ("DoubleTensor", "HalfTensor")),
    ],
    pure=False,
)
define("Parameter", CREATES, "~data= ~requires_grad=True", _UNSET, pure=False)


def _waiting_time(*, lambd: Setting) -> Range:
    return t.divide(between(1e-20, 1e20), lambd.range if lambd.range <= POSITIVE else ONE)


_UNIFORM, _NORMAL = t.always(between(0, 1 - 2**-24)), t.always(between(-7, 7))
define("rand", DRAWS, f"{_SIZED} ~generator=", _UNIFORM)
define("rand_like", DRAWS, f"{_LIKE} ~generator=", _UNIFORM)
define("randn", DRAWS, f"{_SIZED} ~generator=", _NORMAL)
define("randn_like", DRAWS, f"{_LIKE} ~generator=", _NORMAL)
define(
    "uniform",
    DRAWS,
    "~like a|from=0 b|to=1 ~generator=",
    lambda a, b: between(a.low, max(a.low, b.high - abs(b.high) * 2**-24)),
    "floating",
)
define("exponential", DRAWS, "~like ~lambd=1 * ~generator=", _waiting_time)
define("bernoulli", DRAWS, "~like ~p= * ~generator=", t.always(BINARY), traits=Trait.MAKES_WHOLE)
define("randperm", DRAWS, f"~size|n * {_MADE} ~generator=", t.COUNT, INTEGER)
define("multinomial", DRAWS, "~size ~num_samples ~replacement=False * ~generator=", t.COUNT, INTEGER)
