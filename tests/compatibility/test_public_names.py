"""What is public is supported for good. A line of public-names.txt may only gain optional arguments."""

import argparse
import importlib
import inspect
import pkgutil
import re
from pathlib import Path

from sciborg_graph import Instrument
from sciborg_graph._cli.main import build_parser

PACKAGES = ("sciborg_graph", "sciborg_instruments", "sciborg_workflows", "sciborg_evals")
ROOT = Path(__file__).parents[2]
PINNED = Path(__file__).with_name("public-names.txt")


def modules():
    for name in PACKAGES:
        yield (package := importlib.import_module(name))
        for found in pkgutil.iter_modules(package.__path__):
            if not found.name.startswith("_"):
                yield importlib.import_module(f"{name}.{found.name}")


def with_arguments(name, function):
    parameters = inspect.signature(function).parameters.values()
    shown = [
        f"{'*' * (p.kind >= p.VAR_POSITIONAL)}{p.name}{'=' * (p.default is not p.empty)}"
        for p in parameters
        if p.name not in ("self", "cls")
    ]
    return f"{name}({', '.join(shown)})"


def members(name, kind):
    """A shipped instrument's commands and settings are public. Its guards are not."""
    is_shipped = issubclass(kind, Instrument) and kind is not Instrument
    if is_shipped:
        yield from (f"{name} setting {key}" for key in kind.Settings.model_fields)
    for member, value in vars(kind).items():
        if is_shipped and member not in kind.declaration.commands:
            continue
        if member == "__init__" or not member.startswith(("_", "model_")):
            value = getattr(value, "__func__", value)
            full = name if member == "__init__" else f"{name}.{member}"
            yield with_arguments(full, value) if inspect.isfunction(value) else full


def python_names():
    for module in modules():
        for short in getattr(module, "__all__", ()):
            name, value = f"{module.__name__}.{short}", getattr(module, short)
            yield with_arguments(name, value) if inspect.isfunction(value) else name
            if inspect.isclass(value):
                yield from members(name, value)


def commands(parser, name="sciborg"):
    yield name
    for action in parser._actions:
        if isinstance(action, argparse._SubParsersAction):
            for word, inner in action.choices.items():
                yield from commands(inner, f"{name} {word}")
        else:
            yield from (f"{name} {flag}" for flag in action.option_strings if action.dest != "help")


def routes():
    for server in ("_console", "_remote"):
        source = (ROOT / "sciborg_graph" / server / "api.py").read_text()
        for verb, path in re.findall(r'@app\.(\w+)\("([^"]+)"', source):
            yield f"{verb.upper()} {path}"


def public_names():
    return {*python_names(), *commands(build_parser()), *routes()}


def is_kept(pinned, names):
    """A call that worked still does if every new argument is optional, and none has moved."""
    name, _, listed = pinned.removesuffix(")").partition("(")
    then = listed.split(", ") if listed else []
    for line in (line for line in names if line.startswith(f"{name}(")):
        now = line.removesuffix(")").partition("(")[2].split(", ")
        # An argument may gain a default, and `**options` is never needed.
        now = [
            each[:-1] if each[:-1] in then else each
            for each in now
            if each != "*options" or each in then
        ]
        by_position = [argument for argument in then if not argument.startswith("*")]
        added = set(now) - set(then) - {""}
        if now[: len(by_position)] == by_position and set(then) <= set(now):
            return all(argument.endswith("=") for argument in added)
    return False


def test_nothing_public_is_gone_or_changed():
    names = public_names()
    changed = set(PINNED.read_text().splitlines()) - names
    assert sorted(line for line in changed if not is_kept(line, names)) == []


def test_nothing_became_public_by_accident():
    assert sorted(public_names() - set(PINNED.read_text().splitlines())) == []
