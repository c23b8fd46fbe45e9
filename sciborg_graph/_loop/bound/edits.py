"""What `update_state` in mid-run has made of a node's round, as far as the checkpoints show."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, Literal
from uuid import UUID, uuid5

from sciborg_graph._gate import identity
from sciborg_graph._gate.held import HeldRun
from sciborg_graph._journal.receipt import Receipt

CHECKPOINTER = "__pregel_checkpointer"


def round_after(config: Mapping[str, Any], old: int, new: int) -> Literal["same", "next", "unsure"]:
    """Which round a node is in at superstep `new`, if it was last seen at `old`.

    An update as a node that was itself due may complete that node, or be a plain edit for which
    LangGraph picked the name. Their checkpoints are alike.
    """
    saver = config.get(CHECKPOINTER)
    if not saver or new <= old:
        return "next"
    latest = {"thread_id": config.get("thread_id"), "checkpoint_ns": ""}
    own = latest | {"checkpoint_id": config.get("checkpoint_map", {}).get("")}
    saved = saver.get_tuple({"configurable": own}) or saver.get_tuple({"configurable": latest})
    is_sure = True
    while saved and saved.metadata["step"] >= old:
        source = saved.metadata["source"]
        if source in ("loop", "input"):
            return "next"
        saved = saver.get_tuple(saved.parent_config) if saved.parent_config else None
        if saved and source == "update":
            # LangGraph files an update's writes under this id, unless its node was due.
            not_due = str(uuid5(UUID(saved.checkpoint["id"]), "__interrupt__"))
            is_sure &= any(write[0] == not_due for write in saved.pending_writes or ())
    return "same" if saved and is_sure else "unsure"


def ask_before_repeating(held: HeldRun, prefix: str) -> None:
    """The round with this prefix may be the last one over again."""
    place, number, _ = prefix.rsplit("#", 2)
    for entry in held.store.ledger.of_kind(held.id, Receipt):
        step = entry.body
        was_sent = step.consequence == "irreversible" and step.outcome != "refused"
        if was_sent and step.key.startswith(f"{place}#{int(number) - 1}#"):
            why = (
                f"{place} sent the same step as {step.receipt}, and update_state has left it open "
                "whether this is a new round"
            )
            held.memory.ask_before_again(step.instrument, step.command, step.args, why)


def make_good(held: HeldRun, receipt: Receipt) -> None:
    """A step that was held up in a round that the graph left is not owed once a later one does it."""
    place, _, rest = receipt.key.partition("#")
    number, _, call = rest.partition("#")
    for key, step in held.memory.unsent().items() if number.isdecimal() else ():
        its_place, _, rest = key.partition("#")
        its_number, _, its_call = rest.partition("#")
        is_earlier = its_number.isdecimal() and int(its_number) < int(number)
        is_its_like = (its_place, its_call) == (place, call) and is_earlier
        if is_its_like and identity.is_the_step(held, step, receipt):
            held.memory.sent(key)
