"""Hosts a candidate or an evaluator, inside the sandbox.

In our own task format the two are in separate sandboxes, and exchange lines of JSON. Nothing that
a candidate sends is unpickled or executed.
"""

from __future__ import annotations

import functools
import hashlib
import importlib.util
import itertools
import json
import math
import numbers
import os
import random
import resource
import runpy
import sys
import time
import traceback
from collections.abc import Callable
from itertools import takewhile
from pathlib import Path
from types import SimpleNamespace
from typing import Any

MAX_MESSAGE = 256 * 2**20
REMEMBERED = 64
FIRST_CALLS = 2048


class CandidateFailed(Exception):
    """The candidate crashed, or sent something that is not a reply."""


def load(path: str, name: str) -> Any:
    sys.path.insert(0, str(Path(path).parent))
    spec = importlib.util.spec_from_file_location(name, path)
    if spec is None or spec.loader is None:
        raise ImportError(f"{path} is not a Python file")
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def pack(value: Any) -> Any:
    if not hasattr(value, "tolist"):
        raise TypeError(f"a {type(value).__name__} cannot be sent: use numbers, lists or arrays")
    return {"__array__": value.tolist()} if getattr(value, "ndim", 0) else value.tolist()


def unpack(value: dict[str, Any]) -> Any:
    if list(value) != ["__array__"]:
        return value
    import numpy

    return numpy.asarray(value["__array__"])


def said(error: BaseException) -> str:
    frames = error.__traceback__
    while frames and frames.tb_next and frames.tb_frame.f_code.co_filename == __file__:
        frames = frames.tb_next
    traceback.print_exception(type(error), error, frames)
    return f"{type(error).__name__}: {error}"[:500]


def disturbed(value: Any, size: float, chance: random.Random) -> Any:
    """The same structure, with noise on each floating-point number in it."""
    if isinstance(value, float):
        return value * (1 + size * chance.uniform(-1, 1)) + size * chance.uniform(-1, 1) / 100
    if isinstance(value, dict):
        return {key: disturbed(item, size, chance) for key, item in value.items()}
    if type(value) in (list, tuple):
        return type(value)(disturbed(item, size, chance) for item in value)
    if getattr(getattr(value, "dtype", None), "kind", "") == "f":
        import numpy

        scale, shift = numpy.random.default_rng(chance.getrandbits(32)).uniform(
            -1, 1, (2, *value.shape)
        )
        return (value * (1 + size * scale) + size * shift / 100).astype(value.dtype)
    return value


def zeroed(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: zeroed(item) for key, item in value.items()}
    if type(value) in (list, tuple):
        return type(value)(map(zeroed, value))
    return value * 0 if has_floats(value) else value


def has_floats(value: Any) -> bool:
    if isinstance(value, dict) or type(value) in (list, tuple):
        return any(map(has_floats, value.values() if isinstance(value, dict) else value))
    return isinstance(value, float) or getattr(getattr(value, "dtype", None), "kind", "") == "f"


def fingerprint(value: Any, depth: int = 0) -> int:
    """Of the first numbers in it, which is enough to tell whether noise reached it."""
    if getattr(value, "shape", None) and hasattr(value, "reshape"):
        value = value.reshape(-1)[:REMEMBERED].tolist()
    if isinstance(value, dict | list | tuple) and depth < 3:
        items = itertools.islice(value.values() if isinstance(value, dict) else value, REMEMBERED)
        return hash(tuple(fingerprint(item, depth + 1) for item in items)) % 2**48
    return hash(value) % 2**48 if isinstance(value, numbers.Real) and value == value else 0


