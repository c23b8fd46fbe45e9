"""Carries out a table's commands over a line, and reads each one back."""

from __future__ import annotations

import logging
import math
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from sciborg_graph import DeviceError, Driver, Job, Outcome, Reading
from sciborg_instruments._adapting.loading import unless_stopped
from sciborg_instruments._adapting.units import number_in
from sciborg_instruments._table.declaration import STOP_SECONDS
from sciborg_instruments._table.settings import Action, Table, Until, blanks, means

_LONGEST_POLL = 0.25
_MOST_ERRORS = 64
_SECONDS_TO_CHANGE_STATE = 10.0
_log = logging.getLogger("sciborg")


class Line(Protocol):
    """The way to a device. It raises ConnectionError if the device does not answer.

    Attributes:
        lag: how long the device may take to show the effect of a write, in seconds.
        unreported: errors that a reading took from the device, and that a command must hear of.
    """

    address: str | None
    simulated: bool
    lag: float
    unreported: list[str]

    def get(self, sources: Sequence[str], job: Job | None = None) -> list[Any]:
        """With a `job`, an answer may take as long as that does."""

    def errors(self, job: Job | None = None) -> list[str]:
        """Those that the device has queued since it was last asked."""

    def send(self, text: str, job: Job) -> None:
        """Raises DeviceError if the device says that it did not take it."""

    def interrupt(self, lines: Sequence[str]) -> None:
        """Send these at once, whatever else is going on."""

    def close(self) -> None: ...


@dataclass(frozen=True)
class _Known:
    """How a run last knew the device to stand, and whether it has commanded it."""

    run: str
    standing: Mapping[str, Any]
    is_its_doing: bool = False


