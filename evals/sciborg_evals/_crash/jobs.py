"""What a user of the bench asks for, as a plan, a script, a workflow or a model, and how each goes on."""

from __future__ import annotations

import os
import signal
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Literal

from langgraph.graph import END, START, StateGraph

from sciborg_evals._crash.bench import bench_lab
from sciborg_graph import Agent, Nodes, Record, RunState, SciborgError, Step
from sciborg_graph.testing import ScriptedModel, call

Style = Literal["plan", "script", "workflow", "model"]


@dataclass(frozen=True)
class Asked:
    """One run. Its `id` is unique on the bench, so that the devices' log can be split by it."""

    id: str
    folder: str
    home: str
    style: Style
    steps: tuple[Step, ...]
    yes: bool

    def agent(self, on_event: Callable[[dict[str, Any]], None] | None = None) -> Agent:
        return Agent(
            bench_lab(self.folder),
            ScriptedModel(self._reply),
            workflow=one_step_a_round if self.style == "workflow" else None,
            home=self.home,
            on_event=on_event,
        )

    def go_on(self, agent: Agent, begun: bool) -> Record:
        """Begin it, or carry it on as its user would."""
        if self.style == "script":
            with suppress(SciborgError), agent.open(self.id, yes=self.yes) as run:
                for step in self.steps:
                    if run.call(step.instrument, step.command, step.args).outcome != "done":
                        break
            return agent.record(self.id)
        if begun:
            return agent.resume(self.id)
        terms: dict[str, Any] = {"yes": self.yes, "run_id": self.id, "conversation": "bench"}
        if self.style == "workflow":
            return agent.run(inputs={"steps": [step.to_json() for step in self.steps]}, **terms)
        if self.style == "model":
            return agent.run("Do as you think best", **terms)
        return agent.run(plan=self.steps, **terms)

    def _reply(self, request: dict[str, Any]) -> Any:
        """A scripted model, which makes its calls two at a time whatever becomes of them."""
        messages = request["messages"]
        turn = sum(bool(message.get("tool_calls")) for message in messages)
        steps = self.steps[2 * turn : 2 * turn + 2]
        calls = [call(f"{step.instrument}__{step.command}", **step.args) for step in steps]
        return calls or call("finish", answer="I have no more to do, and not all may be so.")


class _Rounds(RunState, total=False):
    steps: list[dict[str, Any]]
    sent: int


def one_step_a_round(nodes: Nodes) -> StateGraph[Any, Any, Any, Any]:
    """A looping node whose calls have no keys."""

    def send(state: _Rounds) -> _Rounds:
        sent = state.get("sent", 0)
        receipt = nodes.run(state).call(**state["steps"][sent])
        return {"sent": sent + 1 if receipt.outcome == "done" else len(state["steps"])}

    builder = StateGraph(_Rounds)
    builder.add_node("send", send)
    builder.add_edge(START, "send")
    builder.add_conditional_edges("send", lambda s: "send" if s["sent"] < len(s["steps"]) else END)
    return builder


def go_on_and_be_killed(asked: Asked, begun: bool, locks: str, at_event: int) -> None:
    """In a process of its own. A device kills it, or it kills itself at that event if that is not 0."""
    events = 0

    def count(_: object) -> None:
        nonlocal events
        events += 1
        if events == at_event:
            os.kill(os.getpid(), signal.SIGKILL)

    os.environ["SCIBORG_LOCKS"] = locks
    with asked.agent(count) as agent:
        asked.go_on(agent, begun)
