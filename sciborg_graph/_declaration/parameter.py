"""One typed argument of a command: its schema, and the strict reading of a value for it."""

from __future__ import annotations

import inspect
import json
from collections import defaultdict
from collections.abc import Mapping
from typing import Any

from pydantic import TypeAdapter, ValidationError

from sciborg_graph._base import json as _json
from sciborg_graph._base import units as _units
from sciborg_graph._base.errors import Refused, brief, near_miss
from sciborg_graph._declaration.fields import marks_of
from sciborg_graph._declaration.nested import read_number, with_units_read

_BOUNDS = {
    "minimum": "at least",
    "exclusiveMinimum": "more than",
    "maximum": "at most",
    "exclusiveMaximum": "less than",
}
_OUT_OF_BOUNDS = {"greater_than", "greater_than_equal", "less_than", "less_than_equal"}
_encode = json.JSONEncoder(allow_nan=False, default=_json.plain).encode


class Parameter:
    def __init__(self, name: str, annotation: Any, default: Any) -> None:
        self.name, self.annotation = name, annotation
        self.marks = marks_of(annotation)
        self.required = default is inspect.Parameter.empty
        self.default = None if self.required else _json.plain(default)
        self._adapter: TypeAdapter[Any] = TypeAdapter(annotation)
        self.full_schema = inlined(self._adapter.json_schema())
        self.schema = _without_null(self.full_schema)
        self.kind: str = self.schema.get("type", "")
        self._item = _without_null(self.schema.get("items", self.schema))
        self.numeric = self.kind in ("number", "integer")
        self.choices: list[Any] = self.schema.get("enum", [])
        self.is_path = self._item.get("format") in ("path", "file-path", "directory-path")

    def unit(self, data: Mapping[str, Any]) -> str:
        return self.marks.unit.given(data)

    def range(self, data: Mapping[str, Any]) -> str:
        """The values allowed, in words. Empty if the declaration sets no bound."""
        if self.choices:
            return " or ".join(map(str, self.choices))
        unit, schema = self.unit(data), self._item
        if "minimum" in schema and "maximum" in schema:
            return f"{_units.show(schema['minimum'])} to {_units.show(schema['maximum'], unit)}"
        return " and ".join(
            f"{words} {_units.show(schema[key], unit)}"
            for key, words in _BOUNDS.items()
            if key in schema
        )

    def describe(self, data: Mapping[str, Any]) -> str:
        detail = self.range(data) or _units.symbol(self.unit(data))
        return f"{self.name} ({detail})" if detail else self.name

    def read(self, value: Any, data: Mapping[str, Any]) -> Any:
        """The value as plain JSON in the declared unit. Raises Refused."""
        try:
            if self._item.get("type") in ("number", "integer"):
                value = self._numbers(value, self.unit(data))
            elif isinstance(value, list | tuple | dict):
                value = with_units_read(value, self.annotation, data)
            return _json.plain(self.typed(value))
        except ValidationError as error:
            raise self._refusal(error, value, data) from None
        except (ValueError, OverflowError) as error:
            raise Refused(f"{self.name}: {error}", "malformed") from None

    def accepts(self, value: Any) -> bool:
        try:
            self.read(value, defaultdict(str))
        except Refused:
            return False
        return True

    def typed(self, value: Any) -> Any:
        """A plain value as the Python type that the command declares."""
        text = _encode(value)
        return self._adapter.validate_json(text, strict=True, extra="forbid")

    def _numbers(self, value: Any, unit: str) -> Any:
        if isinstance(value, list | tuple):
            return [self._numbers(item, unit) for item in value]
        return read_number(value, unit, whole=self._item["type"] == "integer")

    def _refusal(self, error: ValidationError, value: Any, data: Mapping[str, Any]) -> Refused:
        first = error.errors()[0]
        if first["type"] in _OUT_OF_BOUNDS and self.range(data):
            shown = _units.show(first["input"], self.unit(data))
            return Refused(f"{self.name} is {shown}, but must be {self.range(data)}")
        if self.choices:
            hint = near_miss(value, map(str, self.choices))
            if all(type(choice) in (int, float) for choice in self.choices):
                # A number that is spelt like another may be far from it.
                each = [_units.show(choice, self.unit(data)) for choice in self.choices]
                hint = f"It must be {_units.listed(each, 'or')}."
            return Refused(f"{self.name} cannot be {brief(value)}. {hint}", "malformed")
        where = ".".join([self.name, *map(str, first["loc"])])
        return Refused(f"{where} is {brief(first['input'])}: {first['msg'].lower()}", "malformed")

    def samples(self) -> list[Any]:
        """Valid values: an ordinary one first, then the bounds. They never reach a device."""
        schema = self.schema
        candidates = [*schema.get("examples", []), *self.choices, *_typical(schema)]
        if not self.required:
            candidates.insert(0, self.default)
        valid: list[Any] = []
        for candidate in candidates:
            try:
                value = _json.plain(self.typed(candidate))
            except ValueError:
                continue
            if value not in valid:
                valid.append(value)
        return valid

    def tool_schema(self, data: Mapping[str, Any]) -> dict[str, Any]:
        schema = {key: value for key, value in self.schema.items() if key != "title"}
        if unit := self.unit(data):
            note = f"A number in {_units.symbol(unit)}, or text with another unit."
            schema["description"] = f"{schema.get('description', '')} {note}".strip()
            if self.numeric:
                schema["type"] = [self.kind, "string"]
        return schema


def _typical(schema: dict[str, Any]) -> list[Any]:
    kind = schema.get("type")
    if kind == "boolean":
        return [False, True]
    if kind == "array":
        items = _typical(schema.get("items", {}))[:1]
        return [items * max(1, schema.get("minItems", 1))]
    if kind == "object":
        fields = schema.get("properties", {})
        return [{name: _typical(fields[name])[0] for name in schema.get("required", [])}]
    if kind not in ("number", "integer"):
        return [*schema.get("enum", []), "sample"]
    low = schema.get("minimum", schema.get("exclusiveMinimum"))
    high = schema.get("maximum", schema.get("exclusiveMaximum"))
    if low is not None and high is not None:
        values = [(low + high) / 2, low, high]
    elif low is not None:
        values = [low + 1, low, low + 1000]
    elif high is not None:
        values = [high - 1, high, high - 1000]
    else:
        values = [1, -1, 1000, -1000]
    return [int(value) if kind == "integer" else float(value) for value in values]


def _without_null(schema: dict[str, Any]) -> dict[str, Any]:
    options = [option for option in schema.get("anyOf", []) if option.get("type") != "null"]
    if len(options) != 1:
        return schema
    return {key: value for key, value in schema.items() if key != "anyOf"} | dict(options[0])


def inlined(schema: Any, definitions: dict[str, Any] | None = None) -> Any:
    """A schema with no `$ref`, so that it can be embedded in a tool's."""
    if isinstance(schema, list):
        return [inlined(item, definitions) for item in schema]
    if not isinstance(schema, dict):
        return schema
    definitions = definitions or schema.get("$defs", {})
    if "$ref" in schema:
        return inlined(definitions[schema["$ref"].rsplit("/", 1)[1]], definitions)
    return {key: inlined(value, definitions) for key, value in schema.items() if key != "$defs"}