class Watcher:
    """Counts the calls of the functions that the harness names, and disturbs one if it asks.

    A disturbance of size 0 disables the function. One of "the data" is to the program's arguments.
    One of "step@3-9" is to those calls of it only, counted from 0 and without the last.
    One of "idle=0,-1" has each function in turn hand back its argument in that place, or zeros.
    """

    def __init__(self) -> None:
        self.names = os.environ.get("SCIBORG_TRACED", "").split()
        self.target, _, size = os.environ.get("SCIBORG_DISTURBED", "").rpartition(" ")
        self.target, _, window = self.target.partition("@")
        self.window = range(*map(int, window.split("-"))) if window else None
        places = self.target.partition("idle=")[2]
        self.idle = (
            dict(zip(self.names, map(int, places.split(",")), strict=True)) if places else {}
        )
        self.last_returned = 0
        self.size, self.chance = float(size or 0), random.Random(0)
        self.trace: dict[str, float] = {}
        self.replies = hashlib.sha256()

    def load(self, path: str) -> Any:
        module = load(path, "program")
        for name in self.names:
            owner_name, _, attribute = name.rpartition(".")
            owner = getattr(module, owner_name, None) if owner_name else module
            if callable(function := getattr(owner, attribute, None)):
                setattr(owner, attribute, self.watched(function, name))
        return module

    def count(self, key: str, amount: float = 1) -> None:
        self.trace[key] = self.trace.get(key, 0) + amount

    def passing(self, name: str, value: Any) -> Any:
        if name != self.target or not has_floats(value):
            return value
        if self.window is not None and int(self.trace[f"{name}.calls"]) - 1 not in self.window:
            return value
        self.count("disturbed")
        return disturbed(value, self.size, self.chance)

    def watched(self, function: Any, name: str) -> Any:
        @functools.wraps(function)
        def wrapper(*args: Any, **kwargs: Any) -> Any:
            given = (*args, *kwargs.values())
            rows = [
                len(x) for x in given if isinstance(x, list | tuple) or getattr(x, "shape", None)
            ]
            self.trace[f"{name}.rows"] = max([self.trace.get(f"{name}.rows", 0), *rows])
            if name == self.target:
                call = int(self.trace.get(f"{name}.calls", 0))
                marks = [fingerprint(argument, 1) for argument in given]
                self.trace[f"given.{call}"] = hash(tuple(marks)) % 2**48
                if call - REMEMBERED >= FIRST_CALLS:
                    self.trace.pop(f"given.{call - REMEMBERED}", None)
                if self.last_returned and self.last_returned in marks:
                    self.trace.setdefault("carried", marks.index(self.last_returned))
            self.count(f"{name}.calls")
            if name in self.idle:
                self.count("idled")
                place = self.idle[name]
                return given[place] if place >= 0 else zeroed(function(*args, **kwargs))
            started = time.process_time()
            value = None if name == self.target and not self.size else function(*args, **kwargs)
            self.count(f"{name}.seconds", time.process_time() - started)
            self.count(f"{name}.returns")
            value = self.passing(name, value)
            if name == self.target:
                self.last_returned = fingerprint(value, 1)
            return value

        return wrapper

    def replied(self, reply: str, file: Path) -> None:
        if self.names:
            self.replies.update(reply.encode())
            file.write_text(
                json.dumps(self.trace | {"replies": int(self.replies.hexdigest()[:12], 16)})
            )


def host_candidate(path: str, reads: str, writes: str) -> None:
    module, watcher = None, Watcher()
    trace_file = Path("trace.json").absolute()
    with os.fdopen(int(reads)) as requests, os.fdopen(int(writes), "w") as replies:
        for line in requests:
            name, args, kwargs = json.loads(line, object_hook=unpack)
            try:
                module = module or watcher.load(path)
                args, kwargs = watcher.passing("the data", (args, kwargs))
                value = getattr(module, name)(*args, **kwargs)
                reply = json.dumps({"value": value}, default=pack)
            except BaseException as error:
                reply = json.dumps({"error": said(error)})
            watcher.replied(reply, trace_file)
            sys.stdout.flush()
            print(reply, file=replies, flush=True)


class Candidate:
    """Stands for the program: calling one of its functions runs that in the other sandbox."""

    def __init__(self, reads: str, writes: str, failures: list[str]) -> None:
        self._replies, self._requests = os.fdopen(int(reads), "rb"), os.fdopen(int(writes), "w")
        self._failures = failures

    def __getattr__(self, name: str) -> Callable[..., Any]:
        if name.startswith("__"):
            raise AttributeError(name)
        return lambda *args, **kwargs: self._call(json.dumps([name, args, kwargs], default=pack))

    def _call(self, request: str) -> Any:
        try:
            print(request, file=self._requests, flush=True)
            reply = json.loads(self._replies.readline(MAX_MESSAGE), object_hook=unpack)
            if "error" not in reply:
                return reply["value"]
            failure = f"the candidate raised {str(reply['error'])[:500]}"
        except (OSError, ValueError, TypeError, LookupError, RecursionError):
            failure = "the candidate ended, or sent something that is not a reply"
        self._failures.append(failure)
        raise CandidateFailed(failure)


