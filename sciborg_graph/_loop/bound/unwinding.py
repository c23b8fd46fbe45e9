"""Finds the interrupt that a node is on its way out with, from a task or subgraph that it calls."""

from __future__ import annotations

import asyncio
import gc
import sys
from types import FrameType
from typing import Any


def interrupt_being_handled(namespace: str) -> BaseException | None:
    """A `@task` runs on a thread of its own, so every thread is looked at."""
    from langgraph.errors import GraphInterrupt

    handled: dict[int, Any] = sys._current_exceptions()  # noqa: SLF001 (it is documented)
    for each in handled.values():
        error = each[1] if isinstance(each, tuple) else each  # a tuple before Python 3.12
        trace = error.__traceback__ if isinstance(error, GraphInterrupt) else None
        if trace and not _is_langgraphs(trace.tb_frame) and _task_of(trace.tb_frame) == namespace:
            found: BaseException = error
            return found
    return None


def interrupt_being_awaited(namespaces: set[str]) -> BaseException | None:
    """Likewise for `async` nodes. Only the collector shows what a waiting coroutine is handling."""
    from langgraph.errors import GraphInterrupt

    try:
        tasks = asyncio.all_tasks() if namespaces else set()
    except RuntimeError:
        return None
    for task in tasks:
        coroutine: Any = task.get_coro()
        namespace = None
        while frame := getattr(coroutine, "cr_frame", None):
            if _is_langgraphs(frame):
                namespace = _namespace_in(frame) or namespace
            elif namespace in namespaces:
                for held in gc.get_referents(coroutine):
                    if isinstance(held, GraphInterrupt):
                        return held
            coroutine = coroutine.cr_await
    return None


def _namespace_in(frame: FrameType) -> str | None:
    config = frame.f_locals.get("config")
    metadata = config.get("metadata") if isinstance(config, dict) else None
    return metadata.get("langgraph_checkpoint_ns") if metadata else None


def _is_langgraphs(frame: FrameType) -> bool:
    return str(frame.f_globals.get("__name__")).startswith("langgraph.")


def _task_of(frame: FrameType | None) -> str | None:
    while frame:
        if _is_langgraphs(frame) and (namespace := _namespace_in(frame)):
            return namespace
        frame = frame.f_back
    return None
