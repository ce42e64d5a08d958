"""The report of a NaN or Inf that has reached a loss, a gradient or a parameter."""

import linecache
import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from torchlint.model.escaping import printable
from torchlint.runtime.run.explanations import explained
from torchlint.runtime.storing import store
from torchlint.runtime.tensors import Value, flattened, is_checkable, shape_and_dtype, summary, worst_value
from torchlint.runtime.tracking.origins import Origin, ranked
from torchlint.runtime.tracking.sites import Place, is_users_file

_OTHERS_SHOWN = 4
# What `doctor` tests, by the words in the ATen names.
_LIBRARY_KERNELS = {
    "mm",
    "addmm",
    "bmm",
    "baddbmm",
    "mv",
    "addmv",
    "dot",
    "linear",
    "convolution",
    "softmax",
    "fft",
}


@dataclass(frozen=True)
class Incident:
    value: Value
    reached: str
    step: int
    """Counts from 1: the optimizer step that was under way."""
    origins: tuple[Origin, ...]
    """The root cause first. Empty if the value was made where the watcher cannot see."""

    @classmethod
    def of(cls, value: Value, reached: str, steps_done: int, origins: Iterable[Origin]) -> "Incident":
        return cls(value, reached, steps_done + 1, ranked(origins))

    @property
    def place(self) -> Place | None:
        """The line of the user's own code that is to blame."""
        return _blamed(self.origins[0]) if self.origins else None

    def report(self, linter: str) -> str:
        """`linter` is a Python in which torchlint's static half is installed."""
        lines = [f"{self.value} reached {self.reached} in optimizer step {self.step}"]
        if not self.origins:
            return f"{lines[0]}\nIts origin is unknown: it was made outside torch, or before the watch began."
        root, *others = self.origins
        lines += ["", _headline(root) + (f" (step {root.step + 1})" if root.step + 1 != self.step else "")]
        lines += _excerpts(root)
        lines += [f"  {line}" for name, operand in root.operands.items() for line in _operand(name, operand)]
        if root.source:
            lines.append(f"The Inf is from a mask, a constant or the data, at {_where(root.source)}.")
        if _suspect_kernel(root):
            lines.append(
                "A sound kernel cannot fail on operands this modest. "
                "The installation may be broken: run `torchlint doctor`."
            )
        others = [origin for origin in others if origin.kind != "literal"][:_OTHERS_SHOWN]
        if others:
            lines += ["", "Also on the way:", *(f"  {_where(o)}: {_headline(o)}" for o in others)]
        if self.place and (findings := explained(self.place.filename, self.place.row, linter)):
            lines += ["", *findings]
        return "\n".join(map(printable, lines))

    def save(self, folder: Path) -> Path:
        origins = [
            {
                "kind": origin.kind,
                "value": origin.value,
                "operation": origin.operation,
                "direction": origin.site.direction,
                "step": origin.step + 1,
                "places": [place._asdict() for place in origin.site.places()],
                "operands": origin.operands,
            }
            for origin in self.origins
        ]
        return store(folder, "operands", {"reached": self.reached, "step": self.step, "origins": origins})


def _blamed(origin: Origin) -> Place | None:
    places = origin.site.places()
    return next((place for place in places if is_users_file(place.filename)), places[0] if places else None)


def _where(origin: Origin) -> str:
    return str(_blamed(origin) or "an unknown line")


def _headline(origin: Origin) -> str:
    value, operation = origin.value, origin.operation
    during = f"the backward pass ({origin.site.node})" if origin.site.node else "the forward pass"
    return {
        "computed": f"{value} was born in {during}, in {operation}",
        "turned": f"Inf became NaN in {during}, in {operation}",
        "data": f"{value} came in with the data, or from elsewhere outside torch, and entered in {operation}",
        "number": f"NaN came in as a Python number of unknown origin, and entered in {operation}",
        "uninitialised": f"The value came from uninitialised memory, allocated by {operation}",
        "literal": f"Inf came from a mask, a constant or the data, and entered in {operation}",
    }[origin.kind]


def _excerpts(origin: Origin) -> Iterator[str]:
    places, blamed = origin.site.places(), _blamed(origin)
    if blamed is None:
        return
    yield f"  --> {blamed}"
    if text := linecache.getline(blamed.filename, blamed.row).rstrip():
        encoded = text.encode()
        before = encoded[: blamed.column].decode(errors="replace")
        marked = encoded[blamed.column : blamed.end_column if blamed.end_row == blamed.row else None]
        indent = "".join(character if character == "\t" else " " for character in before)
        yield f"   | {text}"
        yield f"   | {indent}{'^' * len(marked.decode(errors='replace'))}"
    at = places.index(blamed)
    yield from (f"  inside {place}" for place in places[:at])
    yield from (f"  called from {place}" for place in places[at + 1 :])


def _operand(name: str, operand: Any) -> Iterator[str]:
    if isinstance(operand, torch.Tensor):
        lost = f"{shape_and_dtype(operand)}, overwritten before it could be read"
        yield f"{name}: {lost if operand.is_meta else summary(operand)}"
    elif isinstance(operand, list) and any(isinstance(item, torch.Tensor) for item in operand):
        for index, item in enumerate(operand):
            yield from _operand(f"{name}[{index}]", item)
    elif operand is not None:
        yield f"{name}: {operand!r}"


def _suspect_kernel(origin: Origin) -> bool:
    if origin.kind != "computed" or not _LIBRARY_KERNELS & set(origin.operation.partition(".")[2].split("_")):
        return False
    operands: list[Any] = [t for t in flattened(origin.operands.values()) if isinstance(t, torch.Tensor)]
    if not operands or not all(is_checkable(t) and t.numel() and not worst_value(t) for t in operands):
        return False
    # No sum of products of these operands can exceed this.
    bound = max(t.numel() for t in operands) * math.prod(max(1.0, t.abs().max().item()) for t in operands)
    return bool(bound < min(torch.finfo(t.dtype).max for t in operands))
