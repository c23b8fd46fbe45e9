from typing import Annotated

import pytest
from pydantic import BaseModel, Field
from statemachine import State, StateChart, StateMachine

from sciborg_graph import DeclarationError, Instrument, Lab, Tolerance, Unit, command, guard


def declare(chart=None, **members):
    class Switch(StateMachine):
        off = State(initial=True)
        on = State()
        turn_on = off.to(on)
        turn_off = on.to(off)

    commands = {name: command("reversible")(lambda self: None) for name in ("turn_on", "turn_off")}
    members = {"Chart": chart or Switch, **commands, **members}
    return type("Lamp", (Instrument,), {k: v for k, v in members.items() if v is not None})


def taking(annotation):
    def turn_on(self, power):
        pass

    if annotation is not None:
        turn_on.__annotations__["power"] = annotation
    return command("reversible")(turn_on)


class NoDefault(BaseModel):
    level: float


class BadTolerance(BaseModel):
    level: Annotated[float, Tolerance("slack")] = 0


class Lenient(StateChart):
    off = State(initial=True)
    turn_on = off.to.itself()


class Clashing(StateMachine):
    class both(State.Parallel):  # noqa: N801
        class left(State.Compound):  # noqa: N801
            idle = State(initial=True)
            turn_on = idle.to.itself()

        class right(State.Compound):  # noqa: N801
            idle = State(initial=True)
            turn_off = idle.to.itself()


class Guarded(StateMachine):
    off = State(initial=True)
    on = State()
    turn_on = off.to(on, cond="has_bulb")
    turn_off = on.to(off)


@pytest.mark.parametrize(
    ("members", "message"),
    [
        ({"Chart": None}, "needs a Chart"),
        ({"chart": Lenient}, "Derive it from StateMachine"),
        ({"chart": Clashing}, "Two states are named 'idle'"),
        ({"turn_off": None}, "'turn_off' has no @command"),
        ({"dim": command("reversible")(lambda self: None)}, "chart needs an event"),
        ({"turn_on": taking(None)}, "give 'power' a name and type"),
        ({"turn_on": taking(Annotated[float, Unit("wats")])}, "'wats' is not a unit"),
        ({"turn_on": taking(Annotated[float, Field(ge=5, le=1)])}, "within its bounds"),
        ({"turn_on": command("irreversible", insertable=True)(lambda self: None)}, "insertable"),
        ({"turn_on": command("reversible", outcomes=["lit"])(lambda self: None)}, "is no event"),
        ({"Data": NoDefault}, "'level' needs a default"),
        ({"Data": BadTolerance}, "no field 'slack'"),
        ({"active_states": ["on"]}, "needs a stop transition"),
        ({"fault_states": ["of"]}, "Did you mean 'off'"),
        ({"chart": Guarded, "has_blub": guard("no bulb")(lambda self: True)}, "mean 'has_blub'"),
        ({"spare": guard("never")(lambda self: True)}, "guards nothing"),
        ({"chart": Guarded, "has_bulb": guard("x")(lambda self, watts: True)}, "does not have"),
        ({"examples": {"Light it": ["turnon"]}}, "Did you mean 'turn_on'"),
    ],
)
def test_a_mistake_fails_when_the_class_is_defined(members, message):
    with pytest.raises(DeclarationError, match=message):
        declare(**members)


def test_a_decorator_without_its_arguments_is_explained():
    with pytest.raises(DeclarationError, match="needs a consequence"):
        command(lambda self: None)


def test_a_guard_that_raises_refuses(make_agent):
    lamp = declare(Guarded, has_bulb=guard("there is no bulb")(lambda self: 1 / 0))
    record = make_agent(Lab({"lamp": lamp()})).run(
        plan=[{"instrument": "lamp", "command": "turn_on"}]
    )
    assert record.status == "refused"
    assert "ZeroDivisionError" in record.answer


def test_a_declaration_alone_is_simulated_and_keeps_its_state(make_agent):
    lab, plan = Lab({"lamp": declare()()}), [{"instrument": "lamp", "command": "turn_on"}]
    assert make_agent(lab).run(plan=plan).state["lamp"]["states"] == ["on"]
    again = make_agent(lab).run(plan=plan)
    assert "turn_on refused: it is on. Allowed now: turn_off, stop." in again.answer