class TableDriver(Driver):
    def __init__(self, line: Line, table: Table, name: str, *, speed: float = 1.0) -> None:
        self.line, self.table, self._speed = line, table, speed
        self.address, self.simulated = line.address, line.simulated
        self._name = name
        self._known: _Known | None = None

    def read(self) -> Reading:
        table = self.table
        asked = {n: (n, str(v.get)) for n, v in table.values.items() if table.is_watched(n)}
        for name in table.values:
            if source := table.setting_source(name):
                asked[table.field_of(name)] = name, source
        sources = [source for _, source in asked.values()]
        get = self._measure if any(map(table.is_watched, table.values)) else self.line.get
        replies = get([*sources, *filter(None, [table.state])])
        data = {
            field: _finite(self._meaning(name, reply))
            for (field, (name, _)), reply in zip(asked.items(), replies, strict=False)
        }
        return Reading([self._state(replies[-1])] if table.state else [], data)

    def perform(self, command: str, args: Mapping[str, Any], job: Job) -> Any:
        for stale in self._errors():
            _log.warning("%s had an error from before %s: %s", self.address, command, stale)
        acts = command in self.table.commands or command.startswith("set_")
        known = self._known if self._known and self._known.run == job.run.id else None
        self._known = known = None if acts else known or _Known(job.run.id, self._standing())
        result, now = self._perform(command, args, job), self._standing()
        self._raise_errors(job)
        self._known = _Known(job.run.id, now, is_its_doing=known is None or known.is_its_doing)
        # The gate looks for such a change only before a step that acts, and none may follow.
        if known is None or not (changes := self._changes(known.standing, now)):
            return result
        said = f"{self._name} was changed from elsewhere, or by itself: {'; '.join(changes)}."
        is_relied_on = known.is_its_doing or known.standing.get("") in self.table.active_states
        if is_relied_on and command != "read":
            raise DeviceError(f"{said} If that is to be expected, use read, which shows it")
        return result | {"notice": f"{said} That holds from this reading on."}

    def _standing(self) -> dict[str, Any]:
        """Its set-points by name, and under "" its state."""
        table = self.table
        asked = {name: table.setting_source(name) for name in table.values} | {"": table.state}
        sources = {name: source for name, source in asked.items() if source}
        replies = self.line.get([*sources.values()]) if sources else []
        return {
            name: _finite(self._meaning(name, reply)) if name else self._state(reply)
            for name, reply in zip(sources, replies, strict=True)
        }

    def _changes(self, before: Mapping[str, Any], after: Mapping[str, Any]) -> list[str]:
        found = []
        for name, now in after.items():
            was, value = before[name], self.table.values.get(name)
            if value and value.is_a_number and None not in (was, now):
                if abs(now - was) > value.near(was, self.table.form_of(name)):
                    now, was = (f"{each:.12g} {value.unit}".strip() for each in (now, was))
                    found.append(f"{name} is set to {now}, not {was}")
            elif now != was:
                found.append(f"{name or 'it'} is {now}, not {was}")
        return found

    def _errors(self, job: Job | None = None) -> list[str]:
        kept = self.line.unreported
        kept.extend(self.line.errors(job))
        return [kept.pop(0) for _ in range(len(kept))]

    def _raise_errors(self, job: Job) -> None:
        if problems := self._errors(job):
            raise DeviceError(f"it reports {'; '.join(problems)}")

    def _measure(self, sources: Sequence[str]) -> list[Any]:
        """A device may answer with stale data, and say so only in its error queue."""
        if not sources:
            return []
        kept = self.line.unreported
        kept.extend(self.line.errors())
        replies, problems = self.line.get(sources), self.line.errors()
        kept.extend(problems)
        del kept[:-_MOST_ERRORS]
        if problems:
            raise DeviceError(f"after {'; '.join(sources)} it reports {'; '.join(problems)}")
        return replies

    def _perform(self, command: str, args: Mapping[str, Any], job: Job) -> Any:
        table = self.table
        if command in table.commands:
            return self._act(table.commands[command], args, job)
        verb, _, name = command.partition("_")
        if verb == "set":
            return self._set(name, args[name], job)
        if verb == "get":
            return self._values([name])
        state = {"state": self._state(self.line.get([table.state])[0])} if table.state else {}
        return state | self._values([n for n, value in table.values.items() if value.get])

    def stop(self) -> None:
        self._known = None
        self.line.interrupt([self.table.fill(line, {}) for line in self.table.stop or ()])
        if self.table.safe_state:
            self._reach(self.table.safe_state, STOP_SECONDS, time.sleep)

    def close(self) -> None:
        self.line.close()

    def _set(self, name: str, wanted: Any, job: Job) -> dict[str, Any]:
        value = self.table.values[name]
        self.line.send(self.table.fill(self.table.setter(name), {name: wanted}), job)
        now = self._read_back(name, wanted, job)
        if value.band:
            return {name: self._settle(name, wanted, job)}
        return {name: now} if value.get else {}

    def _act(self, action: Action, args: Mapping[str, Any], job: Job) -> Outcome:
        for number, line in enumerate(action.send):
            unless_stopped(job)
            if number:
                self._raise_errors(job)
                self._check_may_set(line)
            self.line.send(self.table.fill(line, args), job)
        if action.until:
            self._wait(action.until, job)
        if action.to:
            self._reach(action.to, action.timeout or _SECONDS_TO_CHANGE_STATE, job.sleep)
        for name, wanted in args.items():
            self._read_back(name, wanted, job)
        # The table does not say what else it changes, as *RST would.
        return Outcome(result=self._values(action.gives), data=self.read().data)

    def _check_may_set(self, line: str) -> None:
        """A command's earlier lines may have left the states in which a value may be set."""
        for name, _ in blanks(line):
            if allowed := self.table.values[name].sources:
                now = self._state(self.line.get([str(self.table.state)])[0])
                if now not in allowed:
                    raise DeviceError(f"{name} may not be set while it is {now}, so it was not")

    def _read_back(self, name: str, wanted: Any, job: Job) -> Any:
        value, source = self.table.values[name], self.table.setting_source(name)
        if source is None:
            return None
        near = value.near(wanted, self.table.form_of(name)) if value.is_a_number else 0.0
        for _ in _polls(self.line.lag, job.sleep):
            now = self._meaning(name, self.line.get([source])[0])
            if abs(now - wanted) <= near if value.is_a_number else now == wanted:
                return now
        hint = ". If the device only rounds it, give it a tolerance" * value.is_a_number
        raise DeviceError(f"{name} reads back as {now!r}, not {wanted!r}{hint}")

    def _settle(self, name: str, wanted: float, job: Job) -> float:
        """It has settled once it has stayed in its band for all of `hold`."""
        value, entered, first = self.table.values[name], None, None
        for _ in _polls(math.inf, job.sleep):
            now = float(self._values([name])[name])
            self._raise_errors(job)
            first, clock = abs(now - wanted) if first is None else first, time.monotonic()
            entered = (entered or clock) if abs(now - wanted) <= (value.band or 0) else None
            if entered and clock - entered >= value.hold / self._speed:
                break
            part = max(0.0, 1 - abs(now - wanted) / first) if first > 0 else None
            job.progress(part, f"{now:.6g} {value.unit}".strip())
        return now

    def _wait(self, until: Until, job: Job) -> None:
        """A device that has yet to begin looks like one that has ended, until `lag` has passed."""
        began, has_begun = time.monotonic(), False
        for _ in _polls(math.inf, job.sleep):
            has_ended = means(self.line.get([until.get], job)[0], until.equals)
            self._raise_errors(job)
            has_begun |= not has_ended
            if has_ended and (has_begun or time.monotonic() - began >= self.line.lag / 4):
                return

    def _reach(self, state: str, seconds: float, sleep: Callable[[float], None]) -> None:
        source, token = str(self.table.state), self.table.states[state]
        for _ in _polls(seconds / self._speed, sleep):
            if means(reply := self.line.get([source])[0], token):
                return
        raise DeviceError(f"it is not {state} after {seconds:g} s: {source} gives {reply!r}")

    def _values(self, names: Sequence[str]) -> dict[str, Any]:
        replies = self._measure([str(self.table.values[name].get) for name in names])
        return {n: self._meaning(n, reply) for n, reply in zip(names, replies, strict=True)}

    def _state(self, reply: Any) -> str:
        for name, token in self.table.states.items():
            if means(reply, token):
                return name
        raise DeviceError(f"{self.table.state} gives {reply!r}, which is none of its states")

    def _meaning(self, name: str, reply: Any) -> Any:
        value = self.table.values[name]
        if not value.is_a_number:
            chosen = (choice for choice, token in value.tokens.items() if means(reply, token))
            word = reply[-1] if isinstance(reply, tuple) else reply
            return next(chosen, str(word).strip().strip('"'))
        if isinstance(reply, tuple) and reply[-1][:1].isdigit():
            raise DeviceError(f"{name} is one of a few words, now {reply[-1]!r}. Give it choices")
        try:
            return number_in(reply[0] if isinstance(reply, tuple) else reply, value.unit)
        except (TypeError, ValueError):
            raise DeviceError(
                f"{name} reads {str(reply)[:80]!r}, which is not one number"
                + f" in {value.unit}" * bool(value.unit)
                + ". Check its get"
            ) from None


def _finite(value: Any) -> Any:
    return None if isinstance(value, float) and not math.isfinite(value) else value


def _polls(seconds: float, sleep: Callable[[float], None]) -> Any:
    """Yields at once, and then ever less often, until `seconds` have passed."""
    deadline, pause = time.monotonic() + seconds, 0.005
    yield
    while time.monotonic() < deadline:
        sleep(pause)
        pause = min(1.5 * pause, _LONGEST_POLL)
        yield
