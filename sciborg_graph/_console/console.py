"""What the console does: starts runs, passes on replies, watches the lab, and stops it."""

from __future__ import annotations

import importlib
import sys
import threading
import time
from collections.abc import Callable
from typing import Any

from sciborg_graph._agent import Agent, engine_of
from sciborg_graph._base.errors import Busy, describe
from sciborg_graph._base.home import new_run_id
from sciborg_graph._base.json import Json
from sciborg_graph._base.threads import Background
from sciborg_graph._gate.emergency import stop_flagged
from sciborg_graph._gate.executor import LOCAL
from sciborg_graph._gate.overview import Overview
from sciborg_graph._journal import locks
from sciborg_graph._journal.record import Record
from sciborg_graph._pictures.chart import chart_svgs

CONVERSATION = "console"
_MOST_RUNS = 32
_SECONDS_BETWEEN_READINGS = 0.3


class Console:
    """One agent, and the runs that the page has started or resumed, each on a thread."""

    def __init__(self, make_agent: Callable[[Callable[[Json], None]], Agent]) -> None:
        self._agent = make_agent(self._note)
        self._engine = engine_of(self._agent)
        self.model, self.store = self._engine.lab, self._engine.store
        self._overview = Overview(self.model, self.store, CONVERSATION)
        self._going: dict[str, tuple[Agent, Background[Record]]] = {}
        self._lock = threading.Lock()
        self._reading: Background[Json] | None = None
        self._read_at = 0.0
        self._instruments: Json = {}
        self.activity: dict[str, Json] = {}
        self.has_ended = False
        Background(lambda: importlib.import_module("sciborg_graph._loop.graph_runner"))

    def start(self, **task: Any) -> str:
        run = new_run_id()
        self._carry_on(
            run, self._agent, lambda: self._agent.run(**task, run_id=run, conversation=CONVERSATION)
        )
        return run

    def resume(self, run: str, **reply: Any) -> None:
        """With the run's own lab and model, wherever it was started."""
        agent = Agent.for_run(run, on_event=self._note)
        engine_of(agent).executor = self._engine.executor

        def resume() -> Record:
            try:
                return agent.resume(run, **reply)
            finally:
                engine_of(agent).executor = LOCAL
                agent.close()

        self._carry_on(run, agent, resume)

    def stop(self) -> Record:
        """It waits for no run, model or ledger before the devices have been told."""
        flagged = locks.flag_runs(self.store.home)
        return stop_flagged(self.store, [("The lab", lambda: self._agent.lab.instruments)], flagged)

    def read_instruments(self) -> Json:
        found = self._overview.read()
        for name, now in found.items():
            now["charts"] = chart_svgs(self.model.machines[name].layout, now["state"]["states"])
        return found

    def latest_instruments(self) -> Json:
        """Never waits, since a device may hang. However many pages ask, each is read once."""
        with self._lock:
            if self._reading is not None and self._reading.wait(0):
                self._instruments = {} if self._reading.error else self._reading.result()
                self._reading, self._read_at = None, time.monotonic()
            is_due = time.monotonic() - self._read_at > _SECONDS_BETWEEN_READINGS
            if self._reading is None and is_due:
                self._reading = Background(self.read_instruments)
            return self._instruments

    def end(self) -> None:
        """The server is shutting down, so its own runs are stopped."""
        self.has_ended = True
        for agent, _ in list(self._going.values()):
            agent.stop()

    def close(self) -> None:
        self.end()
        for _, task in list(self._going.values()):
            task.wait(35)
        self._overview.close()
        self._agent.close()

    def _carry_on(self, run: str, agent: Agent, work: Callable[[], Record]) -> None:
        """Returns once the run is under way, or raises what kept it from that."""

        def entries() -> int:
            row = self.store.ledger.find(run)
            return row.length if row else 0

        def carry_on() -> Record:
            try:
                return work()
            except Exception as error:
                print(f"sciborg: The run {run}: {describe(error)}", file=sys.stderr)
                raise
            finally:
                self.activity.pop(run, None)

        with self._lock:
            self._going = {key: both for key, both in self._going.items() if not both[1].wait(0)}
            if len(self._going) >= _MOST_RUNS or run in self._going:
                raise Busy(f"That run, or {_MOST_RUNS} others, are going on. Wait for one to end.")
            before, task = entries(), Background(carry_on)
            self._going[run] = agent, task
        if task.wait(60, lambda: entries() > before):
            task.result()

    def _note(self, event: Json) -> None:
        run, kind = event["run_id"], event["event"]
        if kind == "thinking":
            self.activity[run] = {"doing": "Asking the model"}
        elif kind == "step":
            self.activity[run] = {"doing": f"{event['instrument']}.{event['command']}"}
        elif kind == "progress":
            progress = {"fraction": event["fraction"], "message": event["message"]}
            self.activity[run] = self.activity.get(run, {}) | progress
