"""What a run knows besides its entries. It is kept with the ledger, and so outlives the process."""

from __future__ import annotations

import threading
from collections.abc import Mapping

from sciborg_graph._base import json as _json
from sciborg_graph._base.json import Json
from sciborg_graph._declaration.snapshot import Snapshot
from sciborg_graph._journal.ledger import Ledger
from sciborg_graph._protocol.step import Step

Description = dict[str, str]
_READ_OFTEN = ("seen", "used", "unsent", "unsure", "lineage", "addresses")


class RunMemory:
    """The instruments as the run last saw them, and the steps that it asked for and has not sent.

    Only the holder of the run's lock writes it, so what every step needs is read only once.
    """

    def __init__(self, ledger: Ledger, run: str) -> None:
        self._ledger, self._run = ledger, run
        self._values: dict[str, Json | None] = {}
        self._unchecked: set[str] | None = None
        self.held_up: dict[str, tuple[Step, BaseException]] = {}
        self.lock = threading.RLock()

    def get(self, topic: str, name: str = "") -> Json | None:
        key = f"{topic}:{self._run}:{name}"
        try:
            return self._values[key]
        except KeyError:
            found = self._ledger.recall(key)
        return self._values.setdefault(key, found) if topic in _READ_OFTEN else found

    def put(self, topic: str, name: str, value: Json) -> None:
        key = f"{topic}:{self._run}:{name}"
        self._ledger.remember({key: value})
        if topic in _READ_OFTEN:
            self._values[key] = value

    def seen(self, name: str) -> Json | None:
        """The state that this run last knew an instrument to be in."""
        return self.get("seen", name)

    def seeing(self, states: Mapping[str, Snapshot]) -> dict[str, Json]:
        """What to store with the entry by which the run comes to know these states."""
        memory = {f"seen:{self._run}:{name}": state.to_json() for name, state in states.items()}
        self._values.update(memory)
        return memory

    def instruments(self) -> dict[str, Description]:
        """Those that the run has used, each as it was declared then."""
        return self.get("used") or {}

    @property
    def unchecked(self) -> set[str]:
        """Those that it used before this process took it up, and has not looked at since."""
        if self._unchecked is None:
            self._unchecked = {*self.instruments()}
        return self._unchecked

    def use(self, described: Mapping[str, Description]) -> None:
        with self.lock:
            self.unchecked.difference_update(described)
            self.put("used", "", self.instruments() | dict(described))

    def unsent(self) -> dict[str, Step]:
        """By key, the steps that were asked for and held up, as by a question or a busy device."""
        stored = {key: Step(**step) for key, step in (self.get("unsent") or {}).items()}
        return stored | {key: step for key, (step, _) in self.held_up.items()}

    def hold_up(self, key: str, step: Step, cause: BaseException, *, for_good: bool) -> None:
        """One that is kept `for_good` is owed by the run, whatever becomes of this process."""
        with self.lock:
            self.held_up[key] = step, cause
            if for_good:
                self.put("unsent", "", (self.get("unsent") or {}) | {key: step.to_json()})

    def sent(self, key: str) -> None:
        self.held_up.pop(key, None)
        if key in (self.get("unsent") or {}):
            with self.lock:
                left = {k: step for k, step in (self.get("unsent") or {}).items() if k != key}
                self.put("unsent", "", left)

    def notices(self) -> list[str]:
        """What the run's answer must say, besides what its receipts show."""
        return list(self.get("notices") or {})

    def notify(self, text: str) -> None:
        with self.lock:
            self.put("notices", "", dict.fromkeys([*self.notices(), text]))

    def why_not_again(self, instrument: str, command: str, args: Json) -> str | None:
        """What a person must know before this same irreversible step is sent once more."""
        return (self.get("unsure") or {}).get(_json.digest([instrument, command, args]))

    def ask_before_again(self, instrument: str, command: str, args: Json, why: str | None) -> None:
        with self.lock:
            step = _json.digest([instrument, command, args])
            self.put("unsure", "", (self.get("unsure") or {}) | {step: why})
