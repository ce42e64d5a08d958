"""Which module, which tensor, which rows and which samples."""

import math
import runpy
import sys
from collections import OrderedDict

import numpy as np
import pytest
import torch
from torch import nn
from torch.utils.checkpoint import checkpoint
from torch.utils.data import DataLoader, Dataset, IterableDataset, Subset, TensorDataset
from watched import Length, Unit, incident_in, line_of, linear, no_static_check, table, train  # noqa: F401

import torchlint
from torchlint.runtime import internals
from torchlint.runtime.run.alarms import alarmed
from torchlint.runtime.tracking.watcher import Watcher


def facts(incident, *names):
    return tuple(incident.entry()[name] for name in names)


class Branches(nn.Module):
    def __init__(self, kind, run=lambda branch, x: branch(x)):
        super().__init__()
        blocks = (nn.Sequential(OrderedDict(mix=linear(), end=kind())) for _ in range(3))
        self.blocks, self.run = nn.ModuleList(blocks), run

    def forward(self, x):
        return sum(self.run(block, x + abs(number - 1)) for number, block in enumerate(self.blocks))


@pytest.mark.parametrize(("kind", "direction"), [(Unit, "forward"), (Length, "backward")])
@pytest.mark.parametrize(
    "build",
    [
        Branches,
        lambda kind: nn.DataParallel(Branches(kind)),
        lambda kind: torch.compile(Branches(kind)),
        lambda kind: Branches(kind, lambda block, x: checkpoint(block, x, use_reentrant=False)),
        lambda kind: Branches(
            kind, lambda block, x: checkpoint(block, x.requires_grad_(), use_reentrant=True)
        ),
    ],
    ids=["plain", "parallel", "compiled", "checkpoint", "reentrant"],
)
def test_it_names_which_of_several_blocks_and_which_row(build, kind, direction):
    incident = incident_in(lambda: train(build(kind), table().split(4)))
    assert facts(incident, "module", "direction", "step", "rows") == ("blocks.1.end", direction, 4, [1])


def test_an_accelerators_late_reading_gives_the_same_facts():
    found = []
    with alarmed(found.append, Watcher(batch_on_cpu=True)):
        batches = DataLoader(Subset(table(), range(8, 16)), batch_size=4)
        train(Branches(Length), batches)
    assert facts(found[0], "module", "step", "rows", "indices") == ("blocks.1.end", 2, [1], [13])


def test_a_part_that_is_called_by_itself_has_its_full_name():
    model = nn.ModuleDict({"encoder": nn.Sequential(linear(), Length())})
    incident = incident_in(train, model, table().split(4), lambda model, x: model["encoder"](x).sum())
    assert facts(incident, "module", "tensor") == ("encoder.1", "encoder.0.weight")
    assert "the gradient of the parameter `encoder.0.weight`" in incident.report(sys.executable)


def test_a_layer_that_is_made_on_the_spot_counts_as_its_caller():
    class Head(nn.Module):
        def forward(self, x):
            self.kept = [Unit()]
            return self.kept[0](x)

    assert incident_in(train, nn.Sequential(linear(), Head()), table().split(4)).module == "1"


@pytest.mark.parametrize("batch_first", [True, False])
def test_rows_are_found_where_a_layer_folds_the_sequence_into_the_batch(batch_first):
    class Folding(nn.Module):
        def __init__(self):
            super().__init__()
            self.layer = nn.Linear(3, 3)
            nn.init.ones_(self.layer.weight)

        def forward(self, x):
            return self.layer(x if batch_first else x.transpose(0, 1).contiguous())

    tokens = torch.ones(4, 5, 3)
    tokens[2, 3] = 3e38
    assert facts(incident_in(train, Folding(), [tokens]), "operation", "rows") == ("aten.addmm", [2])


def test_a_weight_with_as_many_rows_as_the_batch_names_no_rows():
    class Normalised(nn.Linear):
        def forward(self, x):
            return x @ (self.weight / self.weight.norm(dim=1, keepdim=True)).T

    model = Normalised(3, 4)
    model.weight.data[2] = 0
    assert facts(incident_in(train, model, [torch.ones(4, 3)]), "cause", "rows") == ("operation", None)


