"""The front door: runs requests and plans on a lab, and resumes them."""

from __future__ import annotations

import asyncio
import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import asdict, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

from sciborg_graph._base import json as _json
from sciborg_graph._base import registry as _registry
from sciborg_graph._base.errors import InputError, Refused, SciborgError, StorageError
from sciborg_graph._base.home import new_run_id
from sciborg_graph._base.json import Json
from sciborg_graph._gate import gate, people
from sciborg_graph._gate.executor import choose_executor
from sciborg_graph._gate.run import Run
from sciborg_graph._gate.session import Session
from sciborg_graph._gate.signals import stop_on_signals
from sciborg_graph._gate.webhook import notify, webhook_url
from sciborg_graph._journal.record import Record, read_record
from sciborg_graph._journal.store import open_store
from sciborg_graph._lab.lab import Lab
from sciborg_graph._lab.lab_file import stored_lab
from sciborg_graph._loop.report import finish
from sciborg_graph._loop.runtime import Runtime, task_of
from sciborg_graph._loop.state import Budget
from sciborg_graph._models.choose import choose_model
from sciborg_graph._planners.choose import planners_for

if TYPE_CHECKING:
    from langchain_core.language_models import BaseChatModel
    from langgraph.graph import StateGraph

    from sciborg_graph._loop.driving import Driving, Graph, Workflow
    from sciborg_graph._loop.nodes import Nodes


