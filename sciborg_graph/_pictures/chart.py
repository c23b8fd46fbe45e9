"""A state chart as SVG, a picture for each region, with the active states lit."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterator, Mapping
from html import escape

from statemachine import State

from sciborg_graph._declaration.chart import Layout, walk

Point = tuple[float, float]
_WIDTH, _HALF_HEIGHT = 360, 11
_IN_A_ROW = 3
_ROW_HEIGHT = 26
_UNLIT, _LINE = "#8882", "#8a8f98"
_AT_REST, _AT_WORK, _FAULT = "#0b7a53", "#1557b0", "#c01c28"


def chart_svgs(
    layout: Layout,
    active: Collection[str] = (),
    at_work: Collection[str] = (),
    faults: Collection[str] = (),
) -> list[str]:
    """An `active` state has another colour if it is, or is in, one of `at_work` or of `faults`."""
    lit = {}
    for name in active:
        around = layout.with_ancestors((name,))
        lit[name] = _FAULT if around & {*faults} else _AT_WORK if around & {*at_work} else _AT_REST
    regions = _regions(list(layout.chart.states), "")
    return [_region_svg(layout, name, leaves, lit) for name, leaves in regions]


def _regions(states: list[State], name: str) -> Iterator[tuple[str, list[State]]]:
    parallel = [state for state in walk(states) if state.parallel]
    inside = {state.id for whole in parallel for state in walk(whole.states)}
    if leaves := [state for state in walk(states) if not state.states and state.id not in inside]:
        yield name, leaves
    for whole in (state for state in parallel if state.id not in inside):
        for region in whole.states:
            yield from _regions(region.states or [region], str(region.name))


def _region_svg(layout: Layout, name: str, leaves: list[State], active: Mapping[str, str]) -> str:
    halves = {state.id: 8 + 3.2 * len(str(state.name)) for state in leaves}
    edges, hub = _edges(layout, halves), next((n for n in halves if n in active), None)
    in_a_row = len(leaves) <= _IN_A_ROW
    parts = [f'<text y="11" font-size="10" fill="{_LINE}">{escape(name)}</text>']
    if hub is not None and not in_a_row:
        height = _ROW_HEIGHT * (len(leaves) - 1) + 4 + 10 * bool(name)
        places = _fan(hub, halves, edges, height)
        ways = ((target, events) for (source, target), events in edges.items() if source == hub)
        parts += [_branch(places, halves, hub, *way) for way in ways]
    else:
        height = {1: 30, 2: 64, 3: 120}.get(len(leaves), 22 * len(leaves) + 20)
        places = dict(zip(halves, _places(len(leaves), height, max(halves.values())), strict=True))
        for (source, target), events in edges.items():
            ends = (places[source], halves[source]), (places[target], halves[target])
            parts.append(_arrow(*ends, events, labelled=in_a_row))
    for state in leaves:
        (x, y), half, lit = places[state.id], halves[state.id], state.id in active
        parts.append(
            f'<g data-state="{escape(state.id)}" data-active="{str(lit).lower()}">'
            f'<rect x="{x - half:.0f}" y="{y - _HALF_HEIGHT:.0f}" width="{2 * half:.0f}" '
            f'height="{2 * _HALF_HEIGHT}" rx="{_HALF_HEIGHT}" fill="{active.get(state.id, _UNLIT)}"/>'
            f'<text x="{x:.0f}" y="{y + 4:.0f}" font-size="11" text-anchor="middle" '
            f'fill="{"#fff" if lit else "currentColor"}">{escape(str(state.name))}</text></g>'
        )
    now = ", ".join(str(state.name) for state in leaves if state.id in active)
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {_WIDTH} {height}" width="{_WIDTH}" '
        f'font-family="sans-serif" role="img" aria-label="{escape(f"{name} {now}".strip())}">'
        f"{''.join(parts)}</svg>"
    )


def _fan(
    hub: str, halves: Mapping[str, float], edges: Collection[tuple[str, str]], height: float
) -> dict[str, Point]:
    """Many states and all their arrows make a tangle. So the present one stands on the left, with
    only its own ways out, and those that it leads to come first in a column on the right."""
    others = sorted((name for name in halves if name != hub), key=lambda n: (hub, n) not in edges)
    left, top = (
        _WIDTH - 2 * max(halves[name] for name in others),
        height - _ROW_HEIGHT * len(others),
    )
    column = {
        n: (left + halves[n] - 1, top + _ROW_HEIGHT * (i + 0.5)) for i, n in enumerate(others)
    }
    return column | {hub: (halves[hub] + 1, top + _ROW_HEIGHT / 2)}


def _branch(
    places: Mapping[str, Point], halves: Mapping[str, float], hub: str, to: str, events: list[str]
) -> str:
    (hx, hy), y, end = places[hub], places[to][1], places[to][0] - halves[to] - 1
    start = hx + halves[hub] if y == hy else hx
    path = f"M{start:.0f} {y:.0f}" if y == hy else f"M{hx:.0f} {hy + _HALF_HEIGHT:.0f}V{y:.0f}"
    names, room = ", ".join(dict.fromkeys(events)), max(4, int((end - start - 12) / 5.6))
    shown = names if len(names) <= room else f"{names[: room - 1]}…"
    return (
        f'<g fill="{_LINE}"><title>{escape(names)}</title>'
        f'<path d="{path}H{end:.0f}" fill="none" stroke="{_LINE}"/>'
        f'<path d="M{end:.0f} {y:.0f}l-6 -3v6z"/>'
        f'<text x="{end - 9:.0f}" y="{y - 4:.0f}" font-size="10" text-anchor="end" '
        f'fill="currentColor" opacity="0.75">{escape(shown)}</text></g>'
    )


def _places(count: int, height: float, widest_half: float) -> list[Point]:
    if count <= _IN_A_ROW:
        margin = {1: _WIDTH / 2, 2: 85, 3: widest_half + 2}[count]
        step = (_WIDTH - 2 * margin) / max(1, count - 1)
        return [(margin + index * step, height / 2 + 2) for index in range(count)]
    angles = (2 * math.pi * index / count for index in range(count))
    across, down = _WIDTH / 2 - widest_half - 2, height / 2 - 14
    return [(_WIDTH / 2 - across * math.cos(a), height / 2 - down * math.sin(a)) for a in angles]


def _edges(layout: Layout, places: Collection[str]) -> dict[tuple[str, str], list[str]]:
    """Between different states of one region. A transition from a compound leaves each state in it."""
    edges: dict[tuple[str, str], list[str]] = {}
    for event, steps in layout.transitions.items():
        for step in steps:
            entered = layout.merge((), [step.target.id]) if step.target else ()
            for source in (state.id for state in walk([step.source]) if state.id in places):
                for target in (name for name in entered if name in places and name != source):
                    edges.setdefault((source, target), []).append(event)
    return edges


def _arrow(
    start: tuple[Point, float],
    end: tuple[Point, float],
    events: list[str],
    *,
    labelled: bool,
) -> str:
    (ax, ay), (bx, by) = start[0], end[0]
    length = math.hypot(bx - ax, by - ay)
    passes_a_state = labelled and length > 200
    bend = (74 if passes_a_state else 20 if labelled else 10) / length
    cx, cy = (ax + bx) / 2 + (by - ay) * bend, (ay + by) / 2 - (bx - ax) * bend
    (ax, ay), (bx, by) = _rim(*start, (cx, cy)), _rim(*end, (cx, cy))
    angle, names = math.degrees(math.atan2(by - cy, bx - cx)), ", ".join(dict.fromkeys(events))
    label = ""
    if labelled:
        shown = names if len(names) <= 26 else f"{names[:25]}…"
        y = (ay + 2 * cy + by) / 4 + (-4 if cy < ay else 11)
        label = f'<text x="{cx:.0f}" y="{y:.0f}" font-size="9" text-anchor="middle">{escape(shown)}</text>'
    return (
        f'<g fill="{_LINE}" opacity="{1 if labelled else 0.5}"><title>{escape(names)}</title>'
        f'<path d="M{ax:.0f} {ay:.0f}Q{cx:.0f} {cy:.0f} {bx:.0f} {by:.0f}" fill="none" stroke="{_LINE}"/>'
        f'<path d="M0 0l-6 -3v6z" transform="translate({bx:.0f} {by:.0f}) rotate({angle:.0f})"/>'
        f"{label}</g>"
    )


def _rim(centre: Point, half_width: float, towards: Point) -> Point:
    dx, dy = towards[0] - centre[0], towards[1] - centre[1]
    scale = 1 / max(abs(dx) / (half_width + 1), abs(dy) / (_HALF_HEIGHT + 1), 1)
    return centre[0] + dx * scale, centre[1] + dy * scale
