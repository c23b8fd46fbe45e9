"""Stand-ins for a language model, for tests. They say what they are told to, and think nothing."""

from __future__ import annotations

import itertools
import json
import threading
from collections.abc import Callable, Iterable, Sequence
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, Self

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, BaseMessage, convert_to_openai_messages
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.runnables import Runnable
from pydantic import PrivateAttr

from sciborg_graph._base.json import Json

Script = Iterable[Any] | Callable[[Json], Any]
_ids = itertools.count(1)


def call(name: str, arguments: str | None = None, /, **args: Any) -> Json:
    """A native tool call, for a script. `arguments` is sent as it is, so it may be broken."""
    function = {"name": name, "arguments": json.dumps(args) if arguments is None else arguments}
    return {"id": f"call_{next(_ids)}", "type": "function", "function": function}


class _Player:
    def __init__(self, script: Script) -> None:
        self.requests: list[Json] = []
        self._script = script if callable(script) else iter(script)
        self._lock = threading.Lock()

    def next_choice(self, request: Json) -> Json | int:
        with self._lock:
            self.requests.append(request)
            reply = self._script if callable(self._script) else next(self._script, "")
        reply = reply(request) if callable(reply) else reply
        if isinstance(reply, int):
            return reply
        if isinstance(reply, str):
            reply = {"content": reply}
        elif isinstance(reply, list) or "function" in reply:
            reply = {"tool_calls": reply if isinstance(reply, list) else [reply]}
        message = {"role": "assistant", "content": "", **reply}
        reason = message.pop("finish_reason", "tool_calls" if "tool_calls" in reply else "stop")
        return {"index": 0, "message": message, "finish_reason": reason}


class ScriptedModel(BaseChatModel):
    """A LangChain chat model that plays a script: a list of replies, or a function of the request.

    A reply is text, a `call(...)`, a list of calls, an OpenAI-style message (which may have a
    `finish_reason`), or a function that returns one of those. After the last, it says nothing.
    """

    _player: _Player = PrivateAttr()

    def __init__(self, script: Script) -> None:
        super().__init__()
        self._player = _Player(script)

    @property
    def requests(self) -> list[Json]:
        """What it was sent, each with `messages` and `tools`."""
        return self._player.requests

    @property
    def _llm_type(self) -> str:
        return "scripted"

    def bind_tools(self, tools: Sequence[Any], **_: Any) -> Runnable[Any, AIMessage]:
        return self.bind(tools=tools)

    def _generate(self, messages: list[BaseMessage], *_: Any, **options: Any) -> ChatResult:
        sent = convert_to_openai_messages(messages)
        choice = self._player.next_choice({"messages": sent, "tools": options.get("tools", [])})
        if isinstance(choice, int):
            raise RuntimeError(f"scripted error {choice}")
        message = AIMessage(
            choice["message"]["content"] or "",
            additional_kwargs={"tool_calls": choice["message"].get("tool_calls", [])},
            response_metadata={"finish_reason": choice["finish_reason"]},
        )
        return ChatResult(generations=[ChatGeneration(message=message)])


class ScriptedServer:
    """An OpenAI-compatible endpoint on loopback that plays a script, as `ScriptedModel` does.

    Use it in a `with` block, at `url`. A reply may also be an HTTP status, such as 429. With
    `native_tools=False` it rejects a request that offers tools, as some endpoints do.
    """

    def __init__(self, script: Script, *, native_tools: bool = True) -> None:
        player = _Player(script)
        self.requests = player.requests

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self) -> None:
                request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
                if request.get("tools") and not native_tools:
                    self.answer(400, {"error": {"message": "This model does not support tools."}})
                elif isinstance(choice := player.next_choice(request), int):
                    # Real services quote the key in their errors, so this one does too.
                    text = f"Scripted error for {self.headers['Authorization']}"
                    self.answer(choice, {"error": {"message": text}})
                else:
                    usage = {"prompt_tokens": 0, "completion_tokens": 0, "total_tokens": 0}
                    about = {"id": "scripted", "object": "chat.completion", "model": "scripted"}
                    self.answer(200, about | {"created": 0, "choices": [choice], "usage": usage})

            def answer(self, status: int, body: Json) -> None:
                payload = json.dumps(body).encode()
                self.send_response(status)
                self.send_header("Content-Type", "application/json")
                self.send_header("Content-Length", str(len(payload)))
                self.end_headers()
                self.wfile.write(payload)

            def log_message(self, *_: Any) -> None:
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}/v1"

    def __enter__(self) -> Self:
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._server.shutdown()
        self._server.server_close()
