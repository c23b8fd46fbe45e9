"""What a result or a reading could be, from its declaration."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any

from pydantic import BaseModel, PydanticUserError

from sciborg_graph._base.json import Json
from sciborg_graph._protocol.values.kinds import ANY_UNIT, Fields, Value, declared
from sciborg_graph._protocol.values.unknown import Choice, Opaque, Unknown, symbol

_DEEPEST = 4


@functools.cache
def _schema(model: type[BaseModel]) -> Json:
    try:
        return model.model_json_schema(by_alias=False, mode="serialization")
    except PydanticUserError:
        return {}


def anything(
    model: type[BaseModel] | None, label: str, line: int, name: int, unit_of: Callable[[str], str]
) -> Value:
    """Any instance of `model`. `unit_of` gives the unit at a dotted path."""
    schema = _schema(model) if model else {}

    def build(node: Json, path: str) -> Value:
        options = [each for each in node.get("anyOf", [node]) if each.get("type") != "null"]
        optional = len(options) < len(node.get("anyOf", [node]))
        node = options[0] if len(options) == 1 else {}
        if "$ref" in node:
            node = schema["$defs"][node["$ref"].rpartition("/")[2]]
        origin, own = f"{path or label} (line {line})", symbol(name, path)
        kind = node.get("type")
        if "properties" in node and path.count(".") < _DEEPEST and not optional:
            parts = node["properties"].items()
            inner = {key: build(part, f"{path}.{key}".lstrip(".")) for key, part in parts}
            return Fields(path or label, inner)
        if "enum" in node or kind == "boolean":
            return Choice(own, origin, (*node.get("enum", (True, False)), *[None] * optional))
        if kind in ("number", "integer"):
            number = Unknown(own, origin, *bounds(node), kind == "integer", optional=optional)
            return declared(number, unit_of(path))
        items: Any = node.get("items", {})
        has_numbers = kind == "array" and items.get("type") in ("number", "integer")
        unit = unit_of(path) if has_numbers else ANY_UNIT
        return Opaque(own, origin, kind == "string", None if unit == ANY_UNIT else unit)

    return build(schema, "")


def bounds(schema: Json) -> tuple[float, float]:
    low, high = schema.get("minimum", -math.inf), schema.get("maximum", math.inf)
    whole = schema.get("type") == "integer"
    if (edge := schema.get("exclusiveMinimum")) is not None:
        low = edge + 1 if whole else math.nextafter(edge, math.inf)
    if (edge := schema.get("exclusiveMaximum")) is not None:
        high = edge - 1 if whole else math.nextafter(edge, -math.inf)
    return low, high
