import json
import os
import pty
import subprocess
import sys

import pytest
from bench import REACTION, READY, sent, step
from terminal import COMMAND, record_of, sciborg

from sciborg_graph._cli.main import run_command
from sciborg_graph.testing import ScriptedServer, call


@pytest.fixture
def cli(capsys):
    def run(*arguments):
        code = run_command([str(argument) for argument in arguments])
        out, errors = capsys.readouterr()
        return code, json.loads(out) if "--json" in arguments else out + errors

    return run


@pytest.fixture
def plan(tmp_path):
    def save(steps):
        (tmp_path / "plan.json").write_text(json.dumps({"steps": steps}))
        return tmp_path / "plan.json"

    return save


def test_help_imports_nothing_heavy():
    listing = subprocess.run(
        [sys.executable, "-X", "importtime", *COMMAND[1:], "--help"], capture_output=True, text=True
    )
    assert "resume" in listing.stdout
    for heavy in ("langgraph", "pydantic", "pint", "numpy", "rich", "statemachine"):
        assert f" {heavy}\n" not in listing.stderr


def test_a_run_waits_resumes_and_can_be_looked_at(cli, plan):
    code, record = cli("run", "--plan", plan(REACTION), "--run-id", "one", "--json")
    assert (code, record["status"]) == (3, "waiting")
    assert "waiting" in cli("runs")[1]
    code, record = cli("resume", "one", "--yes", "--json")
    assert (code, record["status"]) == (0, "done")
    assert {"run_id", "status", "answer", "result", "steps", "state", "ledger_head"} <= set(record)
    loaded = {
        "receipt": "r3",
        "instrument": "microwave",
        "command": "load_vial",
        "args": {"vial": 3},
    }
    assert (
        record["steps"][2].items()
        >= (loaded | {"outcome": "done", "result": {}, "reason": None}).items()
    )
    assert cli("resume", "one", "--json") == cli("show", "one", "--json") == (0, record)
    assert "result.conversion" in cli("show", "one")[1]
    assert cli("verify", "one", "--head", record["ledger_head"])[0] == 0
    assert "get_conversion" in cli("status", "--json")[1]["result"]["microwave"]["allowed"]
    assert "closed --> open" in cli("diagram", "microwave")[1]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["run"], "Give a request"),
        (["run", " "], "empty"),
        (["run", "x" * 30_000], "longer than"),
        (["run", "--plan", "absent.json"], "No such file"),
        (["run", "go", "--run-id", "../up"], "cannot name a run"),
        (["run", "go", "--model", "gpt"], "--base-url"),
        (["run", "go", "--base-url", "localhost"], "must look like"),
        (["run", "go", "--max-time", "5 mm"], "does not convert"),
        (["run", "go", "--max-steps", "0"], "positive"),
        (["resume", "absent"], "no run 'absent'"),
        (["show", "absent"], "sciborg runs"),
        (["verify", "absent"], "no run"),
        (["reset", "microwav"], "Did you mean 'microwave'"),
        (["resme"], "Did you mean 'resume'"),
        (["status", "--jsn"], "unrecognized"),
    ],
    ids=lambda value: str(value)[:40],
)
def test_bad_usage_exits_with_2_and_still_prints_a_record(cli, arguments, message):
    code, record = cli(*arguments, "--json")
    assert code == 2
    assert message in record["answer"]


def test_a_malformed_value_is_bad_input_and_one_out_of_bounds_is_a_refusal(cli, plan):
    codes = [
        cli("run", "--plan", plan([*READY[:2], step("load_vial", vial=v)]))[0] for v in (True, 11)
    ]
    assert codes == [2, 1]


def test_a_run_id_is_not_used_twice(cli, plan):
    cli("run", "--plan", plan(READY[:1]), "--run-id", "one")
    assert cli("run", "--plan", plan(READY[1:]), "--run-id", "one")[0] == 2
    assert len(cli("show", "one", "--json")[1]["steps"]) == 1


def test_text_is_never_markup_or_terminal_control(cli):
    with ScriptedServer(["[red]Hello[/red] \x1b]0;owned\x07"]) as server:
        shown = cli("run", "Greet me", "--base-url", server.url)[1]
    assert "[red]Hello[/red]" in shown
    assert "\x1b" not in shown


def test_a_lab_file_brings_its_own_module_and_resume_remembers_both(tmp_path, plan):
    (tmp_path / "lab").mkdir()
    (tmp_path / "lab" / "mine.py").write_text("import bench\nclass Vat(bench.Tank): ...\n")
    (tmp_path / "lab" / "lab.toml").write_text(
        'approve = ["vat"]\n[instruments.vat]\nuse = "mine:Vat"'
    )
    fill = plan([step("fill", "vat", level="0.1 L")])
    assert (
        sciborg(
            "run", "--plan", fill, "--lab", "lab/lab.toml", "--run-id", "r", cwd=tmp_path
        ).returncode
        == 3
    )
    (tmp_path / "lab" / "lab.toml").unlink()
    assert record_of("resume", "r", "--yes")[1]["state"]["vat"]["data"] == {"level": 100}


def test_a_terminal_is_asked_for_approval(plan, home):
    ours, theirs = pty.openpty()
    process = subprocess.Popen(
        [*COMMAND, "run", "--plan", plan(REACTION)], stdin=theirs, stdout=theirs, stderr=theirs
    )
    os.close(theirs)
    screen = b""
    while b"Approve?" not in screen:
        screen += os.read(ours, 4096)
    assert "heat_vial" not in sent(home)
    os.write(ours, b"y\n")
    while b"simulation" not in screen:
        screen += os.read(ours, 4096)
    assert (process.wait(60), sent(home).count("heat_vial")) == (0, 1)
    os.close(ours)


def test_chat_keeps_the_state_and_the_conversation_across_restarts():
    with ScriptedServer([call("microwave__allocate_session"), "It is yours.", "Yes."]) as server:
        for line in ("Take the synthesizer\n", "Do I have it?\nexit\n"):
            assert sciborg("chat", "--base-url", server.url, input=line).returncode == 0
    _, *conversation = (message["content"] for message in server.requests[-1]["messages"])
    request, _, now = conversation[2].partition("\n")
    assert (conversation[0], request) == ("Take the synthesizer", "Do I have it?")
    assert conversation[1].endswith("Not checked:\n> It is yours.")
    assert "the session is allocated" in now
