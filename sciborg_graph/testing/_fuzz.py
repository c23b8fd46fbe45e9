"""Drives a lab's drivers through the gate: a fixed tour, then a Hypothesis state machine."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import hypothesis
from hypothesis import strategies as st
from hypothesis.errors import Flaky
from hypothesis.stateful import RuleBasedStateMachine, initialize, rule, run_state_machine_as_test

from sciborg_graph._lab.lab import Lab
from sciborg_graph._lab.model import LabModel
from sciborg_graph.testing._budget import Budget
from sciborg_graph.testing._finding import Finding, Move, moves_of
from sciborg_graph.testing._probe import CRASH_AFTER, CRASHES, DEVICE_ERROR, FAULTS, NEW_DRIVER
from sciborg_graph.testing._rig import Rig
from sciborg_graph.testing._shapes import quietly
from sciborg_graph.testing._trial import Found, Tally, Trial
from sciborg_graph.testing._values import Values, is_open_ended

_STEPS_PER_EXAMPLE = 25
_PATIENCE_SECONDS, _FIRST_PATIENCE_SECONDS = 0.1, 5.0
_SECONDS_TO_SHRINK, _TOURS_SHARE = 8.0, 0.7

# What is drawn never depends on the device, whose clock makes no two runs the same. A whole
# number picks a value near a boundary, and a fraction lies between two of those.
_PICKS = st.integers(0, 9999)
_DIALS = st.lists(st.integers(0, 99) | st.floats(0, 1), min_size=4, max_size=4)


class Fuzzer:
    def __init__(
        self,
        lab: Lab,
        model: LabModel,
        values: Mapping[str, Values],
        routes: Sequence[tuple[Move, ...]],
        other_routes: Sequence[tuple[Move, ...]],
        *,
        seconds: float,
        hardware: bool,
    ) -> None:
        self.lab, self.model, self.values, self.routes = lab, model, values, routes
        self._other_routes = other_routes
        self.hardware, self.tally = hardware, Tally()
        self.calls = [(name, command) for name in values for command in values[name].of]
        self.patience = math.inf if hardware else _PATIENCE_SECONDS
        self._seconds, self._budget = seconds, Budget(math.inf)
        self.was_cut_short = False
        self.first: Found | None = None
        self._rig: Rig | None = None

    @property
    def out_of_time(self) -> bool:
        return self._budget.is_spent

    def begin(self) -> Trial:
        """On fresh simulators. Hardware cannot start afresh, so neither does its memory."""
        if self._rig is None or not self.hardware:
            self.close()
            self._rig = Rig(self.lab, self.model, hardware=self.hardware)
        return Trial(self._rig, self.tally)

    def close(self) -> None:
        rig, self._rig = self._rig, None
        if rig is not None:
            rig.close()

    def run(self, examples: int, seed: int) -> Finding | None:
        """The first bug, with the fewest steps that show it."""
        # However slow the machine, each command is sent once.
        for route in self.routes:
            if found := self._play(route, max(self.patience, _FIRST_PATIENCE_SECONDS)):
                return self._shrink(found)
        for moves in () if self.hardware else self._first_mishaps():
            if found := self._play(moves, self.patience):
                return self._shrink(found)
        self._budget = Budget(self._seconds * _TOURS_SHARE, by_the_clock=self.hardware)
        for moves in () if self.hardware else self._tour():
            self.was_cut_short = self.out_of_time
            if not self.was_cut_short and (found := self._play(moves, self.patience)):
                return self._shrink(found)
        self._budget.seconds = self._seconds
        settings = quietly(
            examples, hypothesis.Phase.generate, stateful_step_count=_STEPS_PER_EXAMPLE
        )
        try:
            factory: Any = hypothesis.seed(seed)(lambda: _Machine(self))
            run_state_machine_as_test(factory, settings=settings)
        except (Found, Flaky):
            if self.first is None:
                raise
        return self._shrink(self.first) if self.first else None

    def move(self, name: str, command: str, dials: Sequence[float]) -> Move:
        parameters = self.model.machines[name].commands[command].parameters
        if command in self.values[name].shaped:
            rows = self.values[name].combinations[command] or [{}]
            return Move(name, command, rows[hash(dials[0]) % len(rows)])
        args: dict[str, Any] = {}
        for place, (key, options) in enumerate(self.values[name].of[command].items()):
            dial, parameter = dials[place % len(dials)], parameters[key]
            if isinstance(dial, float) and parameter.numeric and None not in options:
                value = options[0] + round(dial, 3) * (
                    options[hash(dial) % len(options)] - options[0]
                )
                args[key] = round(value) if parameter.kind == "integer" else float(f"{value:.6g}")
            elif options:
                args[key] = options[hash(dial) % len(options)]
        return Move(name, command, args)

    def _first_mishaps(self) -> Iterator[Sequence[Move]]:
        """However short the time, each instrument has a fault and a crash, where they matter most."""
        for name, machine in self.model.machines.items():
            own = [r for r in self.routes if r[-1].instrument == name and r[-1].command != "stop"]
            kinds = [machine.commands[str(route[-1].command)].consequence for route in own]
            ranks = [(kind != "irreversible", not kind.physical) for kind in kinds]
            if own:
                *way, last = own[ranks.index(min(ranks))]
                yield from ([*way, replace(last, mishap=m)] for m in (DEVICE_ERROR, CRASH_AFTER))

    def _tour(self) -> Iterator[Sequence[Move]]:
        """Each command with each of its arguments, in each kind of state, and with each mishap.

        They take turns, so that running out of time leaves out no command.
        """
        lanes: list[list[Sequence[Move]]] = []
        far: list[Sequence[Move]] = []
        for *way, last in self.routes:
            call, readings = (last.instrument, last.command), self._readings(last.instrument)
            others = [r for r in self._other_routes if (r[-1].instrument, r[-1].command) == call]
            # The last is sent twice and then read, since what adds up shows only then.
            near = [route for route in others if len(route) <= _STEPS_PER_EXAMPLE]
            far += [route for route in others if len(route) > _STEPS_PER_EXAMPLE]
            ways = [(*way, last), *near[-1:]]
            lanes.append([[*map(_in_a_new_run, (*route, *readings))] for route in ways])
            lanes.append([[*route, route[-1], *readings] for route in near[::2]])
            lanes.append([[*route, route[-1], *readings] for route in near[1::2][::-1]])
            lanes.append([[*way, replace(last, mishap=mishap)] for mishap in (*FAULTS, *CRASHES)])
        turns = (moves for turn in itertools.zip_longest(*lanes) for moves in turn if moves)
        return itertools.chain(turns, far)

    def _readings(self, name: str) -> list[Move]:
        return [
            Move(name, command.name, args)
            for command in self.model.machines[name].commands.values()
            if command.consequence == "information" and not is_open_ended(command)
            for args in self.values[name].combinations[command.name][:1]
        ]

    def _play(self, moves: Sequence[Move], patience: float) -> Found | None:
        trial = self.begin()
        try:
            for move in itertools.takewhile(lambda _: not self.out_of_time, moves):
                trial.send(move, patience)
        except Found as found:
            return found
        return None

    def _shrink(self, found: Found) -> Finding:
        """Drop steps and mishaps, and make arguments ordinary, while the same bug shows.

        Hypothesis would shrink its draws, which mean other commands once a step is gone.
        """
        self._budget = Budget(0 if self.hardware else _SECONDS_TO_SHRINK)
        tally, self.tally = self.tally, Tally()
        tried: set[str] = set()
        candidates = self._simpler(moves_of(found.finding))
        while not self.out_of_time and (moves := next(candidates, None)) is not None:
            if moves and (key := repr(moves)) not in tried:
                tried.add(key)
                again = self._play(moves, 10 * self.patience)
                if again and again.signature == found.signature:
                    found, candidates = again, self._simpler(moves_of(again.finding))
        self.tally = tally
        return found.finding

    def _simpler(self, moves: Sequence[Move]) -> Iterator[list[Move]]:
        last = moves[-1]
        for *way, end in self.routes:
            if (end.instrument, end.command) == (last.instrument, last.command):
                yield [*way, last] if len(way) + 1 < len(moves) else []
        sizes = {len(moves) // 2, len(moves) // 4, 2, 1} - {0}
        for size in sorted(sizes, reverse=True):
            for start in range(0, len(moves) - size, size if size > 2 else 1):
                yield [*moves[:start], *moves[start + size :]]
        for at, move in enumerate(moves):
            usual = self.values[move.instrument].combinations[str(move.command)]
            usual = usual[: usual.index(dict(move.args)) if move.args in usual else 1][:3]
            changes = [replace(move, mishap=None)] * bool(move.mishap)
            changes += [replace(move, args=a) for a in usual if a != move.args and not move.invalid]
            yield from ([*moves[:at], changed, *moves[at + 1 :]] for changed in changes)
        # Steps that undo each other, such as opening and closing a lid, go only together.
        for first in range(len(moves) - 1):
            for second in range(first + 2, len(moves) - 1):
                yield [move for at, move in enumerate(moves) if at not in (first, second)]


def _in_a_new_run(move: Move) -> Move:
    return replace(move, mishap=move.mishap or NEW_DRIVER)


class _Machine(RuleBasedStateMachine):
    def __init__(self, fuzzer: Fuzzer) -> None:
        super().__init__()
        self.fuzzer, self.trial = fuzzer, fuzzer.begin()
        self.renews_drivers = False

    @initialize(pick=_PICKS)
    def go_somewhere_deep(self, pick: int) -> None:
        routes = [(), *self.fuzzer.routes]
        # Most keep one driver throughout, since a cache that goes stale shows only then.
        self.renews_drivers = pick // len(routes) % 3 == 1 and not self.fuzzer.hardware
        for move in routes[pick % len(routes)]:
            self._send(move)

    @rule(picks=st.lists(st.tuples(_PICKS, _DIALS), min_size=1, max_size=4))
    def legal_commands(self, picks: list[tuple[int, list[float]]]) -> None:
        for pick, dials in picks:
            self._send(self._legal(pick, dials))

    @rule(pick=_PICKS, dials=_DIALS)
    def any_command(self, pick: int, dials: list[float]) -> None:
        self._send(self.fuzzer.move(*self.fuzzer.calls[pick % len(self.fuzzer.calls)], dials))

    @rule(pick=_PICKS, which=_PICKS)
    def invalid_arguments(self, pick: int, which: int) -> None:
        move = self._legal(pick, [0])
        wrong = self.fuzzer.values[move.instrument].invalid(str(move.command))
        self._send(replace(move, args=wrong[which % len(wrong)], invalid=True))

    @rule(pick=_PICKS, dials=_DIALS, mishap=st.sampled_from((*FAULTS, *CRASHES)))
    def fault_or_crash(self, pick: int, dials: list[float], mishap: str) -> None:
        move = self._legal(pick, dials)
        is_spared = self.fuzzer.hardware or move.command == "stop"
        self._send(move if is_spared else replace(move, mishap=mishap))

    def _legal(self, pick: int, dials: Sequence[float]) -> Move:
        names = list(self.fuzzer.values)
        turn, index = divmod(pick, len(names))
        name = names[index]
        allowed = self.fuzzer.model.machines[name].allowed(self.trial.rig.state(name))
        return self.fuzzer.move(name, allowed[turn % len(allowed)], dials)

    def _send(self, move: Move) -> None:
        fuzzer = self.fuzzer
        # Hypothesis runs a failing example again, which hardware must be spared.
        if fuzzer.first is not None:
            return
        try:
            if not fuzzer.out_of_time:
                self.trial.send(
                    _in_a_new_run(move) if self.renews_drivers else move, fuzzer.patience
                )
        except Found as found:
            fuzzer.first = found
            raise
