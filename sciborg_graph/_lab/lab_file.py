"""Reads a lab file, or the copy of one that a run keeps."""

from __future__ import annotations

import os
import tomllib
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from sciborg_graph._base import json as _json
from sciborg_graph._base import registry as _registry
from sciborg_graph._base.errors import DeclarationError, InputError, Unavailable, brief, near_miss
from sciborg_graph._base.json import Json
from sciborg_graph._base.text_file import read_text
from sciborg_graph._declaration.instrument import Instrument
from sciborg_graph._lab.absent import STORED_AS, Absent
from sciborg_graph._lab.interlock import Forbid, Interlock, interlock_from_json
from sciborg_graph._lab.lab import FORMAT, Lab
from sciborg_graph._lab.properties import check_properties

_MAX_MEGABYTES = 1
_KEYS = ("format", "model", "instruments", "interlocks", "approve", "properties")


def read_lab(path: str | os.PathLike[str]) -> Lab:
    table = read_table(path)
    with _at(str(path)):
        return _lab(table, str(Path(path).expanduser().absolute().parent))


def read_table(path: str | os.PathLike[str]) -> Json:
    """A lab file's content, with nothing imported or contacted."""
    text = read_text(path, "lab file", _MAX_MEGABYTES)
    with _at(str(path)):
        try:
            table = tomllib.loads(text)
        except RecursionError:
            raise InputError(f"It is nested more than {_json.MAX_NESTING} deep.") from None
        except ValueError as error:
            raise InputError(f"It is not valid TOML: {error}.{_toml_hint(text)}") from None
        if _json.too_deep(table):
            raise InputError(f"It is nested more than {_json.MAX_NESTING} deep.")
        if not isinstance(table.get("instruments"), dict):
            _only(table, _KEYS)
            raise InputError(
                'It needs a table such as [instruments.oven], with use = "…" under it.'
            )
    return table


def stored_lab(stored: Json, file: str | None = None) -> Lab:
    """The lab of an earlier run, as its `file` has it now, so that an interlock added since holds."""
    # To go on without an instrument that the run had would end a run that can yet be resumed.
    had = [name for name, each in stored["instruments"].items() if each.get("use") != STORED_AS]
    if file is not None and Path(file).exists():
        now = read_table(file)
        for name, settings in stored["instruments"].items():
            given = now["instruments"].get(name)
            # What a server said of itself is kept with the run, which must resume while it is down.
            by_url = isinstance(given, dict) and "url" in given and "use" not in given
            if by_url and given.items() <= settings.items():
                now["instruments"][name] = settings
        with _at(file):
            return _lab(now, stored["folder"], had)
    if any(part.get("use", "") is None for part in _parts(stored)):
        raise InputError(
            "This run's lab was built in a script, from classes that cannot be imported here. "
            "Resume it from Python with the same lab: Agent(lab).resume(run_id)."
        )
    return _lab({key: stored[key] for key in stored if key != "folder"}, stored["folder"], had)


def instrument_class(name: str, folder: str | None) -> type[Instrument]:
    found = _registry.find("instruments", name, folder)
    if not (isinstance(found, type) and issubclass(found, Instrument)) or found is Instrument:
        raise Unavailable(f"{name} is not a subclass of sciborg_graph.Instrument.")
    return found


def read_instrument(table: Any, folder: str) -> Instrument:
    if isinstance(table, dict) and "url" in table and "use" not in table:
        discover = _registry.from_above("remote").discover
        table = discover(table["url"], table.get("token_variable", "SCIBORG_TOKEN")) | table
    if not isinstance(table, dict) or not isinstance(table.get("use"), str):
        raise InputError('It needs use = "…": a registered name, or "package.module:Class".')
    kind = instrument_class(table["use"], folder)
    settings = {key: value for key, value in table.items() if key != "use"}
    server = {}
    if "url" in settings and "url" not in kind.Settings.model_fields:
        server = {key: settings.pop(key) for key in ("url", "token_variable") if key in settings}
    # Unlike the paths below, this one is needed while the instrument is being made.
    if "working_folder" in kind.Settings.model_fields:
        settings["working_folder"] = Path(folder, str(settings.get("working_folder", "")))
    instrument = kind(**settings)
    # A path in a lab file is relative to the file, wherever the command is run.
    for key, value in instrument.settings:
        if isinstance(value, Path):
            setattr(instrument.settings, key, Path(folder, value.expanduser()))
        elif isinstance(value, list) and value and all(isinstance(x, Path) for x in value):
            setattr(instrument.settings, key, [Path(folder, x.expanduser()) for x in value])
    return instrument.served_at(**server) if server else instrument


