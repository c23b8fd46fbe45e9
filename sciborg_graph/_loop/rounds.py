"""Names the calls that a node makes with no key: apart for each time it runs, and the same on replay."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator
from typing import Any, NoReturn
from weakref import WeakKeyDictionary

from langgraph.config import get_config
from langgraph.runtime import get_runtime

from sciborg_graph._base.errors import InputError
from sciborg_graph._gate.held import HeldRun
from sciborg_graph._journal.entries import Intent, Started
from sciborg_graph._journal.keys import StepKey
from sciborg_graph._journal.receipt import Receipt

_TASKS_KEPT = 10_000
_calls: WeakKeyDictionary[HeldRun, dict[object, Iterator[int]]] = WeakKeyDictionary()


def count_rounds_afresh(held: HeldRun) -> None:
    """For a graph that starts from its beginning, and will replay whatever the run has done."""
    held.memory.put("lineage", "", {"number": _lineage(held) + 1})


def call_namer(held: HeldRun) -> Callable[[], str]:
    """For the LangGraph task that is running now. Every handle made in it shares one count."""
    try:
        config: Any = get_config()
        execution, metadata = get_runtime().execution_info, config["metadata"]
        task, path = metadata["langgraph_checkpoint_ns"], metadata["langgraph_path"]
    except (RuntimeError, LookupError, AttributeError):
        return _outside_a_node
    levels = [level.partition(":")[0] for level in task.split("|")]
    sent = [str(part) for part in path[1:] if type(part) is int]
    node = "-".join([*levels, *sent])
    position = [metadata["langgraph_step"]] if len(levels) == 1 else None
    this_time = (task, execution and (execution.node_attempt, execution.node_first_attempt_time))

    def name() -> str:
        with held.memory.lock:
            counts = _calls.setdefault(held, {})
            if len(counts) > _TASKS_KEPT:
                del counts[next(iter(counts))]
            number = next(counts.setdefault(this_time, itertools.count(1)))
            return f"{round_of(held, node, task, position)}call{number}"

    return name


def _outside_a_node() -> NoReturn:
    raise InputError("Give this call a key, or get its run inside the node and pass that on.")


def round_of(
    held: HeldRun, node: str, task: str, position: list[int] | None, goes_on: bool = False
) -> str:
    """The start of a task's keys. `position` is its superstep, after those of the graphs around it.

    LangGraph's own task ids change when a checkpoint is lost, so a node's rounds are counted. A
    task that `goes_on` takes over the node's last round.
    """
    memory, lineage = held.memory, _lineage(held)
    if known := memory.get("task", f"{lineage}:{task}"):
        return str(known["prefix"])
    count = (memory.get("rounds", f"{lineage}:{node}") or {}).get("count", 0)
    # A graph that has gone back to an older checkpoint comes to its later rounds again.
    latest = count
    while position and count and _position_of(held, lineage, node, count) >= position:
        count -= 1
    if goes_on and 0 < count == latest:
        count -= 1
    prefix = "" if _goes_on_from_format_1(held) else f"{node}#{count + 1}#"

    def write() -> None:
        memory.put("task", f"{lineage}:{task}", {"prefix": prefix})
        memory.put("rounds", f"{lineage}:{node}", {"count": count + 1})
        memory.put("round", f"{lineage}:{node}:{count + 1}", {"step": position})
        memory.put("counted", "", {"rounds": True})

    held.ledger.together(write, synced=False)
    return prefix


def _lineage(held: HeldRun) -> int:
    return int((held.memory.get("lineage") or {}).get("number", 0))


def _position_of(held: HeldRun, lineage: int, node: str, number: int) -> list[int]:
    step = (held.memory.get("round", f"{lineage}:{node}:{number}") or {})["step"]
    return step if isinstance(step, list) else [step or 0]


def _goes_on_from_format_1(held: HeldRun) -> bool:
    """Format 1 numbered every node's calls alike, and the node that it was in must find its own."""
    started, first = held.ledger.get(Started), StepKey("call1")
    if started is None or started.format > 1 or held.memory.get("counted"):
        return False
    return bool(held.ledger.get(Receipt, first) or held.ledger.get(Intent, first.attempt(0)))
