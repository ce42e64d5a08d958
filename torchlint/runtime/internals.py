"""Every private or experimental API of torch that torchlint uses."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
import torch.fx
import torch.fx.traceback
from torch.utils import _python_dispatch
from torch.utils.data import _utils as loading
from torch.utils.data import dataloader

from torchlint.runtime.patches import replaced, wrapped

Operator = Callable[..., Any]
ENGINE_ENTRY = "_engine_run_backward"
"""The function through which `backward` and `grad` both enter the autograd engine."""
_AUTOCAST_DEVICES = ("cpu", "cuda", "mps", "xpu")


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


outside_transforms: Callable[[], Any] = torch._C._DisableFuncTorch
"""Inside `vmap` or `grad`, a result would be wrapped, and could not be read."""
innermost_mode: Callable[[], object] = _python_dispatch._get_current_dispatch_mode


@dataclass(frozen=True)
class Schema:
    name: str
    """Such as `aten.sqrt_`."""
    arguments: tuple[str, ...] = ()
    written: tuple[str, ...] = ()
    outs: tuple[str, ...] = ()
    view: bool = False
    pointwise: bool = False
    results: tuple[str, ...] = ()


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
        tuple(result.name for result in operator._schema.returns),
    )


def kernel_of(operator: Any) -> Any:
    if type(operator) is not torch._ops.OpOverload:
        return operator
    name = operator.name()  # type: ignore[no-untyped-call]
    composite = torch._C.DispatchKey.CompositeImplicitAutograd
    if torch._C._dispatch_has_kernel(name) and torch._C._dispatch_has_kernel_for_dispatch_key(
        name, composite
    ):
        return partial(_under_callers_autocast, operator._op)
    return operator._op


def _under_callers_autocast(kernel: Operator, /, *args: Any, **kwargs: Any) -> Any:
    """In `inference_mode` a mode is handed a composite whole, with autocast off for the parts of it."""
    with torch.overrides.enable_reentrant_dispatch():
        devices = [device for device in _AUTOCAST_DEVICES if torch.is_autocast_enabled(device)]
    devices = [device for device in devices if not torch.is_autocast_enabled(device)]
    for device in devices:
        torch.set_autocast_enabled(device, True)
    try:
        return kernel(*args, **kwargs)
    finally:
        for device in devices:
            torch.set_autocast_enabled(device, False)


is_tracing: Callable[[], object] = partial(torch._C._get_dispatch_mode, torch._C._TorchDispatchModeKey.PROXY)
"""Gives None unless `make_fx` is recording, which would record a mode's own operations too."""


next_node_number: Callable[[], int] = torch._C._autograd._get_sequence_nr
running_node: Callable[[], Any] = torch._C._current_autograd_node
running_pass: Callable[[], int] = torch._C._current_graph_task_id
"""Each backward pass has its own number, a nested one included. Outside them it is -1."""


def node_number(node: Any) -> int:
    return int(node._sequence_nr())


def is_view(tensor: torch.Tensor) -> bool:
    return tensor._is_view()


_PLAIN_TYPES = torch.Tensor, torch.nn.Parameter


def has_plain_storage(tensor: torch.Tensor) -> bool:
    """False for the wrappers of `vmap`, DTensor and the like, whose values cannot simply be read."""
    return not (
        (
            type(tensor) not in _PLAIN_TYPES
            and torch._C._dispatch_keys(tensor).has(torch._C.DispatchKey.Python)
        )
        or torch._C._functorch.is_functorch_wrapped_tensor(tensor)
        or torch._C._functorch.is_legacy_batchedtensor(tensor)
        or tensor._is_zerotensor()
    )


def is_sharded_type(kind: type) -> bool:
    return kind.__name__ == "DTensor"


def shard_of(tensor: Any) -> Any:
    """This rank's part of a DTensor. Anything else is returned as it is."""
    return tensor._local_tensor if is_sharded_type(type(tensor)) else tensor


def version_of(tensor: torch.Tensor) -> int:
    """It rises at each write."""
    return 0 if tensor.is_inference() else tensor._version


def norms(tensors: Sequence[torch.Tensor]) -> list[torch.Tensor]:
    return list(torch._foreach_norm(list(tensors))) if tensors else []


MODULE_TABLES = ("_parameters", "_buffers", "_modules")


def own_buffers(module: torch.nn.Module) -> dict[str, Any]:
    return getattr(module, "_buffers", {})


def is_wrapper(module: torch.nn.Module, child: str) -> bool:
    """Whether it only stands between its parent and that child, as DDP does."""
    parallel = isinstance(module, (torch.nn.parallel.DistributedDataParallel, torch.nn.DataParallel))
    wrappers = ("_orig_mod", "_fsdp_wrapped_module", "_checkpoint_wrapped_module", "_forward_module")
    return child in wrappers or (parallel and child == "module")


def around_backward(
    wrapper: Callable[[Sequence[Any], Callable[[], Any]], Any],
) -> AbstractContextManager[None]:
    """Has `wrapper(roots, proceed)` stand in for each backward pass."""

    def enter(original: Operator, roots: Sequence[Any], *args: Any, **kwargs: Any) -> Any:
        return wrapper(roots, lambda: original(roots, *args, **kwargs))

    return wrapped(torch.autograd, ENGINE_ENTRY, enter)


