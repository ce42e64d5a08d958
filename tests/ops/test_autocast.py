"""The autocast lists against torch. Fake tensors go through CUDA's own rules, with no GPU."""

from contextlib import contextmanager, nullcontext

import pytest
import torch
from linting import IMPORTS, graph_of, lint
from spellings import TENSORS, Calls, all_spellings, places, run
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.nn.modules.module import register_module_forward_pre_hook

from torchlint.domains.dtypes import BY_NAME, FLOAT16
from torchlint.domains.facts import Facts, Kind, Source
from torchlint.domains.ranges import between
from torchlint.model.options import Options
from torchlint.ops import OPERATIONS, Role
from torchlint.ops.autocast import CPU, CUDA, Autocast
from torchlint.solve.facts.interpreter import Interpreter

DEVICES = ["cuda", "cpu"]
F = "torch.nn.functional"
NEED_A_GPU = ("Lazy", "GRUCell")
WRITTEN = [
    ("torch.einsum('ij,jk->ik', x, y)", (2, 2)),
    ("torch.addbmm(x.mean(0), y, z)", (2, 2, 2)),
    ("torch.addmv(x.mean(0), y, z.mean(0))", (2, 2)),
    ("torch.addr(x, y.mean(0), z.mean(0))", (2, 2)),
    ("torch.mv(x, y.mean(0))", (2, 2)),
    ("torch.linalg.multi_dot([x, y, z])", (2, 2)),
    ("torch.chain_matmul(x, y, z)", (2, 2)),
    ("torch.conv_tbc(x, y, z.mean((0, 1)))", (2, 2, 2)),
    (f"{F}.prelu(x, y.mean(0))", (2, 2)),
    (f"{F}.scaled_dot_product_attention(x, y, z)", (2, 2, 2)),
    (f"{F}.pad(x, (1,) * 6, 'constant')", (2,) * 5),
    ("torch.tensordot(x, y, 1)", (2, 2)),
    *[(f"nn.{layer}(2, 2)(x)", (2, 2)) for layer in ("Linear", "RNNCell", "GRUCell", "LSTMCell")],
    ("nn.LazyLinear(2)(x)", (2, 2)),
    ("nn.PReLU()(x)", (2, 2)),
    *[
        (code, (2,) * (rank + 2))
        for rank, mode in enumerate(["linear", "bilinear", "trilinear"], 1)
        for code in (
            f"{F}.conv_transpose{rank}d(x, y)",
            f"{F}.interpolate(x, 4, mode={mode!r})",
            *(f"nn.{kind}{rank}d(2, 2, 1)(x)" for kind in ("Conv", "ConvTranspose")),
            *(f"nn.Lazy{kind}{rank}d(2, 1)(x)" for kind in ("Conv", "ConvTranspose")),
        )
    ],
    *[
        (f"{F}.interpolate(x, 4, mode={m!r})", (2,) * 4)
        for m in ("nearest", "nearest-exact", "bicubic", "area")
    ],
    *[(f"{F}.pad(x, (1, 1), {mode!r})", (2, 2)) for mode in ("reflect", "replicate", "circular")],
]
"""Calls that the table of operations lacks, or whose shortest form is not the usual one."""
UNUSUAL = {"torch.einsum", "tensordot", "nn.ReflectionPad3d", "torch.svd_lowrank", "torch.pca_lowrank"}
"""The CPU spares a reflection in three dimensions alone, and the last two give results of mixed dtypes."""


@pytest.fixture(autouse=True)
def one_thread():
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)


def generated():
    for key, spec, spelling in all_spellings():
        if key not in UNUSUAL and spec.role is not Role.CREATES:
            for namespace, name in places(key, spelling)[:1]:
                if namespace.startswith("torch") and (
                    call := next(iter(Calls(spec, spelling, namespace, name)), None)
                ):
                    yield call[:2]


@contextmanager
def autocast(device):
    """`torch.autocast` turns itself off where there is no GPU."""
    usual = torch.get_autocast_dtype(device)
    torch.set_autocast_dtype(device, torch.float16)
    torch.set_autocast_enabled(device, True)
    try:
        yield
    finally:
        torch.set_autocast_enabled(device, False)
        torch.set_autocast_dtype(device, usual)
        torch.clear_autocast_cache()


def freeze(layer, _):
    """Without CUDA, a view of a trainable fake tensor aborts the process."""
    if not isinstance(layer, torch.nn.modules.lazy.LazyModuleMixin):
        layer.requires_grad_(False)


