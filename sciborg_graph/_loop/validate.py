"""The validate node: simulates a plan before its first step, and again when the facts change."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

from sciborg_graph._base import units as _units
from sciborg_graph._base.errors import PersonNeeded, Refused
from sciborg_graph._base.json import Json
from sciborg_graph._gate import gate, people
from sciborg_graph._gate.session import Session
from sciborg_graph._journal import references
from sciborg_graph._journal.receipt import Receipt
from sciborg_graph._lab.model import States
from sciborg_graph._loop.position import Position
from sciborg_graph._loop.runtime import Runtime
from sciborg_graph._loop.state import RunState
from sciborg_graph._loop.stored_plans import steps_from, store_plan
from sciborg_graph._protocol.repair import Unrepairable, ValuesMissing, repair
from sciborg_graph._protocol.simulation import Simulation
from sciborg_graph._protocol.step import Step, where
from sciborg_graph._report.answer import check_answer
from sciborg_graph._report.evidence import Evidence

_SHOWN = 200
_LOOK_AHEAD = 100


def validate(runtime: Runtime, session: Session, state: RunState, position: Position) -> RunState:
    """Its verdict is recorded, since a replay would find the devices in another state."""
    if position.ending is not None or not (position.has_a_step or position.kind == "question"):
        return {}
    key = f"{position.turn_key}@{position.cursor}"
    verdict = session.recorded("verdict", key) or _Check(runtime, session, position, key).verdict()
    if "ending" in verdict:
        return position.end(**verdict["ending"]) | {"result": verdict.get("result")}
    if "refused" in verdict:
        receipt = Receipt.from_json(session.recorded("receipt", verdict["refused"]) or {})
        position.tell(f"{receipt.receipt}: {receipt.reason} None of the steps left was run.")
        return give_up(runtime, session, position, receipt)
    if "rejected" in verdict:
        position.tell(verdict["rejected"])
        position.setbacks, position.length = position.setbacks + 1, 0
        return position.to("plan")
    try:
        if "question" in verdict:
            answer = people.ask(session, key, "question", verdict["question"])
            if "text" not in answer:
                return position.end("refused", "The question was not answered.")
            position.tell(
                f"Nothing ran. The user answers: {answer['text']}",
                answer=answer["text"],
                asked=verdict["question"],
            )
            position.length = 0
            return position.to("plan")
        doubt = verdict.get("doubt")
        if (
            doubt
            and not people.ask(session, key, "approval", doubt, plan=verdict["shown"])["approved"]
        ):
            return position.end("refused", "A person declined the plan.")
    except PersonNeeded as needed:
        position.question = needed.question | {"back_to": "validate"}
        return position.to("approve")
    position.plan, position.length = verdict["plan"], verdict["length"]
    return position.to("execute")


def give_up(runtime: Runtime, session: Session, position: Position, receipt: Receipt) -> RunState:
    """Drop the rest of the plan after a step that was not done. A model may try another way."""
    position.length = 0
    position.setbacks += 1
    declined = "a person declined" in (receipt.reason or "")
    reads_results = runtime.planner(session, position.scope).reads_results
    if reads_results and position.kind != "fixed" and not declined:
        return position.to("plan")
    return position.end("", "")


class _Check:
    def __init__(self, runtime: Runtime, session: Session, position: Position, key: str) -> None:
        self.runtime, self.session, self.position, self.key = runtime, session, position, key
        self.model = runtime.model
        self.visible = runtime.handle(session, position.scope).instruments
        self.dry_run = bool((session.recorded("task", position.scope) or {}).get("dry_run"))
        self.proposal = session.recorded("proposal", position.turn_key) or {}
        self.seen: dict[str, Json] = {}

    def verdict(self) -> Json:
        if self.position.kind == "question":
            return self._record(self._question(self.proposal["text"]))
        position = self.position
        steps = list(
            steps_from(self.session.recorded, position.plan, position.cursor, self._horizon())
        )
        states = self._read(steps)
        try:
            if position.kind == "plan" and position.cursor == 0:
                steps = repair(self.model, states, [self._resolved(s) for s in steps], self.visible)
            shown = self._simulate(states, steps)
        except ValuesMissing as missing:
            return self._record({"question": self._ask_for(missing.steps, states)})
        except Unrepairable as failure:
            if failure.refusal.kind == "missing" and position.kind != "fixed":
                text = self._ask_for([steps[failure.index]], states)
                return self._record({"question": text})
            return self._refuse(steps[failure.index], failure)
        return self._accept(steps, shown)

    def _horizon(self) -> int:
        """After a result fills an argument, looking a long way ahead each time would be quadratic."""
        position = self.position
        previous = self.session.recorded("receipt", f"{position.turn_key}.{position.cursor}")
        if previous is None or previous.get("unexpected"):
            return position.length
        return min(position.length, position.cursor + _LOOK_AHEAD)

    def _read(self, steps: Sequence[Step]) -> States:
        calls = {(s.instrument, s.command) for s in steps if s.instrument in self.visible}
        if not self.dry_run:
            held = {n for call in calls if call[1] != "stop" for n in self.model.involved(*call)}
            self.session.lease(held)
        names = {name for name, _ in calls}
        names |= {
            n
            for rule in self.model.lab.interlocks
            if names & {*rule.instruments}
            for n in rule.instruments
        }
        states = self.session.observe(names, recent=True)
        self.seen = {n: s.to_json() for n, s in states.items() if self.session.seen(n) is None}
        return states

    def _resolved(self, step: Step) -> Step:
        """The step with the results that exist already. The gate refuses one that never will."""
        position = self.position
        for name, (source, _) in step.references().items():
            if not source.isdigit() or int(source) <= position.cursor:
                with suppress(Refused):
                    one = replace(step, args={name: step.args[name]})
                    one = references.resolve(
                        self.session.ledger, self.session.id, position.step_key, one
                    )
                    step = replace(step, args={**step.args, **one.args})
        return step

    def _simulate(self, states: States, steps: Sequence[Step]) -> list[Json]:
        simulation = Simulation(self.model, states, self.visible)
        earlier: list[Step] = []
        shown = []
        for index, step in enumerate(steps):
            before = simulation.states.get(step.instrument)
            try:
                prediction = simulation.apply(self._resolved(step), earlier)
            except Refused as refusal:
                # Direct calls are no plan: those before a bad one run, and the gate refuses it.
                if self.position.kind == "calls" and index and not self.dry_run:
                    break
                raise Unrepairable(index, refusal, simulation.states) from None
            if self.position.cursor == 0:
                earlier.append(step)
            if before is not None and (self.dry_run or index < _SHOWN):
                machine = self.model.machines[step.instrument]
                command = machine.commands[step.command]
                args = prediction.args if prediction else dict(step.args)
                values = ", ".join(
                    map("=".join, machine.show_args(step.command, args, before).items())
                )
                personal = bool(prediction and prediction.reasons_for_a_person)
                shown.append(
                    {
                        "instrument": step.instrument,
                        "command": step.command,
                        "args": args,
                        "added": step.added,
                        "consequence": command.consequence.value,
                        "needs_approval": personal
                        or self.model.lab.needs_approval(step.instrument, command),
                        "text": f"{step.instrument}.{step.command}({values})",
                    }
                )
        return shown

    def _accept(self, steps: list[Step], shown: list[Json]) -> Json:
        position, budget = self.position, self.runtime.budget
        verdict: Json = {"plan": position.plan, "length": position.length}
        if position.cursor:
            return self._record(verdict)
        if position.kind != "fixed" and position.steps + len(steps) > budget.steps:
            text = f"The budget of {budget.steps} steps does not cover {len(steps)} more."
            return self._record({"ending": {"status": "failed", "text": text}})
        doubt = self.proposal["text"] if position.kind == "plan" else ""
        listing = plan_text(shown, len(steps))
        if self.dry_run:
            text = "\n".join(filter(None, ["Dry run. The plan is valid:", listing, doubt]))
            result = {"dry_run": True, "plan": shown}
            return self._record({"ending": {"status": "done", "text": text}, "result": result})
        if doubt:
            verdict |= {"doubt": f"{doubt} Is this plan what you meant?\n{listing}", "shown": shown}
        elif position.kind != "calls":
            self.session.emit("plan", steps=shown, length=len(steps), text=listing)
        if position.kind != "plan":
            return self._record(verdict)
        verdict |= {"plan": f"{position.turn_key}+", "length": len(steps)}
        return self._record(verdict, lambda: store_plan(self.session, verdict["plan"], steps))

    def _refuse(self, step: Step, failure: Unrepairable) -> Json:
        position = self.position
        number = position.cursor + failure.index + 1
        key = f"{position.turn_key}.{number}"
        at = f"{where(number, step.line)}: " if position.kind == "fixed" else ""
        refuse = partial(gate.refuse, self.session, key, step, failure.refusal, failure.states, at)
        return self._record({"refused": key}, refuse)

    def _ask_for(self, steps: Sequence[Step], states: States) -> str:
        needs = []
        for step in steps:
            required = self.model.machines[step.instrument].commands[step.command].required
            data = states[step.instrument].data
            values = [item.describe(data) for item in required if item.name not in step.args]
            needs.append(f"{step.instrument}.{step.command} needs {_units.listed(values)}")
        return f"{'; '.join(needs)}. What should be used?"

    def _question(self, text: str) -> Json:
        """A model's question reaches the user too, so it may not report what did not happen."""
        session, scope = self.session, self.position.scope
        if self.runtime.planner(session, scope).reads_results:
            states = session.observe(self.model.with_teams(self.visible))
            evidence = Evidence.of_run(
                session.ledger, session.id, scope, self.model.machines, states
            )
            checked = check_answer(text, evidence, is_question=True)
            if checked.problems:
                return {"rejected": f"The question was not shown. {' '.join(checked.problems[:5])}"}
            text = checked.text
        return {"question": text}

    def _record(self, verdict: Json, with_it: Callable[[], object] = lambda: None) -> Json:
        def write() -> Json:
            with_it()
            memory = self.session.as_seen(self.seen)
            return self.session.record("verdict", self.key, verdict, memory=memory).body

        return self.session.ledger.together(write, synced="refused" in verdict)


def plan_text(shown: Sequence[Json], length: int, most: int = 40) -> str:
    lines = []
    for number, step in enumerate(shown[:most], 1):
        notes = ["added"] * step["added"] + ["needs approval"] * step["needs_approval"]
        lines.append(f"{number:>3}. {step['text']}" + (f"  ({', '.join(notes)})" if notes else ""))
    if length > len(lines):
        lines.append(f"     … and {length - len(lines):,} more")
    return "\n".join(lines)
