"""Post-hoc diagnostics: scripts that may read artifacts or run inference, and nothing more."""

from __future__ import annotations

import ast
import re
import shutil
from collections.abc import Callable, Sequence
from pathlib import Path

from sciborg_instruments.campaign._contract import Limits
from sciborg_instruments.campaign._evaluation import finite_numbers, read_object
from sciborg_instruments.campaign._imports import parsed
from sciborg_instruments.campaign._program import files_under
from sciborg_instruments.campaign._replies import Rejected
from sciborg_instruments.campaign._sandbox import Process, View, supervise

_TRAINS = re.compile(r"(?i)(?:^|_)(?:(?:re)?fit|(?:re)?train|backward|optimi[sz]e|finetune)(?:_|$)")
_ALTERS = re.compile(r"write|unlink|remove|rename|rmtree|chmod|setattr|^save|^exec$|^eval$")
_MOST_RESULTS = 12


def check_diagnostic(script: str, needs: Sequence[str], artifacts: Path) -> None:
    """Raises Rejected. The sandbox, and not this, is what keeps the program from changing."""
    there = {path.relative_to(artifacts).as_posix() for path in files_under(artifacts)}
    if missing := sorted(set(needs) - there):
        raise Rejected(f"it needs {missing[0]}, which is not an artifact of the selected program")
    if (tree := parsed(script)) is None:
        raise Rejected("it is not valid Python")
    for node in ast.walk(tree):
        if isinstance(node, ast.Call):
            name = ast.unparse(node.func).rpartition(".")[2]
            modes = [ast.unparse(a) for a in (*node.args, *(k.value for k in node.keywords))]
            writes = name == "open" and any(
                re.fullmatch(r"'(?:[wax]|r\+)[bt+]*'", m) for m in modes
            )
            if _TRAINS.search(name):
                raise Rejected(f"it retrains: it calls {name}")
            if writes or _ALTERS.search(name):
                raise Rejected(f"it could alter the program: it calls {name}")
        elif isinstance(node, ast.Attribute) and not isinstance(node.ctx, ast.Load):
            raise Rejected(f"it could alter the program: it assigns to {ast.unparse(node)}")


def run_diagnostic(
    script: Path,
    entry: Path,
    view: View,
    limits: Limits,
    *,
    sandbox: bool,
    cancelled: Callable[[], bool],
) -> dict[str, float]:
    """What `diagnose(artifacts, program)` returns. `view.read` starts with the artifacts."""
    view.cwd.mkdir(parents=True, exist_ok=True)
    verdict, log = view.cwd / "verdict.json", script.with_suffix(".log")
    try:
        arguments = ["diagnostic", script, verdict, view.read[0], entry]
        process = Process.confined(arguments, view, limits, log, sandbox=sandbox)
        if passed := supervise([process], limits, script.parent, cancelled):
            raise Rejected(passed)
        outcome = read_object(verdict) or {}
    finally:
        shutil.rmtree(view.cwd, ignore_errors=True)
    returned = outcome.get("returned")
    if not (numbers := finite_numbers(returned) if isinstance(returned, dict) else {}):
        raise Rejected(str(outcome.get("failure") or "it returned no numbers"))
    return dict(list(numbers.items())[:_MOST_RESULTS])
