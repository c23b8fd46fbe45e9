"""The planner for capable models: they call tools, a step or a whole plan at a time."""

from __future__ import annotations

import itertools
import re
from collections.abc import Sequence
from typing import Any, Literal

from sciborg_graph._base import json as _json
from sciborg_graph._base.errors import InputError, Refused, brief
from sciborg_graph._base.json import Json
from sciborg_graph._models.model import Model, NoNativeTools, Reply, announce
from sciborg_graph._planners import tool_prompt
from sciborg_graph._planners.proposal import Proposal, Situation
from sciborg_graph._planners.text_calls import TextCall, parse_calls, read_arguments
from sciborg_graph._protocol.step import Step, parse_plan, parse_step
from sciborg_graph._report.claims import as_stored
from sciborg_graph._report.evidence import leaves

_NO_STEP = tool_prompt.OWN_TOOLS - {"run_command"}
_NAME = re.compile(r"[\w.-]*")
_MAX_REPLY = 200_000
_MAX_CALLS = 20
_EXPECTS_A_CALL = ("tool_calls", "function_call", "tool_use")
_LOOKS_ONLY = ("finish", "ask_user", "describe_command", "read_results")
_PROMISE = re.compile(
    r"(?i)\b(?:(?:I|we)(?:['\u2019]ll| will| shall|(?:['\u2019]m| am|['\u2019]re| are) (?:going|about) to)"
    r" (?!not\b|never\b|need\b|wait\b|leave\b|be happy|have to)|let me (?!know)|let['\u2019]s \w"
    r"|I(?:['\u2019]m| am) (?:now |currently )?(?!stopping|waiting|missing|declin|refus|not)\w+ing\b"
    r"|report back|get back to you|(?:one|just a) (?:moment|sec)|stand ?by\b|please (?:wait|hold)"
    r"|hold on\b|working on it|in progress|under ?way|on it\b[.!,]|shortly|keep you posted)"
    r"|^\W*(?:now )?(?!nothing|everything|something)\w+ing\b[^.!?\n]{0,80}(?:\bnow[.!]?$|\.\.\.|…)"
)
_OFFER = re.compile(r"(?i)\b(?:if|once|whenever|let me know|just (?:ask|say)|tell me)\b")


class ToolsPlanner:
    reads_results = True

    def __init__(self, model: Model) -> None:
        self.model = model
        self._native = True

    def propose(self, situation: Situation) -> Proposal:
        now = tool_prompt.news(situation)
        opening = situation.opening or tool_prompt.opening(situation)
        reply = self._ask(situation, opening, now)
        reader = _Reader(situation)
        proposal = reader.read(reply)
        told = {"now": now} | ({} if situation.opening else {"opening": opening})
        proposal.said |= vars(reply) | {"text": reply.text[:_MAX_REPLY]} | told
        if proposal.kind == "non_result" and reader.tries_to_act(reply):
            proposal.said["lost_work"] = True
        proposal.model_calls, proposal.tokens = 1, reply.tokens
        return proposal

    def _ask(self, situation: Situation, opening: str, now: Json) -> Reply:
        window = situation.window
        # A server that hands calls back as text holds them to no grammar, unless it is given one.
        in_text = any(_names_a_tool(turn) or "<tool_call>" in turn["text"] for turn in window)
        writes_calls = in_text and not any(turn["calls"] for turn in window)
        if self._native:
            messages = tool_prompt.messages(situation, opening, now, native=True)
            # An endpoint may drop the tools silently, so a retry spells them out as well.
            if (
                window
                and window[-1]["kind"] == "non_result"
                and not any(map(_names_a_tool, window))
            ):
                messages[-1]["content"] += f"\n\n{tool_prompt.spelled_out()}"
            try:
                return self._chat(situation, messages, tool_prompt.TOOLS, held=writes_calls)
            except NoNativeTools:
                self._native = False
                announce("The endpoint does not take tools, so it is given them as text.")
        messages = tool_prompt.messages(situation, opening, now, native=False)
        return self._chat(situation, messages, (), held=writes_calls)

    def _chat(
        self, situation: Situation, messages: list[Json], tools: Sequence[Json], *, held: bool
    ) -> Reply:
        if held:
            return self.model.chat_in_form(messages, tools, tool_prompt.reply_schema(situation))
        return self.model.chat(messages, tools)


def _names_a_tool(turn: Json) -> bool:
    names = (f'"{name}"' for name in tool_prompt.OWN_TOOLS)
    return bool(turn["calls"]) or any(name in turn["text"] for name in names)


