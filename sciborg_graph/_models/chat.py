"""Any LangChain chat model, with bounded retries and its tool calls left unparsed."""

from __future__ import annotations

import json
import re
import time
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

_PAUSES = (0.5, 1.0, 2.0)
_LONGEST_PAUSE = 30.0
_KEY_LIKE = re.compile(r"\bsk-[\w*.-]{8,}|(?<=Bearer )[\w*.-]+")


class ChatModel(Model):
    """`build` is called on first use, since importing a provider takes seconds."""

    def __init__(self, build: Callable[[], BaseChatModel], name: str, key: str = "") -> None:
        self._build, self._name, self._key = build, name, key
        self._llm: BaseChatModel | None = None
        self._last_prompt: dict[object, tuple[Json, BaseMessage]] = {}
        self._bound: tuple[Sequence[Json], Any] = ((), None)

    def chat(self, messages: Sequence[Json], tools: Sequence[Json] = ()) -> Reply:
        self._llm = llm = self._llm or self._build()
        try:
            runnable = self._with_tools(llm, tools) if tools else llm
        except NotImplementedError:
            raise NoNativeTools from None
        prompt, pauses = self._prompt(messages), iter(_PAUSES)
        while True:
            try:
                return self._reply(runnable.invoke(prompt))
            except Exception as error:
                status = getattr(error, "status_code", None)
                if tools and _rejects_tools(status, str(error)):
                    raise NoNativeTools from None
                pause = next(pauses, None) if _is_passing(error, status) else None
                if pause is None:
                    raise self._failure(error, status) from None
                time.sleep(max(pause, _asked_pause(error)))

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
        metadata = message.response_metadata
        reason = metadata.get("finish_reason") or metadata.get("stop_reason")
        tokens = message.usage_metadata["total_tokens"] if message.usage_metadata else 0
        return Reply(self._clean(message.text), calls, reason and str(reason), tokens)

    def _clean(self, text: str) -> str:
        text = _json.encodable(text)
        return text.replace(self._key, "[key]") if len(self._key) >= 6 else text

    def _failure(self, error: Exception, status: int | None) -> ModelError:
        fixes = {
            401: "Set OPENAI_API_KEY",
            403: "Check OPENAI_API_KEY",
            404: "Check its name and URL",
        }
        fix = fixes.get(status or 0, "Check that it is running and that its URL is right")
        cause = _KEY_LIKE.sub("[key]", self._clean(describe(error)))[:300].rstrip(".")
        return ModelError(f"The model {self._name} did not answer ({cause}). {fix}.")


def _first_call(message: Json) -> str | None:
    return next((call["id"] for call in message.get("tool_calls", ())), None)


def _rejects_tools(status: int | None, text: str) -> bool:
    about_tools = re.search(r"(?i)\btool|function.?call", text)
    unsupported = re.search(r"(?i)support|require|unknown|unrecogni|not allowed|permitted", text)
    return status in (400, 404, 422, 500, 501) and bool(about_tools and unsupported)


def _is_passing(error: Exception, status: int | None) -> bool:
    if isinstance(status, int):
        return status in (408, 429) or status >= 500
    return any(re.search("Timeout|Connect", kind.__name__) for kind in type(error).__mro__)


def _asked_pause(error: Any) -> float:
    try:
        return min(_LONGEST_PAUSE, float(error.response.headers["retry-after"]))
    except (AttributeError, KeyError, TypeError, ValueError):
        return 0.0
