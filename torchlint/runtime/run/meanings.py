"""What an operation did to its operands, in words, and where in the batch."""

import math
from collections.abc import Iterator
from typing import Any

import torch

from torchlint.runtime.tensors import flattened
from torchlint.runtime.tracking.origins import Origin
from torchlint.runtime.tracking.scopes import Sample

_SIGNS = {"add": "+", "sub": "-", "mul": "\N{MULTIPLICATION SIGN}", "div": "/", "pow": "**"}
_PRODUCTS = (
    "mm",
    "addmm",
    "bmm",
    "baddbmm",
    "mv",
    "dot",
    "convolution",
    "sum",
    "prod",
    "cumprod",
    "_to_copy",
)
_ROWS_DRAWN = 12


def meaning(origin: Origin) -> str | None:
    operands = list(flattened(origin.operands.values()))
    tensors = [operand for operand in operands if isinstance(operand, torch.Tensor)]
    if origin.kind not in ("computed", "turned") or any(tensor.is_meta for tensor in tensors):
        return None
    name = origin.operation.removeprefix("aten.").removesuffix("_")
    if name.endswith(".step"):
        return _of_a_step(origin, name.removesuffix(".step"))
    if not tensors:
        return None
    if origin.cell is not None:
        return _of_a_cell(origin, name, origin.cell)
    first, dim = tensors[0], origin.operands.get("dim")
    if "softmax" in name and "backward" not in name and isinstance(dim, int):
        if first.isneginf().all(dim).any():
            return "Every score of this row is masked, so there is nothing to normalise."
        return "A score is +inf." if first.isposinf().any() else None
    if name == "mean" and not first.numel():
        return "It took the mean of no elements."
    if name.startswith(("var", "std")) and origin.value == "NaN" and first.isfinite().all():
        return "It took the spread of too few elements."
    if name.startswith("nll_loss") and tensors[1].eq(origin.operands.get("ignore_index", -100)).all():
        return "Every target is ignored, so it took the mean of no elements."
    return _overflow(origin) if name in _PRODUCTS and origin.value == "Inf" else None


def is_overflow(origin: Origin) -> bool:
    """Whether it failed because its operands were large, and not at a singular point."""
    name = origin.operation.removeprefix("aten.").removesuffix("_")
    if origin.kind != "computed" or origin.source:
        return False
    if name in _PRODUCTS or name.startswith(("exp", "mse_loss", "sinh", "cosh")):
        return True
    return origin.value == "Inf" and name in _SIGNS and 0 not in _values_at(origin, origin.cell or ())


def _of_a_step(origin: Origin, optimizer: str) -> str | None:
    epsilon, dtype = origin.operands.get("eps"), origin.dtype
    if epsilon and dtype and torch.tensor(epsilon, dtype=dtype) == 0:
        return f"{optimizer}'s epsilon, {epsilon:g}, is 0 in {_short(dtype)}."
    return None


def _of_a_cell(origin: Origin, name: str, cell: tuple[int, ...]) -> str | None:
    values = [f"{value:.4g}" for value in _values_at(origin, cell)]
    if name == "rsub":
        name, values = "sub", values[1::-1]
    if name in _SIGNS and len(values) > 1:
        base = f"({values[0]})" if name == "pow" and values[0].startswith("-") else values[0]
        formula = f"{base} {_SIGNS[name]} {values[1]}"
    else:
        formula = f"1 / {values[0]}" if name == "reciprocal" else f"{name}({', '.join(values)})"
    words = f"It computed {formula}."
    return f"{words} {_overflow(origin)}" if is_overflow(origin) else words


def _values_at(origin: Origin, cell: tuple[int, ...]) -> list[Any]:
    def at(tensor: torch.Tensor) -> Any:
        indices = cell[len(cell) - tensor.dim() :]
        return tensor[tuple(min(i, size - 1) for i, size in zip(indices, tensor.shape, strict=True))].item()

    return [
        at(operand) if isinstance(operand, torch.Tensor) else operand
        for operand in origin.operands.values()
        if isinstance(operand, (int, float, complex))
        or (isinstance(operand, torch.Tensor) and operand.dim() <= len(cell) and not operand.is_meta)
    ]


def _overflow(origin: Origin) -> str | None:
    if (dtype := origin.dtype) is None:
        return None
    return f"The result is beyond {torch.finfo(dtype).max:.5g}, the largest number in {_short(dtype)}."


def _short(dtype: torch.dtype) -> str:
    return str(dtype).removeprefix("torch.")


def drawn(sample: Sample) -> Iterator[str]:
    """Rows by position, which shows padding at a glance. Whole rows need no picture."""
    if sample.cells is None or sample.cells[list(sample.rows)].all():
        return
    cells = sample.cells.tolist()
    rows = range(sample.size) if sample.size <= _ROWS_DRAWN else sample.rows[:_ROWS_DRAWN]
    stride = math.ceil(len(cells[0]) / 64)
    yield f"  bad cells, over {len(cells[0])} positions:"
    for row in rows:
        marks = (
            "x" if any(cells[row][at : at + stride]) else "." for at in range(0, len(cells[row]), stride)
        )
        yield f"    row {row:<4}{''.join(marks)}"
