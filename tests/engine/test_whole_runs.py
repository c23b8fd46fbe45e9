"""Whole runs on three devices and two homes, through every mishap, judged by the devices' own log."""

import tempfile
from pathlib import Path
from typing import get_args

import pytest
from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    precondition,
    rule,
    run_state_machine_as_test,
)

from sciborg_evals._crash.jobs import Style
from sciborg_evals._crash.world import MISHAPS, STEPS, Broken, World
from sciborg_graph._gate import attempt, identity, people, world
from sciborg_graph._journal.device_record import DeviceRecord
from sciborg_graph._loop import nodes, way_out
from sciborg_graph._report import account

work = st.lists(st.sampled_from(STEPS[2:7]), min_size=1, max_size=3)
experiments = st.one_of(
    work.map(lambda steps: [STEPS[0], *steps, STEPS[1]]),
    work.map(lambda steps: [STEPS[0], *steps]),
    work.map(lambda steps: steps * 2),
    st.lists(st.sampled_from(STEPS), min_size=1, max_size=5),
)
users, counts = st.sampled_from([0, 1]), st.sampled_from([2, 1, 3, 4])


def machine(mishaps=(None, *MISHAPS), styles=None):
    befalls = {"mishap": st.sampled_from(mishaps), "count": counts}

    class Bench(RuleBasedStateMachine):
        """`World` checks rules 1 to 7 after each of these."""

        def __init__(self):
            super().__init__()
            self.folder = tempfile.TemporaryDirectory()
            self.world = World(Path(self.folder.name))

        @rule(
            user=users,
            style=st.sampled_from(styles or get_args(Style)),
            steps=experiments,
            yes=st.sampled_from([True, False]),
            **befalls,
        )
        def begin(self, user, style, steps, yes, mishap, count):
            self.world.go_on(self.world.ask(user, style, steps, yes), mishap, count)

        @precondition(lambda self: self.world.unended())
        @rule(which=counts, approve=st.sampled_from([True, True, False]), **befalls)
        def carry_on(self, which, approve, mishap, count):
            runs = self.world.unended()
            run = runs[-which % len(runs)]
            if run in self.world.waiting():
                self.world.reply(run, approve)
            self.world.go_on(run, mishap, count)

        @precondition(lambda self: self.world.runs)
        @rule(user=users, what=st.sampled_from(["stop", "heater", "pump"]))
        def interfere(self, user, what):
            self.world.stop(user) if what == "stop" else self.world.by_hand(what)

        @precondition(lambda self: self.world.runs)
        @rule(which=counts)
        def slip_up(self, which):
            for run in self.world.runs[-2:]:
                self.world.reply_late(run, which)
                self.world.change_the_script(run)

        def teardown(self):
            self.world.close()
            self.folder.cleanup()

    return Bench


def drive(bench, examples):
    quick = {"phases": [Phase.generate], "suppress_health_check": list(HealthCheck)}
    limits = {"max_examples": examples, "stateful_step_count": 12, "report_multiple_bugs": False}
    run_state_machine_as_test(bench, settings=settings(**quick, **limits))


def test_every_rule_holds_through_any_mishap():
    drive(machine(), 25)


def never_makes_safe(held, scope, *, make_safe, leave=way_out._leave, **others):
    return leave(held, scope, make_safe=False, **others)


def takes_any_reply(held, given, reply=people.reply):
    return reply(held, people.Reply(yes=given.yes, no=given.no, settle=given.settle))


FAULTS = {
    "a key ignores its arguments": (
        (identity, "check_same", lambda *_: None),
        machine([None], ["script"]),
        "rule 1",
    ),
    "every round's calls have the same keys": (
        (nodes, "call_namer", lambda _: None),
        machine([None], ["workflow"]),
        "rule [12]",
    ),
    "steps that were never reached go unmentioned": (
        (account, "_never_reached", lambda *_: {}),
        machine(["clog"], ["plan"]),
        "rule 2",
    ),
    "a failed run leaves its heater on": (
        (way_out, "_leave", never_makes_safe),
        machine(["clog"], ["plan"]),
        "rule 3",
    ),
    "stop forgets what a run left active": (
        (DeviceRecord, "needs_stopping", lambda _: False),
        machine([None], ["plan"]),
        "rule 4",
    ),
    "a reading that shows nothing sends a dose again": (
        (attempt.Attempt, "irreversible", property(lambda _: False, lambda *_: None)),
        machine(["late reply"], ["plan"]),
        "rule 5",
    ),
    "a yes answers whatever is asked by now": (
        (people, "reply", takes_any_reply),
        machine([None], ["script"]),
        "rule 6",
    ),
    "resume does not look at the lab": (
        (world, "changes", lambda *_: world.Changes()),
        machine([None, "stop"], ["script"]),
        "rule 7",
    ),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_it_finds_a_fault_that_is_put_back(fault, monkeypatch):
    patch, bench, rule_broken = FAULTS[fault]
    monkeypatch.setattr(*patch, raising=False)
    with pytest.raises(Broken, match=rule_broken):
        drive(bench, 300)
