"""The front door: runs requests and plans on a lab, and resumes them."""

from __future__ import annotations

import asyncio
import os
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import asdict, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

from sciborg_graph._base import json as _json
from sciborg_graph._base import registry as _registry
from sciborg_graph._base.errors import (
    Busy,
    InputError,
    PersonNeeded,
    Refused,
    SciborgError,
    StorageError,
    needs_extra,
)
from sciborg_graph._base.home import new_run_id
from sciborg_graph._base.json import Json
from sciborg_graph._gate import gate, people
from sciborg_graph._gate.executor import choose_executor
from sciborg_graph._gate.held import HeldRun
from sciborg_graph._gate.pausing import ask_to_pause
from sciborg_graph._gate.run import EngineRun, Run
from sciborg_graph._gate.signals import stop_on_signals
from sciborg_graph._gate.webhook import notify, webhook_url
from sciborg_graph._journal.entries import Ended, Paused, Started, Task
from sciborg_graph._journal.keys import StepKey
from sciborg_graph._journal.record import Record, read_record
from sciborg_graph._journal.store import open_store
from sciborg_graph._lab.lab import Lab
from sciborg_graph._lab.lab_file import stored_lab
from sciborg_graph._loop import replying, way_out
from sciborg_graph._loop.bound import engines
from sciborg_graph._loop.engine import Engine, task_of
from sciborg_graph._loop.state import Budget
from sciborg_graph._models.choose import choose_model
from sciborg_graph._planners.choose import planners_for

if TYPE_CHECKING:
    from langchain_core.language_models import BaseChatModel
    from langchain_core.runnables import RunnableConfig
    from langchain_core.tools import BaseTool
    from langgraph.graph import StateGraph

    from sciborg_graph._loop.bound.lab import BoundLab
    from sciborg_graph._loop.graph_runner import Graph, GraphRunner, Workflow
    from sciborg_graph._loop.nodes import Nodes


