import pytest
from statemachine import State, StateMachine

from sciborg_graph import (
    Agent,
    Forbid,
    InputError,
    Instrument,
    Interlock,
    KeepOut,
    Lab,
    Place,
    command,
)
from sciborg_graph.testing import ScriptedModel, call
from sciborg_instruments.motor import Motor

BEAM = "the stage does not move while the shutter is open"
BOX = {"samX.position": (10, 20), "samY.position": ("-0.5 cm", "0.5 cm")}


class Shutter(Instrument):
    class Chart(StateMachine):
        closed = State(initial=True)
        open = State()
        open_it = closed.to(open)
        close_it = open.to(closed)

    @command("reversible")
    def open_it(self) -> None:
        """Open the shutter."""

    @command("reversible")
    def close_it(self) -> None:
        """Close the shutter."""


def step(instrument, name, **args):
    return {"instrument": instrument, "command": name, "args": args}


def to(motor, position):
    return step(motor, "move_to", position=position)


@pytest.fixture
def records(home):
    return {name: Motor().simulated_record(Place(name, home)) for name in ("samX", "samY")}


@pytest.fixture
def lab_with(make_agent):
    def make(*rules, **options):
        motors = {name: Motor(max_step=200, speed=1e6) for name in ("samX", "samY")}
        return make_agent(Lab({**motors, "shutter": Shutter()}, interlocks=rules), **options)

    return make


@pytest.fixture
def beam():
    return Forbid("samX", {"shutter": "open"}, BEAM)


def test_a_plan_that_would_break_a_rule_runs_no_step(lab_with, beam, records):
    record = lab_with(beam).run(plan=[to("samX", 1), step("shutter", "open_it"), to("samX", 2)])
    assert (record.status, records["samX"].log()) == ("refused", [])
    assert f"Step 3: move_to refused: an interlock forbids it: {BEAM}" in record.answer


def test_the_rule_holds_at_execution_and_spares_stop_and_readings(lab_with, beam):
    with lab_with(beam).open() as run:
        run.call("shutter", "open_it")
        assert run.allowed()["samX"] == ["status", "stop"]
        assert run.call("samX", "move_by", {"distance": 1}).outcome == "refused"
        assert run.call("samY", "move_by", {"distance": 1}).outcome == "done"
        assert [run.call("samX", name).outcome for name in ("status", "stop")] == ["done"] * 2


def test_one_command_can_be_barred(lab_with):
    agent = lab_with(Forbid("samX.jog", {"shutter": "open"}, BEAM))
    assert agent.run(plan=[step("shutter", "open_it"), to("samX", 1)]).status == "done"
    jog = step("samX", "jog", direction="forward", duration=1)
    assert agent.run(plan=[jog]).status == "refused"


def test_the_shutter_does_not_open_on_a_moving_stage(lab_with, beam, records):
    records["samX"].put("VELO", 1e-9)
    records["samX"].put("VAL", 50)
    assert BEAM in lab_with(beam).run(plan=[step("shutter", "open_it")]).answer


def test_a_rule_that_cannot_read_its_instruments_refuses(lab_with, beam, records):
    agent = lab_with(beam)
    agent.run(plan=[step("shutter", "open_it")])
    records["samX"].arrange(offline=True)
    assert agent.run(plan=[step("shutter", "close_it")]).status == "done"
    assert "depends on samX" in agent.run(plan=[step("shutter", "open_it")]).answer


def test_a_model_is_refused_and_never_offered_the_command(lab_with, beam, records):
    model = ScriptedModel([call("shutter__open_it"), call("samX__move_to", position=1), "No."])
    record = lab_with(beam, model=model).run("Open the shutter and move samX")
    offered = [tool["function"]["name"] for tool in model.requests[1]["tools"]]
    assert "samX__move_to" not in offered
    assert ([s.outcome for s in record.steps], records["samX"].log()) == (["done", "refused"], [])


@pytest.mark.parametrize(
    ("x", "y", "target", "status"),
    [
        (0, 0, 9.9, "done"),
        (0, 0, 10, "refused"),
        (0, 0, 15, "refused"),
        (0, 0, 30, "refused"),
        (30, 5, 0, "refused"),
        (0, 5.1, 30, "done"),
        (15, 0, 0, "done"),
        (15, 0, 16, "refused"),
        (10, 0, 0, "done"),
        (10, 0, 30, "refused"),
        (20, 0, 0, "refused"),
    ],
)
def test_a_box_is_neither_entered_nor_crossed(lab_with, records, x, y, target, status):
    records["samX"].arrange(position=x)
    records["samY"].arrange(position=y)
    assert lab_with(KeepOut(BOX, "the beamstop")).run(plan=[to("samX", target)]).status == status