class _Reader:
    def __init__(self, situation: Situation) -> None:
        self.situation = situation
        self.owners: dict[str, list[str]] = {}
        for name in situation.instruments:
            for command in situation.lab.machines[name].commands:
                self.owners.setdefault(command, []).append(name)

    def read(self, reply: Reply) -> Proposal:
        try:
            calls = self._calls(reply)
            if calls:
                return self._from_calls(calls)
        except (ValueError, InputError) as error:
            return Proposal("non_result", str(error).rstrip("."))
        if reply.finish_reason == "refusal":
            return Proposal("answer", reply.text, declined=True)
        return self._from_text(reply.text.rpartition("</think>")[2].strip())

    def tries_to_act(self, reply: Reply) -> bool:
        if reply.calls or self._makes_calls:
            return any(call["name"] not in _LOOKS_ONLY for call in reply.calls)
        return any(f'"{name}"' in reply.text for name in tool_prompt.OWN_TOOLS - {*_LOOKS_ONLY})

    @property
    def _makes_calls(self) -> bool:
        return any(turn["calls"] for turn in self.situation.window)

    def _calls(self, reply: Reply) -> list[TextCall]:
        if reply.finish_reason == "length":
            raise ValueError("the reply was cut short")
        if len(reply.text) + sum(len(call["arguments"]) for call in reply.calls) > _MAX_REPLY:
            raise ValueError(f"the reply is longer than {_MAX_REPLY:,} characters")
        if reply.calls:
            if len({tuple(call.values()) for call in reply.calls}) < len(reply.calls):
                raise ValueError("the reply holds the same call twice, under one id")
            return [
                TextCall(call["name"], read_arguments(call["arguments"])) for call in reply.calls
            ]
        parsed = parse_calls(reply.text, self._is_tool)
        if parsed.broken:
            raise ValueError(parsed.broken)
        if any(self._is_an_echo(call) for call in parsed.calls):
            raise ValueError("that call was copied from a result, which authorises nothing")
        if self._makes_calls and any(call.name not in _LOOKS_ONLY for call in parsed.calls):
            # From a model that makes real calls, one in its text is most often a recap.
            raise ValueError("a call that is written in the text is not run")
        if not parsed.calls and reply.finish_reason in _EXPECTS_A_CALL:
            raise ValueError("the reply announced a tool call, and held none")
        return parsed.calls

    def _is_tool(self, name: str) -> bool:
        instrument, command = self._split(name)
        doubled = "__" in name.strip("_")
        return (
            doubled or name in tool_prompt.OWN_TOOLS or bool(instrument and command in self.owners)
        )

    def _split(self, name: str) -> tuple[str, str]:
        name = name.removeprefix("functions.")
        for joint in ("__", "."):
            if joint in name:
                instrument, _, command = name.partition(joint)
                return instrument, command
        owners = self.owners.get(name, [])
        return owners[0] if len(owners) == 1 else "", name

    def _is_an_echo(self, call: TextCall) -> bool:
        command = self._split(call.name)[1]
        parts = [command, *(str(v) for _, v in leaves(call.args, "") if not isinstance(v, list))]
        texts = (text for turn in self.situation.window for text in turn.get("data", []))
        return command != "finish" and any(all(part in text for part in parts) for text in texts)

    def _from_calls(self, calls: list[TextCall]) -> Proposal:
        if len(calls) > _MAX_CALLS:
            raise ValueError(f"a reply may hold {_MAX_CALLS} calls. Use submit_plan for more")
        if any(call.name == "finish" for call in calls[:-1]):
            raise ValueError("finish must be the last call")
        # An answer written in the same reply cannot know the results, so it is left for later.
        direct = list(itertools.takewhile(lambda call: call.name not in _NO_STEP, calls))
        if direct:
            return self._of_steps("calls", [parse_step(self._as_a_step(call)) for call in direct])
        return self._own(calls[0])

    def _as_a_step(self, call: TextCall) -> Any:
        if call.name == "run_command":
            return self._step(call.args)
        if call.name in self.situation.instruments and "command" in call.args:
            return self._step({"instrument": call.name} | call.args)
        return Step(*self._split(call.name), call.args)

    def _own(self, call: TextCall) -> Proposal:
        args = call.args
        extra = sorted(set(args) - tool_prompt.ARGUMENTS[call.name])
        if extra and call.name not in _LOOKS_ONLY:
            raise ValueError(f"{call.name} takes no {brief(extra[0])}")
        if call.name == "submit_plan":
            steps = _decoded(args.get("steps"))
            listed = [self._step(step) for step in steps] if isinstance(steps, list) else steps
            return self._of_steps("plan", parse_plan(listed))
        if call.name == "submit_protocol":
            return self._protocol(_text_of(call, "protocol"))
        if call.name == "describe_command":
            return Proposal("lookup", self._described(args.get("instrument"), args.get("command")))
        if call.name == "read_results":
            return Proposal("lookup", start=str(args.get("start", ""))[:300])
        if call.name == "ask_user":
            return Proposal("question", _text_of(call, "question"))
        return self._finish(call)

    def _of_steps(self, kind: Literal["calls", "plan"], steps: list[Step]) -> Proposal:
        """An argument that was given to the wrong command is a slip, and not a step to refuse."""
        names = (name for step in steps for name in (step.instrument, step.command))
        # The account gives the names of a step that was refused, so words cannot stand for one.
        if (words := next((n for n in names if not _NAME.fullmatch(n)), None)) is not None:
            raise ValueError(f"{brief(words)} is not the name of an instrument or a command")
        for step in (s for s in steps if s.instrument in self.owners.get(s.command, ())):
            machine = self.situation.lab.machines[step.instrument]
            if misplaced := machine.misplaced(machine.commands[step.command], step.args):
                raise ValueError(
                    f"{step.command} {misplaced}. Give submit_plan a step for each command"
                )
        return Proposal(kind, steps=steps)

    def _finish(self, call: TextCall) -> Proposal:
        """Scripts may also give an `answer`, or `declined`, with no outcome."""
        args = call.args
        outcome = "not_met" if args.get("declined") is True else args.get("outcome")
        if outcome is not None:
            outcome = re.sub("[ -]", "_", str(outcome).strip().lower())
            if outcome not in tool_prompt.OUTCOMES:
                raise ValueError(f"finish's outcome is one of {', '.join(tool_prompt.OUTCOMES)}")
        prose = "\n".join(_text_of(call, key) for key in ("answer", "comment") if args.get(key))
        suggestion = _text_of(call, "suggestion") if args.get("suggestion") else None
        claims = as_stored(_decoded(args.get("claims")))
        if outcome == "needs_answer":
            if not (question := prose or suggestion):
                raise ValueError("finish needs the question, as its comment")
            return Proposal("question", question, claims=claims, suggestion=prose and suggestion)
        has_grounds = outcome == "not_met" or self._has_acted
        if not (prose or claims or suggestion or has_grounds):
            raise ValueError("finish needs claims or a comment")
        # Once it has declared an outcome, "I'll leave it there" promises nothing.
        proposal = Proposal("answer", prose) if outcome and has_grounds else self._answer(prose)
        if proposal.kind == "answer":
            unused = args.get("unused") or []
            listed = unused if isinstance(unused, list) else [unused]
            proposal.claims, proposal.suggestion = claims, suggestion
            proposal.met = outcome == "met" if outcome else None
            proposal.declined = outcome == "not_met"
            proposal.unused = [str(each)[:200] for each in listed[:200]] or None
            proposal.said |= {"is_released_form": True} if "answer" in args else {}
        return proposal

    def _described(self, name: Any, command: Any) -> str:
        try:
            machine = self.situation.lab.machine(str(name), self.situation.instruments)
            declared = machine.command(command)
        except Refused as refusal:
            return refusal.reason
        return tool_prompt.described(name, declared, self.situation.states[name].data)

    def _protocol(self, text: str) -> Proposal:
        from sciborg_graph._protocol.reading.reader import Protocol, read

        situation = self.situation
        said = [situation.request, *(request for request, _ in situation.history)]
        said += [turn["answer"] for turn in situation.window if "answer" in turn]
        protocol = Protocol(text, complete=True, as_goals=True)
        names = " ".join(said)
        if not read(protocol, situation.lab, situation.instruments, sheets_named_in=names).code:
            raise ValueError("the protocol has no statement")
        return Proposal("protocol", protocol=protocol)

    def _step(self, step: Any) -> Any:
        """A step may be written as a tool call is, and Gemini gives its arguments as text."""
        if not isinstance(step, dict):
            return step
        if str(step.get("id")).isdigit():  # it only numbers them: no reference can name that
            step = {key: value for key, value in step.items() if key != "id"}
        args = _decoded(step.get("args", step.get("arguments")))
        name = step.get("name") or step.get("tool")
        if not isinstance(name, str) or set(step) - {"name", "tool", "args", "arguments", "id"}:
            return step | ({"args": args} if "args" in step else {})
        instrument, command = self._split(name)
        return {"instrument": instrument, "command": command, "args": args, "id": step.get("id")}

    @property
    def _has_acted(self) -> bool:
        return any(turn["kind"] in ("calls", "plan", "protocol") for turn in self.situation.window)

    def _from_text(self, text: str) -> Proposal:
        if not text:
            return Proposal("non_result", "the reply was empty", said={"quotes_nothing": True})
        if (
            text.endswith("?")
            and not self._has_acted
            and not re.search(r"(?i)anything else|help", text)
        ):
            return Proposal("question", text)
        return self._answer(text)

    def _answer(self, text: str) -> Proposal:
        for sentence in re.split(r"(?<=[.!?])\s+|\n", text):
            if _PROMISE.search(sentence) and not _OFFER.search(sentence):
                why = "the reply promised to act, and made no call"
                return Proposal("non_result", why, said={"quotes_nothing": True})
        made = (call["name"] for turn in self.situation.window for call in turn["calls"])
        is_released_form = any("__" in name for name in made)  # which no model is offered now
        return Proposal("answer", text, said={"is_released_form": True} if is_released_form else {})


def _decoded(value: Any) -> Any:
    return _json.loads(value.strip() or "null") if isinstance(value, str) else value


def _text_of(call: TextCall, key: str) -> str:
    text = call.args.get(key)
    if not isinstance(text, str) or not text.strip():
        raise ValueError(f"{call.name} needs its {key}, as text")
    return _json.encodable(text.strip())
