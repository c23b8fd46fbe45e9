"""Writes docs/reference.md from the docstrings: `python tests/support/reference.py`."""

import dataclasses
import enum
import importlib
import inspect
import re
from pathlib import Path

PAGE = Path(__file__).parents[2] / "docs" / "reference.md"
MODULES = ("sciborg_graph", "sciborg_graph.testing")
WORKFLOWS = ("beamline", "bioassay", "campaign", "synthesis", "team")
HEAD = """# API reference

Every public name of the engine, its test kit and the workflows. This page is made from the
docstrings, by `python tests/support/reference.py`."""


def signature(name, thing):
    """Names and defaults. The types are in the source, which editors read."""
    try:
        parameters = inspect.signature(thing).parameters.values()
    except (TypeError, ValueError):
        return name
    bare = [
        p.replace(annotation=p.empty)
        for p in parameters
        if p.name not in ("self", "cls") and not p.name.startswith("_")
    ]
    return name + re.sub(r"<[^>]*>+", "…", str(inspect.Signature(bare)))


def prose(thing):
    """A docstring as Markdown. Its Args and Attributes become lists."""
    own = vars(thing).get("__doc__") if inspect.isclass(thing) else thing.__doc__
    text = inspect.cleandoc(own or "")
    if dataclasses.is_dataclass(thing) and text.startswith(f"{thing.__name__}("):
        return ""
    text = re.sub(r"(?m)^(Args|Attributes):\n", "", text)
    return re.sub(r"(?m)^    (\w+): ", r"- `\1`: ", text).replace("\n        ", "\n  ")


def members(name, kind):
    for member, value in vars(kind).items():
        function = getattr(value, "__func__", value)
        if member.startswith(("_", "model_")):
            continue
        if isinstance(value, property):
            yield f"**`{name}.{member}`** {prose(value.fget)}"
        elif inspect.isfunction(function):
            yield f"**`{signature(f'{name}.{member}', function)}`** {prose(function)}"


def entry(name, thing):
    yield f"### {name}"
    is_a_class = inspect.isclass(thing)
    if is_a_class and issubclass(thing, enum.Enum):
        yield "One of " + ", ".join(f"`{each.value}`" for each in thing) + "."
    elif is_a_class and hasattr(thing, "__total__"):
        yield "Keys: " + ", ".join(f"`{key}`" for key in thing.__annotations__) + "."
    elif not is_a_class or "__init__" in vars(thing):
        yield f"`{signature(name, thing.__init__ if is_a_class else thing)}`"
    yield prose(thing)
    yield from members(name, thing) if is_a_class else ()


def page():
    parts = [HEAD]
    for path in (*MODULES, *(f"sciborg_workflows.{name}" for name in WORKFLOWS)):
        module = importlib.import_module(path)
        parts += [f"## `{path}`", prose(module)]
        for name in sorted(module.__all__, key=str.lower):
            if callable(thing := getattr(module, name)):
                parts += entry(name, thing)
    return "\n\n".join(part.strip() for part in parts if part) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
