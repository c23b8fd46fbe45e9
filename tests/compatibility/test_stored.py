"""What users stored in each format opens whole."""

import fcntl
import shutil
import tarfile
from pathlib import Path

import pytest
from stored import PLACE, archive_of
from terminal import record_of, sciborg


@pytest.fixture(params=[1, 2])
def stored(request, monkeypatch):
    with Path(f"{PLACE}.lock").open("w") as turn:
        fcntl.flock(turn, fcntl.LOCK_EX)
        shutil.rmtree(PLACE, ignore_errors=True)
        with tarfile.open(archive_of(request.param)) as packed:
            packed.extractall(PLACE, filter="data")
        monkeypatch.setenv("SCIBORG_HOME", str(PLACE / "home"))
        yield PLACE
        shutil.rmtree(PLACE)


def test_stored_runs_open_verify_and_resume(stored):
    code, done = record_of("show", "done")
    assert (code, done["steps"][-1]["result"]) == (0, {"vial": 3, "conversion": 82.32})
    assert sciborg("verify", "done").returncode == 0
    code, resumed = record_of("resume", "waiting", "--yes")
    assert (code, [step["outcome"] for step in resumed["steps"]]) == (0, ["done", "done"])
    assert resumed["steps"][-1]["result"]["conversion"] > 82.32


@pytest.mark.parametrize("stored", [2], indirect=True)
def test_a_stored_protocol_goes_on_in_mid_loop(stored):
    code, resumed = record_of("resume", "scan", "--yes")
    assert (code, [row["total"] for row in resumed["result"]["table"]]) == (0, [1, 3, 6, 10])
    assert [step["args"]["position"] for step in resumed["steps"]] == [1, 2, 3, 4]


def test_stored_campaigns_verify_audit_and_resume(stored, tmp_path):
    assert sciborg("verify", "finished").returncode == 0
    paper = stored / "finished" / "paper" / "paper.typ"
    code, audit = record_of("audit", paper, "--evidence", stored / "finished", cwd=tmp_path)
    assert (code, audit["result"]["checked"] > 10) == (0, True)
    code, resumed = record_of("resume", "paused", "--answer", "go on")
    assert (code, len(resumed["result"]["cycles"])) == (0, 3)
    assert (stored / "paused" / "paper" / "paper.pdf").exists()
