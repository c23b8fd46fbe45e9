"""Checks what an answer says in words: actions, success, states and files."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass

from sciborg_graph._integrity import wording
from sciborg_graph._integrity.evidence import Evidence
from sciborg_graph._integrity.wording import Prose, past_forms, stem, words_of
from sciborg_graph._run.receipt import Receipt
from sciborg_graph._run.record import unmet

# Work that a lab might be said to have done, whether or not it has a command for it.
_LAB_VERBS = (
    "calibrate integrate refine align scan acquire expose synthesize purify stir mix dispense "
    "inject centrifuge cool quench weigh save export upload email send plot irradiate heat move "
    "rotate home load unload analyze analyse filter dry wash bake cook microwave warm"
).split()
_LOOKING = {stem(verb) for verb in "get read measure check report status calculate".split()}
_NEVER_CLAIMS = {"got", "gave", "given", "made", "found", "used", "took", "stopped", "reported"}
_FILE = re.compile(
    r"(?<![\w./\\:~-])(?:(?:[A-Za-z]:|~|\.{1,2})?(?:[/\\][\w.+-]{1,200}){2,40}"
    r"|(?:[\w.~+-]{0,200}[/\\]){0,40}[\w+-][\w.+-]{1,200}\.(?:[a-z][a-z0-9]{0,6}|[A-Z]{3,4})\b(?!\())"
)


@dataclass(frozen=True)
class Statement:
    """Words that make a claim. `source` supports it, or else `problem` says what is wrong."""

    kind: str
    start: int
    end: int
    source: str | None = None
    problem: str | None = None


def check_statements(text: str, evidence: Evidence) -> list[Statement]:
    prose = Prose(text)
    states = list(_states(prose, evidence))
    covered = [(statement.start, statement.end) for statement in states]
    actions = [
        action
        for action in _actions(prose, evidence)
        if not any(start <= action.start < end for start, end in covered)
    ]
    return [*states, *actions, *_success(prose, evidence, actions)]


def check_files(text: str, evidence: Evidence) -> Iterator[Statement]:
    prose = Prose(text)
    files = {path: s.receipt for s in evidence.done for path in (*s.inputs, *s.artifacts)}
    for match in _FILE.finditer(text):
        name = match[0].rstrip(".")
        head = name.partition(".")[0]
        if head in evidence.machines or re.fullmatch(r"r\d+|[\d.]+", head):
            continue
        tail = "/" + name.replace("\\", "/").removeprefix("./").strip("/")
        source = next((r for path, r in files.items() if f"{tail}/" in f"{path}/"), None)
        asked = any(name in request for request in evidence.requests)
        clause = prose.clause_text(match.start())
        if source is None and asked and wording.NEGATIVE.search(clause):
            source = "request"
        problem = None if source else "is not a file that any step read or wrote"
        yield Statement("file", match.start(), match.start() + len(name), source, problem)


def _verbs(evidence: Evidence) -> dict[str, set[tuple[str, str]]]:
    """For each verb, the commands it may stand for: by name, or by their description's first word."""
    verbs: dict[str, set[tuple[str, str]]] = {verb: set() for verb in _LAB_VERBS}
    for name, machine in evidence.machines.items():
        for command in machine.commands.values():
            described = words_of(command.description)
            own = {words_of(command.name)[0], *described[:1]}
            for verb in own | {verb for verb in _LAB_VERBS if verb in described and len(own) < 3}:
                if verb in own or not verbs[verb] & {(name, c) for c in machine.commands}:
                    verbs.setdefault(verb, set()).add((name, command.name))
            if command.consequence.value == "irreversible":
                for verb in ("run", "process", "start"):
                    verbs.setdefault(verb, set()).add((name, command.name))
    return verbs


def _actions(prose: Prose, evidence: Evidence) -> Iterator[Statement]:
    verbs = _verbs(evidence)
    past = {form: verb for verb in verbs for form in past_forms(verb) - _NEVER_CLAIMS}
    by_stem = {stem(verb): verb for verb in verbs}
    for match in re.finditer(r"(?<![\w.])[^\W\d_]+(?![\w(])", prose.text):
        word, clause = match[0].lower(), prose.clause_text(match.start())
        after = prose.text[match.end() : match.end() + 60]
        verb = past.get(word)
        # "Heating is complete", and "the calibration succeeded".
        if verb is None and word.endswith(("ing", "ion")) and wording.SUCCESS.search(clause):
            is_subject = re.match(r"(?: (?:step|run|cycle|is|was|has|been|now))*\s(\w+)", after)
            if is_subject and wording.SUCCESS.match(is_subject[1]):
                verb = by_stem.get(stem(word))
        if verb is None or not prose.is_asserted(match.start()):
            continue
        if word == verb and not re.search(
            r"(?i)\b(?:I|we|was|were|been|'ve|have|is|are)\b", clause
        ):
            continue
        if word == "ran" and re.match(r" (?:into|out)\b", after):
            continue
        statement = _action(match, verb, verbs[verb], clause, evidence)
        if statement is not None:
            yield statement


