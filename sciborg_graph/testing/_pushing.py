"""Repeats the cycles that make a number grow or shrink, to reach limits that lie many steps away."""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Iterator

from sciborg_graph._lab.model import States
from sciborg_graph.testing._moves import is_discrete, numbers_in
from sciborg_graph.testing._search import Node, Path, Search

Measure = tuple[str, str, str]
"""An instrument, a field, and what is measured of it."""
_LONGEST_CYCLE, _MOST_STEPS, _NODES_LOOKED_AT, _CYCLES_TRIED = 6, 1200, 2500, 10


def push(search: Search, budget: int) -> list[Path]:
    """Each goes as far as it can in long strides, then in short ones. Returns the ways there."""
    cycles, ways, moves = _cycles(search), [], search.moves
    limit = moves.steps + budget
    for done, ((measure, sign), found) in enumerate(cycles.items()):
        share = (limit - moves.steps) // (len(cycles) - done)
        ranked = sorted(found.values(), key=lambda cycle: (-cycle[0], len(cycle[1].path)))
        longest, shortest = (
            next((c for c in side[:_CYCLES_TRIED] if _adds_up(search, c, measure, sign)), None)
            for side in (ranked, ranked[::-1])
        )
        if (first := longest or shortest) is None:
            continue
        node = first[1]
        for cycle in filter(None, (longest, shortest)):
            before, node = _repeat(search, node, cycle[2], measure, sign, share // 2)
            for end in (before, node):
                if not (kept := search.add(end.states, end.history, end.path)).expanded:
                    search.expand(kept)
            ways.append(node.path)
    return ways


def _repeat(
    search: Search, node: Node, cycle: Path, measure: Measure, sign: int, budget: int
) -> tuple[Node, Node]:
    before = node
    for _ in range(min(budget, _MOST_STEPS) // len(cycle)):
        further = search.walk(node, cycle)
        if further is None or _gain(node, further, measure) * sign <= 0:
            break
        before, node = node, further
    return before, node


def _adds_up(search: Search, cycle: tuple[float, Node, Path], measure: Measure, sign: int) -> bool:
    """Setting a value changes it only once."""
    once = search.walk(cycle[1], cycle[2])
    twice = once and search.walk(once, cycle[2])
    return bool(once and twice and _gain(once, twice, measure) * sign > 0)


def _gain(before: Node, after: Node, measure: Measure) -> float:
    was, now = (dict(_measures(node.states, measure[0])) for node in (before, after))
    return now.get(measure, 0) - was.get(measure, 0)


def _cycles(search: Search) -> dict[tuple[Measure, int], dict[float, tuple[float, Node, Path]]]:
    """For each measure and direction, by their gain: runs of steps that change only numbers."""
    found: dict[tuple[Measure, int], dict[float, tuple[float, Node, Path]]] = defaultdict(dict)
    nodes = [node for node in search.nodes.values() if node.expanded][:_NODES_LOOKED_AT]
    for node in (*nodes, *itertools.islice(search.nodes.values(), _NODES_LOOKED_AT)):
        earlier = node.parent
        while earlier and 0 < len(node.path) - len(earlier.path) <= _LONGEST_CYCLE:
            cycle = node.path[len(earlier.path) :]
            names = {move.instrument: None for move in cycle}
            if not any(move.mishap for move in node.path) and all(
                _outline(earlier.states, name) == _outline(node.states, name) for name in names
            ):
                for name in names:
                    was = dict(_measures(earlier.states, name))
                    for measure, value in _measures(node.states, name):
                        if gain := (value - was.get(measure, 0)) / len(cycle):
                            entry = abs(gain), earlier, cycle
                            found[measure, 1 if gain > 0 else -1].setdefault(
                                hash((gain, cycle[-1].command)), entry
                            )
                break
            earlier = earlier.parent
    return found


def _outline(states: States, name: str) -> tuple[object, ...]:
    return states[name].states, *(x for x in states[name].data.values() if is_discrete(x))


def _measures(states: States, name: str) -> Iterator[tuple[Measure, float]]:
    for field, value in states[name].data.items():
        numbers = numbers_in(value)
        if isinstance(value, dict | list):
            yield (name, field, "length"), len(value)
            yield (name, field, "highest"), max(numbers, default=0)
            yield (name, field, "lowest"), min(numbers, default=0)
        if numbers:
            yield (name, field, "sum"), sum(numbers)
