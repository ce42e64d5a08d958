"""What a fix must keep of a program."""

import re
import traceback
from collections import Counter
from typing import NamedTuple

import numpy as np
import torch
from linting import fixed, is_finite

from fuzzing.formulas import FORMULAS
from fuzzing.layout import COMMENT
from fuzzing.running import observe, tensors, trace

_DELICATE = ("tiny", "spiked", "apart")
_OTHER_DTYPES = {"complex": "complex128", "unsigned": "uint8"}
"""Of inputs that only an unseen caller passes. A safe fix may raise or give NaN, but no other number."""
_SINGLE = re.compile(r"float32|\.float\(\)|\.long\(\)|uint8")
"""What makes a program compute in float32, as `exp` does for integers."""
_NUMERIC = torch.Tensor | np.ndarray | np.generic | float


class Harm(Exception):
    def __init__(self, kind, detail=""):
        super().__init__(kind, detail)
        self.kind, self.detail = kind, detail


class Verdict(NamedTuple):
    ran: bool
    fixes: tuple[str, ...] = ()
    """The tiers that changed the text."""
    harm: str | None = None
    report: str = ""


class Trial(NamedTuple):
    call: str
    inputs: str
    dtype: torch.dtype
    mode: str


def judge(program):
    formula = FORMULAS[program.formula]
    ordinary = _trials(program, formula.ordinary)
    if not ordinary:
        return Verdict(ran=False)
    fixes, latest = [], program.source
    for tier in ("safe", "unsafe"):
        after = "(none)"
        try:
            after = _fixed(program.source, tier)
            if after != latest:
                fixes.append(tier)
                _compare_texts(program, after, tier)
                trials = ordinary | _edges(program) if tier == "safe" else ordinary
                for trial, before in trials.items():
                    _compare_runs(program, trial, before, after, tier)
                _compare_traces(program, after)
        except Harm as harm:
            kind = f"{tier} fix: {harm.kind}"
            report = f"{kind}\n{harm.detail}\n---- before\n{program.source}\n---- after\n{after}"
            return Verdict(True, tuple(fixes), kind, report)
        latest = after
    return Verdict(True, tuple(fixes))


def _trials(program, kinds, modes=("backward", "forward")):
    """Each call, in the first of the modes in which the original runs."""
    trials = {}
    for kind in kinds:
        # In float32, rounding alone decides a gradient that is the difference of two terms near 1e5.
        dtype = getattr(torch, _OTHER_DTYPES.get(kind, "float64" if kind in _DELICATE else program.dtype))
        for call in program.calls:
            for trial in (Trial(call, kind, dtype, mode) for mode in modes):
                if not isinstance(seen := _attempt(observe, program.source, *trial), Exception):
                    trials[trial] = seen
                    break
    return trials


def _edges(program):
    formula = FORMULAS[program.formula]
    arrays = _trials(program, formula.ordinary, ("arrays",)) if program.takes_arrays else {}
    far = _trials(program._replace(calls=program.far_calls), formula.ordinary)
    own = program._replace(calls=program.calls[:1])
    twice = _trials(own, (*formula.ordinary, *formula.edges, "apart"), ("twice",))
    # A second derivative means something only where the value and the first are finite.
    twice = {trial: seen for trial, seen in twice.items() if is_finite(seen.gradients + tensors(seen.result))}
    others = _trials(own, ("permuted", *_OTHER_DTYPES) if "signed" in formula.ordinary else ())
    others = {trial: seen for trial, seen in others.items() if not _wraps_round(program, trial, seen)}
    return _trials(program, formula.edges) | arrays | far | twice | others


def _wraps_round(program, trial, seen):
    """Whether the original itself goes wrong on unsigned integers, as `exp(-x)` does."""
    if trial.inputs != "unsigned":
        return False
    signed = _attempt(observe, program.source, *trial._replace(dtype=torch.int64))
    return isinstance(signed, Exception) or repr(signed.result) != repr(seen.result)


