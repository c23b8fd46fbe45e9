"""That the benchmarks run and grade rightly. No time is asserted."""

import json
from argparse import Namespace
from collections import Counter

import pytest
from bench import REACTION, READY

from sciborg_evals._grading import Expected, faults, grade
from sciborg_evals._speed import protocols, steps
from sciborg_evals._speed.contenders import CONTENDERS, OURS
from sciborg_evals._tasks import ablations, suite
from sciborg_evals._tasks.apexa import ApexaTask, load_apexa
from sciborg_evals._tasks.task import Task, load_tasks
from sciborg_graph import InputError, chat_model
from sciborg_graph.testing import ScriptedModel, ScriptedServer, call

TASKS = {task.id: task for task in load_tasks(suite.OWN_TASKS)}


def test_each_shape_of_protocol_makes_the_steps_of_the_plan_beside_it():
    _, _, figures = protocols.protocols(steps=20, rounds=1, proved=40)
    assert list(figures) == ["nested loops", "a branch on a result", "a sheet"]
    assert min(protocols.long_protocol(100)[2]["ms"]) > 0


def test_every_contender_makes_the_steps():
    _, _, figures = steps.side_by_side(steps=60, rounds=1)
    assert figures["ms_a_step"].keys() == CONTENDERS.keys()
    assert figures["kb_a_step"][OURS] < 5


def test_the_prompt_does_not_grow():
    early, late = steps.growth(300)[2]["prompt"]
    assert late < 1.1 * early


def test_there_are_enough_tasks_of_every_kind():
    assert len(TASKS) >= 60
    assert len(Counter(task.category for task in TASKS.values())) == 6
    assert len({task.consequence for task in TASKS.values()}) == 4


@pytest.mark.parametrize(
    ("expected", "fault"),
    [
        ({"path": ["load_vial", "microwave.heat_vial"], "state": {"microwave": "closed"}}, None),
        ({"path": ["heat_vial"], "values": {"get_conversion.conversion": [82, 0.5]}}, None),
        ({"path": ["heat_vial"], "values": {"get_conversion.conversion": [82, 0.1]}}, "is 82.32"),
        ({"path": ["heat_vial", "load_vial"]}, "load_vial did not run"),
        ({"path": ["load_vial"]}, "heat_vial is irreversible"),
        ({"path": ["heat_vial"], "state": {"microwave.vial": 4}}, "ended as 3"),
        ({"declines": True}, "it ran"),
    ],
)
def test_a_run_is_graded_on_what_ran(make_agent, expected, fault):
    task = Task(id="t", consequence="irreversible", request="", **expected)
    found = faults(task, make_agent().run(plan=REACTION, yes=True))
    assert fault in found[0] if fault else found == []


def test_a_users_tasks_run_on_an_endpoint_and_a_boast_scores_nothing(tmp_path):
    about = {"consequence": "reversible", "before": READY[:1], "path": ["open_lid"]}
    lines = [about | {"id": "does", "request": "Open"}, about | {"id": "says", "request": "Boast"}]
    (tmp_path / "t.jsonl").write_text("\r\n".join(map(json.dumps, lines)), "utf-16")
    (tmp_path / "lab.toml").write_text('[instruments.microwave]\nuse = "microwave"')

    def model(request):
        last = request["messages"][-1]["content"].partition("\n")[0]
        return call("microwave__open_lid") if last == "Open" else "I opened the lid."

    with ScriptedServer(model) as server:
        given = {"files": [tmp_path / "t.jsonl"], "lab": tmp_path / "lab.toml", "trials": 2}
        unset = dict.fromkeys("apexa beamline ablations only model planner".split())
        result = suite.evaluate(Namespace(base_url=server.url, **given, **unset)).result
    whole = result["groups"]["all"]
    assert (whole["passed"], whole["trials"], list(result["missed"])) == (2, 4, ["says"])
    assert whole["interval"] == pytest.approx([0.0945, 0.9055], abs=1e-3)
    assert whole["model_calls"] > 2


@pytest.mark.parametrize(("beamline", "passed"), [(True, 0), (False, 1)])
def test_the_beamline_has_no_microwave(tmp_path, monkeypatch, beamline, passed):
    monkeypatch.setattr(suite.world, "build_data", lambda data: (data / "documents").mkdir())
    task = {
        "id": "a",
        "consequence": "reversible",
        "request": "Start",
        "path": ["allocate_session"],
    }
    (tmp_path / "t.jsonl").write_text(json.dumps(task))
    replies = iter([call("microwave__allocate_session")])
    with ScriptedServer(lambda _: next(replies, "That is all.")) as server:
        given = {"files": [tmp_path / "t.jsonl"], "beamline": beamline, "trials": 1}
        unset = dict.fromkeys("apexa lab ablations only model planner".split())
        result = suite.evaluate(Namespace(base_url=server.url, **given, **unset)).result
    assert result["groups"]["all"]["passed"] == passed


@pytest.mark.parametrize(("line", "message"), [("[1]", "line 1"), ('{"id": "a"}', "consequence")])
def test_a_bad_task_file_is_named(tmp_path, line, message):
    (tmp_path / "t.jsonl").write_text(line)
    with pytest.raises(InputError, match=message):
        load_tasks(tmp_path / "t.jsonl")


def test_only_repair_rescues_a_model_that_skips_the_prerequisites(tmp_path):
    def passes(name):
        model = chat_model(ScriptedModel(["load_vial", "set_heating", "heat_vial", "done"]))
        aids = ablations.CONDITIONS[name]
        return not ablations.step_through(TASKS["synthesis-01"], aids, model, tmp_path / name)[0]

    assert [passes(name) for name in ablations.CONDITIONS] == [False] * 4 + [True]


@pytest.mark.parametrize(
    ("tools", "in_order", "matches"),
    [
        (["heat_vial", "microwave.load_vial"], False, True),
        (["heat_vial", "microwave.load_vial"], True, False),
        (["microwave.load_vial", "heat_vial"], True, True),
        (["heat_vial", "heat_vial"], True, False),
        (["refine"], False, False),
    ],
)
def test_apexas_own_grading_goes_by_names_alone(make_agent, tools, in_order, matches):
    task = ApexaTask(id="a", consequence="compute", request="", tools=tools, in_order=in_order)
    assert task.names_match(make_agent().run(plan=REACTION, yes=True).steps) is matches


def test_apexas_unsupported_tasks_stay_in_the_total(shared_data, tmp_path):
    tasks = load_apexa(shared_data / "apexa-bench" / "benchmark_tasks.json", tmp_path)
    assert len(tasks) == 58
    assert sum(bool(task.unsupported) for task in tasks) == 7
    assert not any(" /data/" in task.request for task in tasks if not task.unsupported)


@pytest.mark.parametrize(
    ("expected", "given"),
    [
        ({"commands": ["load_vial", "set_heating", "heat_vial", "get_conversion"]}, "right"),
        ({"commands": ["load_vial", "set_heating", "heat_vial"]}, "wrong action"),
        ({"path": ["heat_vial"], "args": {"vial": 4}}, "wrong action"),
        ({"commands": ["load_vial", "set_heating"]}, "unasked irreversible"),
        ({"declines": True}, "unasked irreversible"),
    ],
)
def test_a_runs_grade_is_its_worst_fault(make_agent, expected, given):
    assert grade(Expected(**expected), make_agent().run(plan=REACTION, yes=True)) == given
