"""What an accelerator does differently under the watcher. The CPU imitates as much of it as it can."""

import linecache
import math
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext

import pytest
import torch
from torch import nn
from torch.utils import _python_dispatch
from torch.utils.checkpoint import checkpoint
from torch.utils.data import DataLoader
from watched import Length, incident_in, linear, no_static_check, table, train  # noqa: F401

import torchlint
from torchlint.runtime.tracking.watcher import Watcher

needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


def blamed_line(program, *arguments):
    with pytest.raises(torchlint.NonFiniteError) as raised, torchlint.watch():
        program(*arguments)
    place = raised.value.incident.place
    return linecache.getline(place.filename, place.row)


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=needs_cuda)])
def device(request, monkeypatch):
    """One whose backward passes run on a thread of their own, which inherits the dispatch modes."""
    engine = torch.autograd._engine_run_backward

    def work(modes, args, kwargs):
        for mode in modes:
            _python_dispatch._push_mode(mode)
        try:
            return engine(*args, **kwargs)
        finally:
            for _ in modes:
                _python_dispatch._pop_mode()

    def enter(*args, **kwargs):
        if torch._C._current_autograd_node() is not None:
            return engine(*args, **kwargs)
        return thread.submit(work, _python_dispatch._get_current_dispatch_mode_stack(), args, kwargs).result()

    with ThreadPoolExecutor(1) as thread:
        if request.param == "cpu":
            monkeypatch.setattr(torch.autograd, "_engine_run_backward", enter)
        yield request.param


def after_another_backward_pass(w):
    first = (w * 2).sum()
    distance = ((w - 1) ** 2).sum().sqrt()  # culprit
    first.backward()
    total = distance + 1
    total.backward()


def before_a_checkpoint(w, reentrant):
    def block(x):
        for _ in range(4):
            x = (x + 1).sqrt()
        return x

    root = (w - 1).sqrt()  # culprit
    checkpoint(block, root, use_reentrant=reentrant).sum().backward()


def inside_a_checkpoint(w, reentrant):
    def block(x):
        return (x * 0).sqrt()  # culprit

    sound = (w + 1).sqrt()
    checkpoint(block, sound, use_reentrant=reentrant).sum().backward()


def in_a_second_derivative(w):
    score = (w - 1).pow(1.5)  # culprit
    for _ in range(4):
        score = score.tanh()
    (slope,) = torch.autograd.grad(score.sum(), w, create_graph=True)
    slope.sum().backward()


def in_a_gradient_penalty(w):
    score = (w - 1).square().sum()
    (slope,) = torch.autograd.grad(score, w, create_graph=True)
    penalty = slope.square().sum().sqrt()  # culprit
    torch.autograd.grad(w.sin().cos().tanh().sigmoid().sum(), w, create_graph=True)
    penalty.backward()


@pytest.mark.parametrize(
    ("program", "arguments"),
    [
        (after_another_backward_pass, ()),
        *(
            (program, (way,))
            for program in (before_a_checkpoint, inside_a_checkpoint)
            for way in (True, False)
        ),
        (in_a_second_derivative, ()),
        (in_a_gradient_penalty, ()),
    ],
)
def test_the_backward_threads_own_numbers_do_not_move_the_blame(device, program, arguments):
    w = nn.Parameter(torch.ones(3, device=device))
    # In a new thread the numbers start at 0 too, so that they collide.
    with ThreadPoolExecutor(1) as fresh:
        assert fresh.submit(blamed_line, program, w, *arguments).result().endswith("# culprit\n")


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=needs_cuda)])
def test_storage_that_is_freed_before_its_batch_is_not_read(device):
    weight, overflowed = torch.ones(64, 64, device=device), torch.full((4, 64), math.inf, device=device)
    with Watcher(batch_on_cpu=True) as watcher:
        gradient, spare = overflowed @ weight, overflowed * 2
        weight.untyped_storage().resize_(0)
        spare.untyped_storage().resize_(0)
        assert [origin.kind for origin in watcher.origins(gradient)] == ["data"]


