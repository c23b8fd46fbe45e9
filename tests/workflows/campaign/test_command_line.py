import json
import subprocess
import sys
import time

from campaign_tasks import PROGRAM, peak_task, survivors

SCIBORG = [sys.executable, "-m", "sciborg_graph"]


def sciborg(*arguments):
    done = subprocess.run(
        [*SCIBORG, *map(str, arguments), "--json"], capture_output=True, text=True
    )
    assert "Traceback" not in done.stderr
    return done.returncode, json.loads(done.stdout)


def test_a_killed_campaign_resumes_with_each_cycle_once_and_no_process_left(tmp_path):
    slow = PROGRAM.replace("return X", "__import__('time').sleep(0.3)\n    return X")
    task, out = peak_task(tmp_path, {"program.py": slow}), tmp_path / "out"
    options = [
        "--cycles",
        "6",
        "--attempts",
        "2",
        "--out",
        str(out),
        "--run-id",
        "killed",
        "--no-paper",
    ]
    process = subprocess.Popen([*SCIBORG, "campaign", "run", str(task), *options])
    try:
        deadline = time.monotonic() + 300
        while len(list(out.glob("cycles/*.json"))) < 3 or not survivors(out / "programs", 0):
            assert process.poll() is None
            assert time.monotonic() < deadline
            time.sleep(0.02)
    finally:
        process.kill()
        process.wait()
    assert not survivors(out)
    before = {path: path.read_bytes() for path in out.glob("cycles/*.json")}
    code, record = sciborg("resume", "killed")
    assert (code, record["status"]) == (0, "done")
    assert [cycle["cycle"] for cycle in record["result"]["cycles"]] == [1, 2, 3, 4, 5, 6]
    assert sum(step["command"] == "end_cycle" for step in record["steps"]) == 6
    assert sum(path.read_bytes() == text for path, text in before.items()) >= 2
    assert sciborg("verify", "killed")[0] == 0
    (out / "best/program.py").write_text("edited")
    assert sciborg("verify", "killed")[0] == 1


def test_an_example_can_be_copied_and_evaluated(tmp_path):
    task = tmp_path / "mine"
    assert sciborg("campaign", "example", "circle-packing", "--out", task)[0] == 0
    code, record = sciborg("campaign", "evaluate", task, task / "program.py", "--timeout", "60")
    assert (code, record["result"]["correct"]) == (0, True)


def test_a_folder_that_is_no_task_is_bad_input(tmp_path):
    code, record = sciborg("campaign", "validate", tmp_path)
    assert code == 2
    assert "task.toml" in record["answer"]
