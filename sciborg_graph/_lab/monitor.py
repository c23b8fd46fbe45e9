"""Holds a series of steps against a lab's properties: in a search, a proof, or a run's receipts."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from sciborg_graph._declaration.instrument import Instrument
from sciborg_graph._declaration.machine import Prediction
from sciborg_graph._lab.model import LabModel, States
from sciborg_graph._lab.properties import Always, AtEnd, LabView, Order, Past, Property, SeenStep

History = tuple[Past, ...]
_VIEWS_KEPT = 20_000


class Monitor:
    """It keeps nothing itself: a caller carries each path's `History`, from `start` on."""

    def __init__(self, model: LabModel, properties: Iterable[Property] | None = None) -> None:
        self.properties = list(model.lab.properties if properties is None else properties)
        self._model = model
        self._always = [each for each in self.properties if isinstance(each, Always)]
        self._orders = [each for each in self.properties if isinstance(each, Order)]
        self.at_end = [each for each in self.properties if isinstance(each, AtEnd)]
        self.start: History = tuple(frozenset() for _ in self._orders)
        self._views: dict[tuple[str, str], Instrument] = {}

    def view(self, states: States) -> LabView:
        return LabView(self._model.lab.instruments, lambda name: self.viewed(name, states))

    def viewed(self, name: str, states: States) -> Instrument:
        state = states.get(name) or self._model.machines[name].initial
        if (found := self._views.get((name, state.key))) is None:
            if len(self._views) > _VIEWS_KEPT:
                self._views.clear()
            found = self._views[name, state.key] = self._model.machines[name].view(state)
        return found

    def broken_in(self, states: States) -> Iterator[Property]:
        rules = (each for each in self._always if not each.is_about_steps)
        return (each for each in rules if not each.is_true(self.view(states)))

    def broken_at_the_end(self, states: States) -> Iterator[AtEnd]:
        return (each for each in self.at_end if not each.is_true(self.view(states)))

    def broken_by(
        self, states: States, name: str, command: str, prediction: Prediction
    ) -> Property | None:
        """Of those that need no history. What was broken already is not the step's doing."""
        if not self._always:
            return None
        after = {**states, name: prediction.after}
        step = SeenStep(name, command, prediction.args, self.view(after))
        for each in self._always if command != "stop" else ():
            if each.is_about_steps and not each.is_true(self.view(states), step):
                return each
        # While a step runs, its data is neither the old nor the new, so only its states count.
        is_long = prediction.during.states != prediction.after.states
        phases = [{**states, name: prediction.during}] * is_long + [after]
        broken = [each for phase in phases for each in self.broken_in(phase)]
        before = list(self.broken_in(states)) if broken else []
        return next((each for each in broken if each not in before), None)

    def ordered(
        self, history: History, name: str, command: str, prediction: Prediction
    ) -> History | Property:
        """The history after a step, or the order that it breaks."""
        advanced = []
        for order, past in zip(self._orders, history, strict=True):
            if (now := order.advanced(past, f"{name}.{command}", prediction.args)) is None:
                return order
            advanced.append(now)
        return tuple(advanced)

    def follow(
        self, history: History, states: States, name: str, command: str, prediction: Prediction
    ) -> History | Property:
        return self.broken_by(states, name, command, prediction) or self.ordered(
            history, name, command, prediction
        )