class Records(Dataset):
    def __init__(self, value):
        self.rows = table(value=value).numpy()

    def __len__(self):
        return len(self.rows)

    def __getitem__(self, index):
        row = torch.from_numpy(self.rows[index])
        return {"id": index, "features": row / row.max()}  # scaled


def by_features(model, batch):
    return model(batch["features"]).mean()


@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize(("value", "cause"), [(math.nan, "data"), (0, "operation")])
def test_a_bad_record_is_named_by_its_index_and_key(workers, value, cause):
    order = list(range(23, -1, -1))
    batches = DataLoader(Subset(Records(value), order), batch_size=4, num_workers=workers)
    incident = incident_in(train, linear(), batches, by_features)
    assert facts(incident, "cause", "step", "rows", "indices", "key") == (cause, 3, [2], [13], "['features']")
    assert cause == "data" or line_of(incident).endswith("# scaled")
    assert ("worker 0 of a DataLoader" in incident.report(sys.executable)) == (workers > 0 and value == 0)


def test_a_loader_that_runs_ahead_does_not_shift_the_index():
    def program():
        fetched = [(x * 2).double().float() for (x,) in DataLoader(TensorDataset(table()), batch_size=4)]
        train(nn.Sequential(linear(), Unit()), fetched)

    assert facts(incident_in(program), "step", "rows", "indices") == (4, [1], [13])


@pytest.mark.parametrize(("rearranged", "rows"), [(lambda x: x.flip(0), [2]), (lambda x: x[1:], [0])])
def test_no_index_is_given_once_the_rows_have_moved(rearranged, rows):
    batches = DataLoader(table(), batch_size=4)
    model = nn.Sequential(linear(), Unit())
    incident = incident_in(train, model, batches, lambda model, x: model(rearranged(x)).sum())
    assert facts(incident, "rows", "indices") == (rows, None)


@pytest.mark.parametrize("made", [lambda: table(value=math.nan), lambda: torch.from_numpy(np.array(TABLE))])
def test_bad_data_that_was_loaded_at_the_start_is_placed_in_the_step_that_uses_it(made):
    incident = incident_in(lambda: train(linear(), made().split(4)))
    assert facts(incident, "cause", "step", "rows") == ("data", 4, [1])


TABLE = table(value=math.nan).numpy()


@pytest.mark.parametrize(
    "loss", [lambda m, x: m(x).softmax(1).sum(), lambda m, x: (m.weight[0] - x).abs().sum()]
)
def test_a_minus_inf_in_the_data_is_not_taken_for_a_mask(loss):
    rows = table(value=-math.inf).numpy()
    incident = incident_in(lambda: train(linear(), DataLoader(torch.from_numpy(rows), batch_size=4), loss))
    assert facts(incident, "cause", "step", "indices") == ("data", 4, [13])


def test_rows_are_found_in_a_layer_that_has_the_sequence_first():
    class Turned(nn.Sequential):
        def forward(self, x):
            return super().forward(x.transpose(0, 1))

    class Last(nn.Module):
        def forward(self, x):
            return x[..., -1].sqrt()

    tokens = torch.ones(4, 5, 3)
    tokens[2, 3] = 0
    assert facts(incident_in(train, Turned(nn.PReLU(), Last()), [tokens]), "rows") == ([2],)


def test_a_stream_has_rows_and_no_indices():
    class Stream(IterableDataset):
        def __iter__(self):
            return (x for batch in DataLoader(table(), batch_size=6) for x in batch)

    batches = DataLoader(Stream(), batch_size=4, num_workers=1)
    incident = incident_in(train, nn.Sequential(linear(), Unit()), batches)
    assert facts(incident, "step", "rows", "indices") == (4, [1], None)


def test_workers_that_outlive_the_watch_give_plain_batches():
    batches = DataLoader(Records(1), batch_size=12, num_workers=1, persistent_workers=True)
    with torchlint.watch():
        watched = list(batches)
    torch.testing.assert_close(list(batches), watched)
    assert type(watched[0]) is dict


def test_a_batch_keeps_its_indices_when_it_is_pinned(monkeypatch):
    monkeypatch.setattr(torch.Tensor, "pin_memory", lambda tensor, *_: tensor.clone())

    def program():
        batches = iter(DataLoader(Records(math.nan), batch_size=4))
        batches._pin_memory = True
        train(linear(), batches, by_features)

    assert facts(incident_in(program), "indices") == ([13],)


