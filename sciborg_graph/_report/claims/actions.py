"""Claims about what became of a step, and how often a command was done."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from sciborg_graph._base import units as _units
from sciborg_graph._base.errors import brief, near_miss
from sciborg_graph._journal.receipt import Receipt
from sciborg_graph._report.claims import beliefs, wording
from sciborg_graph._report.claims.form import MAX_CLAIMS, Claim
from sciborg_graph._report.claims.sentence import HOLDS, Sentence, hold_a_count, one_each
from sciborg_graph._report.values import Lookup, Untrue, tidied
from sciborg_graph._text.numbers import find_numbers


class Actions:
    def __init__(self, lookup: Lookup) -> None:
        self._lookup, self._evidence = lookup, lookup.evidence

    def of_action(self, claim: Claim) -> Iterator[Sentence]:
        for text, own in zip(claim.of, one_each(claim), strict=False):
            was_done, steps = beliefs.was_done(own), self._lookup.steps(text)
            if not steps:
                yield from self._of_a_command(text, was_done)
            elif len(steps) > MAX_CLAIMS and was_done is not False:
                yield self.were_done(steps, None if was_done is None else str(len(steps)))
            else:
                yield from (self._action(step, was_done) for step in steps)

    def _action(self, step: Receipt, believed_done: bool | None) -> Sentence:
        if step.outcome != "done":
            if believed_done:
                raise Untrue(f"{step.receipt} was not done: {step.reason}")
            text = f"{step.call_text()[:300]} was not done: {step.outcome} [{step.receipt}]."
            return Sentence(text, "ledger", is_of_a_miss=True)
        ending = f", and ended in {step.branch}" if step.unexpected else ""
        if believed_done is False and not ending:
            raise Untrue(f"{step.receipt} was done")
        has_a_result = step.result and not self._lookup.is_a_colleagues(step)
        gave = f": {step.result_text()[:300]}" if has_a_result else ""
        text = f"{step.call_text()[:300]} ran{ending}{gave} [{step.receipt}]."
        return Sentence(text, str(step.receipt))

    def _of_a_command(self, text: str, believed_done: bool | None) -> Iterator[Sentence]:
        names = self.commands(text)
        steps = [step for step in self._evidence.steps if _command_of(step) in names]
        missed = [step for step in steps if step.outcome != "done"]
        if believed_done is False and missed:
            yield from (self._action(step, False) for step in missed[:MAX_CLAIMS] if step.receipt)
            return
        ever = any(_command_of(step) in names for step in self._evidence.done)
        is_false = {False: bool(steps), True: not ever, None: not (ever or missed)}[believed_done]
        if is_false:
            raise Untrue(f"it was done {wording.often(len(steps) - len(missed))} in this run")
        yield self.count_of(names, Claim("count", (text,)))

    def commands(self, text: str) -> list[str]:
        """A command's name alone is of each instrument that has it, and has used it."""
        machines, name = self._evidence.machines, tidied(text).removesuffix("()")
        known = [f"{each}.{command}" for each, m in machines.items() for command in m.commands]
        if not (found := [each for each in known if name in (each, each.partition(".")[2])]):
            raise Untrue(f"there is no receipt or command {brief(name)}. {near_miss(name, known)}")
        used = set(map(_command_of, (*self._evidence.earlier, *self._evidence.steps)))
        return [each for each in found if each in used] or found

    def is_a_command(self, text: str) -> bool:
        *owner, name = tidied(text).removesuffix("()").split(".")
        machines = (m for each, m in self._evidence.machines.items() if owner in ([], [each]))
        return any(name in machine.commands for machine in machines)

    def count_of(self, names: Sequence[str], claim: Claim) -> Sentence:
        steps, earlier = (
            [step for step in some if _command_of(step) in names]
            for some in (self._evidence.steps, self._evidence.earlier)
        )
        count, before = (sum(step.outcome == "done" for step in some) for some in (steps, earlier))
        holds = HOLDS[claim.relation or "="][0]
        numbers = find_numbers(claim.threshold or claim.believed or "")
        if numbers and not any(holds(n, numbers[0].value) for n in (count, count + before)):
            raise Untrue(f"the count of {_units.listed(list(names))} in this run is {count}")
        unsure = sum(step.outcome in ("failed", "in_doubt") for step in steps)
        besides = f", not counting {unsure:,} that failed or are in doubt" * bool(unsure)
        besides += f", and {wording.often(before)} in the runs just before" * bool(before)
        what = _units.listed(list(dict.fromkeys(names)), "or")
        return Sentence(f"In this run, {what} was done {wording.often(count)}{besides}.", "ledger")

    def were_done(self, steps: Sequence[Receipt], believed: str | None) -> Sentence:
        by_name = {str(step.receipt): step for step in steps}
        count = sum(step.outcome == "done" for step in by_name.values())
        hold_a_count(believed, count)
        names = wording.listed(list(by_name))
        return Sentence(f"Of {names}, {count} {'was' if count == 1 else 'were'} done.", "ledger")


def _command_of(step: Receipt) -> str:
    return f"{step.instrument}.{step.command}"
