"""An OpenAI-compatible endpoint, through langchain-openai."""

from __future__ import annotations

from typing import Any
from urllib.parse import parse_qsl, urlsplit

from langchain_core.language_models import LanguageModelInput
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatResult
from langchain_openai import ChatOpenAI
from pydantic import SecretStr

_CONNECT_SECONDS = 20.0
# What DeepSeek, OpenRouter and Gemini add to a reply, and want back with it.
_THEIR_OWN = ("reasoning_content", "reasoning_details", "extra_content")


class _KeepsWhatItGets(ChatOpenAI):
    """LangChain's parsing of tool calls hides truncation and repeated keys, and it drops what
    is not OpenAI's own. So both are kept as they came."""

    def _create_chat_result(
        self, response: Any, generation_info: dict[str, Any] | None = None
    ) -> ChatResult:
        body = response if isinstance(response, dict) else response.model_dump(warnings=False)
        if not body.get("choices"):
            return super()._create_chat_result(body, generation_info)
        message = body["choices"][0]["message"]
        legacy = [{"function": message["function_call"]}] if message.get("function_call") else []
        calls, message["tool_calls"] = message.get("tool_calls") or legacy, None
        result = super()._create_chat_result(body, generation_info)
        kept = {name: message[name] for name in (*_THEIR_OWN, "refusal") if message.get(name)}
        if signed := {c["id"]: c["extra_content"] for c in calls if c.get("extra_content")}:
            kept["signed_calls"] = signed
        result.generations[0].message.additional_kwargs.update(kept, tool_calls=calls)
        return result

    def _get_request_payload(self, input_: LanguageModelInput, **options: Any) -> dict[str, Any]:
        payload = super()._get_request_payload(input_, **options)
        given = self._convert_input(input_).to_messages()
        for sent, message in zip(payload.get("messages", ()), given, strict=False):
            if isinstance(message, AIMessage):
                kept = message.additional_kwargs
                sent.update({name: kept[name] for name in _THEIR_OWN if name in kept})
                for call in sent.get("tool_calls", ()):
                    if signature := kept.get("signed_calls", {}).get(call["id"]):
                        call["extra_content"] = signature
        return payload


def endpoint(name: str, base_url: str | None, key: str, seconds: float) -> ChatOpenAI:
    """LangChain picks the Responses API for those of OpenAI's models that need it."""
    parts = urlsplit(base_url or "")
    query = dict(parse_qsl(parts.query))
    return _KeepsWhatItGets(
        model=name,
        base_url=base_url and parts._replace(query="").geturl(),
        default_query=query or None,
        # Azure, which alone has a query, takes its key in a header of its own.
        default_headers={"api-key": key} if query and key else None,
        api_key=SecretStr(key or "none"),
        timeout=(min(seconds, _CONNECT_SECONDS), seconds, seconds, seconds),
        max_retries=0,
        disable_streaming=True,
    )