def _parts(stored: Json) -> list[Json]:
    return [*stored["instruments"].values(), *stored["interlocks"]]


def _instruments(tables: Json, folder: str, needed: Collection[str]) -> dict[str, Instrument]:
    """One that is unavailable is `Absent`, unless it is `needed` or the lab would have no other."""
    found: dict[str, Instrument] = {}
    for name, settings in tables.items():
        with _at(f"[instruments.{name}]"):
            try:
                found[name] = read_instrument(settings, folder)
            except (Unavailable, DeclarationError) as error:
                lacking = sum(isinstance(each, Absent) for each in found.values())
                if name in needed or lacking == len(tables) - 1:
                    raise
                found[name] = Absent(str(error).rstrip("."))
    return found


def _lab(table: Json, folder: str, needed: Collection[str] = ()) -> Lab:
    _only(table, _KEYS)
    if table.get("format", FORMAT) != FORMAT:
        raise InputError(f"This release reads format {FORMAT}. Upgrade sciborg-graph to use it.")
    model, interlocks = table.get("model", {}), table.get("interlocks", [])
    with _at("[model]"):
        if not isinstance(model, dict):
            raise InputError("It must be a table, with name and base_url under it.")
        _only(model, ("name", "base_url"))
        if not all(isinstance(value, str) for value in model.values()):
            raise InputError("name and base_url must be text, in quotes.")
    if model.get("name", "").lower().endswith(".gguf") and "base_url" not in model:
        model["name"] = str(Path(folder, Path(model["name"]).expanduser()))
    if not isinstance(table.get("approve", []), list | str):
        raise InputError('approve must be a list, such as ["reversible"].')
    instruments, rules = _instruments(table["instruments"], folder, needed), []
    for number, rule in enumerate(interlocks if isinstance(interlocks, list) else [interlocks], 1):
        with _at(f"interlock {number}"):
            rules.append(interlock_from_json(rule, folder))
    absent = [name for name, each in instruments.items() if getattr(each, "_unusable", None)]
    rules = [kept for rule in rules for kept in _without(rule, absent)]
    approve = table.get("approve", [])
    approve = [
        name if (name := str(entry).partition(".")[0]) in absent else entry
        for entry in ([approve] if isinstance(approve, str) else approve)
    ]
    lab = Lab(instruments, interlocks=rules, approve=approve, model=model)
    if (source := table.get("properties")) is not None:
        with _at("properties"):
            is_a_name = isinstance(source, str) and ":" in source
            found = _registry.find("properties", source, folder) if is_a_name else None
            if not isinstance(found, list | tuple):
                raise InputError('It must name a list, as in properties = "module:PROPERTIES".')
            check_properties(found, instruments)
        lab.properties, lab.properties_from = list(found), source
    lab.folder = folder
    return lab


def _without(rule: Interlock, absent: list[str]) -> list[Interlock]:
    """A rule about a device that could not be loaded bars all else that the rule is about."""
    missing = next((name for name in rule.instruments if name in absent), None)
    if missing is None:
        return [rule]
    others = list(dict.fromkeys(name for name in rule.instruments if name not in absent))
    reason = f"{rule.reason}, and {missing} cannot be used"
    return [Forbid(others, {missing: "unusable"}, reason)] if others else []


def _only(table: Json, keys: Collection[str]) -> None:
    for key in table:
        if key not in keys:
            hint = "Keys belong in OPENAI_API_KEY." if "key" in key else near_miss(key, keys)
            raise InputError(f"There is no key {brief(key)}. {hint}")


def _toml_hint(text: str) -> str:
    if any(mark in text for mark in "\u201c\u201d\u2018\u2019\u00a0"):
        return " It has curly quotes or non-breaking spaces: retype them as plain ones."
    if "\\" in text:
        return " Write a path with backslashes in single quotes."
    return ' Text, and a number with its unit, go in quotes: "30 s". Decimals take a point.'


@contextmanager
def _at(where: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{where}: {error}") from None
