"""What is harmless, what is divergence, and going on after an alarm."""

import json
import math
import sys

import pytest
import torch
from torch import nn
from watched import Length, Unit, incident_in, line_of, linear, no_static_check, table, train  # noqa: F401

import torchlint
from torchlint.runtime.run.history import History


def skipping(batches, *, accumulate=1, repair=False):
    model = nn.Sequential(linear(), Length())
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    for number, batch in enumerate(batches, 1):
        model(batch).mean().backward()
        if number % accumulate:
            continue
        if repair:
            model[0].weight.grad.nan_to_num_(0, 0, 0)
        if nn.utils.clip_grad_norm_(model.parameters(), 1.0).isfinite():
            optimizer.step()
        optimizer.zero_grad()
    assert model[0].weight.isfinite().all()


@pytest.mark.parametrize("bad", [0, 9, 23])
@pytest.mark.parametrize("value", [0.0, math.nan])
@pytest.mark.parametrize("options", [{}, {"accumulate": 2}, {"repair": True}])
def test_a_loop_that_deals_with_a_bad_step_by_itself_gets_a_note(capsys, bad, value, options):
    with torchlint.watch():
        skipping([*table(bad, value).split(4)] * 2, **options)
    assert capsys.readouterr().err.count("dropped or repaired those gradients by itself") == 1


def test_a_loop_that_skips_every_step_is_stopped():
    assert line_of(incident_in(skipping, [torch.zeros(4, 3)] * 12)).endswith(".sqrt()")


def test_bad_gradients_that_nobody_looks_at_are_reported_at_the_end():
    def program():
        model = nn.Sequential(linear(), Length())
        train(model, [torch.ones(1, 3)])
        model.optimizer = torch.optim.SGD(model.parameters())
        model(torch.zeros(1, 3)).sum().backward()

    assert incident_in(program).step == 2


def test_a_bad_loss_with_sound_gradients_is_reported():
    incident = incident_in(train, linear(), table().split(4), lambda m, x: m(x).sum() + x.log().sum())
    assert (incident.reached, incident.step) == ("the loss", 4)


@pytest.mark.parametrize(
    "bad", [lambda loss: not math.isfinite(loss.item()), lambda loss: not loss.isfinite(), torch.isnan]
)
def test_a_loop_that_gives_up_on_its_own_loss_gets_the_report(bad):
    def loss(model, batch):
        return sys.exit(3) if bad(value := model(batch).sum()) else value

    incident = incident_in(train, nn.Sequential(linear(), Unit()), table().split(4), loss)
    assert (incident.reached, incident.module, incident.step) == ("code that raised SystemExit", "1", 4)


def test_an_exit_after_a_logged_nan_keeps_its_status():
    with pytest.raises(SystemExit, match="3"), torchlint.watch():
        torch.zeros(0).mean().item()
        sys.exit(3)


def test_a_fault_that_a_scaler_hid_is_dated_from_its_first_step():
    def program():
        model, scaler = nn.Sequential(linear(), Length()), torch.amp.GradScaler("cpu")
        optimizer = torch.optim.SGD(model.parameters())
        for value in [1, 0, 1, 1, *[0] * 30]:
            optimizer.zero_grad()
            scaler.scale(model(torch.full((2, 3), float(value))).sum()).backward()
            scaler.step(optimizer)
            scaler.update()

    incident = incident_in(program)
    assert (incident.entry()["step"], incident.step) == (5, 25)


def penalised(scaler, fault=False):
    critic = nn.Sequential(nn.Linear(3, 8), nn.SiLU(), nn.Linear(8, 1))
    optimizer = torch.optim.Adam(critic.parameters())
    for batch in table(value=1, count=48).split(4):
        batch = batch.clone().requires_grad_()
        with torch.autocast("cpu", torch.float16):
            score = critic(batch).float().sum()
        (slope,) = torch.autograd.grad(scaler.scale(score), batch, create_graph=True)
        loss = score + (slope / scaler.get_scale()).norm()
        optimizer.zero_grad()
        scaler.scale(loss + (score * 0).log() if fault and scaler.get_scale() < 2**14 else loss).backward()
        scaler.step(optimizer)
        scaler.update()


def test_a_scaled_gradient_penalty_may_overflow_and_the_loss_itself_may_not():
    scaler = torch.amp.GradScaler("cpu", init_scale=2.0**18)
    with torchlint.watch():
        penalised(scaler)
    assert scaler.get_scale() < 2**14
    incident = incident_in(penalised, torch.amp.GradScaler("cpu", init_scale=2.0**18), True)
    assert (incident.origins[0].operation, incident.step) == ("aten.log", 6)


