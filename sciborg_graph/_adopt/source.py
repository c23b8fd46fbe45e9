"""Reads a driver's class from its source. The driver is never imported, and so never runs."""

from __future__ import annotations

import ast
import re
from dataclasses import replace
from pathlib import Path

from sciborg_graph._adopt import properties
from sciborg_graph._adopt.members import Argument, DriverClass, Method
from sciborg_graph._adopt.modules import Class, Sources, assignments
from sciborg_graph._adopt.properties import Names
from sciborg_graph._base.errors import InputError, brief, near_miss

MOST_METHODS = 600
_DEEPEST_CHANNEL = 2
# What these modules define is their library's plumbing, even where a driver overrides it.
_PLUMBING = re.compile(
    r"pymeasure\.instruments\.(common_base|instrument|channel)$"
    r"|pylabrobot\.(resources|machines|serializer)\b"
)
_OF_USE = {"id", "reset", "clear", "shutdown"}
_RAW = re.compile(r"(?:^|_)(?:write|send|ask|query|raw|exec(?:ute)?|command|cmd)(?:_|$)")
_MESSAGE = re.compile(r"command|cmd|message|msg|query|content|data|text|string|line|^s$")


def read_driver(target: str) -> DriverClass:
    where, _, name = target.rpartition(":")
    if not where or not name.isidentifier():
        raise InputError(f"Name the driver as module:Class or FILE.py:Class, not {brief(target)}.")
    file = Path(where) if where.endswith(".py") else None
    package = file.absolute().parent if file else Path.cwd()
    parts = [file.stem] if file else where.split(".")
    while file and (package / "__init__.py").exists():
        parts, package = [package.name, *parts], package.parent
    if file and not all(part.isidentifier() for part in parts):
        raise InputError(f"{file} cannot be imported under its name. Rename it.")
    sources = Sources(package)
    module = sources.module(".".join(parts), file)
    if (found := sources.find(module, name)) is None:
        classes = [node.name for node in module.tree.body if isinstance(node, ast.ClassDef)]
        raise InputError(f"{module.path} defines no class {name}. {near_miss(name, classes)}")
    oddities: list[str] = []
    methods = _members(sources, found, oddities)
    if not 0 < len(methods) <= MOST_METHODS:
        raise InputError(
            f"{name} has {len(methods)} public methods and properties, and must have 1 to "
            f"{MOST_METHODS}."
        )
    lineage = sources.lineage(found)[0]
    roots = {each.module.name.partition(".")[0] for each in lineage}
    library = next(iter(roots & {"pymeasure", "pylabrobot"}), None)
    has_queue = library == "pymeasure" and any(
        getattr(node, "name", "") == "check_errors"
        for each in lineage
        if not _PLUMBING.match(each.module.name)
        for node in each.node.body
    )
    doc, oddities = ast.get_docstring(found.node) or "", list(dict.fromkeys(oddities))
    return DriverClass(module.name, name, doc, methods, oddities, library, has_queue)


def _members(
    sources: Sources,
    start: Class,
    oddities: list[str],
    depth: int = 0,
    from_outside: Names | None = None,
) -> list[Method]:
    """`from_outside` is what the owner of a channel restates of its properties."""
    lineage, lost = sources.lineage(start)
    oddities += [f"the methods of its base {base} were not read" for base in lost]
    found: dict[str, list[Method]] = {}
    plumbing: set[str] = set()
    restated: dict[str, ast.expr] = {}
    for each in reversed(lineage):
        restated |= assignments(each.node.body)
        for node in each.node.body:
            if getattr(node, "name", "") == "__init__":
                restated |= properties.restated_in(node)
    restated |= from_outside or {}
    for each in reversed(lineage):
        assigned = assignments(each.node.body)
        functions = [
            n for n in each.node.body if isinstance(n, ast.FunctionDef | ast.AsyncFunctionDef)
        ]
        if _PLUMBING.match(each.module.name):
            plumbing |= {function.name for function in functions} - _OF_USE
            continue
        names = assignments(each.module.tree.body) | restated
        for name, value in assigned.items():
            maker, given = properties.made_by(value) or ("", {})
            if maker.endswith("Creator") and depth < _DEEPEST_CHANNEL:
                found[name] = _channels(sources, each, name, names, oddities, depth)
            elif maker and not maker.endswith("Creator"):
                found[name] = properties.sides_of(name, maker, given, names)
                if maker != "measurement" and all(m.access != "set" for m in found[name]):
                    oddities.append(f"{name} cannot be set with one value, so it has no set_{name}")
            elif name in found:
                del found[name]
        for function in functions:
            _take(function, found)
    hidden = [
        name for name, sides in found.items() if name not in plumbing and any(map(_is_raw, sides))
    ]
    oddities += [
        f"{name} would send any text past the gate, so it was left out"
        for name in hidden
        if name[0] != "_"
    ]
    kept = [
        name for name in found if name[0] != "_" and name not in plumbing and name not in hidden
    ]
    # A method of the driver's own wins over a property's side of the same name.
    methods = sorted((m for name in kept for m in found[name]), key=lambda m: m.access == "call")
    return list({method.name: method for method in methods}.values())


