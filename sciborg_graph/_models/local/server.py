"""llama.cpp in this process, with each prompt's fixed prefix kept on disk."""

from __future__ import annotations

import atexit
import functools
import hashlib
import http.client
import itertools
import json
import os
import secrets
import sys
import threading
from collections.abc import Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from sciborg_graph._base.errors import ModelError, describe
from sciborg_graph._base.home import cache_folder
from sciborg_graph._base.json import Json
from sciborg_graph._models.local.files import seconds_between_updates

_CONTEXT_TOKENS = 8192
_PREFIXES_KEPT = 12
_TOKENS_WEIGHED = 60
_CHARACTERS_AT_ONCE = 800
_QUESTION, _EARLIER = "@@question@@", "@@earlier@@"
_starting = threading.Lock()


def server_for(path: Path) -> Server:
    """One server a file, for the life of the process: loading one takes seconds."""
    with _starting:
        return _server_for(path)


@functools.cache
def _server_for(path: Path) -> Server:
    return Server(path)


def _threads() -> int:
    given = os.environ.get("SCIBORG_THREADS", "")
    if given.isdigit() and int(given) > 0:
        return int(given)
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    return min(cores, 8)


class Server:
    def __init__(self, path: Path) -> None:
        # Threads that spin while they wait are far slower than one thread when cores are busy.
        os.environ.setdefault("GOMP_SPINCOUNT", "2000")
        import xllamacpp

        self._prefixes = cache_folder() / "prefixes"
        with suppress(OSError):
            self._prefixes.mkdir(parents=True, exist_ok=True)
        self._identity = (
            f"{path}:{path.stat().st_size}:{path.stat().st_mtime}:{xllamacpp.__version__}:2"
        )
        self._key, self._loaded, self._lock = secrets.token_hex(16), "", threading.Lock()
        self._aside, self._aside_file = "", self._prefixes / f"aside.{secrets.token_hex(4)}"
        atexit.register(self._drop_aside)
        params = xllamacpp.CommonParams()
        params.model.path = str(path)
        params.n_ctx, params.n_parallel, params.cache_ram_mib = _CONTEXT_TOKENS, 1, 0
        params.cpuparams.n_threads = params.cpuparams_batch.n_threads = _threads()
        params.verbosity, params.warmup, params.fit_params, params.ui = -1, False, False, False
        # On a CPU, flash attention takes twice as long over a few tokens after a long prefix.
        params.flash_attn_type = xllamacpp.llama_flash_attn_type.LLAMA_FLASH_ATTN_TYPE_DISABLED
        params.hostnames, params.port, params.api_keys = ["127.0.0.1"], 0, [self._key]
        params.slot_save_path = f"{self._prefixes}{os.sep}"
        try:
            self._server = xllamacpp.Server(params)
        except Exception as error:
            raise ModelError(
                f"Cannot load the model {path} ({describe(error)}). If it is damaged, delete it."
            ) from error

    def complete(
        self, lesson: Sequence[Json], question: str, **options: Any
    ) -> tuple[list[Json], int]:
        """A greedy reply's tokens, each with its likeliest alternatives, and the tokens used."""
        with self._lock:
            prefix, suffix = self._template([*lesson, {"role": "user", "content": _QUESTION}])
            self._load([prefix])
            response = self._completion(prefix + _inert(question) + suffix, logprobs=12, **options)
        tokens = (response["choices"][0].get("logprobs") or {}).get("content") or []
        return list(tokens), response["usage"]["total_tokens"]

    def next_tokens(
        self, lessons: Sequence[str], question: str, begun: str
    ) -> tuple[list[Json], int]:
        """The likeliest tokens after those of a reply so far, and how many had to be read for that.

        The lessons are plain text, since a template may begin with the date. The question is a
        turn of a chat, which a model understands far better than one more example.
        """
        with self._lock:
            lessons = [_inert(lesson) for lesson in lessons]
            self._load(lessons)
            before, after = self._around_a_question
            prompt = "".join([*lessons, before, _inert(question), after, _inert(begun)])
            response = self._completion(prompt, n_predict=1, logprobs=_TOKENS_WEIGHED)
        tokens = (response["choices"][0].get("logprobs") or {}).get("content") or []
        options = list(tokens[0]["top_logprobs"]) if tokens else []
        return options, response["timings"]["prompt_n"]

    @functools.cached_property
    def _around_a_question(self) -> tuple[str, str]:
        turns = zip(("user", "assistant", "user"), ("Hello", _EARLIER, _QUESTION), strict=True)
        before, after = self._template([{"role": role, "content": text} for role, text in turns])
        return before.rpartition(_EARLIER)[2], after

    def _template(self, messages: Sequence[Json]) -> tuple[str, str]:
        body = {"messages": messages, "chat_template_kwargs": {"enable_thinking": False}}
        prompt = (self._post("/apply-template", body) or {}).get("prompt", "")
        before, found, after = prompt.partition(_QUESTION)
        if not found:
            raise ModelError("The local model has no usable chat template. Name another.")
        return before, after

    def chat(self, body: Json) -> Json:
        with self._lock:
            self._loaded = ""
            return _checked(self._server.handle_chat_completions(body))

    def _completion(self, prompt: str, **options: Any) -> Json:
        body = {"prompt": prompt, "temperature": 0, "cache_prompt": True, **options}
        return _checked(self._server.handle_completions(body))

    def _load(self, parts: Sequence[str]) -> None:
        """Reading a prefix takes many times longer than a request, so it is done once for good.

        Each part is kept with those before it, so a new lab needs only its own part read.
        """
        prefixes = list(itertools.accumulate(parts))
        if prefixes[-1] == self._loaded:
            return
        # A short prompt must not cost a conversation all that the model has read of it.
        is_a_detour = len(self._loaded) > max(len(prefixes[-1]), len(self._aside))
        if is_a_detour and self._slot("save", self._aside_file.name):
            self._aside = self._loaded
        known = next((prefix for prefix in reversed(prefixes) if self._restore(prefix)), "")
        if left := [prefix for prefix in prefixes if len(prefix) > len(known)]:
            self._read(left, len(known))
        self._loaded = prefixes[-1]

    def _read(self, prefixes: list[str], done: int) -> None:
        from tqdm import tqdm

        label = "Preparing the local model for this lab, once"
        shape = "{desc}: {percentage:3.0f}% [{remaining} left]"
        total, every = len(prefixes[-1]) - done, seconds_between_updates()
        with tqdm(desc=label, total=total, bar_format=shape, mininterval=every) as bar:
            for prefix in prefixes:
                while done < len(prefix):
                    end = prefix.find("\n\n", done + _CHARACTERS_AT_ONCE) + 2
                    end = end if end > done + 1 else len(prefix)
                    self._completion(prefix[:end], n_predict=1)
                    bar.update(end - done)
                    done = end
                self._save(prefix)

    def _name(self, prefix: str) -> str:
        return hashlib.sha256(f"{self._identity}\n{prefix}".encode()).hexdigest()[:32]

    def _drop_aside(self) -> None:
        self._aside = ""
        with suppress(OSError):
            self._aside_file.unlink()

    def _restore(self, prefix: str) -> bool:
        if prefix == self._aside:
            is_back = self._slot("restore", self._aside_file.name)
            self._drop_aside()
            if is_back:
                return True
        saved = self._prefixes / self._name(prefix)
        if not (saved.exists() and self._slot("restore", saved.name)):
            return False
        with suppress(OSError):
            os.utime(saved)
        return True

    def _save(self, prefix: str) -> None:
        draft = f"{self._name(prefix)}.{os.getpid()}"
        with suppress(OSError):
            if self._slot("save", draft):
                (self._prefixes / draft).replace(self._prefixes / self._name(prefix))
            by_age = sorted(self._prefixes.iterdir(), key=lambda file: file.stat().st_mtime)
            for stale in by_age[:-_PREFIXES_KEPT]:
                stale.unlink()

    def _slot(self, action: str, filename: str) -> bool:
        return self._post(f"/slots/0?action={action}", {"filename": filename}) is not None

    def _post(self, path: str, body: Json) -> Json | None:
        # The bindings offer templates, saving and restoring only over HTTP.
        port = urlsplit(self._server.listening_address).port
        headers = {"Authorization": f"Bearer {self._key}", "Content-Type": "application/json"}
        with closing(http.client.HTTPConnection("127.0.0.1", port, timeout=120)) as link:
            link.request("POST", path, json.dumps(body), headers)
            response = link.getresponse()
            return json.load(response) if response.status == http.HTTPStatus.OK else None


def _inert(text: str) -> str:
    """A user's text must not be read as the template's control tokens."""
    return text.replace("<|", "< |")


def _checked(response: Any) -> Json:
    if not isinstance(response, dict) or "choices" not in response:
        detail = response.get("error", response) if isinstance(response, dict) else response
        reason = detail.get("message", detail) if isinstance(detail, dict) else detail
        raise ModelError(f"The local model failed: {str(reason)[:200]}.")
    return response