def test_batch_norm_statistics_that_overflow_are_reported_although_the_loss_is_finite():
    model = nn.Sequential(nn.BatchNorm1d(3), linear())
    incident = incident_in(train, model, table(value=1e20).split(4))
    assert facts(incident, "tensor", "module", "step") == ("0.running_var", "0", 4)


def test_statistics_are_reported_when_the_loop_skips_the_batch_that_spoilt_them():
    def program():
        model = nn.Sequential(nn.BatchNorm1d(3), linear())
        for batch in DataLoader(TABLE, batch_size=4):
            if (loss := model(batch).sum()).isfinite():
                loss.backward()

    assert facts(incident_in(program), "tensor", "cause", "indices") == ("0.running_mean", "data", [13])


class Keeps(nn.Linear):
    def __init__(self):
        super().__init__(3, 3)
        self.register_buffer("causal", torch.ones(3, 3).tril().log())
        self.register_buffer("best", torch.tensor(math.inf))
        self.register_buffer("unset", torch.full((), math.nan))
        self.register_buffer("level", torch.ones(()))

    def forward(self, x):
        self.causal = self.causal.clone()
        self.level = 0.9 * self.level + 0.1 / x.min()
        return super().forward(x) @ self.causal.softmax(1)


def test_a_buffer_may_start_non_finite_and_may_not_become_so():
    with torchlint.watch():
        train(Keeps(), table(value=1).split(4))
    incident = incident_in(lambda: train(Keeps(), table().split(4)))
    assert facts(incident, "tensor", "step") == ("level", 4)


def test_the_librarys_stack_is_shown_under_the_users_one_line(tmp_path):
    library = tmp_path / "site-packages" / "fitting.py"
    library.parent.mkdir()
    library.write_text("def loss(w):\n    return w.log().sum()\ndef fit(w):\n    loss(w).backward()\n")
    fit = runpy.run_path(str(library))["fit"]
    incident = incident_in(lambda: fit(torch.zeros(1, requires_grad=True)))
    assert "lambda: fit(" in line_of(incident)
    assert [frame["location"] for frame in incident.entry()["stack"][:2]] == [
        {"row": 2, "column": 12},
        {"row": 4, "column": 5},
    ]
    assert f"inside {library}:2\n   |     return w.log().sum()" in incident.report(sys.executable)


def test_optimizers_that_share_a_backward_pass_share_a_step():
    def program():
        model = nn.Sequential(linear(), Unit(), linear())
        optimizers = [torch.optim.SGD(model[index].parameters(), lr=0.01) for index in (0, 2)]
        for batch in table().split(4):
            model(batch).sum().backward()
            for optimizer in optimizers:
                optimizer.step()

    assert incident_in(program).step == 4


def test_a_loop_with_no_optimizer_counts_its_backward_passes():
    def program():
        w = torch.ones(3, requires_grad=True)
        for batch in table().split(1):
            (batch @ w).sum().backward()
            w.data -= w.grad / w.grad.norm()
            w.grad = None

    assert facts(incident_in(program), "operation", "step") == ("aten.div", 14)


def test_a_step_with_a_closure_is_stopped_before_it_spoils_the_weights():
    model = nn.Sequential(linear(), Length())
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)

    def program():
        for batch in table().split(4):
            optimizer.step(closure=lambda batch=batch: model(batch).sum().backward())

    assert incident_in(program).step == 4
    assert model[0].weight.isfinite().all()


def test_an_operation_that_refuses_a_nan_without_saying_so_is_traced():
    def program():
        nn.functional.binary_cross_entropy(Unit()(torch.zeros(1, 2)), torch.ones(1, 2))

    assert facts(incident_in(program), "operation", "reached") == (
        "aten.div",
        "code that raised RuntimeError",
    )


def test_a_watch_leaves_torch_as_it_found_it():
    def seams():
        scaler, loading = torch.amp.GradScaler, internals.loading
        return (
            nn.Module._call_impl,
            scaler.scale,
            torch.compile,
            loading.worker._worker_loop,
            list(sys.meta_path),
        )

    before = seams()
    incident_in(train, nn.Sequential(linear(), Unit()), table().split(4))
    assert seams() == before
