"""A run does not wait for an instrument that it does not use."""

import threading
from contextlib import contextmanager

import pytest
from moody import Doser
from pydantic import BaseModel
from statemachine import State, StateMachine

from sciborg_graph import Driver, Instrument, Lab, Reading, Step, command
from sciborg_graph._gate import connection

FREE, LIT, READS = threading.Event(), threading.Event(), []


class Lamp(Instrument):
    """A lamp whose line can hang."""

    active_states = ("lit",)

    class Chart(StateMachine):
        dark = State(initial=True)
        lit = State()
        light = dark.to(lit)
        stop = lit.to(dark) | dark.to.itself()

    class Data(BaseModel):
        pass

    @command("reversible")
    def light(self):
        """Light it."""

    def driver(self, place):
        return LampDriver()


class LampDriver(Driver):
    def read(self):
        READS.append(None)
        FREE.wait()
        return Reading(["lit" if LIT.is_set() else "dark"])

    def light(self):
        LIT.set()

    def stop(self):
        LIT.clear()

    def close(self):
        FREE.wait()


@pytest.fixture
def agent(make_agent, monkeypatch):
    monkeypatch.setattr(connection, "READ_SECONDS", 1e6)  # so whatever waits for it never ends
    FREE.set()
    LIT.clear()
    return make_agent(Lab({"lamp": Lamp(), "doser": Doser()}))


@contextmanager
def hanging():
    FREE.clear()
    READS.clear()
    try:
        yield
    finally:
        FREE.set()


def test_one_that_hangs_holds_up_no_run_and_is_not_taken_to_be_at_rest(agent):
    with hanging():
        record = agent.run(protocol="doser.note(1)")
        assert (record.status, record.left_active, len(READS)) == ("done", [], 1)
    assert "perhaps active: lamp." in record.answer


def test_one_that_was_left_active_is_named_though_it_hangs(agent):
    assert agent.run(plan=[Step("lamp", "light")]).answer.endswith("Still active: lamp (lit).")
    with hanging():
        record = agent.run(plan=[Step("doser", "note", {"number": 1})])
    assert (record.status, record.left_active) == ("done", ["lamp"])


def test_one_that_was_switched_on_by_hand_is_named(agent):
    LIT.set()
    assert agent.run(protocol="doser.note(1)").left_active == ["lamp"]
