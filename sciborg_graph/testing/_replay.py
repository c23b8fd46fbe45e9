"""Writes a finding's plan, with a lab that runs it on simulators whatever their settings."""

from __future__ import annotations

import json
import shlex
import sys
from pathlib import Path
from typing import Any

from sciborg_graph._base import registry as _registry
from sciborg_graph._declaration.instrument import origin_of
from sciborg_graph._lab.lab import Lab
from sciborg_graph.testing._finding import Finding

_MODULE = "sciborg_replay"
_CLASS = """

class Simulated_{name}(_load({path!r})):
    def driver(self, place):
        return self.simulator(place)
"""
_HEAD = '''"""Written by `sciborg check`: the instruments it checked, held to their simulators."""

import sys
from pkgutil import resolve_name as _load

sys.path += {folders!r}
'''


def write_replay(finding: Finding, lab: Lab, folder: Path) -> str:
    """Returns the command that replays it, or only the plan's path if no lab file can be made."""
    folder.mkdir(parents=True, exist_ok=True)
    plan = folder / "plan.json"
    plan.write_text(json.dumps(finding.plan, indent=2) + "\n")
    table = lab.to_json()
    if any(origin_of(each)[0] is not type(each) for each in lab.instruments.values()) or any(
        part.get("use", "") is None
        for part in (*table["instruments"].values(), *table["interlocks"])
    ):
        return f"Its plan is in {plan}"
    classes = {type(thing) for thing in (*lab.instruments.values(), *lab.interlocks)}
    code = _HEAD.format(folders=sorted({root for cls in classes if (root := _root(cls))}))
    lines = [f"format = {table['format']}", f"approve = {_toml(table['approve'])}"]
    lines += [f"interlocks = {_toml(table['interlocks'])}"] * bool(table["interlocks"])
    for name, settings in table["instruments"].items():
        code += _CLASS.format(name=name, path=_registry.path_of(type(lab.instruments[name])))
        settings["use"] = f"{_MODULE}:Simulated_{name}"
        settings |= dict.fromkeys(origin_of(lab.instruments[name])[1])
        lines += ["", f"[instruments.{name}]", *_pairs(settings)]
    (folder / f"{_MODULE}.py").write_text(code, encoding="utf-8")
    (folder / "lab.toml").write_text("\n".join(lines) + "\n", encoding="utf-8")
    files = f"--plan {shlex.quote(str(plan))} --lab {shlex.quote(str(folder / 'lab.toml'))}"
    return f"SCIBORG_HOME=$(mktemp -d) sciborg run {files} --yes"


def _root(cls: type) -> str | None:
    """The folder from which the class's module was imported."""
    if (file := getattr(sys.modules.get(cls.__module__), "__file__", None)) is None:
        return None
    path = Path(file).absolute()
    return str(path.parents[cls.__module__.count(".") + (path.stem == "__init__")])


def _pairs(table: dict[str, Any]) -> list[str]:
    return [
        f"{key if key.isidentifier() and key.isascii() else _toml(key)} = {_toml(value)}"
        for key, value in table.items()
        if value is not None
    ]


def _toml(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(_pairs(value)) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(_toml, value)) + "]"
    return json.dumps(value, ensure_ascii=False)
