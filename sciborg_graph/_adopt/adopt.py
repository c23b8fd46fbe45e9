"""`sciborg adopt`: from a driver's source to a declaration and its property test."""

from __future__ import annotations

import re
import runpy
from pathlib import Path

from sciborg_graph._adopt import writing
from sciborg_graph._adopt.advice import add_advice
from sciborg_graph._adopt.rules import understand
from sciborg_graph._adopt.source import read_driver
from sciborg_graph._base.errors import InputError, describe
from sciborg_graph._journal.record import Record
from sciborg_graph._models.choose import chat_model

_MOST_SHOWN = 30


def adopt_driver(target: str, folder: Path, model: str | None, base_url: str | None) -> Record:
    draft = understand(read_driver(target))
    name = f"{draft.driver.name}Instrument"
    module = "_".join(re.findall(r"[A-Z]+[0-9]*(?![a-z])|[A-Z]?[a-z0-9]+", name)).lower()
    declaration, test = folder / f"{module}.py", folder / f"test_{module}.py"
    for path in (declaration, test):
        if path.exists():
            raise InputError(
                f"{path} exists, and may hold your edits. Move it, or choose another --out."
            )
    if model or base_url:
        add_advice(draft, chat_model(model, base_url))
    try:
        folder.mkdir(parents=True, exist_ok=True)
        declaration.write_text(writing.declaration_text(draft, name), encoding="utf-8")
        test.write_text(writing.check_text(module, name), encoding="utf-8")
    except OSError as error:
        raise InputError(f"Cannot write in {folder}: {error.strerror}.") from None
    unsure = list(draft.unsure)
    unsure += [f"{c.name}: {doubt}" for c in draft.commands for doubt in dict.fromkeys(c.unsure)]
    rules = sum(len(command.needs) for command in draft.commands)
    lines = [
        f"Wrote {declaration}, with {len(draft.commands)} commands and {rules} rules, and {test}."
    ]
    lines += ["Marked UNSURE:", *(f"  {doubt}" for doubt in unsure[:_MOST_SHOWN])]
    lines += [f"  and {len(unsure) - _MOST_SHOWN} more"] * (len(unsure) > _MOST_SHOWN)
    problem = _problem(declaration)
    lines.append(problem or f"Edit it, then run this beside it: sciborg check {module}:{name}")
    result = {"declaration": str(declaration), "test": str(test), "use": f"{module}:{name}"}
    return Record(
        None, "failed" if problem else "done", "\n".join(lines), result | {"unsure": unsure}
    )


def _problem(path: Path) -> str | None:
    """Loads what was written, which imports the driver only when it is first used."""
    try:
        runpy.run_path(str(path))
    except Exception as error:
        return f"It does not load as it stands, so mend it by hand: {describe(error)}"
    return None
