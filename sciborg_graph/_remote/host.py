"""Serves a lab's instruments. Each command is a run of one step, named after its key.

So the server's own gate checks it, and its own ledger remembers it, across a crash too.
"""

from __future__ import annotations

import hashlib
import importlib
from contextlib import suppress
from dataclasses import dataclass

from sciborg_graph._agent import Agent, engine_of
from sciborg_graph._base import registry as _registry
from sciborg_graph._base.errors import InputError, SciborgError, brief, near_miss
from sciborg_graph._base.json import Json
from sciborg_graph._base.threads import Background
from sciborg_graph._gate.approval import IN_ADVANCE
from sciborg_graph._gate.emergency import stop_instrument
from sciborg_graph._gate.overview import Overview
from sciborg_graph._journal.entries import Answer
from sciborg_graph._journal.keys import StepKey, turn_key
from sciborg_graph._journal.locks import Lease, last_stop
from sciborg_graph._journal.record import Record
from sciborg_graph._journal.run_ledger import RunLedger
from sciborg_graph._journal.stored_plans import is_the_same
from sciborg_graph._lab.lab import Lab
from sciborg_graph._protocol.step import Step, parse_step
from sciborg_graph._remote.description import describe_instrument
from sciborg_graph._remote.leases import Leases

FORMAT = 1
_CONVERSATION = "sciborg host"
_ANSWER_WITHIN = 0.5


class Unknown(InputError):
    """There is no such instrument, or no command with that key."""


@dataclass(frozen=True)
class Order:
    """`attempt` goes up each time that the client has concluded that the step did not run."""

    key: str
    step: Step
    lease: str
    approved_by: str | None = None
    attempt: int = 0
    only_if_known: bool = False

    @property
    def run_id(self) -> str:
        named = f"{self.step.instrument}/{self.key}".encode(errors="replace")
        return f"remote-{hashlib.sha256(named).hexdigest()[:32]}"


