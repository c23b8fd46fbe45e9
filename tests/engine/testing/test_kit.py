from importlib import metadata
from pathlib import Path

import pytest
from doser import Doser, DoserSimulator
from pydantic import BaseModel
from statemachine import State, StateMachine
from terminal import sciborg

from sciborg_graph import (
    Driver,
    Forbid,
    InputError,
    Instrument,
    Lab,
    Reading,
    Simulator,
    command,
    guard,
    invariant,
)
from sciborg_graph.testing import check, explore, mutate
from sciborg_instruments.motor import Motor

SHIPPED = {point.name: point for point in metadata.entry_points(group="sciborg.instruments")}


class Valve(Instrument):
    class Chart(StateMachine):
        closed = State(initial=True)
        opened = State()
        open_it = closed.to(opened)
        close_it = opened.to(closed)

    @command("reversible")
    def open_it(self) -> None:
        """Open the valve."""

    @command("reversible")
    def close_it(self) -> None:
        """Close the valve."""


class ValveDriver(Simulator):
    def __init__(self, place):
        super().__init__(place, {"at": "closed"})
        self.at = "closed"

    def read(self):
        return Reading([self.state()["at"]])

    def perform(self, command, args, job):
        self.at = {"open_it": "opened", "close_it": "closed"}[command]
        with self.changing() as state:
            state["at"] = self.at

    def stop(self):
        pass


class SkipsByItsMemory(ValveDriver):
    def perform(self, command, args, job):
        if command == "open_it" or self.at == "opened":
            super().perform(command, args, job)


class ReadsItsMemory(ValveDriver):
    def read(self):
        return Reading([self.at])


class AllInMemory(ReadsItsMemory):
    def perform(self, command, args, job):
        self.at = {"open_it": "opened", "close_it": "closed"}[command]


@pytest.mark.parametrize(
    ("driver", "kinds"),
    [
        (ValveDriver, []),
        (AllInMemory, []),
        (SkipsByItsMemory, ["disagreement"]),
        (ReadsItsMemory, ["driver"]),
    ],
)
def test_a_driver_that_keeps_state_on_itself_is_found(driver, kinds):
    class Driven(Valve):
        def simulator(self, place):
            return driver(place)

    findings = check(Driven, examples=1).findings
    assert [finding.kind for finding in findings] == kinds
    assert all("built anew" in str(finding) for finding in findings)


# These are nothing without a device or a server, and are checked with their own tests.
ADAPTERS = {"specialist", "mcp", "epics", "ophyd", "pylabrobot", "scpi"}


@pytest.mark.parametrize("name", sorted({*SHIPPED} - ADAPTERS))
def test_every_instrument_we_ship_passes(name):
    bound = 4000 if name == "grains" else 2500  # five stages in a row, each with many arguments
    report = check(SHIPPED[name].load(), bound=bound, examples=3, seconds=8)
    assert report.passed, "\n".join(map(str, report.findings))
    assert report.coverage["drivers"]["steps"]


def test_a_search_says_whether_it_was_complete():
    assert explore(Valve).coverage["search"] == {
        "states": 2,
        "steps": 4,
        "chart_states": [2, 2],
        "commands": [3, 3],
        "hit_bound": False,
    }
    assert explore(Doser, bound=50).coverage["search"]["hit_bound"]


def test_interlocks_that_lock_each_other_are_a_dead_end():
    rules = [Forbid("a", {"b": "opened"}, "b is open"), Forbid("b.close_it", {"a": "opened"}, "x")]
    report = explore(Lab({"a": Valve(), "b": Valve(), "c": Valve()}, interlocks=rules))
    assert {finding.kind for finding in report.findings} == {"dead_end"}
    assert str(report.findings[0]).endswith("1. a.open_it()\n  2. b.open_it()")
    assert report.coverage["search"]["states"] == 4 + 2, "c is searched apart"


def test_mutation_names_the_guards_that_no_invariant_covers():
    class Forgetful(Doser):
        def never_overflows(self):
            return True

    assert "doser.dose: has_room" not in mutate(Doser, bound=300)
    unnoticed = mutate(Forgetful, bound=300)
    assert "forgetful.dose: has_room" in unnoticed
    assert "forgetful.dose: is_shut" not in unnoticed


def test_a_negated_guard_is_mutated_too():
    class Latch(Valve):
        class Chart(StateMachine):
            closed = State(initial=True)
            opened = State()
            open_it = closed.to(opened, unless="is_spent") | opened.to.itself(unless="is_spent")
            close_it = opened.to(closed)

        @guard("it is not spent")
        def is_spent(self) -> bool:
            return "opened" in self.states

        @invariant("nothing")
        def says_nothing(self) -> bool:
            return True

    assert mutate(Latch) == ["latch.open_it: is_spent"]


def test_hardware_is_driven_only_when_asked_for_and_nothing_is_approved():
    used = []

    class Real(DoserSimulator):
        simulated = False

        def perform(self, command, args, job):
            used.append(command)
            return super().perform(command, args, job)

    class Wired(Doser):
        def driver(self, place):
            used.append("driver")
            return Real(place)

    assert check(Wired, bound=100, examples=1, seconds=0.5).passed
    assert used == []
    assert check(Wired, bound=100, examples=1, hardware=True).passed
    assert "open_door" in used
    assert "dose" not in used


def test_a_simulator_that_may_be_hardware_is_refused():
    class Careless(Doser):
        class Simulated(DoserSimulator):
            simulated = False

    with pytest.raises(InputError, match="may be hardware"):
        check(Careless)


def test_a_motor_with_a_pv_is_checked_on_its_simulator(monkeypatch):
    monkeypatch.setattr(Motor, "driver", lambda *_: pytest.fail("the real driver was opened"))
    assert explore(Motor(pv="test:m1", low=0, high=5), bound=300).passed


def test_made_up_paths_stay_out_of_the_working_folder(tmp_path, monkeypatch):
    written = []

    class Copier(Driver):
        def copy(self, source, out):
            out.write_text("")
            written.append(out)
            source.read_text()

        def stop(self):
            pass

    class Files(Instrument):
        class Chart(StateMachine):
            ready = State(initial=True)
            copy = ready.to.itself()

        class Settings(BaseModel):
            cache: Path = Path("cache")

        @command("compute")
        def copy(self, source: Path, out: Path) -> None:
            """Copy a file."""

        def simulator(self, place):
            self.settings.cache.mkdir()
            return Copier()

    monkeypatch.chdir(tmp_path)
    report = check(Files, examples=1)
    assert report.passed
    assert "files.copy never ran to its end on a driver." in report.notes
    assert written
    assert not any(path.exists() for path in [*written, Path("cache")])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "Name an instrument"),
        (["motr"], "Did you mean 'motor'?"),
        (["motor", "--bound", 0], "at least 1"),
    ],
)
def test_bad_input(arguments, message):
    done = sciborg("check", *arguments)
    assert done.returncode == 2
    assert message in done.stderr
