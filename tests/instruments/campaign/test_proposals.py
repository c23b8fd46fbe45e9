import pytest
from campaign_tasks import PROGRAM, edit, idea, peak_task
from hypothesis import given
from hypothesis import strategies as st

from sciborg_instruments.campaign._edits import apply_edits, check_change
from sciborg_instruments.campaign._ideas import read_idea
from sciborg_instruments.campaign._program import Program
from sciborg_instruments.campaign._replies import Rejected
from sciborg_instruments.campaign._task import Task

PARENT = Program({"program.py": PROGRAM})


def changed(reply):
    child = apply_edits(PARENT, reply)
    check_change(PARENT, child)
    return child.files["program.py"]


def test_an_edit_inside_the_block_applies():
    assert changed(f"Here:\n```\n{edit('X = 2.0', 'X = 3.0')}```") == PROGRAM.replace("2.0", "3.0")


@pytest.mark.parametrize(
    ("reply", "reason"),
    [
        (edit("return X", "return 7"), "outside the editable blocks"),
        (edit("X = 2.0", "X = 3\n# EVOLVE-BLOCK-END\nY = 1\n# EVOLVE-BLOCK-START"), "outside"),
        (edit("# EVOLVE-BLOCK-END", ""), "do not pair up"),
        (edit("X = 9.0", "X = 3.0"), "not in the program"),
        (edit("X", "Y"), "more than once"),
        (edit("X = 2.0", "X = 2.0  \n"), "changes nothing"),
        ("X = 3.0", "no SEARCH/REPLACE block"),
    ],
)
def test_a_bad_edit_is_rejected(reply, reason):
    with pytest.raises(Rejected, match=reason):
        changed(reply)


@given(st.integers(0, len(PROGRAM)), st.integers(1, 30), st.text("X=1#\n ", max_size=8))
def test_no_accepted_edit_touches_the_fixed_code(start, length, replacement):
    try:
        text = changed(edit(PROGRAM[start : start + length], replacement))
    except Rejected:
        return
    assert text.rstrip().endswith(PROGRAM[PROGRAM.index("# EVOLVE-BLOCK-END") :].rstrip())


@pytest.mark.parametrize(
    ("reply", "reason"),
    [
        (idea(5, hypothesis=None), "hypothesis: Field required"),
        (idea(5, plan=[]), "plan"),
        (idea(5, target_rubrics=["other"]), "ids do not match"),
        (idea(5, rubrics=[{"id": "gain", "kind": "metric"}]), "needs value"),
        (idea(5, rubrics=[{"id": "gain", "kind": "contains", "text": "X"}]), "falsify"),
        (
            idea(5, rubrics=[{"id": "gain", "kind": "metric", "metric": "m", "value": 1}]),
            "no metric",
        ),
        (idea(5)[:-5], "not valid JSON"),
        ("I think so.", "no JSON"),
    ],
)
def test_a_bad_idea_is_rejected(tmp_path, reply, reason):
    with pytest.raises(Rejected, match=reason):
        read_idea(reply, Task.load(peak_task(tmp_path)).contract, ["distance"])