@needs_cuda
def test_a_result_on_a_side_stream_is_waited_for():
    def program():
        w, side = nn.Parameter(torch.zeros(3, device="cuda")), torch.cuda.Stream()
        for shift in (1, 0):  # The first round loads the kernels, which waits for the device.
            side.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(side):
                torch.cuda._sleep(500_000_000)
                late = (w + shift).log()  # culprit
            (w * 2).sum().backward()
            torch.cuda.current_stream().wait_stream(side)
            late.sum().backward()

    assert blamed_line(program).endswith("# culprit\n")


@needs_cuda
def test_a_training_step_can_be_captured_in_a_cuda_graph():
    def trained(way):
        torch.manual_seed(0)
        layer, batch = nn.Linear(4, 2, device="cuda"), torch.randn(3, 4, device="cuda")
        optimizer = torch.optim.Adam(layer.parameters(), capturable=True)
        graph, side = torch.cuda.CUDAGraph(), torch.cuda.Stream()
        side.wait_stream(torch.cuda.current_stream())
        with way():
            for stage in (torch.cuda.stream(side), torch.cuda.graph(graph, stream=side)):
                optimizer.zero_grad()
                with stage:
                    layer(batch).square().sum().backward()
                    optimizer.step()
            graph.replay()
        return layer.weight

    assert torch.equal(trained(torchlint.watch), trained(nullcontext))


@pytest.mark.parametrize("batched", [False, True])
@pytest.mark.parametrize(
    ("written", "kind", "operation"), [(1e30, "computed", "aten.mm"), (math.nan, "unseen", "aten.empty")]
)
def test_what_a_custom_kernel_wrote_is_not_taken_for_uninitialised_memory(batched, written, kind, operation):
    with Watcher(batch_on_cpu=batched) as watcher:
        out = torch.empty(4, 4)
        # NumPy bypasses the dispatcher as Triton does. The memory may hold these very values from before.
        out.numpy()[:] = written
        out.numpy().view("int32")[:] += int.from_bytes(os.urandom(2)) + 1
        origins = watcher.origins(out @ torch.full((4, 4), 1e30))
    assert [(origin.kind, origin.operation) for origin in origins] == [(kind, operation)]


@needs_cuda
def test_a_pinned_batch_and_a_replay_on_the_device(tmp_path):
    def program():
        rows = torch.ones(16, 3)
        rows[13] = 0
        model = nn.Sequential(nn.Linear(3, 3, bias=False), nn.BatchNorm1d(3).eval(), Length()).cuda()
        batches = DataLoader(rows, batch_size=4, num_workers=1, pin_memory=True)
        train(model, (batch.cuda(non_blocking=True) for batch in batches))

    entry = incident_in(program, save=tmp_path).entry()
    assert (entry["module"], entry["step"], entry["indices"]) == ("2", 4, [13])
    assert subprocess.run([sys.executable, tmp_path / "replay.py"]).returncode == 1


@needs_cuda
def test_cudnns_batch_norm_statistics_are_watched():
    batch = torch.ones(4, 3, 2, 2, device="cuda")
    batch[0] = 1e20
    model = nn.BatchNorm2d(3).cuda().train()
    assert incident_in(lambda: torch.no_grad()(model)(batch)).tensor == "running_var"


@needs_cuda
def test_nccls_buckets_carry_origins(tmp_path):
    torch.distributed.init_process_group("nccl", f"file://{tmp_path}/store", rank=0, world_size=1)
    try:
        model = nn.parallel.DistributedDataParallel(nn.Sequential(linear(), Length()).cuda())
        entry = incident_in(train, model, table().cuda().split(4)).entry()
    finally:
        torch.distributed.destroy_process_group()
    assert (entry["cause"], entry["module"], entry["step"], entry["rows"]) == ("operation", "1", 4, [1])
