"""The values that an argument can be given, each relative to one main shape."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

import torch
from torch import Tensor, nn

Shape = tuple[int, ...]
SHAPES: tuple[Shape, ...] = (
    *((4, 8), (4, 4), (2, 3, 32, 32), (2, 3, 64), (4, 4, 4), (16,), (2, 1, 32, 32), (4, 3), (4, 2)),
    *((4, 4, 4, 4), (4, 6), (2, 4, 3), (2, 4, 2), (3, 3, 3), (4,), (3, 3), (2, 3, 4, 8, 8), (1, 2)),
)
LARGE_SHAPES: tuple[Shape, ...] = ((2, 2048), (1, 3, 192, 192))
"""For code that needs a whole window of sound or a pyramid of images. On other code they can take minutes."""
FORMS: dict[str, Callable[[Shape], Shape]] = {
    "same": lambda s: s,
    "one for each sample": lambda s: s[:1],
    "without the last": lambda s: s[:-1],
    "column": lambda s: (*s[:-1], 1),
    "one for each feature": lambda s: s[-1:],
    "without the second": lambda s: (*s[:1], *s[2:]),
    "one channel": lambda s: (*s[:1], 1, *s[2:]),
    "square of samples": lambda s: (*s[:-1], *s[-2:-1]),
    "square of features": lambda s: s[-1:] * 2,
    "edges": lambda s: (2, *s[:1]),
    "deeper": lambda s: (*s, *s[-1:]),
    "without the first": lambda s: s[1:],
    "transposed": lambda s: s[::-1],
    "scalar": lambda s: (),
    "kernel": lambda s: (*s[1:2], *s[1:2], 3, 3),
    "wider": lambda s: (*s[:-1], 2 * s[-1]),
    "one wider": lambda s: (*s[:-1], s[-1] + 1),
    "three by three": lambda s: (*s[:1], 3, 3),
    "four by four": lambda s: (*s[:1], 4, 4),
    "pairs": lambda s: (*s[:-1], 2),
    "triples": lambda s: (*s[:-1], 3),
    "boxes": lambda s: (*s[:-1], 4),
}
FILLS: dict[str, Callable[[Tensor, int], Tensor]] = {
    "uniform": lambda values, position: values,
    "masks all True": lambda values, position: values,
    "masks all False": lambda values, position: values,
    "rising": lambda values, position: values.sort().values if values.dim() else values,
    "falling by argument": lambda values, position: values / 16**position,
    "rising by argument": lambda values, position: values / 16 ** max(0, 2 - position),
    "small": lambda values, position: values / 16,
    "summing to 1": lambda values, position: values / values.sum(-1, keepdim=True),
    "of length 1": lambda values, position: values / values.norm(dim=-1, keepdim=True),
    "positive definite": lambda values, position: _positive_definite(values),
    "above 1": lambda values, position: values + 1,
}
"""Ways to meet a precondition. Each starts from values in [0.1, 0.9]."""
Kind = Literal["real", "complex", "index", "length", "bool", "binary"]


@dataclass(frozen=True)
class Context:
    shape: Shape
    fill: str
    seed: int
    """This argument's own."""
    position: int
    """Among the arguments that are real tensors."""
    differentiable: bool


@dataclass(frozen=True)
class Data:
    kind: Kind = "real"
    form: str = "same"
    held: Literal["alone", "in a list", "as a list", "in batches", "by name", "by number"] = "alone"

    def make(self, context: Context) -> Any:
        generator = torch.Generator().manual_seed(context.seed)

        def one(data: Data = self) -> Tensor:
            return _tensor(data.kind, FORMS[data.form](context.shape), context, generator)

        match self.held:
            case "in a list":
                return [one(), one(), one()]
            case "as a list":
                return one().tolist()
            case "in batches":
                return [(one(Data()), one()), (one(Data()), one())]
            case "by name":
                return {"first": one(), "second": one()}
            case "by number":
                return {1: one()}
        return one()


@dataclass(frozen=True)
class Constant:
    source: str
    """An expression, in which `shape` is the main shape."""

    def make(self, context: Context) -> Any:
        torch.default_generator.manual_seed(context.seed)
        return eval(self.source, {"torch": torch, "nn": nn, "shape": context.shape})


@dataclass(frozen=True)
class Instance:
    """Of a class that an annotation names, such as a configuration."""

    kind: type

    def make(self, context: Context) -> Any:
        torch.default_generator.manual_seed(context.seed)
        parameters = inspect.signature(self.kind).parameters.values()
        required = [p.name for p in parameters if p.default is p.empty and p.kind is p.POSITIONAL_OR_KEYWORD]
        return self.kind(**dict.fromkeys(required, context.shape[-1]))


@dataclass(frozen=True)
class Record:
    """A dict or a namespace, whose fields are arguments of their own."""

    keyed: bool


@dataclass(frozen=True)
class Omitted:
    """The parameter keeps its default."""


Choice = Data | Constant | Instance | Record | Omitted


def _tensor(kind: Kind, shape: Shape, context: Context, generator: torch.Generator) -> Tensor:
    # An index below this fits any dimension.
    limit = min((size for size in context.shape if size > 1), default=1)
    if kind == "index":
        return (torch.randperm(torch.Size(shape).numel(), generator=generator) % limit).reshape(shape)
    if kind == "length":
        return torch.full(shape, limit)
    if kind in ("bool", "binary"):
        # Each row and each column has both values, as a mask may keep either.
        board = torch.zeros(shape, dtype=torch.long)
        for axis, size in enumerate(shape):
            board += torch.arange(size).reshape(-1, *[1] * (len(shape) - axis - 1))
        mask = {"masks all True": board >= 0, "masks all False": board < 0}.get(context.fill, board % 2 == 0)
        return mask.to(torch.bool if kind == "bool" else torch.float32)
    values = torch.rand(
        shape, generator=generator, dtype=torch.complex64 if kind == "complex" else torch.float32
    )
    values = values * 0.8 + 0.1
    values = FILLS[context.fill](values, context.position) if kind == "real" else values
    return values.requires_grad_(context.differentiable)


def _positive_definite(values: Tensor) -> Tensor:
    if values.dim() < 2 or values.size(-1) != values.size(-2):
        return values
    return (values + values.mT) / (8 * values.size(-1)) + torch.eye(values.size(-1)) * 0.7
