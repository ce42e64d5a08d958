import json
import math
import re
import runpy

import pytest
import torch

from torchlint.runtime.run.alarms import alarmed
from torchlint.runtime.run.gauges import Gauges
from torchlint.runtime.run.margins import Gauge
from torchlint.runtime.tracking.watcher import Watcher

PARTS = """\
import torch

def entropy(p):
    return -torch.log(p).sum()

def angle(cosine):
    return ("é", torch.acos(cosine))[1].sum()

def spread(x):
    return torch.sqrt(x).sum()

def unused(x):
    return torch.log(x)
"""
TRAIN = """\
import sys, torch, parts

w = torch.ones(2, requires_grad=True)
data = torch.nn.Parameter(w.detach(), len(sys.argv) > 1)
for step in range(30):
    frozen = parts.spread((data - data.mean()).square())
    (frozen + parts.entropy(w * 0.5**step) + parts.angle(w * 0.9999)).backward()
"""


def test_findings_are_listed_nearest_first(tree, monkeypatch):
    monkeypatch.delenv("VIRTUAL_ENV", raising=False)
    tree.write("parts.py", PARTS + "\n")
    tree.write("train.py", TRAIN + "for use in (parts.entropy, parts.angle, parts.spread):\n    print(use)\n")
    done = tree.spawn("run", "--margins", "--report", "report.json", "train.py")
    assert (done.returncode, json.loads(tree.read("report.json"))) == (0, [])
    found = re.findall(r"^parts.py:(\d+):.*\n  (.*)", done.stderr, re.MULTILINE)
    assert list(dict.fromkeys(found))[:2] == [
        ("7", "it came within 0.0001 of the edge of its domain in step 1; a gradient flowed"),
        ("4", "it came within 1.86e-09 of 0 in step 30; a gradient flowed"),
    ]
    assert ("10", "it reached 0 in step 1; no gradient flowed") in found
    assert found[-1] == ("13", "not reached")
    assert "▁  closing in" in done.stderr


def measured(tmp_path, expression):
    script = tmp_path / "measured.py"
    script.write_text(
        f"import torch\nfor n in (4, 2, 3):\n    x = torch.tensor([0.25, -0.5]) * n / 2\n    {expression}\n"
    )
    watcher = Watcher()
    watcher.observer = gauges = Gauges(watcher)
    with alarmed(pytest.fail, watcher):
        runpy.run_path(str(script))
    sites = sorted(
        (site for site in gauges.note()["sites"] if site["place"].row == 4),
        key=lambda s: s["place"].end_column,
    )
    return Gauge(**sites[-1]["gauges"][0])


@pytest.mark.parametrize(
    ("expression", "scale", "least"),
    [
        ("1 / x", "zero", 0.25),
        ("x.abs().sqrt_()", "zero", 0.25),
        ("x.abs() ** 0.3", "zero", 0.25),
        ("x.log()", "zero", -1),
        ("(x / 2).log1p()", "edge", 0.5),
        ("(x / 4).asin()", "edge", 0.75),
        ("(x * 20).half().exp()", "overflow", math.log(65504) - 10),
        ("x / torch.ones(n).sum()", "count", 2),
        ("torch.ones(5, n).std(1)", "count", 1),
        ("x.masked_fill(x < 0, -torch.inf).softmax(0)", "count", 1),
    ],
)
def test_each_kind_of_hazard_has_its_distance(tmp_path, expression, scale, least):
    gauge = measured(tmp_path, expression)
    assert (gauge.scale, gauge.least) == (scale, pytest.approx(least, abs=0.01))


def gauge_of(scale, minima):
    limits = torch.finfo(torch.float32)
    return Gauge(scale, (limits.tiny, limits.eps, limits.max), min(minima), 1, len(minima), minima)


def test_distances_of_different_kinds_are_comparable():
    nearest_first = [("zero", 0), ("overflow", 3), ("count", 1), ("edge", 1e-4), ("zero", 1e-4), ("zero", 7)]
    margins = [gauge_of(scale, [distance]).margin for scale, distance in nearest_first]
    assert margins == sorted(set(margins))


@pytest.mark.parametrize(
    ("scale", "minima", "words"),
    [
        ("overflow", [80 - step for step in range(30)], "closing in, and about 51 steps away at this rate"),
        ("zero", [1, 0.1, *[1e-3] * 4], "closing in"),
        ("zero", [0.5, 0.6] * 9, "steady"),
        ("edge", [1e-5 * 2**step for step in range(9)], "receding"),
    ],
)
def test_the_trend(scale, minima, words):
    assert gauge_of(scale, minima).trend().partition("  ")[2] == words
