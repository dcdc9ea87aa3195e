"""Runs in several processes and on a real local Dask cluster, against the simulated agent."""

import os
import signal
import threading
from pathlib import Path

import psutil
import pytest
from distributed import LocalCluster

import audit
from audit.studies.binding.simulated import BEHAVIOUR, SimulatedAgent
from tests.chat import serve

CONFIG = {"model": "simulated-agent", "limit": 4, "sampling": {"seed": 0}, "concurrency": 4}
AGENT = SimulatedAgent(BEHAVIOUR)


def figures(run):
    """Without the totals, which count each invocation's checks and dropped requests."""
    spent = ("traffic", "usage", "usage_by_role", "cost")
    return {key: value for key, value in run.summary.items() if key not in spent}


def lines(run):
    return len((run.path / "rollouts.jsonl").read_bytes().splitlines())


@pytest.fixture(scope="module")
def single(tmp_path_factory):
    with serve(AGENT) as url:
        return figures(
            audit.run(CONFIG, base_url=url, out=tmp_path_factory.mktemp("single"), progress=False)
        )


def striking(at, strike):
    """The agent, which calls `strike` once when it has had this many requests."""
    count, lock = iter(range(1, 10**6)), threading.Lock()

    def respond(request):
        with lock:
            if next(count) == at:
                strike()
        return AGENT(request)

    return respond


def pool_workers(parent):
    return [child for child in parent.children() if "popen_loky" in " ".join(child.cmdline())]


def test_workers_give_the_single_process_summary_even_if_one_is_killed(server, single):
    url = server(striking(100, lambda: pool_workers(psutil.Process())[0].kill()))
    run = audit.run(CONFIG, base_url=url, workers=2)
    assert (figures(run), lines(run)) == (single, 48)


def test_a_cap_holds_across_workers(server):
    with pytest.raises(audit.IncompleteRunError, match="after 3 whole tasks") as stopped:
        audit.run(CONFIG, base_url=server(AGENT), workers=2, budget={"max_total_tokens": 1_200_000})
    run = audit.open_run(stopped.value.folder)
    assert (lines(run), run.summary["usage"]["prompt_tokens"] < 1_200_000) == (36, True)


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGINT])
def test_workers_end_with_the_run_and_it_resumes(server, spawn, single, how):
    reached = threading.Event()
    url = server(striking(75, reached.set))
    Path("c.yaml").write_text(str(CONFIG))
    process = spawn("run", "c.yaml", "--base-url", url, "--workers", 2, "--out", "out")
    assert reached.wait(120)
    workers = pool_workers(psutil.Process(process.pid))
    process.send_signal(how)
    errors = process.communicate(timeout=120)[1]  # ends only when the workers have closed stderr
    assert (len(workers), "Traceback" in errors) == (2, False)
    run = audit.run(CONFIG, base_url=url, out="out")
    assert (figures(run), lines(run)) == (single, 48)


def test_a_dask_cluster_with_a_worker_killed_gives_the_single_process_summary(
    server, single, tmp_path, monkeypatch
):
    (elsewhere := tmp_path / "workers").mkdir()
    monkeypatch.chdir(elsewhere)  # the workers' own disk, on which the run folder's path is nothing
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": 50}
    with LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster:
        monkeypatch.chdir(tmp_path)
        victim = next(iter(cluster.workers.values())).pid
        url = server(striking(100, lambda: os.kill(victim, signal.SIGKILL)))
        run = audit.run(CONFIG, base_url=url, scheduler=cluster.scheduler_address, out="out")
    assert (figures(run), lines(run)) == (single, 48)
    assert not psutil.pid_exists(victim)
    assert not list(elsewhere.iterdir())
