"""Hosts a candidate or an evaluator, inside the sandbox.

In our own task format the two are in separate sandboxes, and exchange lines of JSON. Nothing that
a candidate sends is unpickled or executed.
"""

from __future__ import annotations

import functools
import importlib.util
import json
import os
import resource
import runpy
import sys
import time
import traceback
from collections.abc import Callable
from pathlib import Path
from types import SimpleNamespace
from typing import Any

MAX_MESSAGE = 256 * 2**20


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
    traceback.print_exception(error)
    return f"{type(error).__name__}: {error}"[:500]


def watched(function: Any, name: str, trace: dict[str, float], disabled: bool) -> Any:
    def count(part: str, amount: float) -> None:
        trace[f"{name}.{part}"] = trace.get(f"{name}.{part}", 0) + amount

    @functools.wraps(function)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        given = (*args, *kwargs.values())
        rows = [len(x) for x in given if isinstance(x, list | tuple) or getattr(x, "shape", None)]
        trace[f"{name}.rows"] = max([trace.get(f"{name}.rows", 0), *rows])
        count("calls", 1)
        started = time.process_time()
        value = None if disabled else function(*args, **kwargs)
        count("seconds", time.process_time() - started)
        count("returns", 1)
        return value

    return wrapper


def load_watched(path: str, trace: dict[str, float]) -> Any:
    """The program, with the functions that the harness names counted, and one perhaps disabled."""
    module = load(path, "program")
    for name in os.environ.get("SCIBORG_TRACED", "").split():
        owner_name, _, attribute = name.rpartition(".")
        owner = getattr(module, owner_name, None) if owner_name else module
        if callable(function := getattr(owner, attribute, None)):
            disabled = name == os.environ.get("SCIBORG_DISABLED")
            setattr(owner, attribute, watched(function, name, trace, disabled))
    return module


def host_candidate(path: str, reads: str, writes: str) -> None:
    module = None
    trace: dict[str, float] = {}
    trace_file = Path("trace.json").absolute()
    with os.fdopen(int(reads)) as requests, os.fdopen(int(writes), "w") as replies:
        for line in requests:
            name, args, kwargs = json.loads(line, object_hook=unpack)
            try:
                module = module or load_watched(path, trace)
                value = getattr(module, name)(*args, **kwargs)
                reply = json.dumps({"value": value}, default=pack)
            except BaseException as error:
                reply = json.dumps({"error": said(error)})
            if trace:
                trace_file.write_text(json.dumps(trace))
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
    context.checkpoints = "SCIBORG_CHECKPOINTS" in os.environ

    def work() -> Any:
        returned = load(path, "evaluator").evaluate(candidate, context)
        if failures:  # even if the evaluator caught it
            raise CandidateFailed(failures[-1])
        return returned

    report(verdict, work)


def host_openevolve(path: str, verdict: str, program: str) -> None:
    def work() -> Any:
        module = load(path, Path(path).stem)
        stages = [f"evaluate_stage{number}" for number in (1, 2, 3)]
        metrics: dict[str, Any] = {}
        artifacts: dict[str, Any] = {}
        for name in ["evaluate"] if hasattr(module, "evaluate") else stages:
            if not hasattr(module, name):
                continue
            result = getattr(module, name)(program)
            if hasattr(result, "__await__"):
                import asyncio

                result = asyncio.run(result)
            metrics.update(getattr(result, "metrics", result))
            artifacts.update(getattr(result, "artifacts", None) or {})
        return {"metrics": metrics, "artifacts": artifacts}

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