class Agent:
    """A lab, a model and the loop between them.

    Args:
        lab: the simulated lab by default.
        model: a LangChain chat model; a model's name at `base_url`; or a Hugging Face
            repository or GGUF file to run here. By default the lab file's, or the local model.
        planner: "tools" or "goal". By default "goal" for a local model, and else "tools".
        workflow: builds a graph of your own from `Nodes`, to run in place of the stock one.
        home: where runs are kept. By default `SCIBORG_HOME`, or the user's data folder.
        database: a PostgreSQL URL, to keep them there instead. With no `home`, it is by
            default `SCIBORG_DATABASE`.
        scheduler: a Dask scheduler's address, for portable steps. By default `SCIBORG_SCHEDULER`.
        webhook: a URL to tell when a run waits or fails. By default `SCIBORG_WEBHOOK`.
        on_event: called with each event of a run, for a display.
    """

    def __init__(
        self,
        lab: Lab | None = None,
        model: str | BaseChatModel | None = None,
        *,
        base_url: str | None = None,
        planner: str | None = None,
        budget: Budget | None = None,
        workflow: Workflow | None = None,
        home: str | os.PathLike[str] | None = None,
        database: str | None = None,
        scheduler: str | None = None,
        webhook: str | None = None,
        on_event: Callable[[Json], None] | None = None,
    ) -> None:
        self.lab = lab or Lab.simulated()
        store = open_store(home, database)
        self.home = store.home
        if model is None or isinstance(model, str):
            local = model is not None and model.lower().endswith(".gguf")
            base_url = base_url or (None if local else self.lab.model.get("base_url"))
            model = model or self.lab.model.get("name")
        chosen, model_settings = choose_model(model, base_url)
        planner, budget = planner or chosen.default_planner, budget or Budget()
        planners = planners_for(self.lab, chosen, planner)
        settings = {"model": model_settings, "planner": planner, "budget": asdict(budget)}
        self._workflow = workflow
        self._runtime = Runtime(self.lab, store, planners, budget, settings)
        self._runtime.executor, self._webhook = choose_executor(scheduler), webhook_url(webhook)
        self._runtime.listeners += [on_event] if on_event else []
        self._runtime.run_child = lambda *child: self._driving.child(*child)

    @classmethod
    def for_run(
        cls,
        run_id: str,
        *,
        home: str | os.PathLike[str] | None = None,
        database: str | None = None,
        scheduler: str | None = None,
        webhook: str | None = None,
        on_event: Callable[[Json], None] | None = None,
    ) -> Self:
        """An agent with the lab, model, budget and workflow that a stored run began with."""
        with open_store(home, database) as store:
            entry = store.ledger.get(store.ledger.run(run_id).id, "start", "")
            task = store.ledger.get(run_id, "task", "")
        start = entry.body if entry else {}
        needs_a_model = task is not None and task.body["request"] is not None
        if (
            "lab" not in start
            or start.get("graph")
            or (needs_a_model and "object" in start["model"])
        ):
            raise InputError(
                f"The run {run_id} needs a model, graph or script that only its own program has. "
                "Run that program again to resume it."
            )
        lab, name = stored_lab(start["lab"]), start.get("workflow")
        return cls(
            lab,
            start["model"].get("name"),
            base_url=start["model"].get("base_url"),
            planner=start["planner"],
            budget=Budget(**start["budget"]),
            workflow=_registry.find("workflows", name, lab.folder) if name else None,
            home=home,
            database=database,
            scheduler=scheduler,
            webhook=webhook,
            on_event=on_event,
        )

    def run(
        self,
        request: str | None = None,
        *,
        plan: Any = None,
        inputs: Mapping[str, Any] | None = None,
        yes: bool = False,
        dry_run: bool = False,
        run_id: str | None = None,
        conversation: str | None = None,
        from_model: bool = False,
    ) -> Record:
        """Carry out a request, a fixed plan, or the agent's workflow on `inputs`.

        `yes` approves in advance whatever stays inside the limits. Runs that name the same
        `conversation` remember its last exchanges and may cite its receipts. Give `from_model`
        for a plan that a model wrote, so that its paths do not pass for a person's.
        """
        if request is None and plan is None and self._workflow is None:
            raise InputError("Give a request or a plan.")
        task, fixed = task_of(request, plan, dry_run=dry_run, from_model=from_model)
        start: Json = {"yes": yes is True}
        if self._workflow is not None:
            path = _registry.path_of(self._workflow)
            start |= {
                "inputs": _json.plain(inputs),
                "workflow": path,
                "graph": None if path else "own",
            }
        run_id = new_run_id() if run_id is None else run_id
        return self._drive(self._runtime.begin(run_id, task, fixed, conversation, **start))

    async def arun(self, request: str | None = None, **options: Any) -> Record:
        """`run`, on a thread. Cancelling it stops the run's devices."""
        run_id = options["run_id"] = options.get("run_id") or new_run_id()
        work = asyncio.ensure_future(asyncio.to_thread(self.run, request, **options))
        try:
            return await asyncio.shield(work)
        except asyncio.CancelledError:
            while not work.done():
                self.stop(run_id)
                await asyncio.wait([work], timeout=0.02)
            raise

    def resume(
        self,
        run_id: str,
        *,
        yes: bool = False,
        no: bool = False,
        answer: str | None = None,
        settle: str | None = None,
        question: str | None = None,
    ) -> Record:
        """Carry on a run that is waiting, crashed, or was held up by an error.

        `yes` approves what it is waiting on and nothing else. If it is not waiting for
        approval, `yes` means what it does in `run`. `settle` is "done" or "not-done". With the
        `key` of the question that a person was shown as `question`, no other can be answered.
        """
        if yes and no:
            raise InputError("Give yes or no, not both.")
        session = self._runtime.reopen(run_id)
        try:
            if session.recorded("end", "") is not None:
                self._runtime.release(run_id)
                return self.record(run_id)
            people.reply(session, yes=yes, no=no, answer=answer, settle=settle, to=question)
            session.record("resume", None, {"yes": yes}, status="running")
        except BaseException:
            self._runtime.release(run_id)
            raise
        return self._drive(session)

    @contextmanager
    def open(self, run_id: str | None = None, *, yes: bool = False) -> Iterator[Run]:
        """A run that your own code drives. Opening an id again carries that run on.

        Leaving the block ends the run. After an exception it can be opened again.
        """
        runtime, run_id = self._runtime, run_id or new_run_id()
        if runtime.ledger.find(run_id) is None:
            session = runtime.begin(run_id, {"request": None}, None, None, yes=yes, graph="own")
        else:
            session = runtime.reopen(run_id)
            session.approved_in_advance |= yes
        runtime.managed.add(run_id)
        try:
            with stop_on_signals(session):
                try:
                    yield runtime.handle(session)
                    finish(runtime, session, "", {})
                except BaseException as error:
                    runtime.pause(session, error)
                    raise
        finally:
            runtime.release(run_id)

    def reply(
        self,
        run_id: str,
        *,
        yes: bool = False,
        no: bool = False,
        answer: str | None = None,
        settle: str | None = None,
    ) -> None:
        """Record a person's reply to a waiting run, as `resume` does, without carrying it on."""
        session = self._runtime.reopen(run_id)
        try:
            people.reply(session, yes=yes, no=no, answer=answer, settle=settle)
        finally:
            self._runtime.release(run_id)

    def reset(self, instrument: str) -> Record:
        """Clear a fault: stop the device, and take the state it reports as the truth."""
        try:
            self._runtime.model.machine(instrument, self.lab.instruments)
        except Refused as refusal:
            raise InputError(f"Cannot reset: {refusal.reason}") from None
        with self.open() as run:
            gate.reset(run._session, "reset", instrument)
        return self.record(run.id)

    def stop(self, run_id: str | None = None) -> None:
        """From another thread, stop one of this agent's runs, or all of them."""
        for session in self._runtime.open_sessions():
            if run_id in (None, session.id):
                session.request_stop()

    def record(self, run_id: str) -> Record:
        return read_record(self._runtime.store, run_id)

    @property
    def graph(self) -> Graph:
        """The stock loop, compiled with checkpoints: invoke, stream, await or nest it."""
        return self._driving.graph

    @property
    def nodes(self) -> Nodes:
        return self._driving.nodes

    def compile(self, builder: StateGraph[Any, Any, Any, Any]) -> Graph:
        """Compile a graph of your own with this home's checkpoints, and no recursion limit."""
        return self._driving.compile(builder)

    def close(self) -> None:
        """Free what an abandoned graph invocation still holds, and close the stores."""
        for session in self._runtime.open_sessions():
            self._runtime.release(session.id)
        if "_driving" in vars(self):
            self._driving.close()
        self._runtime.executor.close()
        self._runtime.store.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @cached_property
    def _driving(self) -> Driving:
        from sciborg_graph._loop.driving import Driving

        return Driving(self._runtime, self._workflow)

    def _drive(self, session: Session) -> Record:
        runtime, paused = self._runtime, None
        runtime.managed.add(session.id)
        try:
            with stop_on_signals(session):
                try:
                    self._driving.drive(session)
                except BaseException as error:
                    paused = runtime.pause(session, error)
                    if not isinstance(error, SciborgError | KeyboardInterrupt):
                        raise
            record = Record(session.id, "failed", "", resumable=True)
            with suppress(*([StorageError] if paused else [])):
                record = self.record(session.id)
        finally:
            runtime.release(session.id)
        # The pause itself may not have reached a full disk.
        if paused:
            record = replace(record, status=paused["status"], answer=paused["answer"])
        if self._webhook:
            notify(self._webhook, record)
        return record
