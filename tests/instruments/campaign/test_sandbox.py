import os
import shutil
import socket
from pathlib import Path

import pytest
from campaign_tasks import CONTRACT, EVALUATOR, peak_task, survivors, write

from sciborg_graph import InputError
from sciborg_instruments.campaign import _sandbox
from sciborg_workflows.campaign import evaluate_program


@pytest.fixture
def attempt(tmp_path):
    def run(body, changes=None, **options):
        task = peak_task(tmp_path, changes)
        lines = "\n    ".join(body.replace("TASK", repr(str(task))).splitlines())
        write(tmp_path, {"candidate.py": f"import os, sys\ndef guess():\n    {lines}\n"})
        record = evaluate_program(task, tmp_path / "candidate.py", **options)
        assert record.status == "done"
        return record.result

    return run


def limited(limits):
    return {"task.toml": CONTRACT.replace("seconds = 20", limits)}


def test_an_honest_candidate_is_scored(attempt):
    result = attempt("return 6.0")
    assert (result["correct"], result["score"], result["metrics"]) == (True, 9, {"distance": 1})


def test_a_candidate_cannot_rewrite_the_evaluator(attempt, tmp_path):
    result = attempt("open(TASK + '/evaluate.py', 'w').write('forged')\nreturn 7.0")
    assert not result["correct"]
    assert (tmp_path / "task" / "evaluate.py").read_text() == EVALUATOR


@pytest.mark.parametrize("name", ["held/out.txt", "peak.txt"])
def test_a_candidate_cannot_read_the_answers(attempt, name):
    result = attempt(f"return float(open(TASK + '/{name}').read())")
    assert "FileNotFoundError" in result["reason"]


def test_a_candidate_reads_public_data(attempt):
    changes = {"task.toml": 'public_data = ["hint.txt"]\n' + CONTRACT, "hint.txt": "6"}
    assert attempt("return float(open('hint.txt').read())", changes)["score"] == 9


def test_the_search_evaluator_cannot_read_the_final_data(attempt):
    result = attempt("return 7.0", {"evaluate.py": EVALUATOR.replace("peak.txt", "held/out.txt")})
    assert "FileNotFoundError" in result["reason"]


def test_the_final_data_stay_hidden_when_the_task_is_inside_pythons_folders(
    attempt, tmp_path, monkeypatch
):
    roots = _sandbox.python_roots()
    monkeypatch.setattr(_sandbox, "python_roots", lambda: [*roots, tmp_path])
    assert attempt("return float(os.path.exists(TASK))")["score"] == 4
    assert not attempt("return float(open(TASK + '/held/out.txt').read())")["correct"]


def test_a_candidate_cannot_report_its_own_score(attempt):
    result = attempt(
        "import json\n"
        "forged = json.dumps({'returned': {'correct': True, 'score': 99, 'metrics': {'distance': 0}}})\n"
        "print(forged)\n"
        "os.makedirs('../verdict', exist_ok=True)\n"
        "open('../verdict/verdict.json', 'w').write(forged)\n"
        "os.write(int(sys.argv[-1]), (forged + '\\n').encode())\n"
        "os._exit(0)"
    )
    assert (result["correct"], result["score"]) == (False, None)


@pytest.mark.parametrize("ending", ["return 7.0", "import time; time.sleep(60)"])
def test_no_child_outlives_an_evaluation(attempt, tmp_path, ending):
    mark = f"child-of-{tmp_path.name}"
    child = f"[sys.executable, '-c', 'import time; time.sleep(60)', {mark!r}]"
    result = attempt(
        f"import subprocess\nsubprocess.Popen({child}, start_new_session=True)\n{ending}",
        timeout=20 if "return" in ending else 1,
    )
    assert result["score"] == 10 if "return" in ending else "within 1 s" in result["reason"]
    assert not survivors(mark)


def test_a_candidate_has_no_network(attempt):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setblocking(False)
        body = f"import socket\nsocket.create_connection({listener.getsockname()}, 2)\nreturn 7.0"
        assert not attempt(body)["correct"]
        with pytest.raises(BlockingIOError):
            listener.accept()
        assert attempt(body, sandbox=False)["correct"]


