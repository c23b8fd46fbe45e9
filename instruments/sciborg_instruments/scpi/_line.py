"""A table's lines over PyVISA, with each reply matched to its query."""

from __future__ import annotations

import math
import re
import threading
from collections.abc import Sequence
from contextlib import suppress
from importlib import resources
from pathlib import Path
from typing import Any

from sciborg_graph import DeviceError, Job, Place
from sciborg_instruments._adapting.loading import unless_stopped
from sciborg_instruments.scpi._wire import Wire

_CODE = re.compile(r"\s*([-+]?\d+)\s*(?:[,;:].*|\s\D.*)?")
_LONGEST_QUEUE = 64
_ERROR_BITS = {4: "query", 8: "device", 16: "execution", 32: "command"}
# What SCPI answers for an overload, and for no reading at all.
_NO_NUMBER = {9.9e37: math.inf, -9.9e37: -math.inf, 9.91e37: math.nan}

_wires: dict[tuple[str, str], Wire] = {}
_sharing = threading.Lock()


class VisaLine:
    """With a place of its `own`, it has a simulated device that nothing else shares."""

    def __init__(self, settings: Any, own: Place | None = None) -> None:
        self._settings = settings
        self.simulated = settings.library.endswith("@sim")
        self.lag = 0.0 if self.simulated else 1.0
        name = settings.resource_key
        self.address: str | None = f"{'simulator:' * self.simulated}visa:{name}"
        if own is not None:
            self._wire = Wire(settings, _fresh_simulator(settings.visa_library, own))
        else:
            with _sharing:
                key = settings.visa_library, name
                if key not in _wires or not _wires[key].users:
                    _wires[key] = Wire(settings, settings.visa_library)
                self._wire = _wires[key]
        with _sharing:
            self._wire.users += 1
        self.unreported = self._wire.unreported

    def get(self, sources: Sequence[str], job: Job | None = None) -> list[Any]:
        if not sources:
            return []
        with self._wire.turn():
            return [_number_or_text(self._ask(source, job)) for source in sources]

    def errors(self, job: Job | None = None) -> list[str]:
        with self._wire.turn():
            try:
                return self._errors(job)
            except TimeoutError as error:
                fix = 'Give errors the query for its error queue, "*ESR?", or "" if it has none'
                raise DeviceError(f"{error}. {fix}") from None

    def send(self, text: str, job: Job) -> None:
        with self._wire.turn():
            unless_stopped(job)
            self._wire.write(text)
            self._check(text, job)

    def interrupt(self, lines: Sequence[str]) -> None:
        if not lines:
            return
        wire = self._wire
        with wire.seized():
            for line in lines:
                wire.write(line)
            wire.lose_step()
        with wire.turn():
            problems = self._errors()
        # A query that a stop cut short is an error of the stop's own making.
        if refused := [
            each for each in problems if re.match(r"-[12]\d\d\b|a command|an exec", each)
        ]:
            raise DeviceError(f"after {'; '.join(lines)} it reports {'; '.join(refused)}")

    def close(self) -> None:
        with _sharing:
            self._wire.users -= 1
            if not self._wire.users:
                self._wire.close()

    def _ask(self, query: str, job: Job | None) -> str:
        if job is None:
            return self._wire.ask_alone(query)
        return self._wire.ask_alone(query, lambda: not job.cancelled)

    def _check(self, text: str, job: Job) -> None:
        wanted, wire = self._settings.acknowledge, self._wire
        if wanted and (reply := wire.reply(text, lambda: not job.cancelled)) != wanted:
            raise DeviceError(f"it answered {text} with {reply!r}")
        if problems := self._errors(job):
            raise DeviceError(f"after {text} it reports {'; '.join(problems)}")

    def _errors(self, job: Job | None = None) -> list[str]:
        """The queue, emptied. After a long command, it may take as long as `job` to answer."""
        query, found = self._settings.errors, list[str]()
        while query and len(found) < _LONGEST_QUEUE:
            reply = self._ask(query, job)
            if (code := _CODE.fullmatch(reply)) is None:
                if reply.strip('"').lower() in ("no error", "no errors"):
                    break
                self._wire.lose_step()
                raise DeviceError(
                    f"it answered {query} with {reply[:80]!r}. Either it refused the last command, "
                    "or errors must name another query"
                )
            if query.upper() == "*ESR?":
                kinds = (kind for bit, kind in _ERROR_BITS.items() if int(code[1]) & bit)
                return [f"{'an' if kind[0] == 'e' else 'a'} {kind} error" for kind in kinds]
            if not int(code[1]):
                break
            found.append(reply[:200])
        return found


def _number_or_text(reply: str) -> Any:
    with suppress(ValueError):
        return _NO_NUMBER.get(float(reply), reply)
    return reply


def _fresh_simulator(library: str, place: Place) -> str:
    """PyVISA keeps one set of devices for each file, so a copy of the file gives new ones."""
    file = library.removesuffix("@sim")
    source = Path(file) if file else resources.files("pyvisa_sim") / "default.yaml"
    copy = place.home / "simulators" / f"{place.name}.yaml"
    with suppress(OSError):
        copy.parent.mkdir(parents=True, exist_ok=True)
        copy.write_bytes(source.read_bytes())
    return f"{copy}@sim"
