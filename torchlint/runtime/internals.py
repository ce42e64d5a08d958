"""Every private or experimental API of torch that torchlint uses."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from typing import Any

import torch
import torch.fx
import torch.fx.traceback
from torch.utils import _python_dispatch

Operator = Callable[..., Any]
ENGINE_ENTRY = "_engine_run_backward"
"""The function through which `backward` and `grad` both enter the autograd engine."""


class DispatchMode(_python_dispatch.TorchDispatchMode):  # type: ignore[no-untyped-call]
    """Sees each ATen operation, forward and backward, in `__torch_dispatch__`."""

    supports_higher_order_operators = True

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        # torch's wrapper costs microseconds on each operation, and nothing is compiled under these modes.
        return False

    def is_active(self) -> bool:
        """Modes belong to a thread."""
        return self in _python_dispatch._get_current_dispatch_mode_stack()

    def step_aside(self) -> bool:
        """Leaves the thread's stack of modes until `step_in`. False if it is not on top."""
        on_top = _python_dispatch._get_current_dispatch_mode() is self
        if on_top:
            _python_dispatch._pop_mode()
        return on_top

    def step_in(self) -> None:
        _python_dispatch._push_mode(self)


@dataclass(frozen=True)
class Schema:
    name: str
    """Such as `aten.sqrt_`."""
    arguments: tuple[str, ...] = ()
    written: tuple[str, ...] = ()
    outs: tuple[str, ...] = ()
    view: bool = False
    pointwise: bool = False


def schema_of(operator: Any) -> Schema:
    if not isinstance(operator, torch._ops.OpOverload):
        return Schema(str(operator))
    arguments = operator._schema.arguments
    return Schema(
        operator._schema.name.replace("::", "."),
        tuple(argument.name for argument in arguments),
        tuple(argument.name for argument in arguments if argument.is_write),
        tuple(argument.name for argument in arguments if argument.is_out),
        operator.is_view or torch.Tag.inplace_view in operator.tags,
        torch.Tag.pointwise in operator.tags,
    )


next_node_number: Callable[[], int] = torch._C._autograd._get_sequence_nr
running_node: Callable[[], Any] = torch._C._current_autograd_node
running_pass: Callable[[], int] = torch._C._current_graph_task_id
"""Each backward pass has its own number, a nested one included. Outside them it is -1."""


def node_number(node: Any) -> int:
    return int(node._sequence_nr())


def is_view(tensor: torch.Tensor) -> bool:
    return tensor._is_view()


def has_plain_storage(tensor: torch.Tensor) -> bool:
    """False for the wrappers of `vmap`, DTensor and the like, whose values cannot simply be read."""
    return not (
        torch._C._dispatch_keys(tensor).has(torch._C.DispatchKey.Python)
        or torch._C._functorch.is_functorch_wrapped_tensor(tensor)
        or torch._C._functorch.is_legacy_batchedtensor(tensor)
        or tensor._is_zerotensor()
    )


@contextmanager
def around_backward(wrapper: Callable[[Sequence[Any], Callable[[], Any]], Any]) -> Iterator[None]:
    """Has `wrapper(roots, proceed)` stand in for each backward pass."""
    original = getattr(torch.autograd, ENGINE_ENTRY)

    def enter(roots: Sequence[Any], *args: Any, **kwargs: Any) -> Any:
        return wrapper(roots, lambda: original(roots, *args, **kwargs))

    setattr(torch.autograd, ENGINE_ENTRY, enter)
    try:
        yield
    finally:
        setattr(torch.autograd, ENGINE_ENTRY, original)


def trace(function: Callable[..., Any], inputs: Sequence[torch.Tensor]) -> torch.fx.GraphModule:
    """Runs `function` for real and records its ATen operations, those of a backward pass included."""
    from torch.fx.experimental.proxy_tensor import make_fx

    with torch.fx.traceback.preserve_node_meta():
        return make_fx(function, tracing_mode="real", _error_on_data_dependent_ops=False)(*inputs)


def labelled(label: int) -> AbstractContextManager[object]:
    """Labels the nodes that `trace` records meanwhile."""
    return torch.fx.traceback.annotate({"torchlint": label})


def label_of(node: torch.fx.Node) -> int | None:
    label: int | None = node.meta.get("custom", {}).get("torchlint")
    return label
