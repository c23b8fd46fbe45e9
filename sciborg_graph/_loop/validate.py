"""The validate node: simulates a plan before its first step, and again when the facts change."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial

from sciborg_graph._base import units as _units
from sciborg_graph._base.errors import PersonNeeded, Refused
from sciborg_graph._base.json import Json
from sciborg_graph._declaration.command import Consequence
from sciborg_graph._gate import gate, identity, people, world
from sciborg_graph._gate.held import HeldRun
from sciborg_graph._journal import references
from sciborg_graph._journal.entries import Proposed, Question, Task, Verdict
from sciborg_graph._journal.keys import StepKey, completed_plan_key, verdict_key
from sciborg_graph._journal.receipt import Receipt
from sciborg_graph._journal.stored_plans import step_at, steps_from, store_plan
from sciborg_graph._lab.model import States
from sciborg_graph._loop import prohibitions
from sciborg_graph._loop.advice import what_would_work
from sciborg_graph._loop.engine import Engine
from sciborg_graph._loop.ownership import owned
from sciborg_graph._loop.position import Position
from sciborg_graph._loop.preview import Preview, plan_text
from sciborg_graph._loop.referrers import waiting_for
from sciborg_graph._loop.review import verdict_on_a_question
from sciborg_graph._loop.state import RunState
from sciborg_graph._protocol import completion
from sciborg_graph._protocol.repair import Unrepairable, ValuesMissing, repair
from sciborg_graph._protocol.simulation import Simulation, stand_ins
from sciborg_graph._protocol.step import RECEIPT_ID, REFERENCE, Step, referring, sources_of, where
from sciborg_graph._protocol.switching_off import switched_off
from sciborg_graph._text.numbers import find_numbers

_LOOK_AHEAD = 100
_TURNS_KEPT = 100
_OVERLOOKED_LISTED = 8
_WHAT_TO_USE = " What should be used?"


def validate(engine: Engine, held: HeldRun, state: RunState, position: Position) -> RunState:
    """Its verdict is recorded, since a replay would find the devices in another state."""
    if position.ending is not None or not (position.has_a_step or position.kind == "question"):
        return {}
    if position.came_to:
        return position.to("execute")
    key = verdict_key(position.turn_key, position.cursor)
    verdict = held.ledger.get(Verdict, key)
    if verdict is None and position.kind == "protocol":
        from sciborg_graph._loop.protocol.proving import verdict_on

        verdict = verdict_on(engine.context(held, position.scope), position.turn_key)
    verdict = verdict or _Check(engine, held, position, key).verdict()
    goes_back = position.by_model and engine.planner(held, position.scope).reads_results
    if goes_back and verdict.ending and (verdict.result or {}).get("bad_input"):
        position.lost_work = verdict.ending["text"].rstrip(".")
        verdict = Verdict(rejected=f"Nothing ran. {verdict.ending['text']}")
    if goes_back and verdict.question and (overlooked := _overlooked(held, position, key)):
        position.window = [*position.window[:-1], position.window[-1] | {"overlooked": True}]
        needs = verdict.question.removesuffix(_WHAT_TO_USE)
        verdict = Verdict(
            rejected=f"Nothing ran. {needs} The request also has {_units.listed(overlooked)}. If "
            "that gives it, send the whole call again with that step in it. If not, call ask_user."
        )
    if verdict.ending is not None:
        return position.end(**verdict.ending) | {"result": verdict.result}
    if verdict.refused is not None:
        return _after_refusal(engine, held, position, verdict.refused)
    if verdict.rejected is not None:
        position.tell(verdict.rejected)
        position.setbacks, position.length = position.setbacks + 1, 0
        return position.to("plan")
    try:
        if verdict.question is not None:
            answer = people.ask(held, Question(key=key, kind="question", text=verdict.question))
            if answer.text is None:
                return position.end("refused", "The question was not answered.")
            told = f"Nothing ran. The user answers: {answer.text}"
            position.tell(told, answer=answer.text, asked=verdict.question)
            position.length = 0
            return position.to("plan")
        if verdict.doubt:
            question = Question(key=key, kind="approval", text=verdict.doubt, plan=verdict.shown)
            if not people.ask(held, question).approved:
                what = "protocol" if position.kind == "protocol" else "plan"
                return position.end("refused", f"A person declined the {what}.")
    except PersonNeeded as needed:
        position.question = needed.question | {"back_to": "validate"}
        return position.to("approve")
    position.plan, position.length = verdict.plan or "", verdict.length
    return position.to("execute")


def _overlooked(held: HeldRun, position: Position, key: str) -> list[str]:
    """The numbers of the request that the proposal lacks. The model hears of them once."""
    was_asked = position.kind == "question" or held.ledger.get(Question, key) is not None
    if was_asked or any(turn.get("overlooked") for turn in position.window):
        return []
    request, turn = (held.ledger.get(Task, position.scope) or Task()).request, position.window[-1]
    said = " ".join([turn["text"], *(call["arguments"] for call in turn["calls"])])
    written, found = Counter(map(float, re.findall(r"\d+(?:\.\d+)?", said))), []
    # Each is written once, and a bare one is the likelier to be left: "vial 4 at 4 atm".
    for number in sorted(find_numbers(request or ""), key=lambda number: not number.unit):
        written[abs(number.value)] -= 1
        found += [number.text] * (written[abs(number.value)] < 0)
    return found[:_OVERLOOKED_LISTED]


def needs_validating_again(held: HeldRun, position: Position) -> bool:
    """Whether the plan was accepted before a resume, and its next step is not a replay."""
    is_fresh = position.turn_key in held.validated or position.kind == "calls"
    return not is_fresh and held.ledger.get(Receipt, position.step_key) is None


def validate_again(engine: Engine, held: HeldRun, position: Position) -> RunState | None:
    """Checks the rest of a plan that was accepted before a resume. None if it may go on."""
    if not needs_validating_again(held, position):
        return None
    key = verdict_key(position.turn_key, position.cursor, again=True)
    verdict = held.ledger.get(Verdict, key)
    if verdict is None:
        # The gate first settles a step in doubt, and puts any change in the lab to a person.
        if gate.has_begun(held, position.step_key) or world.changes(held, {}, None).reasons:
            return None
        verdict = _Check(engine, held, position, key).again()
    return _after_refusal(engine, held, position, verdict.refused) if verdict.refused else None


def give_up(engine: Engine, held: HeldRun, position: Position, receipt: Receipt) -> RunState:
    """Drop the rest of the plan after a step that was not done. A model may try another way."""
    length, position.length = position.length, 0
    position.setbacks += 1
    by_a_person = receipt.cause == "declined" or held.halted_by is not None
    reads_results = engine.planner(held, position.scope).reads_results
    if reads_results and position.is_a_models and not by_a_person:
        _guard_what_it_did(held, position, length)
        return position.to("plan")
    return position.end("", "")


def _guard_what_it_did(held: HeldRun, position: Position, length: int) -> None:
    """A model that starts its plan afresh must not repeat, unasked, what cannot be undone."""
    keys = (StepKey.numbered(position.turn_key, n) for n in range(1, position.cursor + 1))
    done = [r for key in keys if (r := held.ledger.get(Receipt, key)) and r.outcome == "done"]
    irreversible = [r for r in done if r.consequence == Consequence.IRREVERSIBLE.value]
    rest = list(steps_from(held.ledger, position.plan, len(done), length)) if irreversible else []
    for receipt in irreversible:
        if not any(identity.is_the_step(held, step, receipt) for step in rest):
            why = f"the same step was done as {receipt.receipt}, in a plan that was then given up"
            held.memory.ask_before_again(receipt.instrument, receipt.command, receipt.args, why)


def _after_refusal(engine: Engine, held: HeldRun, position: Position, key: str) -> RunState:
    receipt = held.ledger.get(Receipt, key)
    assert receipt is not None  # noqa: S101 - it was written in one transaction with the verdict
    advice = what_would_work(engine, held, position, receipt) if position.by_model else ""
    position.tell(f"{receipt.receipt}: {receipt.reason} None of the steps left was run. {advice}")
    return give_up(engine, held, position, receipt)


class _Check:
    """One simulation of what is left of a proposal, from the lab as it is now."""

    def __init__(self, engine: Engine, held: HeldRun, position: Position, key: str) -> None:
        self.engine, self.held, self.position, self.key = engine, held, position, key
        self.lab = engine.lab
        self.visible = engine.context(held, position.scope).instruments
        self.undoes: list[str] = []
        self.preview = Preview(self.lab, in_advance=held.approved_in_advance, whole=held.is_dry)

    def verdict(self) -> Verdict:
        position = self.position
        if position.kind == "question":
            return self._record(self._question(self._proposal()))
        steps = self._steps(self._horizon())
        states = self._read(steps)
        try:
            if position.kind == "plan" and position.cursor == 0:
                asked = [self._for_search(step) for step in steps]
                steps = repair(self.lab, states, asked, self.visible, own=frozenset())
                self.undoes = self._others_work(states, steps)
                steps = switched_off(self.lab, states, steps, self.visible)
            self._simulate(states, steps)
        except ValuesMissing as missing:
            return self._record(Verdict(question=self._ask_for(missing.steps, states)))
        except Unrepairable as failure:
            if failure.refusal.kind == "missing" and position.kind != "fixed":
                text = self._ask_for([steps[failure.index]], states)
                return self._record(Verdict(question=text))
            # The gate asks about a lab that has changed since a resume, before it refuses.
            if not (position.cursor and world.changes(self.held, {}, None).reasons):
                return self._refuse(steps[failure.index], failure)
            return Verdict(plan=position.plan, length=position.length)
        self.held.validated = [*self.held.validated[-_TURNS_KEPT:], position.turn_key]
        return self._accept(steps)

    def again(self) -> Verdict:
        position = self.position
        whole = position.length if position.cursor == 0 else position.cursor + _LOOK_AHEAD
        steps = self._steps(min(position.length, whole))
        try:
            self._simulate(self._read(steps), steps, begun=True)
        except Unrepairable as failure:
            return self._refuse(steps[failure.index], failure)
        self.held.validated.append(position.turn_key)
        return Verdict()

    def _others_work(self, states: States, steps: Sequence[Step]) -> list[str]:
        """What the added steps would undo that this run or its conversation did not set up."""
        machines, found = self.lab.machines, []
        added = ((machines[s.instrument], s.command) for s in steps if s.added)
        if not any(completion.undoes(machine, machine.commands[name]) for machine, name in added):
            return []
        simulation, own = Simulation(self.lab, states, self.visible), owned(self.held, states)
        for number, step in enumerate(steps):
            before = simulation.states[step.instrument]
            simulation.apply(step, steps[:number] if step.references() else ())
            after = simulation.states[step.instrument]
            found.append(completion.undone(machines[step.instrument], step, before, after, own))
            own = completion.owned_after(own, step.instrument, before, after)
        return [each for each in found if each]

    def _proposal(self) -> Proposed:
        return self.held.ledger.get(Proposed, self.position.turn_key) or Proposed(
            kind="fixed", length=0
        )

    def _steps(self, end: int) -> list[Step]:
        return list(steps_from(self.held.ledger, self.position.plan, self.position.cursor, end))

    def _horizon(self) -> int:
        """After a result fills an argument, looking a long way ahead each time would be quadratic."""
        position = self.position
        last = StepKey.numbered(position.turn_key, position.cursor)
        previous = self.held.ledger.get(Receipt, last) if position.cursor else None
        if previous is None or previous.unexpected:
            return position.length
        near = position.cursor + _LOOK_AHEAD
        far = (n for n in waiting_for(self.held, position, previous) if n > near)
        return min(position.length, next(filter(self._looks_wrong, far), near))

    def _looks_wrong(self, number: int) -> bool:
        """By its arguments alone. Only a simulation up to that step can say for sure."""
        try:
            step = self._resolved(step_at(self.held.ledger, self.position.plan, number - 1))
            command = self.lab.machine(step.instrument, self.visible).command(step.command)
            data = self.held.observe([step.instrument], recent=True)[step.instrument].data
            command.bind(stand_ins(command, step.args, step.references()), data)
        except Refused:
            return True
        return False

    def _read(self, steps: Sequence[Step]) -> States:
        held = self.held
        calls = {(s.instrument, s.command) for s in steps if s.instrument in self.visible}
        used = {n for call in calls if call[1] != "stop" for n in self.lab.involved(*call)}
        if not held.is_dry:
            held.lease(used)
        names = {name for name, _ in calls}
        tied = (rule.instruments for rule in self.lab.lab.interlocks)
        names |= {name for both in tied if not names.isdisjoint(both) for name in both}
        states = held.observe(names, recent=True)
        world.meet(held, {name: states[name] for name in used})
        return states

    def _resolved(self, step: Step) -> Step:
        """The step with the results that exist already. Raises Refused if one lacks its field."""
        position, held = self.position, self.held
        for name in step.references():
            if not any(map(self._is_to_come, reversed(sources_of(step, name)))):
                one = replace(step, args={name: step.args[name]})
                one = references.resolve(held.store.ledger, held.id, position.step_key, one)
                step = replace(step, args={**step.args, **one.args})
        return step

    def _for_search(self, step: Step) -> Step:
        """The simulation that follows refuses a reference that is wrong."""
        with suppress(Refused):
            return self._resolved(step)
        return step

    def _is_to_come(self, source: str) -> bool:
        if RECEIPT_ID.fullmatch(source):
            return int(source[1:]) >= self._next_receipt
        return source.isdigit() and int(source) > self.position.cursor

    @cached_property
    def _next_receipt(self) -> int:
        return self.held.store.ledger.next_receipt(self.held.id)

    def _may_send_steps(self, step: Step) -> bool:
        """As a specialist does, or a computation over many frames. Each has a receipt too."""
        command = self.lab.machines[step.instrument].commands[step.command]
        has_a_team = len(self.lab.with_teams([step.instrument])) > 1
        return has_a_team or command.consequence is Consequence.COMPUTE

    def _by_step_number(self, step: Step, index: int) -> Step:
        """A receipt that is still to come must be that of one of the `index` steps before it."""

        def numbered(name: str, source: str, path: str) -> Json:
            if not source.isdigit() and self._is_to_come(source):
                ahead = int(source[1:]) - self._next_receipt
                if ahead >= index:
                    problem = f"{name} refers to {source}, which will not have run by then"
                    raise Refused(f"{problem}. Give an earlier step's id or number", "malformed")
                source = str(self.position.cursor + ahead + 1)
            return {REFERENCE: f"{source}.{path}"}

        return referring(step, numbered) if step.references() else step

    def _simulate(self, states: States, steps: Sequence[Step], begun: bool = False) -> None:
        simulation, position = Simulation(self.lab, states, self.visible), self.position
        earlier: list[Step] = []
        one_receipt_each = True
        for index, step in enumerate(steps):
            before = dict(simulation.states)
            try:
                known = self._resolved(step)
                known = self._by_step_number(known, index) if one_receipt_each else known
                prediction = simulation.apply(known, earlier)
            except Refused as refusal:
                # Direct calls are no plan: those before a bad one run, and the gate refuses it.
                if position.kind == "calls" and index and not self.held.is_dry:
                    break
                if position.cursor and refusal.kind == "redundant" and not step.args:
                    continue
                raise Unrepairable(index, refusal, simulation.states) from None
            one_receipt_each = one_receipt_each and not self._may_send_steps(step)
            if position.cursor == 0:
                earlier.append(step)
                if not begun and (position.kind != "calls" or self.held.is_dry):
                    self.preview.add(index, step, before, prediction)

    def _accept(self, steps: list[Step]) -> Verdict:
        position, budget, preview = self.position, self.engine.budget, self.preview
        verdict = Verdict(plan=position.plan, length=position.length)
        if position.cursor:
            return self._record(verdict)
        if position.kind != "fixed" and position.steps + len(steps) > budget.steps:
            text = f"The budget of {budget.steps} steps does not cover {len(steps)} more."
            return self._record(Verdict(ending={"status": "failed", "text": text}))
        doubt = self._proposal().text if position.kind == "plan" else ""
        if self.undoes:
            doubt += (
                f" It needs {_units.listed(self.undoes)}, which undoes what someone else set up."
            )
        added = ((step.instrument, step.command) for step in steps if step.added)
        doubt += f" {prohibitions.doubt_about(self.held, position.scope, added)}"
        doubt, listing = doubt.strip(), plan_text(preview.shown, len(steps))
        if self.held.is_dry:
            text = "\n".join(filter(None, ["Dry run. The plan is valid:", listing, doubt]))
            result = {"dry_run": True, "plan": preview.shown}
            return self._record(Verdict(ending={"status": "done", "text": text}, result=result))
        asks = [f"{doubt} Is this plan what you meant?\n{listing}"] if doubt else []
        if preview.active:
            asks.append(preview.question(len(steps)))
            verdict = replace(verdict, covers=preview.reasons)
        if asks:
            verdict = replace(verdict, doubt="\n".join(asks), shown=preview.shown)
        if not doubt and position.kind != "calls":
            self.held.emit("plan", steps=preview.shown, length=len(steps), text=listing)
        if position.kind != "plan":
            return self._record(verdict)
        plan = completed_plan_key(position.turn_key)
        verdict = replace(verdict, plan=plan, length=len(steps))
        return self._record(verdict, lambda: store_plan(self.held.ledger, plan, steps))

    def _refuse(self, step: Step, failure: Unrepairable) -> Verdict:
        position = self.position
        if step.instrument in failure.states:
            involved = self.lab.involved(step.instrument, step.command)
            gate.raise_if_unread({name: failure.states[name] for name in involved}, failure.refusal)
        number = position.cursor + failure.index + 1
        key = StepKey.numbered(position.turn_key, number)
        at = f"{where(number, step.line)}: " if position.kind == "fixed" else ""
        why, states, ahead = failure.refusal, failure.states, failure.index > 0
        refuse = partial(gate.refuse, self.held, key, step, why, states, at, is_ahead=ahead)
        return self._record(Verdict(refused=str(key)), refuse)

    def _ask_for(self, steps: Sequence[Step], states: States) -> str:
        needs = []
        for step in steps:
            required = self.lab.machines[step.instrument].commands[step.command].required
            data = states[step.instrument].data
            values = [item.describe(data) for item in required if item.name not in step.args]
            needs.append(f"{step.instrument}.{step.command} needs {_units.listed(values)}")
        return f"{'; '.join(needs)}.{_WHAT_TO_USE}"

    def _question(self, proposal: Proposed) -> Verdict:
        if not self.engine.planner(self.held, self.position.scope).reads_results:
            return Verdict(question=proposal.text)
        states = self.held.observe(self.lab.with_teams(self.visible))
        return verdict_on_a_question(self.held, self.position, proposal, states)

    def _record(self, verdict: Verdict, with_it: Callable[[], object] | None = None) -> Verdict:
        if with_it is None:
            return self.held.record(self.key, verdict, synced=False)

        def write() -> Verdict:
            with_it()
            return self.held.record(self.key, verdict)

        return self.held.ledger.together(write, synced=verdict.refused is not None)