def around_module_calls(make: Callable[[Operator], Operator]) -> AbstractContextManager[None]:
    """`make(original)` gives what stands in. A global hook would put every module on its slow path."""
    return replaced(torch.nn.Module, "_call_impl", make(torch.nn.Module._call_impl))


@contextmanager
def around_fetches(wrapper: Operator) -> Iterator[None]:
    """`wrapper(original, fetcher, indices)` makes each batch of a `DataLoader`, in a worker or not."""
    with (
        wrapped(loading.fetch._MapDatasetFetcher, "fetch", wrapper),
        wrapped(loading.fetch._IterableDatasetFetcher, "fetch", wrapper),
    ):
        yield


def around_deliveries(wrapper: Operator) -> AbstractContextManager[None]:
    """`wrapper(original, iterator)` gives each batch of a `DataLoader` to the program."""
    return wrapped(dataloader._BaseDataLoaderIter, "__next__", wrapper)


def around_pinning(wrapper: Operator) -> AbstractContextManager[None]:
    """`wrapper(original, data, ...)` copies a batch, and then each part of it, to pinned memory."""
    return wrapped(loading.pin_memory, "pin_memory", wrapper)


worker_loop: Operator = loading.worker._worker_loop


def in_place_of_worker_loop(loop: Operator) -> AbstractContextManager[None]:
    return replaced(loading.worker, "_worker_loop", loop)


def higher_order_operators_allowed() -> AbstractContextManager[None]:
    """Older releases of torch refuse one under any mode that it has no rule for."""

    def dispatch(original: Operator, operator: Any, key: Any, /, *args: Any, **kwargs: Any) -> Any:
        if key != torch._C.DispatchKey.Python or not isinstance(innermost_mode(), DispatchMode):
            return original(operator, key, *args, **kwargs)
        with _python_dispatch._pop_mode_temporarily() as mode:
            return mode.__torch_dispatch__(operator, (), args, kwargs)

    if hasattr(_python_dispatch.TorchDispatchMode, "supports_higher_order_operators"):
        return nullcontext()
    return wrapped(torch._ops.HigherOrderOperator, "dispatch", dispatch)


COMPILER = "torch._dynamo"


@contextmanager
def compiler_held_eager() -> Iterator[None]:
    """A stance that the program sets meanwhile takes effect only afterwards."""
    from torch._dynamo import decorators, eval_frame

    set_stance = vars(decorators)["_set_stance"]
    wanted = set_stance(eval_frame.DynamoStance("force_eager"))

    def postpone(stance: Any) -> Any:
        nonlocal wanted
        prior, wanted = wanted, stance
        return prior

    try:
        with replaced(decorators, "_set_stance", postpone):
            yield
    finally:
        set_stance(wanted)


@contextmanager
def compiler_released() -> Iterator[None]:
    from torch._dynamo import eval_frame

    prior = eval_frame._set_stance(eval_frame.DynamoStance())
    try:
        yield
    finally:
        eval_frame._set_stance(prior)


def control_flow_in(filename: str, compiled: Sequence[Any]) -> str | None:
    """Names the operator, such as `torch.cond`, if it is torch's code for one that is compiling."""
    if not compiled or not ("/torch/_higher_order_ops/" in filename or "/torch/nn/attention/" in filename):
        return None
    return f"torch.{getattr(compiled[0], '__module__', 'cond').rpartition('.')[2]}"


def trace(function: Callable[..., Any], inputs: Sequence[torch.Tensor]) -> torch.fx.GraphModule:
    """Runs `function` for real and records its ATen operations, those of a backward pass included."""
    from torch.fx.experimental.proxy_tensor import disable_proxy_modes_tracing, make_fx

    class SeededAsConstant(DispatchMode):  # type: ignore[no-untyped-call]
        """Older releases of torch.fx cannot record a generator."""

        def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
            seeded = (kwargs or {}).get("generator") is not None
            with disable_proxy_modes_tracing() if seeded else nullcontext():
                return func(*args, **(kwargs or {}))

    def traced(*tensors: torch.Tensor) -> Any:
        with SeededAsConstant():  # type: ignore[no-untyped-call]
            return function(*tensors)

    with torch.fx.traceback.preserve_node_meta():
        return make_fx(traced, tracing_mode="real", _error_on_data_dependent_ops=False)(*inputs)


@contextmanager
def labelled(label: int) -> Iterator[None]:
    """Labels the nodes that `trace` records meanwhile. Older releases of torch have no `annotate`."""
    meta = torch.fx.traceback.get_current_meta()
    outer = meta.get("custom")
    meta["custom"] = {**(outer or {}), "torchlint": label}
    try:
        yield
    finally:
        meta.pop("custom", None)
        meta.update({"custom": outer} if outer else {})


def label_of(node: torch.fx.Node) -> int | None:
    label: int | None = node.meta.get("custom", {}).get("torchlint")
    return label
