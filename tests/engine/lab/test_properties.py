import pytest
from cell_bench import at_the_reader, cell, doses

from sciborg_graph import Always, Forbid, InputError, Interlock, Lab, Order, Step

MEASURE = Step("reader", "measure", {"well": "A1"})
DYE = 'handler.dispense(reagent="dye", wells=["A1"], volumes=[5])\n'


@pytest.mark.parametrize(
    ("protocol", "why"),
    [
        ('shaker.start(speed=200)\narm.move(to="reader")', "never moves a shaking plate"),
        ("reader.open_lid()", "would end without the property that the lid is closed"),
        (
            'arm.move(to="reader")\nif reader.measure(well="A1").absorbance > 1:\n    reader.open_lid()',
            "absorbance (line 2) > 1",
        ),
    ],
)
def test_a_protocol_that_could_break_a_property_does_not_start(make_agent, home, protocol, why):
    record = make_agent(cell.make_cell([])).run(protocol=DYE + protocol, yes=True)
    assert (record.status, doses(home)) == ("refused", [])
    assert why.replace("line 2", "line 3") in record.answer


def test_the_proof_follows_an_order_through_a_loop(make_agent):
    order = Order(
        "wash first", first="handler.wash", then="handler.dispense", after="handler.dispense"
    )
    agent = make_agent(Lab({"handler": cell.Handler()}, properties=[order]))
    loop = f"for _ in range(2):\n    {DYE}"
    assert "round 2" in agent.run(protocol=loop, dry_run=True).answer
    kept = agent.run(protocol=f"{loop}    handler.wash()", dry_run=True)
    assert kept.status == "done" and "On every path that was followed: wash first" in kept.answer


@pytest.mark.parametrize(
    ("terms", "steps", "holds"),
    [
        ({}, "use:1", False),
        ({}, "prime:1 use:2 use:3", True),
        ({"same": "x"}, "prime:1 use:1 use:2", False),
        ({"same": "x"}, "prime:2 prime:1 use:1 use:2", True),
        ({"after": "soil"}, "use:1 soil:1 prime:1 use:1", True),
        ({"after": "soil"}, "prime:1 soil:1 use:1", False),
        ({"changing": "x"}, "use:1 use:1 prime:9 use:2", True),
        ({"changing": "x"}, "use:1 use:2", False),
    ],
)
def test_orders(terms, steps, holds):
    order, past = Order("in order", first="prime", then="use", **terms), frozenset()
    for name, value in (step.split(":") for step in steps.split()):
        past = None if past is None else order.advanced(past, name, {"x": value})
    assert (past is not None) == holds


@pytest.mark.parametrize(
    "mistaken",
    [
        Order("x", first="handler.wsh", then="handler.dispense"),
        Order("x", first="handler.wash", then="handler.dispense", changing="reagant"),
        Always("x", lambda lab, step: step.name != "handler.dispence"),
    ],
)
def test_a_property_that_could_never_apply_is_refused(mistaken):
    with pytest.raises(InputError, match="Did you mean"):
        Lab({"handler": cell.Handler()}, properties=[mistaken])


class NamesTheReading(Interlock):
    reason, instruments = "it is shaking", ["reader", "shaker"]

    def allows(self, change):
        return change.command != "measure" or "still" in change.before["shaker"].states


@pytest.mark.parametrize(
    "rule",
    [
        Forbid("reader.measure", {"shaker": "shaking"}, "it is shaking"),
        Forbid("reader.measure", unless={"shaker": "still"}, reason="it is shaking"),
        NamesTheReading(),
    ],
)
def test_an_interlock_guards_a_reading(make_agent, home, rule):
    with make_agent(cell.make_cell([rule])).open() as run:
        assert run.call("reader", "measure", MEASURE.args).outcome == "done"
        run.call("shaker", "start", {"speed": 200})
        assert "it is shaking" in run.call("reader", "measure", MEASURE.args).reason
    assert at_the_reader(home) == ["measure"]


def test_a_lab_file_gives_unless_and_properties(tmp_path):
    names = "\n".join(
        f'{n.lower()} = {{use = "cell:{n}"}}' for n in "Handler Arm Shaker Reader".split()
    )
    rule = '[[interlocks]]\nreason = "r"\nforbid = ["arm"]\nunless = {shaker = "still"}'
    (tmp_path / "lab.toml").write_text(
        f'properties = "cell:PROPERTIES"\n[instruments]\n{names}\n{rule}'
    )
    lab = Lab.load(tmp_path / "lab.toml")
    assert (lab.properties, lab.interlocks[0].unless) == (cell.PROPERTIES, {"shaker": "still"})
    assert lab.to_json()["properties"] == "cell:PROPERTIES"
