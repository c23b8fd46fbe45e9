"""Lets branches run side by side, unless an interlock joins their instruments."""

from __future__ import annotations

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from sciborg_graph._lab.model import LabModel
from sciborg_graph._protocol.step import Step


class Turns:
    """A step waits while another is at an instrument that decides it, or is decided by its own.

    Two steps that only depend on the same third instrument do not wait for each other.
    """

    def __init__(self, lab: LabModel) -> None:
        self._lab, self._changed = lab, threading.Condition()
        self._running: list[tuple[str, list[str]]] = []

    @contextmanager
    def taking(self, step: Step) -> Iterator[None]:
        name, lab = step.instrument, self._lab
        is_physical = lab.machines[name].commands[step.command].consequence.physical
        if step.command == "stop" or not (is_physical or lab.interlocks(name, step.command)):
            yield
            return
        turn = name, lab.involved(name, step.command)

        def is_free() -> bool:
            return not any(other in turn[1] or name in its for other, its in self._running)

        with self._changed:
            self._changed.wait_for(is_free)
            self._running.append(turn)
        try:
            yield
        finally:
            with self._changed:
                self._running.remove(turn)
                self._changed.notify_all()
