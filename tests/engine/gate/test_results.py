"""What a driver returns is kept whole, and what the engine keeps is its own."""

import json
import logging
import math
from typing import Annotated

import numpy
import pint
import pytest
from bench import Tank, TankSimulator, step
from pydantic import BaseModel, Field
from statemachine import State, StateMachine

from sciborg_graph import Driver, Instrument, Lab, Reading, Tolerance, command, invariant


def gauged(make_agent, result, **options):
    tank = Tank()
    tank.simulator = lambda place: type("S", (TankSimulator,), {"gauge": result})(
        place, tank.settings
    )
    return make_agent(Lab({"tank": tank}), **options).run(plan=[step("gauge", "tank")])


def test_nan_stays_nan_and_is_said(either_store, make_agent):
    record = gauged(make_agent, lambda _: {"level": math.nan, "top": math.inf})
    assert math.isnan(record.steps[0].result["level"])
    assert "level NaN, top inf" in record.answer
    shown = json.loads(json.dumps(record.to_json(), allow_nan=False))
    assert shown["steps"][0]["result"] == {"level": "NaN", "top": "Infinity"}


def test_arrays_are_whole_and_quantities_in_their_declared_unit(make_agent):
    small, large = numpy.arange(2000.0), numpy.arange(60_000.0).reshape(200, 300)
    result = {
        "level": pint.Quantity(250, "mL"),
        "trace": pint.Quantity(small, "mV"),
        "frame": large,
    }
    [receipt] = gauged(make_agent, lambda _: result).steps
    assert (receipt.result["level"], receipt.result["trace"]) == (
        pytest.approx(0.25),
        small.tolist(),
    )
    assert (receipt.units["result.trace"], [*receipt.artifacts]) == (
        "mV",
        [receipt.result["frame"]["file"]],
    )
    assert (numpy.load(receipt.result["frame"]["file"]) == large).all()


@pytest.mark.parametrize(("failures", "status"), [(2, "done"), (9, "refused")])
def test_a_measurement_that_gets_no_answer_is_tried_again(make_agent, failures, status):
    tries = iter(range(99))

    def gauge(_):
        if next(tries) < failures:
            raise TimeoutError
        return {"level": 1}

    record = gauged(make_agent, gauge)
    assert (record.status, record.resumable) == (status, status != "done")


def test_a_listeners_error_is_logged_and_so_is_each_command(make_agent, caplog):
    with caplog.at_level(logging.INFO, "sciborg"):
        assert gauged(make_agent, lambda _: {}, on_event=lambda _: 1 / 0).status == "done"
    assert "ZeroDivisionError" in caplog.text
    assert ("sciborg.device.tank", logging.INFO, "gauge done") in caplog.record_tuples


def test_what_a_run_hands_out_is_a_copy(make_agent):
    with make_agent(Lab({"tank": Tank()})).open() as run:
        run.state("tank").data["level"] = 99
        run.call("tank", "fill", {"level": 5}, key="k").args["level"] = 99
        assert (run.recorded("k").args, run.state("tank").data) == ({"level": 5}, {"level": 5})


Well = Annotated[float, Field(ge=0), Tolerance(0.1)]


class Tip(BaseModel):
    held: Well = 0
    count: int = 0


class Plate(Instrument):
    """Its readings are a little off."""

    class Chart(StateMachine):
        ready = State(initial=True)
        fill = ready.to.itself()

    class Data(BaseModel):
        wells: dict[str, list[Well]] = {"A": [0, 0]}
        tip: Tip = Tip()
        total: Well = 0

    @command("reversible")
    def fill(self):
        self.data.wells, self.data.total = {"A": [5, 0]}, 10

    @invariant("it never overflows")
    def holds_it(self):
        return self.data.total <= 10

    def driver(self, place):
        return self.reader


@pytest.mark.parametrize(("noise", "status"), [(0.09, "done"), (0.11, "refused")])
def test_a_tolerance_holds_at_a_bound_and_inside_lists_and_dictionaries(make_agent, noise, status):
    class Noisy(Driver):
        level = 0

        def read(self):
            wells, tip = {"A": [self.level + noise, -noise]}, {"held": -noise, "count": 0}
            return Reading(data={"wells": wells, "tip": tip, "total": 2 * self.level + noise})

        def fill(self):
            self.level = 5

        def stop(self):
            pass

    plate = Plate()
    plate.reader = Noisy()
    assert make_agent(Lab({"plate": plate})).run(plan=[step("fill", "plate")] * 2).status == status
