"""A table's lines over Channel Access."""

from __future__ import annotations

import math
from collections.abc import Collection, Sequence
from contextlib import suppress
from numbers import Integral
from typing import Any

from sciborg_graph import DeviceError, Job
from sciborg_instruments._adapting.channels import Channels, text_of
from sciborg_instruments._adapting.units import is_a_unit, same_unit, spelled
from sciborg_instruments._table.settings import means

_CONNECT_SECONDS, _CONNECT_SECONDS_TO_STOP = 3.0, 8.0
_INVALID, _UNDEFINED = 3, 17
_LONGEST_TEXT = 39


class SignalLine:
    """It has the address of the first signal that it writes, or else none, and is then shared."""

    simulated, lag = False, 2.0

    def __init__(self, table: Any) -> None:
        self._written, self._units = table.written_names, table.units
        self._tokens, self.unreported = table.tokens, list[str]()
        self._channels = Channels([*table.read_names, *self._written])
        self.address: str | None = f"epics:{self._written[0]}" if self._written else None

    def get(self, sources: Sequence[str], job: Job | None = None) -> list[Any]:
        self._connect(sources, _CONNECT_SECONDS)
        # The control types bring the alarm, the unit and an enumeration's words with the value.
        replies = self._channels.read(dict.fromkeys(sources, "control"))
        return [self._value(source, replies[source]) for source in sources]

    def errors(self, job: Job | None = None) -> list[str]:
        return []

    def send(self, text: str, job: Job) -> None:
        name, _, value = text.partition(" ")
        self._connect([name], _CONNECT_SECONDS)
        now = self._channels.read({name: "control"})[name]
        self._check_against_the_table(name, now)
        completed = self._channels.write(name, _as_it_takes(name, value, now), notify=True)
        while not completed.done():
            job.sleep(0.005)
            if name not in self._channels.connected():
                raise ConnectionError(f"{name} stopped answering")
        if not (status := completed.result().status).success:
            raise DeviceError(f"the IOC refused {text} ({status.description})")

    def interrupt(self, lines: Sequence[str]) -> None:
        """One signal that fails keeps no other from its write."""
        problems: list[str] = []
        for name, _, value in (line.partition(" ") for line in lines):
            try:
                self._connect([name], _CONNECT_SECONDS if problems else _CONNECT_SECONDS_TO_STOP)
                now = self._channels.read({name: "control"})[name]
                self._channels.write(name, _as_it_takes(name, value, now))
            except (ConnectionError, DeviceError) as error:
                problems.append(str(error))
        if problems:
            raise DeviceError("; ".join(problems))

    def close(self) -> None:
        self._channels.close()

    def _connect(self, names: Collection[str], seconds: float) -> None:
        if missing := self._channels.missing(names, seconds):
            raise ConnectionError(
                f"{missing[0]} does not answer: check the name, the IOC and EPICS_CA_ADDR_LIST"
            )

    def _value(self, name: str, reply: Any) -> Any:
        about, data = reply.metadata, reply.data
        if not reply.status.success or not len(data):
            raise DeviceError(f"{name} gives no value")
        # What was never processed has no value yet, and must not keep the rest from being used.
        is_new = about.severity >= _INVALID and about.status == _UNDEFINED
        if is_new and name not in self._written:
            return math.nan
        if about.severity >= _INVALID and not is_new:
            raise DeviceError(f"{name} is in an INVALID alarm, so its value means nothing")
        self._check_against_the_table(name, reply)
        if isinstance(data[0], bytes):
            return text_of(data[0])
        if len(data) > 1:
            raise DeviceError(f"{name} is an array of {len(data)}, and only single values are read")
        if (words := _words(reply)) and (index := int(data[0])) < len(words):
            return (index, words[index]) if _goes_by_index(index, words) else words[index]
        return data[0].item() if hasattr(data[0], "item") else data[0]

    def _check_against_the_table(self, name: str, reply: Any) -> None:
        theirs, ours = (
            spelled(text_of(getattr(reply.metadata, "units", b""))),
            self._units.get(name),
        )
        if ours and is_a_unit(theirs) and not same_unit(theirs, ours):
            raise DeviceError(f"the lab file has {name} in {ours}, but its EGU is {theirs}")
        words = _words(reply)
        if ours and any(word and _number(word) is None for word in words):
            raise DeviceError(f"{name} is one of {', '.join(words)}. Give it choices, and no unit")
        if any(_number(word) is not None for word in words):
            for token in self._tokens.get(name, ()):
                _index_of(name, str(token), words)


def _as_it_takes(name: str, value: str, now: Any) -> float | str:
    """By the signal's own type, so that text which looks like a number stays text."""
    if words := _words(now):
        return _index_of(name, value, words)
    if not (len(now.data) and isinstance(now.data[0], bytes)):
        if (number := _number(value)) is None:
            return value
        if len(now.data) and isinstance(now.data[0], Integral) and not number.is_integer():
            raise DeviceError(f"{name} takes only whole numbers, so {value} was not sent")
        return number
    if len(value) > _LONGEST_TEXT:
        raise DeviceError(f"{name} takes at most {_LONGEST_TEXT} characters")
    return value


def _index_of(name: str, value: str, words: list[str]) -> int:
    if value in words:
        return words.index(value)
    for index, word in enumerate(words):
        if means(word, value) or (means(index, value) and _goes_by_index(index, words)):
            return index
    raise DeviceError(f"{name} has no choice {value!r}. It has {', '.join(words)}")


def _goes_by_index(index: int, words: list[str]) -> bool:
    """Where an enumeration's words are numerals, a number means the word."""
    return _number(words[index]) is None and index not in map(_number, words)


def _words(reply: Any) -> list[str]:
    return [text_of(word) for word in getattr(reply.metadata, "enum_strings", ())]


def _number(text: str) -> float | None:
    with suppress(ValueError):
        return float(text)
    return None