def test_a_scaler_with_methods_of_its_own_is_known_even_if_defined_late():
    scale, update = torch.amp.GradScaler.scale, torch.amp.GradScaler.update
    with torchlint.watch():
        scaler = type("Own", (torch.amp.GradScaler,), {"scale": scale, "update": update})("cpu", 2.0**18)
        penalised(scaler)
    assert scaler.get_scale() < 2**18


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_torch_cond_gives_what_it_does_unwatched_and_is_blamed_as_one_operation():
    def gradient(value):
        x = torch.tensor([value], requires_grad=True)
        torch.cond(x.sum() > 5, lambda x: x * 2, lambda x: x.log(), (x,)).sum().backward()
        return x.grad.item()

    with torchlint.watch(), torchlint.watch():
        assert gradient(4.0) == 0.25
    incident = incident_in(gradient, -1.0)
    assert (incident.origins[0].operation, line_of(incident)[:11]) == ("torch.cond", "torch.cond(")


def test_a_watch_inside_another_answers_for_its_own_block():
    with torchlint.watch():
        assert incident_in(train, nn.Sequential(linear(), Unit()), table().split(4)).step == 4
        train(linear(), table().split(4))


def test_a_run_that_blows_up_is_called_divergence():
    batches = [torch.randn(8, 3, generator=torch.Generator().manual_seed(0))] * 200
    incident = incident_in(lambda: train(linear(), batches, lambda m, x: m(x).square().sum(), lr=0.4))
    report = incident.report(sys.executable)
    assert incident.cause == "divergence"
    assert f"in steps 1 to {incident.step - 1}." in report
    assert "learning rate 0.4\n" in report
    assert "▁" in report.partition("gradient norm")[2]


@pytest.mark.parametrize(
    ("losses", "diverged"),
    [
        ([1, 30, 1e4, 1e11, 1e30], True),
        ([2 ** (step / 20) for step in range(2000)], True),
        ([*[1, 0.5] * 100, 20, 10_000, 900, 1e7], True),
        ([*[1] * 50, 1e30], False),
        ([*[1] * 50, *[1e6] * 20], False),
        ([*[1] * 50, 30, 1e9, 1e4, 50, 1, 1], False),
        ([1e-7, *[0.5, 1e-3, 2] * 20], False),
        ([0] * 20 + [1, 2, 3], False),
        ([1 + step for step in range(100)], False),
    ],
)
def test_only_a_lasting_rise_is_divergence(losses, diverged):
    history = History()
    for step, loss in enumerate(losses, 1):
        history.note_loss(step, loss)
    assert bool(history.trend().rise) == diverged


def test_keep_going_reports_each_origin_once_and_the_earliest_first(tmp_path, capsys):
    report, w = tmp_path / "deep" / "report.json", nn.Parameter(torch.zeros(1))
    optimizer = torch.optim.SGD([w], lr=0)
    with torchlint.watch(report=report, keep_going=True):
        assert json.loads(report.read_text()) == []
        for function in (torch.sqrt, torch.log, torch.sqrt, torch.log):
            (w.sqrt() if function is torch.sqrt else w.log()).sum().backward()
            optimizer.zero_grad()
            optimizer.step()
    found = [
        (entry["operation"], entry["direction"], entry["step"]) for entry in json.loads(report.read_text())
    ]
    assert found == [("aten.div", "backward", 1), ("aten.log", "forward", 2)]
    assert capsys.readouterr().err.count("torchlint: ") == 2


def test_keep_going_does_not_report_what_follows_from_spoilt_weights(tmp_path):
    with torchlint.watch(report=tmp_path / "report.json", keep_going=True):
        model = nn.Sequential(linear(), nn.BatchNorm1d(3, affine=False).eval(), nn.ReLU(), linear(), Length())
        train(model, DATA.split(4))
    assert model[0].weight.isnan().any()
    assert [entry["module"] for entry in json.loads((tmp_path / "report.json").read_text())] == ["4"]


DATA = table(bad=1)


@pytest.mark.parametrize("text", ["print('my script')\n", '{"a": 1}', "[1]"])
def test_a_report_replaces_nothing_but_a_report(tmp_path, text):
    (tmp_path / "mine").write_text(text)
    with (
        pytest.raises(OSError, match="something other than a report"),
        torchlint.watch(report=tmp_path / "mine"),
    ):
        pass
    assert (tmp_path / "mine").read_text() == text
