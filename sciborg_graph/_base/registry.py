"""Finds instruments and other extensions, by entry point or as `module:name`."""

from __future__ import annotations

import functools
import importlib
import sys
from importlib import metadata
from typing import Any

from sciborg_graph._base.errors import (
    InputError,
    SciborgError,
    Unavailable,
    brief,
    describe,
    near_miss,
)


@functools.cache
def registered(group: str) -> dict[str, metadata.EntryPoint]:
    return {point.name: point for point in metadata.entry_points(group=f"sciborg.{group}")}


def find(group: str, name: str, folder: str | None = None) -> Any:
    """A registered object, or one named `module:name`, whose module may be in `folder`."""
    if ":" not in name:
        if name not in registered(group):
            raise InputError(
                f"{brief(name)} is not among the registered {group}. "
                f"{near_miss(name, registered(group))} Name your own as module:Class."
            )
        name = registered(group)[name].value
    module, _, attributes = name.partition(":")
    if folder is not None and folder not in sys.path:
        sys.path.append(folder)
    try:
        found: Any = importlib.import_module(module)
        for attribute in attributes.split("."):
            if not hasattr(found, attribute):
                hint = near_miss(attribute, [key for key in dir(found) if key[0] != "_"])
                raise Unavailable(f"{module} has no {brief(attribute)}. {hint}")
            found = getattr(found, attribute)
    except SciborgError:
        raise
    except Exception as error:
        raise Unavailable(f"Cannot import {name}: {describe(error)}.") from error
    return found


def from_above(name: str) -> Any:
    """What a higher layer of the engine registers for a lower one, such as a notebook's renderer."""
    return registered("engine")[name].load()


def path_of(thing: Any) -> str | None:
    """The `module:name` by which another process could import `thing`, if there is one."""
    module, name = getattr(thing, "__module__", "__main__"), getattr(thing, "__qualname__", "<")
    if module == "__main__" or "<" in name:
        return None
    # Stored runs keep this path, so prefer the public package to its private module.
    public = module.partition("._")[0]
    if getattr(sys.modules.get(public), name, None) is thing:
        module = public
    return f"{module}:{name}"
