import json

from campaign_tasks import APPROVED, FILES

from sciborg_graph.testing import ScriptedModel
from sciborg_workflows.campaign import draft_task, validate_task

DESIGN = json.dumps(
    dict.fromkeys(["method", "interface", "search_protocol", "final_protocol", "data"], "Guess.")
)
OBJECTION = '{"approved": false, "problems": ["it leaks the answer"]}'


def reply(changes=None):
    files = FILES | (changes or {})
    return "".join(f"=== {name} ===\n```\n{text}```\n" for name, text in files.items())


def test_a_brief_becomes_a_valid_task_after_review_and_repair(tmp_path):
    leaky = reply({"held/out.txt": FILES["peak.txt"]})
    model = ScriptedModel([DESIGN, OBJECTION, DESIGN, APPROVED, leaky, APPROVED, reply(), APPROVED])
    record = draft_task("Find a peak.", tmp_path / "task", model=model)
    assert record.status == "done", record.answer
    prompts = [json.dumps(request) for request in model.requests]
    assert "it leaks the answer" in prompts[2]
    assert "it leaks the answer" not in prompts[3]
    assert "peak.txt is a copy of held/out.txt" in prompts[6]
    assert validate_task(tmp_path / "task").status == "done"


def test_repair_is_bounded_and_publishes_nothing_invalid(tmp_path):
    escaping = reply({"../../escaped.py": "pass\n"})
    model = ScriptedModel([DESIGN, APPROVED, escaping, reply(), OBJECTION])
    record = draft_task("Find a peak.", tmp_path / "task", model=model, rounds=2)
    assert record.status == "failed"
    assert "alignment: it leaks the answer" in record.answer
    assert not (tmp_path / "task").exists()
    assert not list(tmp_path.rglob("escaped.py"))
