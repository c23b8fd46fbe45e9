"""Bugs in what a command takes, and between instruments."""

from typing import Annotated, Literal

import pytest
from cell_bench import cell
from hypothesis import strategies as st
from pydantic import BaseModel, Field
from statemachine import State, StateMachine

from sciborg_graph import (
    Always,
    AtEnd,
    Forbid,
    InputError,
    Instrument,
    Lab,
    Unit,
    command,
    guard,
    invariant,
)
from sciborg_graph.testing import check, explore, mutate


def only(report):
    (finding,) = report.findings
    return finding, [step["command"] for step in finding.plan["steps"]]


def test_the_sound_cell_passes_and_its_interlocks_are_mutated():
    report = check(cell.make_cell(), bound=2500, examples=1, seconds=1)
    assert report.passed, report.findings
    verdicts = {row["guard"]: row["verdict"] for row in report.mutations}
    assert verdicts["the shaker is running"] == verdicts["has_room"] == "noticed"
    assert verdicts["the reader's lid is in the way"] == "unnoticed"


def test_a_well_that_is_named_twice_in_one_list_overflows():
    class Handler(cell.Handler):
        @guard("a well would overflow")
        def has_room(self, wells, volumes):
            return all(
                self.data.volumes.get(w, 0) + v <= 300 for w, v in zip(wells, volumes, strict=True)
            )

    finding, commands = only(explore(Handler, bound=500))
    wells = finding.plan["steps"][0]["args"]["wells"]
    assert commands == ["dispense"] and len(set(wells)) < len(wells)


def test_a_driver_that_sorts_only_one_of_two_lists_is_found():
    class Sorting(cell.HandlerSimulator):
        def dispense(self, reagent, wells, volumes):
            super().dispense(reagent, sorted(wells), volumes)

    class Handler(cell.Handler):
        def simulator(self, place):
            return Sorting(place)

    finding, commands = only(check(Handler, bound=300, seconds=300))
    assert (finding.kind, commands) == ("disagreement", ["dispense"])


@pytest.mark.parametrize(
    ("missing", "steps"), [(0, ["measure"]), (2, ["start", "move"])], ids=["reading", "move"]
)
def test_a_missing_interlock_breaks_a_property(missing, steps):
    rules = [rule for at, rule in enumerate(cell.INTERLOCKS) if at != missing]
    finding, commands = only(explore(cell.make_cell(rules), bound=1500))
    assert (finding.kind, commands) == ("property", steps)


def test_an_order_that_nothing_enforces_is_found():
    class Handler(cell.Handler):
        @guard("never")
        def has_a_clean_tip(self, reagent):
            return True

    finding, commands = only(explore(cell.make_cell(handler=Handler()), bound=1500))
    assert "washed between reagents" in finding.text and commands == ["dispense", "dispense"]


class Gate(Instrument):
    """It counts, and can always be polished, so its states have no end."""

    class Chart(StateMachine):
        down = State(initial=True)
        up = State()
        lift = down.to(up, cond="is_rested")
        lower = up.to(down)
        polish = down.to.itself() | up.to.itself()

    class Data(BaseModel):
        polished: int = 0

    class Settings(BaseModel):
        rest: int = 0

    @command("reversible")
    def lift(self) -> None:
        """Lift it."""

    @command("reversible")
    def lower(self) -> None:
        """Lower it."""

    @command("reversible")
    def polish(self) -> None:
        """Polish it."""
        self.data.polished += 1

    @guard("it needs polishing")
    def is_rested(self) -> bool:
        return not self.settings.rest or self.data.polished >= self.settings.rest


def test_a_deadlock_is_found_despite_counters():
    rules = [Forbid("a.lower", {"b": "up"}, "b is up"), Forbid("b.lower", {"a": "up"}, "a is up")]
    finding = explore(Lab({"a": Gate(), "b": Gate()}, interlocks=rules), bound=1000).findings[0]
    assert finding.kind == "dead_end" and "a.lower and b.lower wait for each other" in finding.text
    assert len(finding.plan["steps"]) == 2
    assert explore(Lab({"a": Gate(), "b": Gate()}, interlocks=rules[:1]), bound=1000).passed


def test_a_way_out_that_is_far_off_is_no_dead_end():
    rules = [Forbid("a.lower", unless={"b": "up"}, reason="b is down")]
    assert explore(Lab({"a": Gate(), "b": Gate(rest=150)}, interlocks=rules), bound=3000).passed


def test_an_ending_that_can_never_be_reached_is_a_dead_end():
    rules = [Forbid("a.lower", {"a": "up"}, "it is stuck")]
    lab = Lab(
        {"a": Gate()},
        interlocks=rules,
        properties=[AtEnd("a is down", lambda lab: "down" in lab.a.states)],
    )
    assert "never again be true that a is down" in only(explore(lab, bound=300))[0].text


def test_a_limit_that_is_hundreds_of_steps_away_is_reached():
    limit = Always("it is not worn through", lambda lab: lab.a.data.polished <= 400)
    finding, commands = only(
        explore(Lab({"a": Gate(), "b": Gate()}, properties=[limit]), bound=4000)
    )
    assert commands == ["polish"] * 401 and "381 more" in str(finding)


class Transfer(BaseModel):
    source: Literal["A", "B"]
    volume: Annotated[float, Unit("uL"), Field(gt=0, le=60)]


class Pump(Instrument):
    class Chart(StateMachine):
        ready = State(initial=True)
        draw = ready.to.itself()
        unlock = ready.to.itself(cond="is_the_code")

    class Data(BaseModel):
        drawn: float = 0
        flows: dict[str, float] = {}

    @command("reversible")
    def draw(
        self,
        transfers: list[Transfer],
        flows: dict[str, Annotated[float, Unit("uL/s"), Field(ge=0, le=9)]],
    ) -> None:
        """Draw from each source."""
        self.data.drawn, self.data.flows = sum(each.volume for each in transfers), flows

    @command("reversible")
    def unlock(self, code: str) -> None:
        """Unlock it."""

    @guard("that is not the code")
    def is_the_code(self, code: str) -> bool:
        return code.isdigit() and int(code) % 97 == 13

    @invariant("it holds at most 100 µL")
    def fits(self) -> bool:
        return self.data.drawn <= 100


def test_nested_arguments_are_made_up_and_their_units_convert(make_agent):
    assert only(explore(Pump, bound=200))[0].kind == "invariant"
    args = {"transfers": [{"source": "A", "volume": "0.05 mL"}], "flows": {"A": "0.12 mL/min"}}
    record = make_agent(Lab({"pump": Pump()})).run(
        plan=[{"instrument": "pump", "command": "draw", "args": args}]
    )
    assert record.state["pump"]["data"] == {"drawn": 50, "flows": {"A": pytest.approx(2)}}


def test_a_command_that_was_never_sent_fails_until_it_has_a_strategy():
    one = {"draw.transfers": [[{"source": "A", "volume": "10 uL"}]]}
    finding = only(explore(Pump, bound=200, strategies=one))[0]
    assert finding.kind == "unreachable" and "pump.unlock" in finding.text
    codes = one | {"pump.unlock.code": st.integers(0, 9).map(lambda n: str(13 + 97 * n))}
    assert explore(Pump, bound=200, strategies=codes).passed
    assert mutate(Pump, bound=200, strategies=codes) == []
    with pytest.raises(InputError, match=r"Did you mean 'pump\.unlock\.code'"):
        explore(Pump, strategies={"pump.unlock.cod": ["13"]})