def observed(code, shape, device, dtype):
    with FakeTensorMode() if device == "cuda" else nullcontext(), torch.device(device), torch.no_grad():
        tensors = {name: torch.full(shape, 0.75, dtype=getattr(torch, dtype)) for name in TENSORS}
        with autocast(device), register_module_forward_pre_hook(freeze):
            result = run(code, **tensors)
    return getattr(result[0] if isinstance(result, tuple) else result, "dtype", None)


def is_taken_for_half(code, device, dtype):
    graph = graph_of(f"import torch\nfrom torch import nn\ndef f(x, y, z): return {code}\n")
    inference = Interpreter(Options())
    inference.autocast = Autocast(FLOAT16, device == "cpu")
    facts = Facts(Kind.TENSOR, between(0.5, 1), Source.DATA, BY_NAME[dtype])
    for name in TENSORS:
        inference.remember(graph.node(graph.body.bindings[name][0]), lambda: facts, facts)
    node = graph.node(graph.body.returns[0])
    node = node.operands[0] if node.op == "tuple" else node
    found = inference(node).dtype
    # What is outside the table has no dtype, unless autocast imposes one.
    return found is FLOAT16 if found or (dtype == "float32" and node.op not in OPERATIONS) else None


@pytest.mark.slow
def test_each_call_is_in_half_precision_exactly_where_torch_has_it_so(monkeypatch):
    for initialiser in ("uniform_", "kaiming_uniform_"):  # They need the device's generator.
        monkeypatch.setattr(torch.nn.init, initialiser, lambda *_, **__: None)
    wrong, compared = [], {device: [] for device in DEVICES}
    for code, shape in [*WRITTEN, *generated()]:
        for device in DEVICES:
            for dtype in ("float32", "float16"):
                try:
                    result = observed(code, shape, device, dtype)
                except (RuntimeError, TypeError, ValueError, AssertionError):
                    continue  # There is no kernel for the dtype, or a fake tensor has no values.
                taken = is_taken_for_half(code, device, dtype)
                if result in (torch.float16, torch.float32) and taken is not None:
                    compared[device].append(code)
                    if taken != (result is torch.float16):
                        wrong.append(f"{code} of {dtype} on {device} is {result}")
    assert not wrong, "\n".join(wrong)
    for device, lists in zip(DEVICES, (CUDA, CPU), strict=True):
        # Fake tensors cannot run a lazy layer, or the fused kernel that ATen/autocast_mode.h lists for a GRU.
        names = {n for n in lists.lowered | lists.widened if device == "cpu" or not n.startswith(NEED_A_GPU)}
        unproved = {
            key
            for key in names
            for name, _, mode in [key.partition(":")]
            if not any(f".{name}(" in code and mode in code for code in compared[device])
        }
        assert not unproved, f"{sorted(unproved)} on {device}"


@pytest.mark.parametrize("is_direct", [True, False])
@pytest.mark.parametrize(
    ("device", "value", "is_half"),
    [
        ("cuda", "F.relu(F.conv2d(x, y))", True),
        ("cuda", "F.interpolate(F.conv2d(x, y).sigmoid(), scale_factor=2, mode='bilinear')", False),
        ("cuda", "F.relu(F.conv_transpose2d(x, y))", True),
        ("cuda", "F.relu(F.conv_transpose2d(x.double(), y.double()))", False),
        ("cuda", "F.relu(F.scaled_dot_product_attention(x, x, y))", True),
        ("cuda", "F.softmax(F.linear(x, y.mean((0, 1))), -1)", False),
        ("cpu", "F.softmax(F.linear(x, y.mean((0, 1))), -1)", True),
    ],
)
def test_an_epsilon_is_lost_by_the_lists_of_the_device_that_the_code_names(device, value, is_half, is_direct):
    assert (observed(value.replace("F.", f"{F}."), (2,) * 4, device, "float32") is torch.float16) == is_half
    formula = f"torch.log({value} + 1e-8)"
    source = IMPORTS + ("" if is_direct else f"def inner(x, y):\n    return {formula}\n")
    source += f"def f(x, y):\n    with torch.autocast({device!r}, dtype=torch.float16):\n"
    source += f"        return {formula if is_direct else 'inner(x, y)'}\n"
    assert [one.name for one in lint(source, low=True)] == ["half-precision"] * is_half
