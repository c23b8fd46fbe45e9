"""Reads a driver's class from its source. The driver is never imported, and so never runs."""

from __future__ import annotations

import ast
import importlib.machinery
import re
import sys
import tokenize
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from sciborg_graph._base.errors import InputError, brief, near_miss

_MOST_BYTES = 2_000_000
MOST_METHODS = 200


@dataclass(frozen=True)
class Argument:
    """`hint` and `default` are source text."""

    name: str
    hint: str | None
    default: str | None
    positional_only: bool = False


@dataclass(frozen=True)
class Method:
    """`errors` are the messages of the exceptions that it raises."""

    name: str
    doc: str
    arguments: list[Argument]
    errors: list[str] = field(default_factory=list)
    is_async: bool = False
    oddities: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class DriverClass:
    module: str
    name: str
    doc: str
    methods: list[Method]
    constructor: list[Argument]
    oddities: list[str]


def read_driver(target: str) -> DriverClass:
    where, _, name = target.rpartition(":")
    if not where or not name.isidentifier():
        raise InputError(f"Name the driver as module:Class or FILE.py:Class, not {brief(target)}.")
    path = Path(where) if where.endswith(".py") else _locate(where)
    module = path.stem if where.endswith(".py") else where
    if not all(part.isidentifier() for part in module.split(".")):
        raise InputError(f"{path} cannot be imported under its name. Rename it.")
    classes = _classes(path, name)
    methods: dict[str, Method] = {}
    oddities = []
    for node in reversed(list(_lineage(classes[name], classes))):
        functions = (n for n in node.body if isinstance(n, ast.FunctionDef | ast.AsyncFunctionDef))
        for function in functions:
            decorators = " ".join(map(ast.unparse, function.decorator_list))
            if re.search(r"property|\.setter", decorators):
                oddities.append(f"{function.name} is a property. Report it from read(), or wrap it")
            elif not re.search("classmethod|validator|overload", decorators):
                methods[function.name] = _method(function, is_static="staticmethod" in decorators)
        others = {ast.unparse(base) for base in node.bases} - {*classes, "object", "ABC"}
        oddities += [f"the methods of its base {base} were not read" for base in sorted(others)]
    public = [method for method in methods.values() if not method.name.startswith("_")]
    if not 0 < len(public) <= MOST_METHODS:
        raise InputError(
            f"{name} has {len(public)} public methods, and must have 1 to {MOST_METHODS}."
        )
    constructor = methods["__init__"].arguments if "__init__" in methods else []
    doc = ast.get_docstring(classes[name]) or ""
    return DriverClass(module, name, doc, public, constructor, list(dict.fromkeys(oddities)))


def _locate(module: str) -> Path:
    """As import would, but without running any package's `__init__`."""
    folders: list[str] = [str(Path.cwd()), *sys.path]
    origin = None
    for part in module.split("."):
        spec = importlib.machinery.PathFinder.find_spec(part, folders) if part else None
        if spec is None:
            raise InputError(
                f"Cannot find the module {brief(module)}. Give its file, as FILE.py:Class."
            )
        origin, folders = spec.origin, list(spec.submodule_search_locations or [])
    if not (origin or "").endswith(".py"):
        raise InputError(f"{module} has no Python source to read. Wrap it in a class that has.")
    return Path(str(origin))


def _classes(path: Path, wanted: str) -> dict[str, ast.ClassDef]:
    try:
        if path.stat().st_size > _MOST_BYTES:
            raise InputError(f"{path} is larger than the limit of 2 MB.")
        with tokenize.open(path) as file:
            tree = ast.parse(file.read())
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        raise InputError(f"{path} is not valid Python: {error}.") from None
    classes = {node.name: node for node in tree.body if isinstance(node, ast.ClassDef)}
    if wanted not in classes:
        raise InputError(
            f"{path} defines no class {wanted}. {near_miss(wanted, classes)} If it only imports "
            "it, name the module that defines it."
        )
    return classes


def _lineage(node: ast.ClassDef, classes: dict[str, ast.ClassDef]) -> Iterator[ast.ClassDef]:
    yield node
    for base in map(ast.unparse, node.bases):
        if base in classes and classes[base].lineno < node.lineno:
            yield from _lineage(classes[base], classes)


def _method(node: ast.FunctionDef | ast.AsyncFunctionDef, *, is_static: bool) -> Method:
    given, oddities = node.args, []
    named = [*given.posonlyargs, *given.args]
    defaults = [None] * (len(named) - len(given.defaults)) + [*given.defaults, *given.kw_defaults]
    arguments = [
        Argument(
            argument.arg,
            ast.unparse(argument.annotation).strip("'\"") if argument.annotation else None,
            ast.unparse(default) if default else None,
            argument in given.posonlyargs,
        )
        for argument, default in zip([*named, *given.kwonlyargs], defaults, strict=True)
    ]
    if not is_static and (not arguments or arguments[0].name != "self"):
        oddities.append(
            "the driver's method has no `self`, so it is called without its first argument"
        )
    if given.vararg or given.kwarg:
        oddities.append("its *args or **kwargs were left out")
    errors = [
        part.value
        for statement in ast.walk(node)
        if isinstance(statement, ast.Raise)
        for part in ast.walk(statement)
        if isinstance(part, ast.Constant) and isinstance(part.value, str)
    ]
    doc, is_async = ast.get_docstring(node) or "", isinstance(node, ast.AsyncFunctionDef)
    return Method(node.name, doc[:5000], arguments[not is_static :], errors, is_async, oddities)
