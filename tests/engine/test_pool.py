import sys
from contextlib import closing

import pytest
from samples import HEAD, LOG, SAFE_HEAD, USES_HEAD

from torchlint.engine import pool, processes
from torchlint.engine.jobs import Job
from torchlint.model.options import Options
from torchlint.program.snapshots import Snapshot

FRAGILE_WORKER = """
import os, time
from torchlint.engine import text, worker

def analyse(source, *rest, analyse=text.analyse, **more):
    print("a stray line")
    if source == "crash":
        os._exit(139)
    if source == "hang":
        time.sleep(1000)
    return analyse(source, *rest, **more)

text.analyse = analyse
worker.serve()
"""


@pytest.fixture
def workers(monkeypatch):
    monkeypatch.setattr(processes, "_COMMAND", (sys.executable, "-c", FRAGILE_WORKER))
    with closing(pool.Pool(1)) as workers:
        yield workers


def outcomes(workers, folder, *sources, buffers=None):
    jobs = [Job(folder / f"m{number}.py", source, Options()) for number, source in enumerate(sources)]
    snapshot = Snapshot(folder, buffers or {})
    return [r.failure or [one.code for one in r.findings] for r in workers.run(jobs, snapshot)]


def test_a_death_costs_only_its_own_file(workers, tmp_path):
    died = "the analysis process died with status 139"
    assert outcomes(workers, tmp_path, LOG, "crash", LOG) == [["TL103"], died, ["TL103"]]


def test_a_hang_is_ended(monkeypatch, tmp_path):
    monkeypatch.setattr(processes, "_COMMAND", (sys.executable, "-c", FRAGILE_WORKER))
    with closing(pool.Pool(1, timeout=0.2)) as workers:
        assert outcomes(workers, tmp_path, "hang") == ["the analysis was stopped after 0.2 seconds"]


def test_a_worker_whose_memory_is_spent_is_replaced(monkeypatch, tmp_path):
    command = FRAGILE_WORKER.replace("worker.serve()", "worker._MOST_BLOCKS = 0; worker.serve()")
    monkeypatch.setattr(processes, "_COMMAND", (sys.executable, "-c", command))
    started = []
    monkeypatch.setattr(pool, "start", lambda: started.append(processes.start()) or started[-1])
    with closing(pool.Pool(1)) as workers:
        assert (
            outcomes(workers, tmp_path, USES_HEAD, USES_HEAD, buffers={tmp_path / "head.py": HEAD})
            == [["TL202"]] * 2
        )
    assert len(started) == 2


def test_a_worker_sees_the_buffers_of_each_run_even_after_a_death(workers, tmp_path):
    head = tmp_path / "head.py"
    assert outcomes(workers, tmp_path, USES_HEAD, buffers={head: SAFE_HEAD}) == [[]]
    assert (
        outcomes(workers, tmp_path, USES_HEAD, "crash", USES_HEAD, buffers={head: HEAD})[::2]
        == [["TL202"]] * 2
    )
    assert outcomes(workers, tmp_path, USES_HEAD, buffers={head: SAFE_HEAD}) == [[]]


def test_each_job_is_taken_once_and_a_worker_that_has_finished_takes_the_far_half_of_the_rest():
    shares = pool._Shares(10, 2)
    assert [shares.take(worker) for worker in (0, 1, 1, 1, 1, 1)] == [0, 5, 6, 7, 8, 9]
    assert [shares.take(worker) for worker in (1, 0, 1, 1, 0, 1)] == [3, 1, 4, 2, None, None]
