"""A deck's labware as plain values, and the names that pick wells and tips from it."""

from __future__ import annotations

import difflib
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from sciborg_graph import Refused

_PLACE = re.compile(r"([A-Za-z]{1,2})0*(\d{1,3})")


@dataclass(frozen=True)
class Vessel:
    """Volumes are in µL. A well takes one channel at a time, and a trough many."""

    capacity: float
    start: float
    is_a_well: bool
    is_covered: bool


@dataclass(frozen=True)
class Layout:
    """Vessels and tips go by "labware:A1". `tips` has the capacity of each that a rack starts with."""

    vessels: Mapping[str, Vessel]
    tips: Mapping[str, float]
    spots: frozenset[str]
    channels: int
    has_trash: bool

    def rack(self, name: str) -> list[str]:
        return [spot for spot in self.tips if spot.rpartition(":")[0] == name]

    @property
    def racks(self) -> list[str]:
        return list(dict.fromkeys(spot.rpartition(":")[0] for spot in self.tips))


def parts_of(deck: Any) -> tuple[dict[str, Any], dict[str, Any]]:
    """Its containers and its tip spots, by name."""
    from pylabrobot.resources import Container, ItemizedResource, TipSpot, Trash

    names: dict[int, str] = {}
    children = deck.get_all_children()
    for holder in (child for child in children if isinstance(child, ItemizedResource)):
        for number, item in enumerate(holder.get_all_items()):
            column, row = divmod(number, holder.num_items_y)
            letters = "A" * (row // 26) + chr(ord("A") + row % 26)
            names[id(item)] = f"{holder.name}:{letters}{column + 1}"
    named = {names.get(id(child), child.name): child for child in children}
    return (
        {n: c for n, c in named.items() if isinstance(c, Container) and not isinstance(c, Trash)},
        # A Hamilton deck's teaching needles are not for liquids.
        {n: c for n, c in named.items() if isinstance(c, TipSpot) and "teaching" not in n},
    )


def layout_of(handler: Any, channels: int | None) -> Layout:
    from pylabrobot.resources import Trash, Well

    containers, spots = parts_of(handler.deck)
    if channels is None:
        try:
            channels = int(handler.backend.num_channels)
        except Exception:  # many backends know only once they are set up, which moves the robot
            channels = 1
    vessels = {
        name: Vessel(
            round(float(each.max_volume), 6),
            round(float(each.tracker.get_used_volume()), 6),
            isinstance(each, Well),
            getattr(each.parent, "lid", None) is not None,
        )
        for name, each in containers.items()
    }
    tips = {n: float(s.get_tip().maximal_volume) for n, s in spots.items() if s.has_tip()}
    has_trash = any(isinstance(child, Trash) for child in handler.deck.get_all_children())
    return Layout(vessels, tips, frozenset(spots), channels, has_trash)


def picked(text: str, known: Any, what: str) -> list[str]:
    """The names in "plate:A1", "plate:A1:H1" or "plate:A1, plate:C1". Raises Refused."""
    names = [name for part in text.split(",") for name in _spanned(part.strip(), known)]
    for name in names:
        if name not in known:
            labware = sorted({each.rpartition(":")[0] or each for each in known})
            close = difflib.get_close_matches(name[:100], known, 1, 0.8)
            hint = (
                f"Did you mean {close[0]!r}?"
                if close
                else f"It has {', '.join(labware[:20]) or 'none'}"
            )
            raise Refused(f"the deck has no {what} {name[:80]!r}. {hint}", "malformed")
    if len({*names}) < len(names):
        raise Refused(f"{text[:80]!r} names a {what} twice", "malformed")
    return names


def _spanned(text: str, known: Any) -> list[str]:
    labware, *ends = text.split(":")
    places = [_PLACE.fullmatch(end.strip()) for end in ends]
    corners = [(place[1].upper(), int(place[2])) for place in places if place]
    if text in known or not 1 <= len(corners) == len(ends) <= 2:
        return [text]
    (top, left), (bottom, right) = corners[0], corners[-1]
    if len(corners) == 1:
        return [f"{labware}:{top}{left}"]
    if len(top + bottom) > 2 or top > bottom or left > right:
        raise Refused(
            f"{text[:80]!r} must run down and to the right, within rows A to Z", "malformed"
        )
    rows = [chr(code) for code in range(ord(top), ord(bottom) + 1)]
    return [f"{labware}:{row}{column}" for column in range(left, right + 1) for row in rows]