def _take(function: ast.FunctionDef | ast.AsyncFunctionDef, found: dict[str, list[Method]]) -> None:
    decorators, name = " ".join(map(ast.unparse, function.decorator_list)), function.name
    method = _method(function, is_static="staticmethod" in decorators)
    if ".setter" in decorators and len(method.arguments) == 1:
        getters = [side for side in found.get(name, []) if side.access == "get"]
        doc = method.doc or next((getter.doc for getter in getters), "")
        value = replace(method.arguments[0], name=name, default=None)
        setter = replace(method, name=f"set_{name}", doc=doc, arguments=[value], access="set")
        found[name] = [replace(setter, reads_back=bool(getters)), *getters]
    elif "property" in decorators:
        found[name] = [replace(method, name=f"get_{name}", access="get")]
    elif re.search("classmethod|validator|deprecated", decorators):
        found.pop(name, None)
    elif not re.search(r"overload|\.deleter", decorators):
        found[name] = [method]


def _channels(
    sources: Sources, owner: Class, name: str, names: Names, oddities: list[str], depth: int
) -> list[Method]:
    maker, given = properties.made_by(assignments(owner.node.body)[name]) or ("", {})
    try:
        kind = sources.find(owner.module, ast.unparse(given["cls"]))
        channels = properties.channel_names(name, maker, given, names)
    except (KeyError, ValueError, TypeError):
        kind = None
    if kind is None:
        oddities.append(f"its channels {name} were not read")
        return []

    def of(channel: str, method: Method) -> Method:
        verb, _, rest = method.name.partition("_")
        named = f"{verb}_{channel}_{rest}".rstrip("_")
        return replace(method, name=named, path=f"{channel}.{method.path}")

    found = []
    for channel in channels:
        own = {
            path.removeprefix(f"{channel}."): value
            for path, value in names.items()
            if path.startswith(f"{channel}.")
        }
        found += [of(channel, each) for each in _members(sources, kind, oddities, depth + 1, own)]
    return found


def _is_raw(method: Method) -> bool:
    texts = (each for each in method.arguments if each.hint in (None, "str", "bytes"))
    is_a_call = method.access == "call" and _RAW.search(method.name)
    return bool(is_a_call) and any(_MESSAGE.search(each.name) for each in texts)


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
    if given.vararg or (given.kwarg and given.kwarg.arg != "backend_kwargs"):
        oddities.append("its *args or **kwargs were left out")
    errors = [
        part.value
        for statement in ast.walk(node)
        if isinstance(statement, ast.Raise)
        for part in ast.walk(statement)
        if isinstance(part, ast.Constant) and isinstance(part.value, str)
    ]
    returned = (each.value for each in ast.walk(node) if isinstance(each, ast.Return))
    doc, is_async = ast.get_docstring(node) or "", isinstance(node, ast.AsyncFunctionDef)
    return Method(
        node.name,
        doc[:5000],
        arguments[not is_static :],
        node.name,
        "call",
        errors,
        is_async,
        False,
        oddities,
        any(isinstance(each, ast.Tuple | ast.List | ast.Dict) for each in returned),
    )
