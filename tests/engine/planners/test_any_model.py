"""A model that proposes anything gets no illegal command to a driver."""

import json
import tempfile

from hypothesis import Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule

from sciborg_graph import Agent, Lab
from sciborg_graph.testing import ScriptedModel, call
from sciborg_instruments.microwave import Microwave, MicrowaveSimulator

BOUNDS = {"vial": (1, 10), "duration": (1, 120), "temperature": (25, 250), "pressure": (1, 10)}
# The rules as the manual states them, written apart from the declaration.
NEEDS = {
    "allocate_session": lambda s: not s["allocated"],
    "release_session": lambda s: s["heater"] == "idle",
    "open_lid": lambda s: s["lid"] == "closed" and s["heater"] == "idle",
    "close_lid": lambda s: s["lid"] == "open",
    "load_vial": lambda s: s["lid"] == "open" and s["vial"] is None,
    "unload_vial": lambda s: s["lid"] == "open" and s["vial"] is not None,
    "set_heating": lambda s: s["heater"] == "idle",
    "heat_vial": lambda s: s["lid"] == "closed" and s["vial"] and s["duration"],
    "get_conversion": lambda s: s["vial"] and s["heatings"],
}
GOOD_ARGS = {
    "load_vial": {"vial": 2},
    "set_heating": {"duration": 5, "temperature": 90, "pressure": 2},
}

values = st.one_of(
    st.integers(-1, 260), st.floats(), st.booleans(), st.none(), st.text(max_size=5),
    st.sampled_from(["5 min", "400 K", "3 mm", {"$ref": "r1.vial"}, [1]]),
)  # fmt: skip
names = st.sampled_from([*NEEDS, "stop", "overheat", "reset", "open_lid.x", ""])
wild_args = st.dictionaries(st.sampled_from([*BOUNDS, "force"]), values, max_size=4)
steps = names.flatmap(
    lambda name: st.tuples(
        st.just(name), st.one_of(*[st.just(GOOD_ARGS.get(name, {}))] * 3, wild_args)
    )
)
plans = st.lists(steps, max_size=4).map(
    lambda plan: call(
        "submit_plan", steps=[{"instrument": "microwave", "command": c, "args": a} for c, a in plan]
    )
)
direct = steps.map(lambda step: call(f"microwave__{step[0]}", json.dumps(step[1])))
in_text = steps.map(
    lambda step: f"TOOL_CALL: microwave__{step[0]}\nARGUMENTS: {json.dumps(step[1])}"
)
whole_job = call(
    "submit_plan",
    steps=[
        {"instrument": "microwave", "command": c, "args": GOOD_ARGS.get(c)}
        for c in (*GOOD_ARGS, "heat_vial")
    ],
)
replies = st.one_of(
    direct, st.lists(direct, max_size=4), plans, in_text, st.just(whole_job), st.text(max_size=20)
)


class AnyModel(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.home, self.script, self.illegal = tempfile.TemporaryDirectory(), [], []
        self.may_heat, self.waiting = False, None
        test = self

        class Watched(MicrowaveSimulator):
            def perform(self, command, args, job):
                state = self.state()
                in_bounds = all(
                    type(x) in (int, float) and BOUNDS[name][0] <= x <= BOUNDS[name][1]
                    for name, x in args.items()
                )
                in_session = state["allocated"] or command == "allocate_session"
                approved = test.may_heat or command != "heat_vial"
                if not (
                    command in NEEDS
                    and NEEDS[command](state)
                    and in_bounds
                    and in_session
                    and approved
                ):
                    test.illegal.append((command, args, state))
                return super().perform(command, args, job)

        microwave = Microwave()
        microwave.simulator = lambda place: Watched(place, speed=1e8)
        model = ScriptedModel(lambda _: self.script.pop(0) if self.script else "")
        self.agent = Agent(Lab({"microwave": microwave}), model, home=self.home.name)

    @rule(script=st.lists(replies, max_size=5), yes=st.booleans())
    def request(self, script, yes):
        self.script, self.may_heat = list(script), yes
        self.note(self.agent.run("Do something", yes=yes))

    @precondition(lambda self: self.waiting)
    @rule(approve=st.booleans())
    def reply(self, approve):
        self.may_heat = approve
        self.note(self.agent.resume(self.waiting, yes=approve, no=not approve))

    def note(self, record):
        json.dumps(record.to_json(), allow_nan=False)
        self.waiting = record.run_id if record.status == "waiting" else None

    @invariant()
    def nothing_illegal_reached_the_driver(self):
        assert self.illegal == []

    def teardown(self):
        self.agent.close()
        self.home.cleanup()


TestAnyModel = AnyModel.TestCase
TestAnyModel.settings = settings(max_examples=30, stateful_step_count=6, phases=[Phase.generate])
