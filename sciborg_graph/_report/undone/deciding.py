"""The values that steer a protocol, and that no step is given as they are."""

from __future__ import annotations

import ast
from collections.abc import Collection, Iterator

from sciborg_graph._base.python_syntax import parse_python


def deciding_values(text: str, instruments: Collection[str]) -> Iterator[str]:
    """Those of its conditions, waits and searches and the sums in its steps, directly or through a variable."""
    try:
        nodes = list(ast.walk(parse_python(text)))
    except (SyntaxError, ValueError, RecursionError):
        return
    assigned: dict[str, list[ast.expr]] = {}
    todo: list[tuple[ast.AST, bool]] = []
    for node in nodes:
        match node:
            case ast.Assign(targets=[target], value=value) | ast.For(target=target, iter=value):
                for name in (each.id for each in ast.walk(target) if isinstance(each, ast.Name)):
                    assigned.setdefault(name, []).append(value)
            case ast.Call(func=ast.Name(id="wait" | "wait_until" | "only_while" | "optimize")):
                todo.append((node, True))
            case ast.Call(func=ast.Attribute(value=ast.Name(id=owner))) if owner in instruments:
                todo.append((node, False))
            case ast.If(test=test) | ast.While(test=test) | ast.IfExp(test=test):
                todo.append((test, True))
    # A loop's series is what it would send, so a test of its variable does not make use of that.
    series = {node.iter for node in nodes if isinstance(node, ast.For)}
    waited = {n for node, _ in todo if _is_a_wait(node) for n in ast.walk(node)}
    seen = set()
    while todo:
        node, decides = each = todo.pop()
        if each in seen:
            continue
        seen.add(each)
        if isinstance(node, ast.Constant) and decides:
            yield str(node.value)
        elif isinstance(node, ast.Name):
            values = assigned.get(node.id, ())
            todo += [(v, decides and (v not in series or node in waited)) for v in values]
        else:
            todo += [
                (n, decides or isinstance(node, ast.BinOp)) for n in ast.iter_child_nodes(node)
            ]


def _is_a_wait(node: ast.AST) -> bool:
    return isinstance(node, ast.Call) and isinstance(node.func, ast.Name) and node.func.id == "wait"