def test_a_plan_may_go_round_a_box(lab_with):
    agent = lab_with(KeepOut(BOX, "the beamstop"))
    assert agent.run(plan=[to("samY", 6), to("samX", 15), to("samY", 0)]).status == "refused"
    assert agent.run(plan=[to("samY", 6), to("samX", 30), to("samY", 0)]).status == "done"


def test_homing_and_a_moving_axis_could_be_anywhere(lab_with, records):
    agent = lab_with(KeepOut(BOX, "the beamstop"))
    assert agent.run(plan=[step("samX", "home")]).status == "refused"
    records["samY"].arrange(position=50)
    assert agent.run(plan=[step("samX", "home")]).status == "waiting"
    records["samY"].put("VELO", 1e-9)
    records["samY"].put("VAL", 60)
    assert agent.run(plan=[to("samX", 30)]).status == "refused"


def test_a_box_is_checked_again_on_fresh_readings(lab_with, records):
    def someone_moves_y(event):
        if event["event"] == "plan":
            records["samY"].arrange(position=0)

    records["samY"].arrange(position=50)
    agent = lab_with(KeepOut(BOX, "the beamstop"), on_event=someone_moves_y)
    assert (agent.run(plan=[to("samX", 30)]).status, records["samX"].log()) == ("refused", [])


def test_a_rule_of_your_own_that_raises_refuses(lab_with):
    class Gap(Interlock):
        reason, instruments = "the jaws keep apart", ["samX", "samY"]

        def allows(self, change):
            x, y = (change.after[name].data.position for name in self.instruments)
            return 1 / (x - y) > 0

    agent = lab_with(Gap())
    assert "the jaws keep apart" in agent.run(plan=[to("samX", -1)]).answer
    assert "ZeroDivisionError" in agent.run(plan=[to("samX", 0)]).answer
    assert agent.run(plan=[to("samX", 1)]).status == "done"


def lab_file(tmp_path, rule):
    motors = "".join(f'[instruments.{name}]\nuse = "motor"\n' for name in ("samX", "samY"))
    (tmp_path / "lab.toml").write_text(f"{motors}[[interlocks]]\n{rule}\n")
    return Lab.load(tmp_path / "lab.toml")


def test_a_resumed_run_keeps_the_lab_files_rules(tmp_path, make_agent, records):
    rule = 'reason = "the wall"\nkeep_out = {samX.position = [45, inf], samY.position = [-5, 5]}'
    records["samY"].arrange(position=20)
    waiting = make_agent(lab_file(tmp_path, rule)).run(plan=[to("samX", 50)])
    assert waiting.status == "waiting"
    records["samY"].arrange(position=0)
    with Agent.for_run(waiting.run_id) as agent:
        assert "the wall" in agent.resume(waiting.run_id, yes=True).answer
    assert records["samX"].log() == []


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        ('forbid = "samX"\nwhile = {samY = "moving"}', "needs a reason"),
        ('reason = "r"\nforbid = "samx"\nwhile = {samY = "moving"}', "Did you mean 'samX'"),
        ('reason = "r"\nforbid = "samX"\nwhile = {samY = "movin"}', "Did you mean 'moving'"),
        ('reason = "r"\nforbid = "samX.stop"\nwhile = {samY = "moving"}', "cannot be barred"),
        ('reason = "r"\nkeep_out = {samX = [1, 2]}', "samX.FIELD"),
        ('reason = "r"\nkeep_out = {"samX.unit" = [1, 2]}', "not a number"),
        ('reason = "r"\nkeep_out = {"samX.position" = [1]}', r"needs \[low, high\]"),
        ('reason = "r"\nkeep_out = {"samX.position" = [1, nan]}', r"needs \[low, high\]"),
        ('reason = "r"\nkeep_out = {"samX.position" = [1, "far"]}', r"needs \[low, high\]"),
        ('use = "sciborg_graph:Interlock"', r"needs allows\(\)"),
        ('use = "sciborg_graph:Lab"', "not a subclass"),
    ],
)
def test_a_mistaken_rule_is_named(tmp_path, rule, message):
    with pytest.raises(InputError, match=message):
        lab_file(tmp_path, rule)