def report(path: str, work: Callable[[], Any], who: str = "the evaluator") -> None:
    try:
        outcome = {"returned": work()}
    except CandidateFailed as error:
        outcome = {"failure": str(error)}
    except BaseException as error:
        outcome = {"failure": f"{who} raised {said(error)}"}
    text = json.dumps(
        outcome, skipkeys=True, default=lambda v: v.tolist() if hasattr(v, "tolist") else str(v)
    )
    Path(path).write_text(text, encoding="utf-8")
    sys.stdout.flush()
    os._exit(0)  # a thread that the evaluator left must not keep it alive


def host_evaluator(
    path: str, verdict: str, task: str, results: str, seed: str, reads: str, writes: str
) -> None:
    failures: list[str] = []
    candidate = Candidate(reads, writes, failures)
    context = SimpleNamespace(task=Path(task), results=Path(results), seed=int(seed))
    called = os.environ.get("SCIBORG_CALL", "evaluate")
    context.checkpoints = "SCIBORG_CHECKPOINTS" in os.environ

    def work() -> Any:
        returned = getattr(load(path, "evaluator"), called)(candidate, context)
        if failures:  # even if the evaluator caught it
            raise CandidateFailed(failures[-1])
        return returned

    report(verdict, work)


def passes(metrics: dict[str, Any], threshold: float) -> bool:
    numbers = {k: v for k, v in metrics.items() if isinstance(v, int | float) and k != "error"}
    mean = sum(numbers.values()) / len(numbers) if numbers else -math.inf
    return bool(numbers.get("combined_score", mean) >= threshold)


def merged(earlier: dict[str, Any], later: dict[str, Any]) -> dict[str, Any]:
    """As OpenEvolve joins stages: a flag becomes a number, and a number under "error" is dropped."""
    joined = earlier | later
    for name, value in list(joined.items()):
        if value is True and name in ("error", "timeout"):
            continue  # it reports a failure
        if isinstance(value, int | float):
            joined[name] = float(value)
            if name == "error":
                del joined[name]
    return joined


def host_openevolve(path: str, verdict: str, program: str, cascade: str) -> None:
    """Each stage runs only if the results so far reach its threshold, as in OpenEvolve."""

    def work() -> Any:
        module, thresholds = load(path, Path(path).stem), json.loads(cascade)
        stages = [f"evaluate_stage{number}" for number in (1, 2, 3)]
        if thresholds is None or not hasattr(module, stages[0]):
            stages = ["evaluate"]
        else:
            stages = [*takewhile(lambda name: hasattr(module, name), stages[: len(thresholds) + 1])]
        metrics: dict[str, Any] = {}
        artifacts: dict[str, Any] = {}
        missed = 0
        for number, name in enumerate(stages):
            if number and not passes(metrics, thresholds[number - 1]):
                artifacts["stages"] = f"{name} did not run: it needs {thresholds[number - 1]}"
                missed = len(stages) - number
                break
            result = getattr(module, name)(program)
            if hasattr(result, "__await__"):
                import asyncio

                result = asyncio.run(result)
            found = getattr(result, "metrics", result)
            metrics = merged(metrics, found) if number else dict(found)
            artifacts.update(getattr(result, "artifacts", None) or {})
        for key, value in artifacts.items():
            artifacts[key] = value.decode(errors="replace") if isinstance(value, bytes) else value
        return {"metrics": metrics, "artifacts": artifacts, "stages_missed": missed}

    report(verdict, work)


def host_diagnostic(path: str, verdict: str, artifacts: str, program: str) -> None:
    def work() -> Any:
        return load(path, "diagnostic").diagnose(Path(artifacts), load(program, "program"))

    report(verdict, work, "the diagnostic")


def host_script(path: str, *arguments: str) -> None:
    sys.argv = [path, *arguments]
    sys.path.insert(0, str(Path(path).parent))
    runpy.run_path(path, run_name="__main__")


def main(memory_mb: str, output_mb: str, role: str, *arguments: str) -> None:
    for kind, megabytes in (
        (resource.RLIMIT_DATA, memory_mb),
        (resource.RLIMIT_FSIZE, output_mb),
        (resource.RLIMIT_CORE, "0"),
    ):
        wanted, hard = int(megabytes) * 2**20, resource.getrlimit(kind)[1]
        limit = wanted if hard == resource.RLIM_INFINITY else min(wanted, hard)
        resource.setrlimit(kind, (limit, limit))
    globals()[f"host_{role}"](*arguments)


if __name__ == "__main__":
    main(*sys.argv[1:])