class Agent:
    """A lab, a model and the loop between them.

    Args:
        lab: the simulated lab by default.
        model: a LangChain chat model; a model's name at `base_url`; or a Hugging Face
            repository or GGUF file to run here. By default the lab file's, or the local model.
        planner: "tools" or "goal". By default "goal" for a local model, and else "tools".
        workflow: a graph of your own to run in place of the stock one, or a function from `Nodes`
            to one. `sciborg resume` needs a function that it can import.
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
        settings = Started(model=model_settings, planner=planner, budget=asdict(budget))
        self._workflow = workflow
        self._engine = Engine(self.lab, store, planners, budget, settings)
        self._engine.executor, self._webhook = choose_executor(scheduler), webhook_url(webhook)
        self._engine.listeners += [on_event] if on_event else []
        self._engine.run_child = lambda *child: self._graphs.child(*child)
        engines.add(self._engine, self._webhook)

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
        """An agent with the lab, model, budget and workflow that a stored run began with.

        A lab that came from a file is read from that file again, if it is still there.
        """
        with open_store(home, database) as store:
            started = store.ledger.get(store.ledger.run(run_id).id, Started) or Started()
            task = store.ledger.get(run_id, Task)
        needs_its_model = (
            task is not None and task.request is not None and "object" in started.model
        )
        if started.lab is None or started.graph or needs_its_model:
            raise InputError(
                f"The run {run_id} needs a model, graph or script that only its own program has. "
                "Run that program again to resume it."
            )
        lab, name = stored_lab(started.lab, started.lab_file), started.workflow
        return cls(
            lab,
            started.model.get("name"),
            base_url=started.model.get("base_url"),
            planner=started.planner,
            budget=Budget(**started.budget),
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
        protocol: str | os.PathLike[str] | None = None,
        complete: bool = False,
    ) -> Record:
        """Carry out a request, a fixed plan, a protocol, or the agent's workflow on `inputs`.

        A protocol is text or a Path, and may have `inputs` too. With `complete`, search adds its
        steps' prerequisites.

        `yes` approves in advance whatever stays inside the limits. Runs that name the same
        `conversation` remember its last exchanges and may cite its receipts. Give `from_model`
        for a plan that a model wrote, so that its paths do not pass for a person's.
        """
        if protocol is not None:
            if request is not None or plan is not None or self._workflow is not None:
                raise InputError("Give a protocol alone, with no request, plan or workflow.")
            plan = {"protocol": protocol, "inputs": inputs, "complete": complete}
        elif complete:
            raise InputError("complete is for a protocol.")
        if request is None and plan is None and self._workflow is None:
            raise InputError("Give a request, a plan or a protocol.")
        task, fixed = task_of(request, plan, dry_run=dry_run, from_model=from_model)
        start: Json = {"yes": yes is True, "conversation": conversation, "driven_by": "loop"}
        if self._workflow is not None:
            path = _registry.path_of(self._workflow)
            start |= {
                "inputs": _json.plain(inputs),
                "workflow": path,
                "driven_by": "workflow",
                "graph": None if path else "own",
            }
        run_id = new_run_id() if run_id is None else run_id
        return self._drive(self._engine.begin(run_id, task, fixed, **start))

    async def arun(self, request: str | None = None, **options: Any) -> Record:
        """`run`, on a thread. Cancelling it stops the run's devices."""
        run_id = options["run_id"] = options.get("run_id") or new_run_id()
        work = asyncio.ensure_future(asyncio.to_thread(self.run, request, **options))
        try:
            return await asyncio.shield(work)
        except asyncio.CancelledError:
            while not work.done():
                self._engine.request_stop(run_id)
                await asyncio.wait([work], timeout=0.02)
            raise

    def resume(
        self,
        run_id: str,
        *,
        yes: bool = False,
        no: bool = False,
        answer: Any = None,
        settle: str | None = None,
        question: str | None = None,
    ) -> Record:
        """Carry on a run that is waiting, crashed, or was held up by an error.

        `yes` approves what it is waiting on and nothing else. In a run that has never asked for
        approval, it means what it does in `run`. `settle` is "done", "not-done" or "partly". With
        the `key` of the question that a person was shown as `question`, no other can be answered.
        Raises InputError for a reply that the run is not waiting for.
        """
        given = people.Reply(yes, no, answer, settle, question)
        held = self._engine.reopen(run_id)
        try:
            started = held.ledger.get(Started) or Started()
            goes_on = held.ledger.get(Ended) is None and started.driven_by != "code"
            if goes_on:
                self._check_it_can_be_driven(held, started)
            self._reply(held, given, goes_on=goes_on)
        except BaseException:
            self._engine.release(run_id)
            raise
        if goes_on:
            return self._drive(held)
        self._engine.release(run_id)
        return self.record(run_id)

    @contextmanager
    def open(self, run_id: str | None = None, *, yes: bool = False) -> Iterator[Run]:
        """A run that your own code drives. Opening an id again carries that run on.

        Leaving the block ends the run. After an exception it can be opened again, and so it can
        if your code caught one that held up a step.
        """
        engine, run_id = self._engine, run_id or new_run_id()
        started = engine.ledger.get(run_id, Started) if engine.ledger.find(run_id) else None
        if started is None:
            held = engine.begin(run_id, Task(), None, yes=yes, graph="own", driven_by="code")
        elif started.graph == "own" and started.driven_by in (None, "code"):
            held = engine.reopen(run_id)
            held.approved_in_advance |= yes
        else:
            raise InputError(
                f"The run {run_id} has a plan of its own. Resume it, or choose another id."
            )
        engine.managed.add(run_id)
        try:
            with stop_on_signals(held):
                try:
                    held.carry_on()
                    yield EngineRun(engine.context(held))
                    way_out.end_or_pause(held, {})
                except BaseException as error:
                    self._notify(held, way_out.pause(held, error))
                    raise
        finally:
            engine.release(run_id)

    def reply(
        self,
        run_id: str,
        *,
        yes: bool = False,
        no: bool = False,
        answer: str | None = None,
        settle: str | None = None,
        question: str | None = None,
    ) -> None:
        """Record a person's reply to a waiting run, as `resume` does, without carrying it on.

        Any thread may, even while another has the run open.
        """
        given = people.Reply(yes, no, answer, settle, question)
        for held in self._engine.all_held():
            if held.id == run_id and (held.ledger.get(Started) or Started()).driven_by == "code":
                replying.reply_while_held(held, given)
                return
        held = self._engine.reopen(run_id)
        try:
            self._reply(held, given, goes_on=False)
        finally:
            self._engine.release(run_id)

    def end(self, run_id: str) -> Record:
        """From any thread, give up a run that is waiting, paused or crashed.

        It ends as failed, and stops what it had made active.
        """
        from sciborg_graph._loop.bound.threads import end

        end(self._engine, run_id, way_out.Ending("failed", "It was given up before its end."))
        return self.record(run_id)

    def reset(self, instrument: str) -> Record:
        """Clear a fault: stop the device, and take the state it reports as the truth."""
        try:
            self._engine.lab.machine(instrument, self.lab.instruments)
        except Refused as refusal:
            raise InputError(f"Cannot reset: {refusal.reason}") from None
        with self.open() as run:
            gate.reset(self._engine.held(run.id), StepKey("reset"), instrument)
        return self.record(run.id)

    def stop(self, run_id: str | None = None) -> None:
        """From another thread, stop one of this agent's runs, or all that are going on.

        A run that is named is stopped even while it waits, and so is whatever it made active.
        """
        engine = self._engine
        if engine.request_stop(run_id) or run_id is None or engine.ledger.find(run_id) is None:
            return
        with suppress(Busy):
            held = engine.reopen(run_id)
            try:
                if question := people.waiting_on(held):
                    held.take_back_active()
                    held.request_stop()
                    way_out.pause(held, PersonNeeded(people.as_shown(question)))
            finally:
                engine.release(run_id)

    def pause(self, run_id: str) -> None:
        """From another thread or process, pause a run before its next step. `resume` goes on."""
        ask_to_pause(self._engine.store, run_id)

    def record(self, run_id: str | Mapping[str, Any]) -> Record:
        """How a run stands. Given a graph's config, it is the latest run on that thread."""
        if isinstance(run_id, Mapping):
            thread = run_id.get("configurable", {}).get("thread_id")
            if not (runs := self._engine.ledger.conversation(str(thread), 1)):
                raise InputError(f"No run has begun on the thread {thread!r}.")
            run_id = runs[0].id
        return read_record(self._engine.store, run_id)

    def bind(self, config: RunnableConfig | None = None) -> BoundLab:
        """The lab, for a node or a routing function of any graph. `config` is the node's own.

        An invocation of the graph is one run, which lasts through its interrupts and resumes. With
        `"yes": True` in `configurable`, irreversible steps are approved in advance.
        """
        return self.nodes.bind(config)

    def abind(self, config: RunnableConfig | None = None) -> BoundLab:
        """`bind` for an `async def` node, which awaits each call."""
        return self.nodes.abind(config)

    def tools(self, instruments: Collection[str] | None = None) -> list[BaseTool]:
        """A LangChain tool for each command, for a `ToolNode` or any agent that is a graph."""
        from sciborg_graph._loop.bound.tools import LabTools

        return LabTools(self._engine, instruments).tools

    def middleware(self, instruments: Collection[str] | None = None) -> Any:
        """For `create_agent(model, middleware=[agent.middleware()])`. It brings the tools.

        It offers only what is allowed, turns approvals into interrupts, and begins the last
        message with the engine's account of what ran.
        """
        needs_extra("langchain", "langchain")
        from sciborg_graph._loop.bound.middleware import LabMiddleware
        from sciborg_graph._loop.bound.tools import LabTools

        return LabMiddleware(LabTools(self._engine, instruments))

    @property
    def graph(self) -> Graph:
        """The stock loop, compiled with checkpoints: invoke, stream, await or nest it."""
        return self._graphs.graph

    @property
    def nodes(self) -> Nodes:
        """The stock loop's nodes, to wire into a graph of your own."""
        return self._graphs.nodes

    def compile(self, builder: StateGraph[Any, Any, Any, Any], **options: Any) -> Graph:
        """Compile a graph of your own with this home's checkpoints, and no recursion limit.

        It keeps its whole history. `options` are those of LangGraph's own `compile`.
        """
        return self._graphs.compile(builder, **options)

    def export(self, builder: StateGraph[Any, Any, Any, Any] | None = None) -> Graph:
        """A graph with no checkpointer, as `langgraph dev` wants it: yours, or else the stock loop."""
        from sciborg_graph._loop.nodes import stock_graph

        return self.compile(builder or stock_graph(self.nodes), checkpointer=None)

    def close(self) -> None:
        """Free what an abandoned graph invocation still holds, and close the stores."""
        engines.remove(self._engine)
        for held in self._engine.all_held():
            self._engine.release(held.id)
        if "_graphs" in vars(self):
            self._graphs.close()
        self._engine.executor.close()
        self._engine.store.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @cached_property
    def _graphs(self) -> GraphRunner:
        from sciborg_graph._loop.graph_runner import GraphRunner

        return GraphRunner(self._engine, self._workflow)

    def _reply(self, held: HeldRun, given: people.Reply, *, goes_on: bool) -> None:
        before = held.store.ledger.life(held.id).outcome
        people.reply(held, replying.for_an_interrupt(held, given))
        if isinstance(before, Paused) and not goes_on and people.was_answered(held, before):
            text = "The reply is recorded. Run its program again to carry it on."
            held.record(None, replace(before, status="paused", answer=text, waiting=None))

    def _check_it_can_be_driven(self, held: HeldRun, started: Started) -> None:
        """Another graph would replay a part of the run, and take that for the whole."""
        if started.driven_by != "workflow" and not started.workflow:
            return
        if self._workflow is None or started.workflow not in (
            None,
            _registry.path_of(self._workflow),
        ):
            raise InputError(
                f"The run {held.id} is of the workflow {started.workflow or 'that began it'}. Give "
                "that to the Agent, or use Agent.for_run."
            )

    def _drive(self, held: HeldRun) -> Record:
        engine, paused = self._engine, None
        engine.managed.add(held.id)
        record = Record(held.id, "failed", "", resumable=True)
        try:
            with stop_on_signals(held):
                try:
                    held.carry_on()
                    self._graphs.drive(held)
                except BaseException as error:
                    paused = self._pause(held, error)
                    if not isinstance(error, SciborgError | KeyboardInterrupt):
                        self._notify(held, paused)
                        raise
            try:
                record = self.record(held.id)
            except StorageError:
                if paused is None:
                    raise
        finally:
            engine.release(held.id)
        # The pause itself may not have reached a full disk.
        if paused and record.resumable:
            told: Json = {"status": paused.status, "answer": paused.answer}
            record = replace(record, left_active=list(paused.left_active), **told)
        if self._webhook:
            notify(self._webhook, record)
        return record

    def _pause(self, held: HeldRun, error: BaseException) -> Paused:
        return way_out.pause(held, error)

    def _notify(self, held: HeldRun, paused: Paused) -> None:
        if self._webhook:
            notify(self._webhook, Record(held.id, paused.status, paused.answer))


def engine_of(agent: Agent) -> Engine:
    """For the engine's own front ends."""
    return agent._engine  # noqa: SLF001
