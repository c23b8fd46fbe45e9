"""Any LangChain chat model, with bounded retries and its tool calls left unparsed."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from sciborg_graph._base import json as _json
from sciborg_graph._base.errors import ModelError, describe
from sciborg_graph._base.json import Json
from sciborg_graph._models.model import Model, NoNativeTools, Reply

if TYPE_CHECKING:
    from langchain_core.language_models import BaseChatModel
    from langchain_core.messages import AIMessage, BaseMessage
    from langchain_core.prompt_values import ChatPromptValue
    from tenacity import RetryCallState

_TRIES = 4
_LONGEST_PAUSE = 20.0
_RATE_LIMIT_SECONDS = 300.0
_CUT_OFF = {"length", "max_tokens", "max_output_tokens", "model_context_window_exceeded"}
_REASONING = r"(?:think|thinking|thought|reasoning)"
# The opening tag may be part of the prompt, so that only the closing one comes back.
_UP_TO_THE_ANSWER = re.compile(
    rf"(?is)\A(?:.*</think>|\s*<({_REASONING})>.*?(?:</\1>|\Z)|.*<\|channel\|>final<\|message\|>)\s*"
)
_KEY_LIKE = re.compile(r"\bsk-[\w*.-]{8,}|(?<=Bearer )[\w*.-]+")


class ChatModel(Model):
    """`build` is called on first use, since importing a provider takes seconds.

    A reply's text holds no reasoning, and one that was cut off has the finish reason "length".

    Attributes:
        patience: for how many seconds to wait out a rate limit, or the outage of a model that
            has answered before, where that is longer than usual.
    """

    patience = 0.0

    def __init__(self, build: Callable[[], BaseChatModel], name: str, key: str = "") -> None:
        self._build, self._name, self._key = build, name, key
        self._llm: BaseChatModel | None = None
        self._has_answered = False
        self._last_prompt: dict[object, tuple[Json, BaseMessage]] = {}
        self._bound: tuple[Sequence[Json], Any] = ((), None)

    def chat(self, messages: Sequence[Json], tools: Sequence[Json] = ()) -> Reply:
        from tenacity import Retrying

        self._llm = llm = self._llm or self._build()
        try:
            runnable = self._with_tools(llm, tools) if tools else llm
        except NotImplementedError:
            raise NoNativeTools from None
        retrying = Retrying(retry=self._tries_again, wait=_pause)
        try:
            reply = self._reply(retrying(runnable.invoke, self._prompt(messages)))
        except Exception as error:
            if tools and _rejects_tools(error):
                raise NoNativeTools from None
            raise self._failure(error, _status(error)) from None
        self._has_answered = True
        return reply

    def _tries_again(self, state: RetryCallState) -> bool:
        error = state.outcome and state.outcome.exception()
        if not isinstance(error, Exception) or not _is_passing(error) or _rejects_tools(error):
            return False
        seconds = self.patience * self._has_answered
        if _status(error) == 429:
            seconds = max(self.patience, _RATE_LIMIT_SECONDS)
        waited = (state.seconds_since_start or 0) + _asked_pause(error)
        return waited < seconds or (state.attempt_number < _TRIES and waited < _RATE_LIMIT_SECONDS)

    def _prompt(self, messages: Sequence[Json]) -> ChatPromptValue:
        """Each prompt repeats most of the last one, and LangChain is slow to read a message."""
        from langchain_core.messages import convert_to_messages
        from langchain_core.prompt_values import ChatPromptValue

        known, prompt = self._last_prompt, []
        read: dict[object, tuple[Json, BaseMessage]] = {}
        for message in messages:
            key = (str(message.get("content")), message.get("tool_call_id") or _first_call(message))
            sent, converted = known.get(key, (None, None))
            if converted is None or sent != message:
                converted = convert_to_messages([message])[0]
            read[key] = message, converted
            prompt.append(converted)
        self._last_prompt = read
        return ChatPromptValue.model_construct(messages=prompt)

    def _with_tools(self, llm: BaseChatModel, tools: Sequence[Json]) -> Any:
        bound = self._bound
        if bound[0] != tools:
            bound = self._bound = tools, llm.bind_tools(tools)
        return bound[1]

    def _reply(self, message: AIMessage) -> Reply:
        raw = message.additional_kwargs.get("tool_calls")
        if raw:
            found = [(call.get("id"), call.get("function") or {}) for call in raw]
        else:
            parsed = [*message.tool_calls, *message.invalid_tool_calls]
            found = [
                (c.get("id"), {"name": c.get("name"), "arguments": c.get("args")}) for c in parsed
            ]
        calls = []
        for number, (call_id, function) in enumerate(found):
            arguments = function.get("arguments") or ""
            text = arguments if isinstance(arguments, str) else json.dumps(arguments, default=str)
            parts = {"id": call_id or f"call_{number}", "name": function.get("name") or ""}
            calls.append({k: self._clean(str(v)) for k, v in (parts | {"arguments": text}).items()})
        tokens = message.usage_metadata["total_tokens"] if message.usage_metadata else 0
        answer = _UP_TO_THE_ANSWER.sub("", message.text) or message.additional_kwargs.get("refusal")
        return Reply(self._clean(answer or ""), calls, _finish_reason(message), tokens)

    def _clean(self, text: str) -> str:
        text = _json.encodable(text)
        return text.replace(self._key, "[key]") if len(self._key) >= 6 else text

    def _failure(self, error: Exception, status: int | None) -> ModelError:
        fixes = {
            401: "Set OPENAI_API_KEY",
            403: "Check OPENAI_API_KEY",
            404: "Check its name and URL",
            429: "Check the account's rate limit and credit",
        }
        fix = fixes.get(status or 0, "Check that it is running and that its URL is right")
        cause = _KEY_LIKE.sub("[key]", self._clean(describe(error)))[:300].rstrip(".")
        return ModelError(f"The model {self._name} did not answer ({cause}). {fix}.")


def _first_call(message: Json) -> str | None:
    return next((call["id"] for call in message.get("tool_calls", ())), None)


def _finish_reason(message: AIMessage) -> str | None:
    """Each provider has its own field, and its own word for a reply that ran out of tokens."""
    metadata = message.response_metadata
    fields = ("finish_reason", "stop_reason", "done_reason", "stopReason")
    reason = next((str(metadata[field]) for field in fields if metadata.get(field)), None)
    cut_off = metadata.get("status") == "incomplete" or (reason or "").lower() in _CUT_OFF
    return "length" if cut_off else reason


def _status(error: Exception) -> int | None:
    codes = (getattr(error, name, None) for name in ("status_code", "code"))
    return next((code for code in codes if isinstance(code, int)), None)


def _rejects_tools(error: Exception) -> bool:
    text = str(error)
    about_tools = re.search(r"(?i)\btool|function.?call", text)
    unsupported = re.search(r"(?i)support|require|unknown|unrecogni|not allowed|permitted", text)
    return _status(error) in (400, 404, 422, 500, 501) and bool(about_tools and unsupported)


def _is_passing(error: Exception) -> bool:
    if getattr(error, "code", None) == "insufficient_quota":  # a 429 that no wait mends
        return False
    if (status := _status(error)) is not None:
        return status in (408, 429) or status >= 500
    return any(re.search("Timeout|Connect", kind.__name__) for kind in type(error).__mro__)


def _pause(state: RetryCallState) -> float:
    doubling = min(_LONGEST_PAUSE, 0.25 * 2.0 ** min(state.attempt_number, 10))
    return max(doubling, _asked_pause(state.outcome and state.outcome.exception()))


def _asked_pause(error: Any) -> float:
    try:
        return max(0.0, float(error.response.headers["retry-after"]))
    except (AttributeError, KeyError, TypeError, ValueError):
        return 0.0
