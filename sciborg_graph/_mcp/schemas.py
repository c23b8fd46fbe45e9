"""A tool's JSON schema as the typed arguments of a command."""

from __future__ import annotations

import inspect
import keyword
import re
from collections.abc import Collection, Mapping
from contextlib import suppress
from typing import Annotated, Any, Literal

from jsonschema import Draft202012Validator
from jsonschema.exceptions import best_match
from pydantic import AfterValidator, Field, WithJsonSchema
from referencing import Registry
from referencing.exceptions import Unresolvable
from referencing.jsonschema import DRAFT202012

from sciborg_graph._base.json import Json
from sciborg_graph._declaration.fields import Unit

_PLAIN = {"number": float, "integer": int, "string": str, "boolean": bool}
_BOUNDS = {"minimum": "ge", "maximum": "le", "exclusiveMinimum": "gt", "exclusiveMaximum": "lt"}


def identifiers(names: Collection[str], reserved: Collection[str]) -> dict[str, str]:
    """For each name, one that Python and our tools can use. They are all different."""
    found: dict[str, str] = {}
    for name in names:
        safe = "_".join(re.findall(r"[A-Za-z0-9]+", name))[:60] or "x"
        safe = safe if safe[0].isalpha() else f"x{safe}"
        while safe in reserved or keyword.iskeyword(safe) or safe in found.values():
            safe += "_x"
        found[name] = safe
    return found


def argument_names(schema: Json) -> dict[str, str]:
    return identifiers(_followed(schema, schema).get("properties", {}), ("self", "job"))


def parameters(
    schema: Json, units: Mapping[str, str], bounds: Mapping[str, tuple[float, float]]
) -> list[inspect.Parameter]:
    """An argument that is left out is None, and is not sent."""
    found = []
    for name, safe in argument_names(schema).items():
        annotation = _annotation(schema, name, units.get(name), bounds.get(name))
        if name in _followed(schema, schema).get("required", []):
            default: Any = inspect.Parameter.empty
        else:
            annotation, default = annotation | None, None
        kind = inspect.Parameter.KEYWORD_ONLY
        found.append(inspect.Parameter(safe, kind, default=default, annotation=annotation))
    return found


def _annotation(
    whole: Json, name: str, unit: str | None, bounds: tuple[float, float] | None
) -> Any:
    stated = _followed(whole, whole)["properties"][name]
    own = _followed(stated, whole)
    # An empty registry, so that a `$ref` can never make us fetch anything.
    validator = Draft202012Validator(whole, registry=Registry()).evolve(schema=stated)

    def check(value: Any) -> Any:
        try:
            problem = best_match(validator.iter_errors(value))
        except (Unresolvable, RecursionError):
            raise ValueError("its schema refers outside itself, or to itself without end") from None
        if problem:
            raise ValueError(problem.message[:200])
        return value

    options = [_followed(each, whole) for each in own.get("anyOf") or own.get("oneOf") or [own]]
    options = [option for option in options if option.get("type") != "null"]
    simple = own | options[0] if len(options) == 1 else {}
    kind, about = simple.get("type"), Field(description=own.get("description"))
    if isinstance(kind, list) and len(kinds := set(kind) - {"null"}) == 1:
        kind = kinds.pop()
    if simple.get("enum") and all(isinstance(choice, str) for choice in simple["enum"]):
        return Annotated[Literal[tuple(simple["enum"])], about]
    if kind in ("number", "integer"):
        limits = {_BOUNDS[key]: simple[key] for key in _BOUNDS if key in simple}
        if bounds is not None:
            limits["ge"] = max(bounds[0], limits.get("ge", bounds[0]))
            limits["le"] = min(bounds[1], limits.get("le", bounds[1]))
        marks = [Field(**limits), about, *([Unit(unit)] if unit else []), AfterValidator(check)]
        return Annotated[(_PLAIN[kind], *marks)]
    if unit or bounds:
        raise ValueError(f"{name} is not a number, so it can have no unit or bounds")
    if isinstance(kind, str) and kind in _PLAIN:
        return Annotated[_PLAIN[kind], about, AfterValidator(check)]
    return Annotated[Any, AfterValidator(check), WithJsonSchema(_without_references(own, whole))]


def _followed(schema: Any, whole: Json, depth: int = 8) -> Json:
    """A schema with what its own `$ref` and `allOf` point to, within the whole, taken into it."""
    if not isinstance(schema, dict) or not depth:
        return {}
    parts = [*schema.get("allOf", [])]
    if isinstance(schema.get("$ref"), str):
        with suppress(Unresolvable):
            root = Registry().resolver_with_root(DRAFT202012.create_resource(whole))
            parts.append(root.lookup(schema["$ref"]).contents)
    found: Json = {}
    own = {key: value for key, value in schema.items() if key not in ("$ref", "allOf")}
    for part in (*(_followed(each, whole, depth - 1) for each in parts[:8]), own):
        joined = {"properties": found.get("properties", {}) | part.get("properties", {})}
        joined["required"] = [*found.get("required", []), *part.get("required", [])]
        found |= part | {key: value for key, value in joined.items() if value}
    return found


def _without_references(schema: Any, whole: Json, depth: int = 8) -> Any:
    """What the model is shown. It is cut short where it is recursive, and the check is not."""
    if isinstance(schema, list):
        return [_without_references(item, whole, depth) for item in schema]
    if not isinstance(schema, dict):
        return schema
    if isinstance(schema.get("$ref"), str):
        target = _followed(schema, whole)
        return _without_references(target, whole, depth - 4) if depth > 0 else {}
    return {key: _without_references(value, whole, depth) for key, value in schema.items()}
