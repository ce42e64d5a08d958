"""Putting an origin into words."""

import linecache
import math
from collections.abc import Iterator, Sequence
from typing import Any

import torch

from torchlint.runtime.run.meanings import drawn, meaning
from torchlint.runtime.tensors import flattened, is_checkable, shape_and_dtype, summary, worst_value
from torchlint.runtime.tracking.origins import Origin
from torchlint.runtime.tracking.sites import Place, is_users_file

_ROWS_SHOWN = 8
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


def blamed(origin: Origin) -> Place | None:
    places = origin.site.places()
    return next((place for place in places if is_users_file(place.filename)), places[0] if places else None)


def where(origin: Origin) -> str:
    return str(blamed(origin) or "an unknown line")


def birth(origin: Origin) -> str:
    value, operation = origin.value, origin.operation
    during = f"the backward pass ({origin.site.node})" if origin.site.node else "the forward pass"
    return {
        "computed": f"{value} was born in {during}, in {operation}",
        "turned": f"Inf became NaN in {during}, in {operation}",
        "data": f"{value} came in with the data, or from elsewhere outside torch, and entered in {operation}",
        "number": f"NaN came in as a Python number of unknown origin, and entered in {operation}",
        "uninitialised": f"The value came from uninitialised memory, allocated by {operation}",
        "unseen": f"{value} was written by a kernel out of torch's sight, into memory from {operation}",
        "remote": f"{value} came from another rank, through {operation}",
        "literal": f"Inf came from a mask, a constant or the data, and entered in {operation}",
        "hidden": f"{value} came out of {'the backward pass' if origin.site.node else operation}, which ran "
        f"unwatched. That call {origin.failure}",
    }[origin.kind]


def excerpts(origin: Origin) -> Iterator[str]:
    places, own = origin.site.places(), blamed(origin)
    if own is None:
        return
    yield f"  --> {own}"
    yield from _marked(own)
    at = places.index(own)
    for depth, place in enumerate(places[:at]):
        yield f"  inside {place}"
        yield from () if depth else _marked(place)
    yield from (f"  called from {place}" for place in places[at + 1 :] if place.filename != "<string>")


def _marked(place: Place) -> Iterator[str]:
    if text := linecache.getline(place.filename, place.row).rstrip():
        encoded = text.encode()
        before = encoded[: place.column].decode(errors="replace")
        marked = encoded[place.column : place.end_column if place.end_row == place.row else None]
        indent = "".join(character if character == "\t" else " " for character in before)
        yield f"   | {text}"
        yield f"   | {indent}{'^' * len(marked.decode(errors='replace'))}"


def circumstances(origin: Origin, *, with_batch: bool) -> Iterator[str]:
    if origin.worker is not None:
        yield f"  process: worker {origin.worker} of a DataLoader"
    if sample := origin.sample:
        plural = len(sample.rows) > 1
        rows = f"row{'s' * plural} {_listed(sample.rows)} of {sample.size}"
        rows = f"all {sample.size} rows" if plural and len(sample.rows) == sample.size else rows
        yield f"  batch{sample.key or ''}: {rows}"
        if sample.indices:
            yield f"  data set: {'indices' if plural else 'index'} {_listed(sample.indices)}"
        yield from drawn(sample)
    elif with_batch and origin.site.scope and (batch := origin.site.scope.batch) and batch.indices:
        yield f"  data set: the batch held indices {_listed(batch.indices)}"
    for name, operand in origin.operands.items():
        yield from (f"  {line}" for line in _operand(name, operand))


def _listed(numbers: Sequence[int]) -> str:
    more = len(numbers) - _ROWS_SHOWN
    return ", ".join(map(str, numbers[:_ROWS_SHOWN])) + (f" and {more} more" if more > 0 else "")


def hints(origin: Origin) -> Iterator[str]:
    if words := meaning(origin):
        yield words
    if origin.source:
        yield f"The Inf is from a mask, a constant or the data, at {where(origin.source)}."
    if origin.kind == "unseen":
        yield "Look at the Triton, C++ or NumPy code that fills it. It may also have left a part unwritten."
    if _suspect_kernel(origin):
        yield (
            "A sound kernel cannot fail on operands this modest. "
            "The installation may be broken: run `torchlint doctor`."
        )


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
