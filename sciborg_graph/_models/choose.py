"""Picks the model that a name, a URL or a LangChain object stands for."""

from __future__ import annotations

import os
import re
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from sciborg_graph._base import units as _units
from sciborg_graph._base.errors import InputError, brief
from sciborg_graph._base.json import Json
from sciborg_graph._models import providers
from sciborg_graph._models.chat import ChatModel
from sciborg_graph._models.model import Model
from sciborg_graph._models.providers import PROVIDERS

if TYPE_CHECKING:
    from langchain_core.language_models import BaseChatModel

# A reasoning model may think for many minutes.
_REPLY_SECONDS = 3600.0
# At a base URL, any other name with a colon is the server's own, such as "deepseek:7b".
_SERVED = ("anthropic", "google_genai", "ollama")


def chat_model(model: str | BaseChatModel | None = None, base_url: str | None = None) -> Model:
    """The model an `Agent` would use, for a workflow's own prompts.

    Its `chat(messages)` takes OpenAI-style messages, retries, and returns a reply whose `text`
    holds no key.
    """
    return choose_model(model, base_url)[0]


def choose_model(model: str | BaseChatModel | None, base_url: str | None) -> tuple[Model, Json]:
    """The model, and the settings from which `sciborg resume` can choose it again."""
    if model is not None and not isinstance(model, str):
        llm, kind = model, type(model).__name__
        if not hasattr(llm, "invoke"):
            raise InputError(f"model must be a name or a LangChain chat model, not {brief(llm)}.")
        secrets = (value for value in vars(llm).values() if hasattr(value, "get_secret_value"))
        key = next((secret.get_secret_value() for secret in secrets), "")
        return ChatModel(lambda: llm, kind, key), {"object": kind}
    provider, colon, rest = (model or "").partition(":")
    if colon and rest and provider in PROVIDERS and not (base_url and provider not in _SERVED):
        return _of_a_provider(provider, rest, base_url), {"name": model, "base_url": base_url}
    is_openai = bool(colon and rest and provider == "openai")
    if (
        base_url is None
        and not is_openai
        and (model is None or "/" in model or model.lower().endswith(".gguf"))
    ):
        from sciborg_graph._models.local.model import LocalModel

        if model is not None and (model.lower().endswith(".gguf") or Path(model).is_dir()):
            model = str(Path(model).expanduser().absolute())
        return LocalModel(model), {"name": model}
    key = os.environ.get("OPENAI_API_KEY", "")
    if base_url is not None:
        check_url(base_url)
    elif not key:
        raise InputError(
            f"It is not clear where the model {brief(model)} is. Give its --base-url, or set "
            "OPENAI_API_KEY for OpenAI. Another provider's is named as anthropic:NAME, and a local "
            "model as owner/name, or by a .gguf file."
        )
    name, seconds = rest if is_openai else model or "default", _timeout()

    def build() -> BaseChatModel:
        from sciborg_graph._models.openai import endpoint

        return endpoint(name, base_url, key, seconds)

    where = f"{name} at {base_url}" if base_url else name
    served = ChatModel(build, where, key, "OPENAI_API_KEY")
    served.takes_a_schema = base_url is not None
    return served, {"name": model, "base_url": base_url}


def _of_a_provider(provider: str, name: str, base_url: str | None) -> Model:
    providers.check_installed(provider)
    if base_url is not None:
        check_url(base_url)
    variable = PROVIDERS[provider].key
    build = partial(providers.build, provider, name, base_url, _timeout())
    return ChatModel(build, f"{provider}:{name}", os.environ.get(variable, ""), variable)


def _timeout() -> float:
    given = os.environ.get("SCIBORG_MODEL_TIMEOUT")
    try:
        seconds = _units.magnitude(given, "s") if given else _REPLY_SECONDS
    except ValueError as error:
        raise InputError(f"SCIBORG_MODEL_TIMEOUT: {error}.") from None
    if seconds <= 0:
        raise InputError("SCIBORG_MODEL_TIMEOUT must be a time such as 600 or '10 min'.")
    return seconds


def check_url(url: str) -> None:
    try:
        parts = urlsplit(url)
        valid = parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        valid = False
    if valid and (parts.username or not re.fullmatch(r"(api-version=[\w.-]+)?", parts.query)):
        raise InputError("The base URL is stored with the run, so put its key in OPENAI_API_KEY.")
    if not valid:
        raise InputError("The base URL must look like http://localhost:8000/v1.")
