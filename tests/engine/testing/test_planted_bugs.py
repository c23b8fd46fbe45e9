import shlex
import subprocess
import sys

import doser
import pytest
from terminal import record_of, sciborg

from sciborg_graph.testing import check, instrument_test

# The bug, the kind of finding, and the commands of the shortest plan that shows it.
PLANTED = {
    "MissingGuard": ("invariant", "open_door dose"),
    "OffByOne": ("invariant", "dose dose dose"),
    "StopGoesNowhere": ("stop", "dose stop"),
    "DeadEnd": ("dead_end", "open_door"),
    "Unreachable": ("unreachable", ""),
    "StartsByItself": ("invariant", "open_door"),
    "EffectRaises": ("invariant", "dose"),
    "WrongUnit": ("disagreement", "dose"),
    "ClampsSilently": ("disagreement", "dose"),
    "StopIsIgnored": ("stop", "dose"),
    "DriverKnowsBetter": ("driver", "dose dose"),
    "RepeatsAfterACrash": ("recovery", "open_door"),
    "ClaimsWhatNeverRan": ("recovery", "open_door"),
    "WrongResult": ("result", "measure"),
    "MeasuringDrains": ("disagreement", "dose measure"),
}

test_the_sound_one_passes = instrument_test(doser.Doser, examples=5)


@pytest.mark.parametrize("bug", PLANTED)
def test_each_bug_is_found_with_its_shortest_plan(bug):
    kind, commands = PLANTED[bug]
    finding = check(getattr(doser, bug), bound=1500, seconds=300).findings[0]
    assert finding.kind == kind, finding
    assert [step["command"] for step in finding.plan["steps"]] == commands.split(), finding


def test_the_printed_command_replays_the_bug(tmp_path):
    done = sciborg("check", "doser:WrongUnit", "--out", tmp_path / "my bugs", "--bound", 200)
    assert done.returncode == 1
    command = done.stdout.partition("Replay: ")[2].splitlines()[0]
    command = command.replace("$(mktemp -d)", shlex.quote(str(tmp_path / "fresh")))
    command = command.replace(" sciborg ", f" {shlex.quote(sys.executable)} -m sciborg_graph ")
    replay = subprocess.run(f"PYTHONPATH= {command}", shell=True, capture_output=True, text=True)
    assert replay.returncode == 1
    assert "the device disagrees: level is 0.0055 ml, not 5.5 ml" in replay.stdout


def test_the_json_record_holds_the_plan(tmp_path):
    code, record = record_of("check", "doser:MissingGuard", "--bound", 200, "--out", tmp_path)
    finding = record["result"]["findings"][0]
    assert (code, record["status"], finding["replays"]) == (1, "failed", True)
    assert finding["plan"]["steps"][0] == {
        "instrument": "missing_guard",
        "command": "open_door",
        "args": {},
    }


def test_the_one_line_test_fails_with_the_steps(tmp_path):
    with pytest.raises(AssertionError, match=r"(?s)1\. missing_guard\.open_door.*sciborg run"):
        instrument_test(doser.MissingGuard, bound=200, out=tmp_path)()
