"""The subcommands that do work: run, resume, chat and reset."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from sciborg_graph._agent import Agent
from sciborg_graph._base import json as _json
from sciborg_graph._base import registry as _registry
from sciborg_graph._base import units as _units
from sciborg_graph._base.errors import Busy, InputError, brief
from sciborg_graph._base.json import Json
from sciborg_graph._cli.display import Watcher, console_for, plain, print_record
from sciborg_graph._gate.people import Reply, question_from
from sciborg_graph._journal.record import Record
from sciborg_graph._lab.lab import Lab
from sciborg_graph._loop.state import Budget
from sciborg_graph._protocol.plan_file import load_plan

_PROMPTS = {
    "approval": "Approve? [y/N] ",
    "question": "Your answer: ",
    "doubt": "Did it run? [done/not-done/partly] ",
}


def make_agent(options: argparse.Namespace, watcher: Callable[[Json], None]) -> Agent:
    try:
        seconds = options.max_time and _units.magnitude(options.max_time, "s")
    except ValueError as error:
        raise InputError(f"--max-time: {error}.") from None
    limits = {
        "steps": options.max_steps,
        "model_calls": options.max_model_calls,
        "seconds": seconds,
    }
    lab, workflow = Lab.load(options.lab) if options.lab else None, None
    if name := getattr(options, "workflow", None):
        workflow = _registry.find("workflows", name, (lab and lab.folder) or str(Path.cwd()))
        if not callable(workflow):
            raise InputError(f"{name} is not a workflow: a function from the nodes to a graph.")
    return Agent(
        lab,
        options.model,
        base_url=options.base_url,
        planner=options.planner,
        budget=Budget(**{name: value for name, value in limits.items() if value is not None}),
        workflow=workflow,
        scheduler=options.scheduler,
        on_event=watcher,
    )


def run(options: argparse.Namespace) -> int:
    if [options.request, options.plan, options.protocol, options.workflow].count(None) != 3:
        raise InputError(
            "Give a request in quotes, --plan FILE, --protocol FILE or --workflow NAME: "
            'sciborg run "Open the lid".'
        )
    if options.input and not (options.workflow or options.protocol):
        raise InputError("--input is for a --workflow or a --protocol.")
    if options.complete and not options.protocol:
        raise InputError("--complete is for a --protocol.")
    inputs = dict(map(_input, options.input))
    plan = None if options.plan is None else load_plan(options.plan)
    with closing(Watcher()) as watcher, make_agent(options, watcher) as agent:
        flags = {"yes": options.yes, "dry_run": options.dry_run, "run_id": options.run_id}
        if options.protocol is not None:
            flags |= {"protocol": Path(options.protocol), "complete": options.complete}
        record = agent.run(options.request, plan=plan, inputs=inputs, **flags)
        record = _see_through(agent, record, watcher, _at_a_terminal(options))
    code = print_record(record, options.out, as_json=options.json)
    malformed = record.steps and record.steps[0].refusal in ("malformed", "missing")
    is_bad = (plan or options.protocol) and (malformed or record.result.get("bad_input"))
    return 2 if is_bad and record.status == "refused" else code


def _input(text: str) -> tuple[str, Any]:
    name, found, value = text.partition("=")
    if not (found and name.isidentifier()):
        raise InputError(
            f"--input {brief(text)} must be NAME=VALUE, with JSON or text as the value."
        )
    try:
        return name, _json.loads(value)
    except ValueError:
        return name, value


def resume(options: argparse.Namespace) -> int:
    with (
        closing(Watcher()) as watcher,
        Agent.for_run(options.run_id, scheduler=options.scheduler, on_event=watcher) as agent,
    ):
        reply = {
            name: getattr(options, name) for name in ("yes", "no", "answer", "settle", "question")
        }
        record = _see_through(
            agent, agent.resume(options.run_id, **reply), watcher, _at_a_terminal(options)
        )
    return print_record(record, options.out, as_json=options.json)


def reset(options: argparse.Namespace) -> int:
    with Agent(Lab.load(options.lab) if options.lab else None) as agent:
        record = agent.reset(options.instrument)
    return print_record(record, options.out, as_json=options.json)


def chat(options: argparse.Namespace) -> int:
    code = 0
    with closing(Watcher()) as watcher, make_agent(options, watcher) as agent:
        if sys.stdin.isatty():
            with suppress(ImportError):
                import readline  # noqa: F401 - importing it gives input() editing and history
            print(f"The lab has {', '.join(agent.lab.instruments)}. Ctrl-D or `exit` leaves.")
        while (line := _read_line("> ")) is not None and line.lower() not in ("exit", "quit"):
            if not line:
                continue
            try:
                record = agent.run(line, yes=options.yes, conversation=options.name)
                record = _see_through(agent, record, watcher, prompt=True)
            except InputError as error:
                print(f"sciborg: {error}", file=sys.stderr)
                continue
            code = print_record(record, options.out, as_json=options.json)
            if record.status == "stopped" and not sys.stdin.isatty():
                break
    return code if code == 3 or not sys.stdin.isatty() else 0


def _at_a_terminal(options: argparse.Namespace) -> bool:
    return sys.stdin is not None and sys.stdin.isatty() and sys.stderr.isatty() and not options.json


def _see_through(agent: Agent, record: Record, watcher: Watcher, prompt: bool) -> Record:
    """Put each question to the person at the prompt. With no reply, the run is left waiting."""
    watcher.close()
    while prompt and (run := record.run_id) and record.waiting and record.status == "waiting":
        question = question_from(record.waiting)
        console_for(sys.stderr).print(plain(record.answer, "bold yellow"))
        try:
            line = _read_line(_PROMPTS[question.kind])
        except KeyboardInterrupt:
            agent.stop(run)
            return agent.record(run)
        if line is None or (not line and question.kind != "approval"):
            break
        reply = Reply.of(question, line)
        if reply is None and question.kind == "approval":
            reply = Reply(no=True, question=question.key)
        try:
            record = agent.resume(run, **vars(reply)) if reply else record
        except (InputError, Busy) as error:
            # Whatever the run asks by now was not on the screen, so it is left to whoever is there.
            console_for(sys.stderr).print(plain(str(error), "bold red"))
            return agent.record(run)
        watcher.close()
    return record


def _read_line(prompt: str) -> str | None:
    try:
        return input(prompt if sys.stdin.isatty() else "").strip()
    except EOFError:
        return None