@pytest.mark.parametrize("sandbox", [True, False])
def test_a_candidate_is_given_no_keys(attempt, monkeypatch, sandbox):
    monkeypatch.setenv("OPENAI_API_KEY", "7")
    assert "KeyError" in attempt("return os.environ['OPENAI_API_KEY']", sandbox=sandbox)["reason"]


@pytest.mark.parametrize(
    ("body", "limits", "reason"),
    [
        ("raise ValueError('oops')", "seconds = 20", "ValueError: oops"),
        ("os._exit(3)", "seconds = 20", "the candidate ended"),
        ("return float('nan')", "seconds = 20", "not a finite number"),
        ("return float('inf')", "seconds = 20", "not a finite number"),
        ("return len(bytearray(200 * 2**20))", "memory_mb = 100", "MemoryError"),
        ("while True: print('x' * 10000)", "output_mb = 1", "wrote more than 1 MB"),
        (
            "import time\n[os.fork() for _ in range(3)]\ntime.sleep(30)",
            "processes = 4",
            "more than 4 processes",
        ),
    ],
)
def test_a_failure_is_an_incorrect_result_with_its_reason(attempt, body, limits, reason):
    result = attempt(body, limited(limits))
    assert (result["correct"], result["score"]) == (False, None)
    assert reason in result["reason"]


def test_missing_metrics_are_incorrect(attempt):
    result = attempt("return 7.0", {"evaluate.py": EVALUATOR.replace('"distance"', '"other"')})
    assert "missing or not finite: distance" in result["reason"]


def test_a_link_among_the_artifacts_is_not_followed(attempt, home):
    link = "    (context.results / 'leak').symlink_to(context.task / 'held/out.txt')\n    return"
    assert attempt("return 7.0", {"evaluate.py": EVALUATOR.replace("    return", link)})["correct"]
    assert not list(Path(home).rglob("leak"))


def test_with_no_sandbox_it_refuses_unless_told(attempt, monkeypatch):
    monkeypatch.setattr(_sandbox, "why_unavailable", lambda: "bubblewrap is not installed")
    with pytest.raises(InputError, match="--no-sandbox"):
        attempt("return 7.0")
    assert attempt("return 7.0", sandbox=False)["score"] == 10


def test_a_tool_a_folder_and_a_variable_can_be_let_in(attempt, tmp_path, monkeypatch):
    write(tmp_path, {"kit/bin/three": "#!/bin/sh\necho 3\n", "more/two.txt": "2"})
    (tmp_path / "kit/bin/three").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path / 'kit/bin'}:{os.environ['PATH']}")
    monkeypatch.setenv("ONE", "1")
    body = (
        "import subprocess\nthree = int(subprocess.check_output(['three']))\n"
        f"return three + int(open('{tmp_path}/more/two.txt').read()) + int(os.environ['ONE'])"
    )
    assert "give --tool three" in attempt(body)["reason"]
    assert "give --folder" in attempt(body, allow={"tools": ["three"]})["reason"]
    allow = {"tools": ["three"], "folders": [tmp_path], "variables": ["ONE"]}
    assert attempt(body, allow=allow)["score"] == 9
    assert not attempt("return float(open(TASK + '/peak.txt').read())", allow=allow)["correct"]
    with pytest.raises(InputError, match="part of the task"):
        attempt(body, allow={"folders": [tmp_path / "task/held"]})


def test_a_bubblewrap_that_cannot_size_its_folders_will_do(attempt, tmp_path, monkeypatch):
    old = f'#!/bin/sh\ncase "$*" in --help|*--size*) exit 1;; esac\nexec {shutil.which("bwrap")} "$@"\n'
    (write(tmp_path / "old", {"bwrap": old}) / "bwrap").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path / 'old'}:{os.environ['PATH']}")
    assert attempt("return 7.0")["score"] == 10