def _attempt(action, *arguments):
    try:
        return action(*arguments)
    except Exception as error:
        return error


def _fixed(source, tier):
    try:
        return fixed(source, unsafe=tier == "unsafe")
    except Exception as error:
        raise Harm(f"fixing raises {type(error).__name__}", traceback.format_exc(limit=-3)) from error


def _compare_texts(program, after, tier):
    if lost := Counter(COMMENT.findall(program.source)) - Counter(COMMENT.findall(after)):
        raise Harm("a comment is lost", ", ".join(lost))
    if "\r\n" in program.source and "\n" in after.replace("\r\n", ""):
        raise Harm("line ends are mixed")
    if (second := _fixed(after, tier)) != after:
        raise Harm("a second run changes the text", second)


def _compare_traces(program, after):
    refusal = _attempt(trace, after, program.entry)
    if refusal and not _attempt(trace, program.source, program.entry):
        raise Harm("torch.fx refuses it", repr(refusal))


def _compare_runs(program, trial, before, source, tier):
    after = _attempt(observe, source, *trial)
    if isinstance(after, Exception):
        if trial.inputs in _OTHER_DTYPES:
            return
        in_backward = "modified by an inplace operation" in str(after)
        kind = "a saved tensor is overwritten" if in_backward else f"raises {type(after).__name__}"
        raise Harm(kind, f"{trial}\n{after!r}")
    if not torch.equal(before.random_state, after.random_state):
        raise Harm("the random state differs", str(trial))
    parts = {"log": "the log", "result": "the result", "arguments": "an argument", "gradients": "a gradient"}
    parts["second_derivatives"] = "a second derivative"
    pairs = [
        (label, old, new)
        for part, label in parts.items()
        for old, new in _paired(getattr(before, part), getattr(after, part), label, trial)
    ]
    # A guard exists to change what is not finite, and with it whatever is computed beside that.
    is_ordinary = all(old.isfinite().all() for _, old, _ in pairs)
    tolerance = _tolerance(program, trial, tier)
    for label, old, new in pairs:
        finite = old.isfinite() & (new.isfinite() | (trial.inputs not in _OTHER_DTYPES))
        if not new[finite].isfinite().all():
            kind = f"{label} is no longer finite"
        elif (tier == "safe" or is_ordinary) and not torch.allclose(new[finite], old[finite], *tolerance):
            kind = f"{label} differs"
        else:
            continue
        worst = (new - old)[finite].abs().nan_to_num(torch.inf).argmax()
        raise Harm(kind, f"{trial}\n{old[finite][worst].item()} became {new[finite][worst].item()}")


def _tolerance(program, trial, tier):
    """Relative, then absolute."""
    if ".half()" in program.source:
        return 1e-2, 1e-2
    if tier == "unsafe":
        return 1e-2, 1e-3
    is_single = trial.dtype in (torch.float32, torch.uint8) or _SINGLE.search(program.source)
    return (2e-4, 2e-5) if is_single else (1e-8, 1e-8)


def _paired(old, new, label, trial):
    """The numbers of two values side by side, provided that all else about them is equal."""
    if _form(old) != _form(new):
        raise Harm(f"{label} has another form", f"{trial}\n{_form(old)} became {_form(new)}")
    if isinstance(old, list | tuple):
        for items in zip(old, new, strict=True):
            yield from _paired(*items, label, trial)
    elif isinstance(old, _NUMERIC):
        yield torch.as_tensor(old).detach(), torch.as_tensor(new).detach()


def _form(value):
    if isinstance(value, list | tuple):
        return [_form(item) for item in value]
    if isinstance(value, torch.Tensor):
        return value.dtype, value.shape, "requires_grad" * value.requires_grad
    if isinstance(value, _NUMERIC):
        return type(value), np.shape(value)
    return value if isinstance(value, str | int | None) else type(value).__name__
