"""Makes values of any JSON schema: lists with repeats and in any order, objects, patterned text."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from random import Random
from typing import Any

import hypothesis
from hypothesis import strategies as st

from sciborg_graph._base.json import Json

MADE_UP = ("sample", "other")
_LONGEST_LIST, _DEEPEST = 16, 6
_FORMATS = {
    "date": ["2030-01-02", "2030-12-31"],
    "date-time": ["2030-01-02T03:04:05Z", "2030-12-31T23:59:59Z"],
    "time": ["03:04:05", "23:59:59"],
    "duration": ["PT1S", "PT1H"],
    "uuid": ["12345678-1234-4234-8234-123456789abc"],
}


@dataclass(frozen=True)
class Theme:
    """What one set of arguments has in common, so that lists which go together are equally long.

    Attributes:
        order: which choice each item of a list takes. With None, lengths and choices are random.
        numbers: usual, high, low, rising, falling or any.
    """

    order: tuple[int, ...] | None
    numbers: str


def themes() -> Iterator[Theme]:
    """The plainest first."""
    order: tuple[int, ...]
    many = tuple(range(_LONGEST_LIST))
    for order in ((0,), (0, 0), (1, 0), (1,)):
        yield from (Theme(order, numbers) for numbers in ("usual", "high", "low"))
    for order in ((0, 1), (1, 0), (0, 0), (0, 1, 0), (2, 0, 1)):
        yield from (Theme(order, numbers) for numbers in ("rising", "falling"))
    for order in ((0, 1), (0, 1, 0), (0, 0, 0), (0,) * _LONGEST_LIST, many, (-1,), ()):
        yield Theme(order, "high")
    yield from (Theme(many[::-1], "low"), Theme(None, "usual"), Theme(None, "low"))
    orders = ((0,), (0,), (0, 0), (1, 0), (2,), (0, 1, 2), (-1, 0))
    yield from (Theme(order, "any") for order in itertools.cycle(orders))


class Maker:
    """`landmarks` are numbers worth being near, and `texts` words worth trying."""

    def __init__(self, landmarks: Sequence[float] = (), texts: Sequence[str] = ()) -> None:
        self._landmarks, self._texts = landmarks, texts
        self.random = Random(0)
        self._nth = 0

    def arguments(self, schemas: dict[str, Json], theme: Theme, number: int = 0) -> Json:
        """Arguments of one type get different values, so that a mix-up shows."""
        self._nth = 0
        return {name: self._value(schema, theme, number, 0, 0) for name, schema in schemas.items()}

    def _value(self, schema: Any, theme: Theme, pick: int, place: int, depth: int) -> Any:
        """`pick` says which choice to take, and `place` where in its list the value stands."""
        schema = schema if isinstance(schema, dict) else {}
        if "const" in schema:
            return schema["const"]
        if options := schema.get("enum") or (depth and schema.get("examples")):
            return self._choose(options, theme, pick)
        if members := schema.get("anyOf") or schema.get("oneOf"):
            real = [each for each in members if each.get("type") != "null"] or members
            member = self._choose(members if theme.numbers == "any" else real, theme, pick)
            return self._value(member, theme, pick, place, depth)
        kind = schema.get("type")
        if kind in ("number", "integer"):
            return self._number(schema, theme, place)
        if kind == "array":
            return self._list(schema, theme, pick, depth + 1)
        if kind == "object":
            return self._object(schema, theme, pick, place, depth + 1)
        if kind == "boolean":
            return self._choose([False, True], theme, pick)
        return None if kind == "null" else self._choose(self.texts(schema), theme, pick)

    def _choose(self, options: Sequence[Any], theme: Theme, pick: int) -> Any:
        if theme.order is None or (theme.numbers == "any" and self.random.random() < 0.5):
            return self.random.choice(options)
        return options[pick % len(options)]

    def _picks(self, theme: Theme, least: int, most: int, depth: int) -> list[int]:
        order = theme.order
        order = range(self.random.randint(1, 3)) if order is None else order  # type: ignore[assignment]
        picks = list(order or ())[: min(most, 3 if depth > 2 else most) * (depth < _DEEPEST)]
        return picks + [
            picks[-1] if len(set(picks)) < len(picks) else n for n in range(len(picks), least)
        ]

    def _list(self, schema: Json, theme: Theme, pick: int, depth: int) -> list[Any]:
        if parts := schema.get("prefixItems"):
            return [self._value(part, theme, pick, n, depth) for n, part in enumerate(parts)]
        picks = self._picks(theme, schema.get("minItems", 0), schema.get("maxItems", 999), depth)
        items = [self._value(schema.get("items"), theme, p, n, depth) for n, p in enumerate(picks)]
        return list({repr(x): x for x in items}.values()) if schema.get("uniqueItems") else items

    def _object(self, schema: Json, theme: Theme, pick: int, place: int, depth: int) -> Json:
        if fields := schema.get("properties"):
            required, made = schema.get("required", []), {}
            seen: list[Json] = []
            for name, field in fields.items():
                # A source and a destination of one type are mostly not the same.
                alike = {key: value for key, value in field.items() if key != "title"}
                shift = seen.count(alike) * (theme.numbers != "low")
                seen.append(alike)
                if name in required or theme.numbers != "usual":
                    made[name] = self._value(field, theme, pick + shift, place, depth)
            return made
        names, inner = schema.get("propertyNames", {}), schema.get("additionalProperties")
        for pattern, each in schema.get("patternProperties", {}).items():
            names, inner = names | {"pattern": pattern}, each
        if not isinstance(inner, dict):
            return {}
        least, most = schema.get("minProperties", 0), schema.get("maxProperties", 999)
        keys = names.get("enum") or [*self.texts(names), *["1", "2"] * (not names)]
        return {
            str(self._choose(keys, theme, p)): self._value(inner, theme, p, n, depth)
            for n, p in enumerate(self._picks(theme, least, most, depth))
        }

    def _number(self, schema: Json, theme: Theme, place: int) -> float:
        whole = schema["type"] == "integer"
        low, high = _ends(schema, self._landmarks)
        self._nth += 1
        if theme.numbers in ("rising", "falling"):
            share = ((place + 1) * 0.2 + self._nth * 0.013) % 1
            value = low + (high - low) * (share if theme.numbers == "rising" else 1 - share)
        elif theme.numbers == "any":
            near = [x for mark in self._landmarks for x in around(mark, high, whole)]
            inside = [x for x in near if low <= x <= high]
            value = self.random.choice([*inside, low, high, self.random.uniform(low, high)])
        else:
            usual = 1 if low < 1 < high and len(schema.keys() & _BOUNDS) < 2 else (low + high) / 2
            value = {"low": low, "high": high}.get(theme.numbers, usual)
        if step := schema.get("multipleOf"):
            value = min(math.ceil(value / step), math.floor(high / step)) * step
        return round(value) if whole else min(max(float(f"{value:.6g}"), low), high)

    def texts(self, schema: Json) -> list[str]:
        """Those that the declaration itself mentions come first."""
        if known := schema.get("examples") or _FORMATS.get(schema.get("format", "")):
            return list(known)
        least, most = schema.get("minLength", 0), schema.get("maxLength", math.inf)
        pattern = schema.get("pattern")
        made = (
            _matching(pattern)
            if pattern
            else [x.ljust(least, "x")[: int(min(most, 99))] for x in MADE_UP]
        )
        own = [text for text in self._texts if not pattern or _compiled(pattern)(text)]
        own = own[:3] + own[3:][-1:]
        fitting = [text for text in dict.fromkeys([*own, *made]) if least <= len(text) <= most]
        return fitting or list(MADE_UP)


_BOUNDS = {"minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"}


def around(mark: float, high: float, whole: bool) -> list[float]:
    """Both sides of a number, or of what is left of it after the largest steps."""
    mark = mark % high if 0 < high < mark < math.inf else mark
    nudge = 1 if whole else abs(mark) / 1000 or 0.001
    return [mark, *(float(f"{mark + side * nudge:.12g}") for side in (1, -1))]


def _ends(schema: Json, landmarks: Sequence[float]) -> tuple[float, float]:
    whole = schema["type"] == "integer"
    low = schema.get("minimum", schema.get("exclusiveMinimum"))
    high = schema.get("maximum", schema.get("exclusiveMaximum"))
    far = max([1000, *(2 * abs(mark) for mark in landmarks if abs(mark) < 1e6)])
    if high is None:
        high = (low or 0) + far
    if low is None:
        low = min(high, 0) - far
    nudge = 1 if whole else min((high - low) / 1000, 0.1)
    return low + nudge * ("exclusiveMinimum" in schema), high - nudge * (
        "exclusiveMaximum" in schema
    )


@functools.cache
def _compiled(pattern: str) -> Callable[[str], Any]:
    import re

    try:
        return re.compile(pattern).search
    except re.error:
        return lambda _: None


@functools.cache
def _matching(pattern: str) -> list[str]:
    """The simplest, then a spread that has both the shortest and the longest."""
    plain = st.characters(min_codepoint=32, max_codepoint=126)
    try:
        found = drawn(st.from_regex(pattern, fullmatch=True, alphabet=plain), 40)
    except Exception:  # a pattern that only pydantic's own engine reads
        return []
    rest = sorted(set(found[1:]) - set(found[:1]), key=lambda text: (len(text), text))
    return list(dict.fromkeys([*found[:1], *rest[:1], *rest[:: -max(1, len(rest) // 14)][::-1]]))


def drawn(strategy: st.SearchStrategy[Any], count: int, seed: int = 0) -> list[Any]:
    """Up to `count` values of a strategy, the simplest first, and the same every time."""
    found: list[Any] = []

    @hypothesis.seed(seed)
    @quietly(count, hypothesis.Phase.generate)
    @hypothesis.given(strategy)
    def draw(value: Any) -> None:
        found.append(value)

    draw()
    return found


def quietly(examples: int, *phases: hypothesis.Phase, **more: Any) -> hypothesis.settings:
    return hypothesis.settings(
        max_examples=examples,
        phases=phases,
        database=None,
        derandomize=False,
        deadline=None,
        suppress_health_check=list(hypothesis.HealthCheck),
        verbosity=hypothesis.Verbosity.quiet,
        report_multiple_bugs=False,
        **more,
    )


def has_free_text(schema: Any) -> bool:
    """Whether some part of it is text, a path or anything at all, of which its type says no more."""
    if not isinstance(schema, dict):
        return schema is True
    if schema.keys() & {"enum", "const", "pattern"} or schema.get("format") in _FORMATS:
        return False
    parts = [*schema.get("anyOf", []), *schema.get("oneOf", []), *schema.get("prefixItems", [])]
    parts += [*schema.get("properties", {}).values(), *schema.get("patternProperties", {}).values()]
    parts += [schema[key] for key in ("items", "additionalProperties") if key in schema]
    if isinstance(schema.get("additionalProperties"), dict):
        parts.append(schema.get("propertyNames", {}))
    return any(map(has_free_text, parts)) if parts else schema.get("type") in (None, "string")
