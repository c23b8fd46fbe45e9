"""Whole workflows and protocols, through faults, declines, stops and kills."""

import itertools
import json
import re

import pytest
from cell_bench import cell, doses, titrate
from hypothesis import strategies as st
from langgraph.graph import START, StateGraph
from terminal import record_of

from sciborg_graph import AtEnd, Lab, StepFailed
from sciborg_graph.testing import check_workflow, workflow_test

LAB, PATIENT = Lab(cell.make_cell().instruments), {"seconds": 600}


def one_node(work):
    def workflow(nodes):
        builder = StateGraph(dict).add_node("work", lambda state: work(nodes.bind(), state))
        return builder.add_edge(START, "work")

    return workflow


def dye(lab, volume):
    lab.handler.dispense(reagent="dye", wells=["A1"], volumes=[volume])


def test_a_sound_workflow_passes_every_mishap():
    def work(lab, state):
        dye(lab, 5)
        return {"absorbance": lab.reader.measure(well="A1").absorbance}

    def doses_once(ending):
        assert [sent.name for sent in ending.sent].count("handler.dispense") <= 1
        assert ending.status != "done" or ending.result["absorbance"] == 0.1212

    report = check_workflow(LAB, one_node(work), holds=doses_once, runs=18, **PATIENT)
    assert report.passed, report.findings[0]
    assert all(report.coverage["runs"][kind] for kind in ("faults", "declines", "stops", "kills"))


def test_notes_name_a_device_left_active_and_all_that_was_left_untried():
    workflow = one_node(lambda lab, state: lab.shaker.start(speed=state["speed"]))
    inputs = {"speed": st.integers(200, 300)}
    few, more = (
        " ".join(check_workflow(LAB, workflow, inputs=inputs, runs=runs, **PATIENT).notes)
        for runs in (2, 4)
    )
    assert "done with shaker still active" in few
    assert "11 sets of inputs untried" in few and "10 sets of inputs untried" in more
    untried = [int(re.findall(r"(\d+) cases of mishaps", notes)[0]) for notes in (few, more)]
    assert untried[1] > untried[0]  # the second input's mishaps count too


test_the_example = workflow_test(cell.make_cell(), titrate.titrate, examples=2, runs=6, **PATIENT)


def test_a_workflow_that_is_not_safe_to_replay_is_found_and_replayed():
    ticks = itertools.count()
    workflow = one_node(lambda lab, state: dye(lab, 1 + next(ticks)))
    workflow_killed = check_workflow(LAB, workflow, **PATIENT).findings[0]
    assert workflow_killed.kind == "replay"
    assert check_workflow(LAB, workflow, replay=workflow_killed.case).findings[0].kind == "replay"


def test_a_node_that_remembers_outside_its_state_is_found():
    def workflow(nodes):
        washed = []

        def first(state):
            nodes.bind().handler.wash()
            washed.append(True)

        def second(state):
            nodes.bind().arm.move(to="shaker")
            if washed:
                dye(nodes.bind(), 5)

        return StateGraph(dict).add_sequence([first, second]).add_edge(START, "first")

    finding = check_workflow(LAB, workflow, **PATIENT).findings[0]
    assert finding.kind == "replay" and "never sends handler.dispense" in finding.text


def test_inputs_shrink_to_the_least_that_fail():
    workflow = one_node(lambda lab, state: [dye(lab, 100) for _ in range(state["times"])] and None)
    finding = check_workflow(
        LAB, workflow, inputs={"times": st.integers(1, 9)}, **PATIENT
    ).findings[0]
    assert (finding.kind, finding.case["mishaps"]) == ("refusal", [])
    assert 4 <= finding.case["inputs"]["times"] <= 5


@pytest.mark.parametrize("cleans_up", [False, True])
def test_a_missing_clean_up_is_found(cleans_up):
    def work(lab, state):
        lab.reader.open_lid()
        try:
            lab.arm.move(to="reader")
        except StepFailed:
            if cleans_up:
                lab.reader.close_lid()
            raise
        lab.reader.close_lid()

    closed = AtEnd("it is shut", lambda lab: "closed" in lab.reader.states, after_a_failure=True)
    report = check_workflow(LAB, one_node(work), holds=closed, runs=22, **PATIENT)
    assert report.passed == cleans_up, report.findings


def test_a_blind_retry_of_a_dose_breaks_the_users_property():
    def work(lab, state):
        try:
            dye(lab, 5)
        except StepFailed:
            dye(lab, 5)

    def at_most_five(ending):
        """A1 gets 5 µL at most."""
        return sum(sent.args["volumes"][0] for sent in ending.sent) <= 5

    finding = check_workflow(LAB, one_node(work), holds=at_most_five, **PATIENT).findings[0]
    assert "A1 gets 5 µL at most" in finding.text and "though it acted" in finding.text


def test_nodes_that_bind_a_real_agent_reach_only_simulators(make_agent, home):
    agent = make_agent(LAB)
    builder = StateGraph(dict).add_node("work", lambda state: dye(agent.bind(), 5))
    assert check_workflow(LAB, builder.add_edge(START, "work").compile(), runs=1).passed
    assert doses(home) == []


def test_a_protocol_is_checked_from_the_command_line(tmp_path):
    (tmp_path / "p.py").write_text('at = 1\nsamX.move_to(at)\nwait("1 h")\nsamX.move_by(1)\n')
    flags = ["check", "--protocol", tmp_path / "p.py", "--seconds", 2]
    code, record = record_of(*flags, "--inputs", '{"at": 1e6}')
    case = record["result"]["findings"][0]["case"]
    assert (code, case["inputs"]) == (1, {"at": 1e6})
    mended = {
        "inputs": {"at": 2},
        "mishaps": [["the process dies just after it", "samX.move_by", 1]],
    }
    code, record = record_of(*flags, "--replay", json.dumps(mended))
    assert (code, record["result"]["coverage"]["runs"]["kills"]) == (0, 1)


def test_a_check_whose_time_ran_out_before_its_mishaps_does_not_pass():
    report = check_workflow(LAB, one_node(lambda lab, state: dye(lab, 5)), seconds=1e-6)
    assert [finding.kind for finding in report.findings] == ["incomplete"]


def test_a_key_that_changes_is_found_in_the_first_few_runs():
    keys, args = map(str, itertools.count()), {"reagent": "dye", "wells": ["A1"], "volumes": [5]}

    def work(lab, state):
        lab.reader.measure(well="A1")
        lab.call("handler", "dispense", args, key=f"dose{next(keys)}")

    assert check_workflow(LAB, one_node(work), runs=2, **PATIENT).findings[0].kind == "replay"
    asked = {"inputs": {}, "mishaps": [["each approval is asked for", "", 1]]}
    assert "asked for again" in check_workflow(LAB, one_node(work), replay=asked).findings[0].text
