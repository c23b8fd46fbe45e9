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


NESTED = "# EVOLVE-BLOCK-START\ndef f():\n    a = 1\n    b = 20\n    return a\n# EVOLVE-BLOCK-END\nZ = 0\n"


@pytest.mark.parametrize(
    ("reply", "old", "new"),
    [
        (
            edit("a = 1\nb = 20", "a = 1\nif a:\n    b = 3"),
            "    b = 20",
            "    if a:\n        b = 3",
        ),
        (edit("    a = 1 \n\n    b=20", "    a = 1\n    b = 3"), "b = 20", "b = 3"),
        (edit("\ta = 1", "\ta = 2"), "a = 1", "a = 2"),
        (edit("b = 20", "    b = 3"), "b = 20", "b = 3"),
        (edit("20", "3"), "20", "3"),
        (f"{edit('20', '3')}That gives:\n```\n{NESTED.replace('20', '3')}```", "20", "3"),
        (f"```python\n{NESTED.replace('20', '3')}```", "20", "3"),
        (f"Here.\n{NESTED.replace('20', '3').removesuffix('Z = 0' + chr(10))}Done.", "20", "3"),
        ("```\nb = 1\n```\n```\ndef f():\n    a = 1\n    return a\n```", "    b = 20\n", ""),
    ],
)
def test_an_edit_is_read_as_it_was_meant(reply, old, new):
    assert apply_edits(Program({"p.py": NESTED}), reply).files == {"p.py": NESTED.replace(old, new)}


@pytest.mark.parametrize(
    ("reply", "reason"),
    [
        (edit("    b = 2", "    b = 3"), "not in the program"),
        (edit("a = 1", "a = 2") + "<<<<<<< SEARCH\nb = 20\n=======\nb", "not complete"),
        ("Change this:\n```\nb = 3\n```", "no rewrite"),
        (f"```\nimport os\n{NESTED}```", "outside the editable blocks"),
        (
            f"{edit('b = 20', 'b = 999')}No, I mean:\n```\n{NESTED.replace('20', '3')}```",
            "two versions",
        ),
        (
            f"{edit('a = 1', 'a = 999')}No:\n=== p.py ===\n```\n{NESTED.replace('20', '3')}```",
            "two versions",
        ),
        (
            f"```\n{NESTED.replace('20', '3')}```\n```\n{NESTED.replace('20', '9')}```",
            "two versions",
        ),
        (f"{edit('b = 20', 'b = 9')}I discard that.\n{edit('a = 1', 'a = 2')}", "take some"),
        ("=== ../x.py ===\n```\nx = 1\n```", "inside the task"),
    ],
)
def test_an_edit_that_is_unclear_is_not_guessed_at(reply, reason):
    with pytest.raises(Rejected, match=reason):
        apply_edits(Program({"p.py": NESTED}), reply)


@pytest.mark.parametrize(
    "line",
    [
        "# ... rest of the penalties unchanged ...",
        "...",
        "// … existing code …",
        "# (the other terms stay the same)",
        "# Rest of the function",
        "pass  # same as before",
        "# existing code here",
    ],
)
def test_code_that_is_left_out_goes_back(line):
    for reply in (f"```\n{NESTED.replace('b = 20', line)}```", edit("    b = 20", f"    {line}")):
        with pytest.raises(Rejected, match="left out"):
            apply_edits(Program({"p.py": NESTED}), reply)


@pytest.mark.parametrize(
    "line",
    [
        "b = c[..., 0]",
        "b = 3  # the rest of the items go last",
        "b = 20  # unchanged",
        "b = 3  # 1, 2, ...",
    ],
)
def test_a_remark_is_no_omission(line):
    assert line in apply_edits(Program({"p.py": NESTED}), edit("b = 20", line)).files["p.py"]


@pytest.mark.parametrize(
    ("reply", "hypothesis"),
    [
        (idea(5, hypothesis="H", rationale="More."), "H"),
        (
            idea(5, hypothesis="H").replace('"H"', r'"$\sigma \beta \theta$\nnext"'),
            "$\\sigma \\beta \\theta$\nnext",
        ),
        (
            idea(5, hypothesis="H").replace(
                '"metric",', '"metric", "metric": "Closeness", "why": 1,'
            ),
            "H",
        ),
        ('The form is {"a": 1}. ' + idea(5, hypothesis="H", plan="One step.")[:-1] + ",}", "H"),
    ],
)
def test_an_idea_is_read_as_models_write_it(tmp_path, reply, hypothesis):
    read = read_idea(reply, Task.load(peak_task(tmp_path)).contract, ["distance"])
    assert (read.hypothesis, read.rubrics[0].metric) == (hypothesis, "score")
