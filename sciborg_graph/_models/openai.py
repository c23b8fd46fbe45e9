"""An OpenAI-compatible endpoint, through langchain-openai."""

from __future__ import annotations

from typing import Any

from langchain_core.outputs import ChatResult
from langchain_openai import ChatOpenAI
from pydantic import SecretStr

# A reasoning model may think for many minutes, but a server takes a connection at once.
_CONNECT_SECONDS, _REPLY_SECONDS = 20.0, 3600.0


class _KeepsRawCalls(ChatOpenAI):
    """LangChain's parsing of tool calls hides truncation and repeated keys, so keep the text."""

    def _create_chat_result(
        self, response: Any, generation_info: dict[str, Any] | None = None
    ) -> ChatResult:
        result = super()._create_chat_result(response, generation_info)
        body = response if isinstance(response, dict) else response.model_dump(warnings=False)
        for generation, choice in zip(result.generations, body["choices"], strict=False):
            message = choice["message"]
            legacy = (
                [{"function": message["function_call"]}] if message.get("function_call") else []
            )
            generation.message.additional_kwargs["tool_calls"] = message.get("tool_calls") or legacy
        return result


def endpoint(name: str, base_url: str | None, key: str) -> ChatOpenAI:
    return _KeepsRawCalls(
        model=name,
        base_url=base_url,
        api_key=SecretStr(key or "none"),
        timeout=(_CONNECT_SECONDS, _REPLY_SECONDS, _REPLY_SECONDS, _REPLY_SECONDS),
        max_retries=0,
        disable_streaming=True,
        use_responses_api=False,
    )
