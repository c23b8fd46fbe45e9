import json
import os
import shutil

import numpy as np
import pytest
from terminal import record_of, start, wait_until

from sciborg_graph._cli.main import run_command


@pytest.fixture
def xrd(capsys, tmp_path, monkeypatch):
    """The command line, in this process."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        code = run_command(["xrd", *map(str, arguments), "--json"])
        return code, json.loads(capsys.readouterr().out)

    return run


@pytest.fixture
def frames(xrd, tmp_path):
    assert xrd("simulate", "--size", 480)[0] == 0
    return tmp_path / "frames"


def test_a_new_user_simulates_a_sweep_and_reduces_it(xrd, frames, tmp_path):
    code, record = xrd(
        *("reduce", "frames/CeO2_att[125]*", "--calibrant", "ceo2", "--wavelength", "0.1968 A"),
        *("--sweep", "frames/LaB6*", "--dark", next(frames.glob("dark*")), "--out", "out"),
        *("--dark-scaling", "exposure"),
    )
    assert code == 0
    assert list(record["result"]) == ["inspect", "calibrate", "integrate"]
    calibration = record["result"]["calibrate"]
    assert (calibration["accepted"], calibration["rejected"]) == (2, 1)
    assert calibration["distance"] == pytest.approx(900, abs=0.2)
    assert len(list(tmp_path.glob("out/*.xye"))) == 7
    assert (tmp_path / "out" / "report.html").read_text().count("<figure>") >= 9
    assert run_command(["verify", record["run_id"]]) == 0


def test_a_rejection_ends_the_workflow_with_status_1(xrd, frames, tmp_path):
    code, record = xrd(
        "reduce", "frames/*att6*", "--calibrant", "CeO2", "--sweep", frames, "--no-plots"
    )
    assert (code, record["status"]) == (1, "refused")
    assert "no rings" in record["answer"]
    assert not [*tmp_path.rglob("*.poni"), *tmp_path.rglob("*.xye")]


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        ("calibrate f.tif --calibrant CeO2 --energy 63", "needs its unit"),
        ("calibrate f.tif --calibrant CeO2 --energy 63mm", "does not convert"),
        ("calibrate f.tif --calibrant CeO3 --energy 63keV", "Did you mean CeO2"),
        ("calibrate f.tif --calibrant CeO2 --energy 63keV", "no file or folder"),
        ("calibrate . --calibrant CeO2 --energy 63keV", "no image files"),
        ("integrate f.tif --poni none.poni", "none.poni"),
        ("refine none.xye --cif none.cif", "none.xye"),
        ("calculate --energy 0keV", "must be"),
    ],
)
def test_bad_input_exits_with_2(arguments, said, xrd):
    code, record = xrd(*arguments.split())
    assert code == 2
    assert said in record["answer"]


def test_an_option_given_twice_is_used_twice_or_refused(xrd):
    code, record = xrd("integrate", "f.tif", "--poni", "a.poni", "--poni", "b.poni")
    assert (code, "--poni is given twice" in record["answer"]) == (2, True)
    args = xrd("refine", "p.xye", "--cif", "a.cif", "--cif", "b.cif")[1]["steps"][0]["args"]
    assert (args["cif"][-5:], args["more_cifs"][0][-5:]) == ("a.cif", "b.cif")


def test_a_watched_folder_waits_for_whole_files_and_survives_a_kill(xrd, frames, tmp_path):
    first = next(frames.glob("CeO2_att0*"))
    xrd("calibrate", first, "--calibrant", "CeO2", "--out", ".", "--no-plots")
    whole, live, out = first.read_bytes(), tmp_path / "live", tmp_path / "out"
    options = "--poni", f"{first.stem}.poni", "--out", "out", "--run-id", "live", "--expect", "4"
    with start("xrd", "watch", "live", *options) as process:
        try:
            live.mkdir()
            (live / "f1.tif").write_bytes(whole[: len(whole) // 2])
            (live / "f2.tif").write_bytes(whole)
            (live / "f3.tif").write_bytes(whole[:-400_000].ljust(len(whole), b"\0"))
            wait_until(
                lambda: (out / "f3.xye").exists() and (out / "report.html").exists(), seconds=120
            )
        finally:
            process.kill()
    assert not (out / "f1.xye").exists()
    written = (out / "f2.xye").stat().st_mtime_ns
    for name in ("f1", "f3", "f4"):
        (live / f"{name}.tif").write_bytes(whole)
    code, record = record_of("resume", "live")
    assert (code, record["result"]["integrate"]["integrated"]) == (0, 4)
    assert (out / "f2.xye").stat().st_mtime_ns == written
    patterns = [np.loadtxt(path) for path in out.glob("*.xye")]
    assert [(each == patterns[0]).all() for each in patterns] == [True] * 4
    assert [path.name for path in out.glob("*.html")] == ["report.html"]


def test_a_killed_sweep_resumes_without_redoing_frames(xrd, frames, tmp_path):
    first = next(frames.glob("CeO2_att0*"))
    xrd("calibrate", first, "--calibrant", "CeO2", "--out", ".", "--no-plots")
    (tmp_path / "sweep").mkdir()
    for number in range(150):
        os.link(first, tmp_path / "sweep" / f"f{number}.tif")
    options = "--poni", f"{first.stem}.poni", "--out", "out", "--run-id", "cut", "--no-plots"
    with start("xrd", "integrate", "sweep", *options) as process:
        wait_until(lambda: len(list(tmp_path.glob("out/*.xye"))) >= 40, seconds=300)
        process.kill()
    assert not (tmp_path / "out" / "sweep.nxs").exists()
    written = (tmp_path / "out" / "f0.xye").stat().st_mtime_ns
    shutil.rmtree(frames)
    code, record = record_of("resume", "cut", cwd=tmp_path / "sweep")
    assert (code, record["result"]["integrate"]["integrated"]) == (0, 150)
    assert sum(step["command"] == "bin_one" for step in record["steps"]) == 150
    assert (tmp_path / "out" / "f0.xye").stat().st_mtime_ns == written
