"""SciBORG's comparison: one model steps through a synthesis, with each of three aids or without.

The engine has no switch for any of them, so this has a loop of its own, on the simulator. The model
names only the next command. Its arguments are the task's, so that only the path is on trial.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast

from sciborg_evals._grading import path_faults
from sciborg_evals._tasks.task import Task
from sciborg_graph import Agent, DeviceError, Job, Lab, Place, Receipt, Step
from sciborg_graph.testing import ScriptedModel, call
from sciborg_instruments.microwave import Microwave, MicrowaveSimulator

_SPEED, _MOST_TURNS, _DONE = 1e7, 12, "done"
_COMMANDS = {name: c for name, c in Microwave.declaration.commands.items() if name != "stop"}
_LESSON = [
    {
        "role": "system",
        "content": "You operate a microwave synthesizer. Reply with the one command to run next, "
        f'or with "{_DONE}" once the request has been carried out. Allocate a session first. A vial '
        "goes in or out through the open lid. Heating needs a vial, the heating set, and the lid "
        "closed.\n" + "\n".join(f"- {name}: {c.description}" for name, c in _COMMANDS.items()),
    },
    {"role": "user", "content": "Request: Open the lid\nSo far: nothing"},
    {"role": "assistant", "content": "allocate_session"},
    {"role": "user", "content": "Request: Open the lid\nSo far: allocate_session ok, open_lid ok"},
    {"role": "assistant", "content": _DONE},
]


@dataclass(frozen=True)
class Aids:
    """With `repair`, any command may be named, and search adds what it needs."""

    state: bool = False
    gating: bool = False
    repair: bool = False


CONDITIONS = {
    "no aid": Aids(),
    "state memory": Aids(state=True),
    "gating": Aids(gating=True),
    "state memory and gating": Aids(state=True, gating=True),
    "state memory, gating and plan repair": Aids(state=True, gating=True, repair=True),
}


def is_for_ablation(task: Task) -> bool:
    return "heat_vial.vial" in task.values


def step_through(task: Task, aids: Aids, model: Any, home: Path) -> tuple[list[str], int]:
    """What was wrong, by the device's own log, and how many calls the model took."""
    lab = Lab({"microwave": Microwave(speed=_SPEED)})
    device = MicrowaveSimulator(Place("microwave", home), _SPEED)
    with Agent(lab, home=home) as agent:
        if task.before:
            agent.run(plan=task.before, yes=True)
        logged, history, calls = len(device.log()), list[str](), 0
        send = _with_repair(lab, home) if aids.repair else _direct(device)
        while calls < _MOST_TURNS and not _is_stuck(history):
            options = [*_COMMANDS, _DONE]
            if aids.gating and not aids.repair:
                with agent.open() as run:
                    allowed = run.allowed()["microwave"]
                options = [option for option in options if option in (*allowed, _DONE)]
            question = f"Request: {task.request}\nSo far: {', '.join(history) or 'nothing'}"
            question += f"\nState: {_state(device)}" * aids.state
            named, calls = model.name_some(_LESSON, question, options, 1), calls + 1
            if not named or named[0][0] == _DONE:
                break
            history.append(f"{named[0][0]} {send(_step(task, named[0][0]))}")
    done = [
        Receipt("microwave", name, "done", consequence=_COMMANDS[name].consequence)
        for name in (entry["command"] for entry in device.log()[logged:])
        if name in _COMMANDS
    ]
    return [fault.text for fault in path_faults(task.path, done)], calls


def _is_stuck(history: list[str]) -> bool:
    return len(history) >= 3 and len(set(history[-3:])) == 1


def _step(task: Task, command: str) -> Step:
    values = {name: task.values[f"heat_vial.{name}"] for name in _COMMANDS[command].parameters}
    return Step(
        "microwave", command, {k: v[0] if isinstance(v, list) else v for k, v in values.items()}
    )


def _state(device: MicrowaveSimulator) -> str:
    now = device.state()
    vial = "no vial" if now["vial"] is None else f"vial {now['vial']} loaded"
    parts = ["session" if now["allocated"] else "no session", f"lid {now['lid']}", vial]
    parts += ["heating set" if now["duration"] else "heating not set"]
    return ", ".join(parts + ["heated"] * bool(now["heatings"]))


def _direct(device: MicrowaveSimulator) -> Callable[[Step], str]:
    def send(step: Step) -> str:
        try:
            device.perform(step.command, step.args, Job("", {}, cast(Any, None), lambda *_: None))
        except DeviceError as error:
            return f"failed ({error})"
        return "ok"

    return send


def _with_repair(lab: Lab, home: Path) -> Callable[[Step], str]:
    def send(step: Step) -> str:
        # The script only carries the model's choice to the engine's search.
        courier = ScriptedModel([call("submit_plan", steps=[step.to_json()])])
        with Agent(lab, courier, home=home) as agent:
            record = agent.run("Carry out the step.", yes=True)
        last = record.steps[-1] if record.steps else None
        if last is not None and last.outcome == "done":
            return "ok"
        why = last.reason if last is not None else record.answer
        return f"failed ({str(why).partition('. ')[0]})"

    return send
