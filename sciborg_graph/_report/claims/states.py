"""Claims about the state that an instrument is in now."""

from __future__ import annotations

from sciborg_graph._declaration.snapshot import Unread
from sciborg_graph._journal.receipt import one_line
from sciborg_graph._report.claims import beliefs
from sciborg_graph._report.claims.form import Claim
from sciborg_graph._report.claims.sentence import Sentence
from sciborg_graph._report.values import STATE, Lookup, Untrue, is_a_reference, tidied


class States:
    def __init__(self, lookup: Lookup) -> None:
        self._lookup, self._evidence = lookup, lookup.evidence

    def names_a_state(self, text: str) -> bool:
        """An instrument or a part of its chart, and not a value."""
        name, *path = tidied(text).split(".")
        if not (state := self._evidence.states.get(name)):
            return not path and len(self._having_a_part(name)) == 1
        key = path[-1] if path else ""
        is_a_result = key != "state" and any(key in step.result for step in self._evidence.done)
        return is_a_reference(text) and key not in state.data and not is_a_result

    def _having_a_part(self, part: str) -> list[str]:
        states, machines = self._evidence.states, self._evidence.machines
        is_a_field = any(part in step.result or part in step.args for step in self._evidence.done)
        return [name for name in states if part in machines[name].layout.states and not is_a_field]

    def state(self, text: str, claim: Claim) -> Sentence:
        name, *path = tidied(text).split(".")
        if name not in self._evidence.states:
            name, path = self._having_a_part(name)[0], [name]
        machine, state = self._evidence.machines[name], self._evidence.states[name]
        layout, now = machine.layout, machine.show_state(state)
        if isinstance(state, Unread):
            raise Untrue(f"the state of {name} is not to be relied on: {state.fault}")
        active, believed = layout.with_ancestors(state.states), claim.believed or ""
        asked = {part: claim.truth is not False for part in path if part in layout.states}
        titles = [str(each.name) for each in layout.states.values()]
        said = beliefs.names_in(believed, [*layout.states, *titles])
        # Two regions may each have a state of one title.
        for word, affirmed in said.items():
            meant = [k for k, s in layout.states.items() if word in (k, str(s.name))]
            meant = [k for k in meant if not path or self._is_within(name, k, path[0])] or meant
            asked[next((key for key in meant if key in active), meant[0])] = affirmed
        values = [v for key in state.data for v in self._lookup.values(f"{name}.{key}")]
        denied = any((key in active) != affirmed for key, affirmed in asked.items())
        is_unknown = path and not asked and path[-1] not in ("state", "status", "fault")
        if denied or is_unknown or not beliefs.describes(believed, values):
            raise Untrue(f"the state of {name} is: {now}")
        regions = [key for key in asked if layout.states[key].states]
        keys = [key for key in asked if key not in regions]
        keys += [leaf for leaf in state.states for r in regions if self._is_within(name, leaf, r)]
        places = list(dict.fromkeys(layout.instead_of(key, active) for key in keys))
        if not places or state.fault or beliefs.numbers_in(believed, values):
            return Sentence(f"Of {name}: {one_line(now)}.", STATE)
        if places[0].startswith("it is ") and not places[1:]:
            return Sentence(f"{name} {places[0].removeprefix('it ')}.", STATE)
        return Sentence(f"Of {name}: {', '.join(places)}.", STATE)

    def _is_within(self, name: str, state: str, region: str) -> bool:
        return region in self._evidence.machines[name].layout.with_ancestors((state,))
