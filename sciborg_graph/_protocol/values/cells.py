"""Values as a row of the table."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

from sciborg_graph._base import units
from sciborg_graph._base.json import Json, spelled
from sciborg_graph._protocol.limits import Mistake
from sciborg_graph._protocol.step import RECEIPT_ID
from sciborg_graph._protocol.table import converts
from sciborg_graph._protocol.values import kinds, operations
from sciborg_graph._protocol.values.kinds import Fields, Quantity, Scope, Value


def stored_row(cells: Mapping[str, Value], scope: Scope) -> Json:
    """A row as plain JSON: its `values`, their `units`, and the `receipts` that they come from."""
    values: Json = {}
    found: dict[str, str] = {}
    sources: dict[str, None] = {}

    def plain(name: str, value: Value) -> Any:
        sources.update(dict.fromkeys(getattr(value, "sources", ())))
        # "10 min" is a quantity, and "1A" may be a well.
        if isinstance(value, str) and " " in value and kinds.reads_as_quantity(value):
            value = kinds.read_quantity(str(value))
        if isinstance(value, Quantity):
            unit = found.setdefault(name, value.unit)
            if unit != value.unit and not (unit and converts(value.unit, unit)):
                return kinds.show(value)
            if not math.isfinite(value.value):
                return None if math.isnan(value.value) else spelled(value.value)
            same = unit == value.unit
            return value.value if same else units.convert(value.value, value.unit, unit)
        if isinstance(value, Fields | dict):
            table = value.values if isinstance(value, Fields) else value
            return {str(key): plain(f"{name}.{key}", item) for key, item in table.items()}
        if isinstance(value, operations.SERIES):
            return [plain(name, item) for item in operations.listed(value, scope)]
        return str(value) if isinstance(value, str) else value

    for name, value in cells.items():
        parts = value.values.items() if isinstance(value, Fields) else [("", value)]
        for key, part in parts:
            column = f"{name}.{key}".rstrip(".")
            try:
                values[column] = plain(column, part)
            except Mistake:
                values[column] = kinds.show(part)
    receipts = [source for source in sources if RECEIPT_ID.fullmatch(source)]
    return {"values": values, "units": {k: v for k, v in found.items() if v}, "receipts": receipts}
