import dataclasses
import re

import pytest
import torch

from torchlint.runtime.doctor.kernels import KERNELS, mismatches

FAULTY = """\
import torch, warnings
warnings.simplefilter("ignore")
library = torch.library.Library("aten", "IMPL")
library.impl("addmm", lambda bias, left, right, **_: torch.mm(left, right) * float("nan"), "CPU")
"""


@pytest.fixture(autouse=True)
def own_python(monkeypatch):
    monkeypatch.delenv("VIRTUAL_ENV", raising=False)


def test_a_sound_installation_passes(tree):
    done = tree.run("doctor")
    assert done.exit_code == 0
    for fact in ("Python", "torch", "NumPy", "BLAS of torch", "CUDA", "devices", "TF32", "denormals"):
        assert re.search(rf"^{fact}  +\S", done.stdout, re.M)
    assert re.search(r"^cpu float32( +ok){5}$", done.stdout, re.M)


@pytest.mark.slow
def test_an_injected_faulty_kernel_is_named(tree, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(tree.write("site/sitecustomize.py", FAULTY).parent))
    done = tree.run("doctor")
    assert done.exit_code == 1
    assert "linear in float32 on cpu: the forward pass gives NaN or Inf" in done.stdout
    assert "softmax in" not in done.stdout
    assert "new environment" in done.stdout


@pytest.mark.parametrize("kernel", KERNELS, ids=lambda kernel: kernel.name)
def test_a_small_error_is_caught_in_either_direction(kernel):
    def directions(spoil):
        faulty = dataclasses.replace(kernel, function=lambda *tensors: spoil(kernel.function(*tensors)))
        return {one.direction for one in mismatches(faulty, torch.device("cpu"), torch.float32)}

    assert directions(lambda result: result * 1.001) == {"forward"}
    assert directions(lambda result: result + (result - result.detach()) * 0.001) == {"backward"}


@pytest.mark.parametrize("kernel", KERNELS, ids=lambda kernel: kernel.name)
def test_the_references_use_none_of_the_kernels(kernel):
    inputs = [torch.randn(shape, requires_grad=True) for shape in kernel.sizes[0]]
    with torch.profiler.profile() as profile:
        kernel.reference(*inputs).sum().backward()
    names = {event.name for event in profile.events()}
    assert "aten::sum" in names
    assert not [name for name in names if re.search(r"mm|mv|dot|conv|softmax|fft", name)]


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize("kernel", KERNELS, ids=lambda kernel: kernel.name)
def test_cuda_kernels_agree(kernel):
    assert not list(mismatches(kernel, torch.device("cuda"), torch.float32))
