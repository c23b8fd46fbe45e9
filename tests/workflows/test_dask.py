"""On a real cluster on loopback, one of whose workers is killed half-way."""

import os
import signal
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import distributed
import numpy as np
import pytest
from bench import READY, sent
from campaign_tasks import PROGRAM, peak_task, survivors
from loopback import serving
from terminal import wait_until

from sciborg_graph import DeclarationError, InputError, Lab, command
from sciborg_graph._gate import dask_executor
from sciborg_instruments.detector import Scene
from sciborg_instruments.microwave import Microwave
from sciborg_instruments.xrd import Reduction
from sciborg_workflows.beamline import reduce_sweep
from sciborg_workflows.campaign import run_campaign


@pytest.fixture(scope="module")
def cluster():
    quiet = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": 50}
    quiet["scheduler_kwargs"] = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with (
        distributed.LocalCluster(n_workers=2, threads_per_worker=1, **quiet) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        yield client


def kill_a_busy_worker(client):
    pids = client.run(os.getpid)
    busy = []
    wait_until(lambda: busy.extend(w for w, tasks in client.processing().items() if tasks) or busy)
    os.kill(pids[busy[0]], signal.SIGKILL)
    return pids[busy[0]]


def after(client, command_name, count):
    """A listener, and the list that the killed worker's id is put in."""
    seen, killed = Counter(), []

    def listen(event):
        seen[event.get("command")] += event["event"] == "step"
        if seen[command_name] == count and not killed:
            killed.append(pool.submit(kill_a_busy_worker, client))

    pool = ThreadPoolExecutor(1)
    return listen, killed


@pytest.fixture
def sweep(tmp_path):
    scene = Scene("CeO2", 0.3, (400, 440), 200, 150, (231.3, 170.6))
    scene.geometry().save(str(tmp_path / "a.poni"))
    (tmp_path / "frames").mkdir()
    for number in range(24):
        np.save(tmp_path / "frames" / f"f{number}.npy", scene.expose(scene.rate(), 500, number))

    def inputs(out):
        frames = {"frames": [str(tmp_path / "frames")], "out": str(tmp_path / out), "plots": False}
        return {"load_poni": {"poni": str(tmp_path / "a.poni")}, "integrate": frames}

    return inputs


def test_a_sweeps_files_match_the_local_runs(cluster, sweep, make_agent, tmp_path):
    listen, killed = after(cluster, "bin_one", 10)
    lab, address = Lab({"xrd": Reduction()}), cluster.scheduler.address
    far = make_agent(lab, workflow=reduce_sweep, scheduler=address, on_event=listen)
    record = far.run(inputs=sweep("far"))
    assert (record.status, killed[0].result() > 0) == ("done", True), record.answer
    assert Counter(step.command for step in record.steps)["bin_one"] == 24
    make_agent(lab, workflow=reduce_sweep).run(inputs=sweep("near"))
    far, near = (
        {p.name: p.read_bytes() for p in (tmp_path / d).glob("*.xye")} for d in ("far", "near")
    )
    assert (len(far), far == near) == (24, True)


def test_a_campaign_counts_each_cycle_once_and_leaves_no_process(cluster, tmp_path):
    slow = PROGRAM.replace("return X", "__import__('time').sleep(0.3)\n    return X")
    listen, killed = after(cluster, "evaluate", 7)
    options = {"cycles": 4, "attempts": 1, "paper": False, "on_event": listen}
    task, out = peak_task(tmp_path, {"program.py": slow}), tmp_path / "out"
    record = run_campaign(task, out, scheduler=cluster.scheduler.address, **options)
    assert (record.status, killed[0].result() > 0) == ("done", True), record.answer
    assert [(c["cycle"], c["correct"]) for c in record.result["cycles"]] == [
        (n, True) for n in (1, 2, 3, 4)
    ]
    assert not survivors(out)


def test_a_scheduler_that_is_down_leaves_a_run_that_resumes(sweep, make_agent, home, monkeypatch):
    monkeypatch.setattr(dask_executor, "_CONNECT_SECONDS", 0.3)
    with serving(lambda *_: None) as url:
        gone = url.replace("http", "tcp")
    lab = Lab({"xrd": Reduction(), "microwave": Microwave()})
    assert make_agent(lab, scheduler=gone).run(plan=READY).status == "done"
    assert len(sent(home)) == len(READY)
    record = make_agent(lab, workflow=reduce_sweep, scheduler=gone).run(
        inputs=sweep("o"), run_id="r"
    )
    assert ("does not answer" in record.answer, record.resumable) == (True, True)
    assert make_agent(lab, workflow=reduce_sweep).resume("r").status == "done"


def test_a_physical_command_cannot_be_portable_nor_an_address_anything(make_agent):
    with pytest.raises(DeclarationError, match="only a compute command is portable"):

        class Travelling(Microwave):
            @command("reversible", portable=True)
            def open_lid(self) -> None:
                """Open it."""

    with pytest.raises(InputError, match="tcp://"):
        make_agent(scheduler="the big cluster")