class Host:
    """A lab as its server has it: the leases of its clients, and their commands under way."""

    def __init__(self, lab: Lab, lease_seconds: float) -> None:
        self.lab = lab
        self._agent = Agent(lab, on_event=self._note_progress)
        self._engine = engine_of(self._agent)
        self._model, self._store = self._engine.lab, self._engine.store
        self._overview = Overview(self._model, self._store, _CONVERSATION)
        self._running: dict[str, tuple[Order, Background[Json]]] = {}
        self._progress: dict[str, Json] = {}
        self.leases = Leases(lease_seconds, self._abandoned, self)
        # A server that died may have left a device going. It is stopped unless its client is back.
        for name, now in self._overview.read().items():
            if now["active"] and not now["held_by"]:
                self.leases.take(name, None)
        importlib.import_module(
            "sciborg_graph._loop.graph_runner"
        )  # or the first command would wait

    def known(self, name: str) -> str:
        if name not in self.lab.instruments:
            hint = near_miss(name, self.lab.instruments)
            raise Unknown(f"This server has no instrument {brief(name)}. {hint}")
        return name

    def describe(self, name: str) -> Json:
        settings = dict(self.lab.to_json()["instruments"][self.known(name)])
        path, kinds = settings.pop("use"), _registry.registered("instruments")
        use = next((kind for kind, point in kinds.items() if point.value == path), path)
        about = describe_instrument(self._model.machines[name])
        return {"format": FORMAT, "use": use, "settings": settings, **about}

    def state(self, name: str) -> Json:
        now, reports = (
            self._overview.read([self.known(name)])[name],
            self._overview.devices[name].reads_back,
        )
        return now | {
            "lease": self.leases.holder(name),
            "reports": reports,
            "last_stop": last_stop(),
        }

    def carry_out(self, order: Order) -> Json:
        """The step's receipt, or that it is still running. Asking again never repeats it."""
        name, run = self.known(order.step.instrument), order.run_id
        step = parse_step(order.step)
        # Under the lock, so that a lease cannot pass to another between the check and the start.
        with self.leases.lock:
            self.leases.renew(name, order.lease)
            self._running = {
                key: entry for key, entry in self._running.items() if not entry[1].wait(0)
            }
            if run not in self._running:
                exists = self._store.ledger.find(run) is not None
                if order.only_if_known and not exists:
                    raise Unknown("No command has arrived with that key.")
                if exists:
                    self._check_it_is_the_same(run, step)
                self._running[run] = order, Background(lambda: self._run(order, step, exists))
            task = self._running[run][1]
        if task.wait(_ANSWER_WITHIN):
            return task.result()
        return {"outcome": "running", **self._progress.get(run, {})}

    def stop(self, name: str, lease: str | None = None) -> Record:
        """It ends the run that holds the device, unless it is that run's own, which gives its `lease`."""
        for run, (order, _) in list(self._running.items()):
            if order.step.instrument == name:
                self._engine.request_stop(run)
        instrument, tell = (
            self.lab.instruments[self.known(name)],
            not self.leases.is_current(name, lease),
        )
        return stop_instrument(self._store, name, instrument, tell=tell)

    def take(self, name: str, holder: str) -> Lease | None:
        if (address := self._overview.devices[name].driver.address) is None:
            return None
        if address not in self._engine.lent:
            home = self._store.home
            self._engine.lent[address] = self._store.lease_device(address, home, name, holder)
        self._engine.lent[address].lower_flag()
        return self._engine.lent[address]

    def give_up(self, name: str) -> None:
        address = self._overview.devices[name].driver.address or ""
        if lease := self._engine.lent.pop(address, None):
            lease.release()

    def _abandoned(self, name: str) -> None:
        """A device that a run on this host has taken since is that run's to look after."""
        address = self._overview.devices[name].driver.address or ""
        if address in self._engine.lent or not self._store.run_holding(address):
            self.stop(name)

    def reset(self, name: str, lease: str) -> Record:
        self.leases.renew(self.known(name), lease)
        return self._agent.reset(name)

    def end(self) -> None:
        """The server is shutting down, so what it has going is stopped."""
        self.leases.close()
        self._agent.stop()

    def close(self) -> None:
        self.end()
        for _, task in list(self._running.values()):
            task.wait(35)
        for name in self.lab.instruments:
            self.give_up(name)
        self._overview.close()
        self._agent.close()

    def _check_it_is_the_same(self, run: str, step: Step) -> None:
        if not is_the_same(RunLedger(self._store.ledger, run), turn_key("", 1), [step]):
            raise InputError("That key belongs to another command. Give each command its own.")

    def _run(self, order: Order, step: Step, exists: bool) -> Json:
        agent, run = self._agent, order.run_id
        try:
            if not exists:
                yes = order.approved_by is not None
                terms: Json = {"run_id": run, "conversation": _CONVERSATION, "from_model": True}
                record = agent.run(plan=[step], yes=yes, **terms)
            else:
                record = agent.resume(run)
            return self._see_through(order, record)
        finally:
            self._progress.pop(run, None)

    def _see_through(self, order: Order, record: Record) -> Json:
        while (question := record.waiting) and record.status == "waiting":
            key = question["key"]
            if question["kind"] == "doubt":
                settled = self._store.ledger.of_kind(order.run_id, Answer)
                if order.attempt <= sum(entry.body.settle is not None for entry in settled):
                    return {"outcome": "in_doubt", "reason": question["text"]}
                record = self._agent.resume(order.run_id, settle="not-done", question=key)
            elif order.approved_by not in (None, IN_ADVANCE):
                record = self._agent.resume(order.run_id, yes=True, question=key)
            else:
                with suppress(SciborgError):
                    self._agent.resume(order.run_id, no=True, question=key)
                why = question["text"].partition("\n")[0]
                fix = "Give the client's lab the server's settings and `approve`, so that it asks"
                return {"outcome": "refused", "reason": f"{why} {fix}"}
        if own := [step for step in record.steps if StepKey(step.key).outer is None]:
            return own[-1].stored() | own[-1].to_json()
        return {
            "outcome": "refused" if record.status == "refused" else "failed",
            "reason": record.answer,
        }

    def _note_progress(self, event: Json) -> None:
        if event["event"] == "progress":
            self._progress[event["run_id"]] = {k: event[k] for k in ("fraction", "message")}
