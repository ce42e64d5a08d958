"""If a release of torch changes a private API, these say which."""

import re
from pathlib import Path

import torch

from torchlint.runtime import internals


class Recorder(internals.DispatchMode):
    def __init__(self):
        super().__init__()
        self.seen = []

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        node = internals.running_node()
        self.seen.append((internals.schema_of(func).name, node and internals.node_number(node)))
        with internals.labelled(len(self.seen)):
            return func(*args, **(kwargs or {}))


def test_a_backward_operation_knows_the_number_of_its_node():
    x = torch.ones((), requires_grad=True)
    number = internals.next_node_number()
    with Recorder() as recorder:
        x.log().backward()
    assert {("aten.log", None), ("aten.div", number)} <= set(recorder.seen)


def test_a_mode_can_step_aside():
    with Recorder() as recorder:
        assert recorder.step_aside()
        assert not recorder.is_active()
        torch.ones(1)
        recorder.step_in()
        torch.zeros(1)
    assert recorder.seen == [("aten.zeros", None)]


def test_schemas():
    aten = torch.ops.aten
    assert internals.schema_of(aten.log_.default).written == ("self",)
    assert internals.schema_of(aten.log.out).outs == ("out",)
    assert internals.schema_of(aten.log.default).pointwise
    assert internals.schema_of(aten.t.default).view


def test_both_ways_into_the_engine_are_wrapped():
    x, entered = torch.ones((), requires_grad=True), []
    with internals.around_backward(lambda call: entered.append(call.roots[0].item()) or call.proceed()):
        (x * 2).backward()
        torch.autograd.grad(x * 3, x)
    assert entered == [2, 3]


def test_a_trace_holds_the_backward_pass_with_labels():
    recorder = Recorder()

    def gradient(x):
        with recorder:
            return torch.autograd.grad(x.log() if x > 0 else x, x)

    graph = internals.trace(gradient, [torch.ones((), requires_grad=True)]).graph
    (division,) = graph.find_nodes(op="call_function", target=torch.ops.aten.div.Tensor)
    assert recorder.seen[internals.label_of(division) - 1][0] == "aten.div"


def test_no_other_module_uses_a_private_api_of_torch():
    own = Path(internals.__file__)
    private = re.compile(r"\btorch[\w.]*\._[a-zA-Z]|from torch\S* import _|fx\.experimental|fx\.traceback")
    assert [path.name for path in own.parents[1].rglob("*.py") if private.search(path.read_text())] == [
        own.name
    ]


def test_the_exceptions_to_bit_identity_are_torchs_choice_of_kernel():
    """Under any mode it computes as if a gradient were wanted."""
    matrix = torch.rand(9, 9, generator=torch.Generator().manual_seed(0))
    indices = torch.arange(9).reshape(1, 9)
    for function in (
        torch.linalg.svdvals,
        torch.linalg.eigvalsh,
        torch.linalg.cond,
        lambda values: torch.linalg.matrix_norm(values, "nuc"),
        lambda values: torch.nn.functional.embedding_bag(indices, values),
    ):
        with Recorder():
            watched = function(matrix)
        assert torch.equal(watched, function(matrix.clone().requires_grad_()))
        torch.testing.assert_close(watched, function(matrix), rtol=1e-3, atol=1e-5)