def _action(
    match: re.Match[str], verb: str, commands: set[tuple[str, str]], clause: str, evidence: Evidence
) -> Statement | None:
    said = set(re.findall(r"\w+", clause.lower()))
    named = {name for name, _ in commands if name.lower() in said}
    span = ("action", match.start(), match.end())
    missed = {(step.instrument, step.command) for step in unmet(evidence.steps)}
    if verb in ("run", "start") and said & {"command", "commands", "steps", "step", "plan"}:
        commands = {(step.instrument, step.command) for step in evidence.steps}
    if stem(verb) in _LOOKING and not commands & missed:
        looked = [step for step in evidence.done if step.result]
        return Statement(*span, looked[-1].receipt) if looked else None
    matching = [
        step
        for step in evidence.done
        if (step.instrument, step.command) in commands - missed or _describes(verb, step, commands)
    ]
    lacking = named - {step.instrument for step in matching}
    if matching and not (lacking and not wording.NEGATIVE.search(clause)):
        own = [step for step in matching if step.instrument in named] or matching
        return Statement(*span, own[-1].receipt)
    # "The vial is loaded" and "the loaded vial" describe a state, which may predate the run.
    before = match.string[max(0, match.start() - 24) : match.start()].lower()
    if re.search(r"\b(?:is|are|already|remains|still|the)(?: now| currently)? $", before):
        for name in {name for name, _ in commands - missed} & set(evidence.states):
            state = evidence.states[name]
            holding = {*map(stem, state.states), *(stem(k) for k, v in state.data.items() if v)}
            if stem(match[0]) in holding or (verb == "set" and any(state.data.values())):
                return Statement(*span, "state")
    return Statement(*span, problem="claims an action that has no receipt")


def _describes(verb: str, step: Receipt, commands: set[tuple[str, str]]) -> bool:
    """Loose verbs that no command owns: any irreversible step "cooked", any artifact was "saved"."""
    if verb in ("save", "export", "plot"):
        return bool(step.artifacts)
    loose = verb in ("irradiate", "bake", "cook", "microwave", "warm", "synthesize")
    return loose and not commands and step.consequence == "irreversible"


def _states(prose: Prose, evidence: Evidence) -> Iterator[Statement]:
    for name, snapshot in evidence.states.items():
        layout = evidence.machines[name].layout
        active = layout.with_ancestors(snapshot.states)
        for state in layout.states.values():
            subject = re.escape(str(state.parent.name) if state.parent else name)
            filler = r"(?: (?:now|currently|still|again|already|back))?"
            pattern = rf"(?i)\b{subject} (?:is|remains){filler} {re.escape(str(state.name))}\b"
            for match in re.finditer(pattern, prose.text):
                if not prose.is_asserted(match.start()):
                    continue
                if state.id in active:
                    yield Statement("state", *match.span(), "state")
                elif not any(match[0].lower() in (s.reason or "") for s in evidence.steps):
                    problem = f"is not so: {layout.instead_of(state.id, active)}"
                    yield Statement("state", *match.span(), problem=problem)


def _success(prose: Prose, evidence: Evidence, actions: list[Statement]) -> Iterator[Statement]:
    missed = unmet(evidence.steps)
    if missed:
        problem = f"claims success, but {missed[-1].command} was not done"
    elif not evidence.done:
        problem = "claims success, but nothing ran"
    else:
        return
    for match in wording.SUCCESS.finditer(prose.text):
        start, end = prose.clause(match.start())
        about_a_done_step = any(start <= a.start < end and a.source for a in actions)
        if prose.is_asserted(match.start()) and not about_a_done_step:
            yield Statement("success", *match.span(), problem=problem)
    if missed and not (wording.NEGATIVE.search(prose.text) or wording.TROUBLE.search(prose.text)):
        yield Statement(
            "success", 0, 0, problem=f"does not say that {missed[-1].command} was not done"
        )
