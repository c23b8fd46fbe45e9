"""A run as Bluesky's event-model documents, for Tiled and a facility's other tools."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from sciborg_graph._agent import Agent

__all__ = ["documents", "streaming"]

# Imports are late, because `sciborg --help` imports this package.


def documents(agent: Agent, run_id: str) -> Iterator[tuple[str, dict[str, Any]]]:
    """Each name and document of a run, so far. They are the same however often they are asked for."""
    from sciborg_graph._agent import engine_of
    from sciborg_graph.bluesky._composing import Composer

    return Composer(engine_of(agent).ledger, run_id).fresh()


def streaming(
    agent: Agent, callback: Callable[[str, dict[str, Any]], object], *, name: str = "default"
) -> AbstractContextManager[None]:
    """While the block lasts, `callback(name, document)` gets the documents of the agent's runs.

    It is called on a thread of its own. A resumed run sends only what it has not yet sent to a
    stream of this `name`. If the callback raises, it is sent nothing further, and the block raises
    that error as it ends.
    """
    from sciborg_graph.bluesky._streaming import streaming

    return streaming(agent, callback, name)
