"""Reads a task folder, in our format or another tool's, and pins it by hash."""

from __future__ import annotations

import ast
import functools
import hashlib
import json
import os
import re
import tomllib
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import yaml
from pydantic import TypeAdapter, ValidationError

from sciborg_graph import InputError, read_text
from sciborg_instruments.campaign._contract import Contract, Procedure, problems_of
from sciborg_instruments.campaign._imports import parsed, require_imports
from sciborg_instruments.campaign._program import MARKER, Program, files_under, text_of

EXAMPLES = Path(__file__).parent / "examples"
MAX_FILES = 50_000
Layout = Literal["sciborg", "OpenEvolve", "ShinkaEvolve", "AI-Scientist-v3"]
NO_GOAL = "Raise the score that the task's evaluator gives."
# What only the paper uses. No evaluator sees it, so it may change while a campaign runs.
FOR_THE_PAPER = "for-paper"
_CASCADE = [0.5, 0.75, 0.9]
_IMPORTED_LIMITS = {"seconds": 600, "memory_mb": 4096}


@dataclass(frozen=True)
class Scoring:
    """How another tool runs and reads a task's evaluator.

    Attributes:
        thresholds: what each stage must score for the next to run. None turns the stages off.
        features: metrics that describe a program, and are no part of its score.
        whole_folder: whether the evaluator is given the program's folder, and not its entry.
    """

    thresholds: list[float] | None = None
    features: list[str] = field(default_factory=list)
    shares_artifacts: bool = True
    whole_folder: bool = False


@dataclass(frozen=True)
class Task:
    """A task folder. `entry` is the file of a program that an evaluator is given."""

    folder: Path
    layout: Layout
    contract: Contract
    initial: Program
    entry: str
    scoring: Scoring = field(default_factory=Scoring)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Task:
        """Read a folder, or the example of that name. Raises InputError."""
        folder = Path(path).expanduser()
        if not folder.exists() and str(path) in cls.examples():
            folder = EXAMPLES / folder
        folder = folder.resolve()
        if not folder.is_dir():
            raise InputError(
                f"{path} is not a folder. Give a task's folder, or an example: "
                f"{', '.join(cls.examples())}."
            )
        for recognises, read in (
            ("task.toml", _own),
            ("program_0/src", _ai_scientist),
            ("initial_program.*", _openevolve),
            ("initial.*", _shinka),
            ("initial_program/", _openevolve),
            ("initial/", _shinka),
        ):
            if found := sorted(folder.glob(recognises), key=lambda path: path.suffix != ".py"):
                return read(folder, found[0])
        raise InputError(
            f"{folder} is not a task. It needs task.toml, initial_program.py (OpenEvolve), "
            "initial.py (ShinkaEvolve) or program_0/src (AI-Scientist-v3)."
        )

    @staticmethod
    def examples() -> dict[str, Path]:
        """The folder of each task that comes with the package."""
        return {path.parent.name: path.parent for path in sorted(EXAMPLES.glob("*/task.toml"))}

    def require_imports(self) -> None:
        """Raises InputError, saying what to install, if the search evaluator cannot start."""
        require_imports(self.folder / self.contract.search.evaluator, self.folder)

    @property
    def imported(self) -> bool:
        return self.layout != "sciborg"

    def procedure(self, stage: str) -> Procedure:
        procedure = self.contract.search if stage == "search" else self.contract.final
        if procedure is None:
            raise InputError("This task has no final evaluator.")
        return procedure

    def hidden_from(self, stage: str) -> list[Path]:
        """What an evaluator may not see: the other one, and its data."""
        other = self.contract.final if stage == "search" else self.contract.search
        # Another tool's final evaluator may build on its search evaluator.
        if other is None or (self.imported and stage == "final"):
            return [self.folder / FOR_THE_PAPER]
        return [self.folder / name for name in (other.evaluator, *other.data, FOR_THE_PAPER)]

    def program_at(self, path: str | os.PathLike[str]) -> Program:
        """A user's candidate: a folder of files, or one file in place of the entry."""
        path = Path(path).expanduser()
        if path.is_dir():
            given = Program.read(path).files
            under = "" if self.entry in given else "src/"
            if self.entry.removeprefix(under) not in given:
                raise InputError(f"The program {path} has no {self.entry}.")
            return Program({**self.initial.files, **{under + n: t for n, t in given.items()}})
        if not path.is_file():
            raise InputError(f"There is no program {path}.")
        return Program({**self.initial.files, self.entry: text_of(path)})

    def hashes(self) -> dict[str, str]:
        found: dict[str, str] = {}
        for path in files_under(self.folder):
            if path.is_relative_to(self.folder / FOR_THE_PAPER):
                continue
            if len(found) >= MAX_FILES:
                raise InputError(f"The task {self.folder} has more than {MAX_FILES:,} files.")
            found[path.relative_to(self.folder).as_posix()] = _hash(path)
        return found

    def pin(self) -> str:
        return hashlib.sha256(json.dumps(self.hashes(), sort_keys=True).encode()).hexdigest()


def _hash(path: Path) -> str:
    if not path.is_file():
        return "not a file"
    status = path.stat()
    if status.st_size < 2**20:
        return hashlib.sha256(path.read_bytes()).hexdigest()
    return _large_hash(path, status.st_ino, status.st_size, status.st_ctime_ns)


# The pin is checked at every evaluation, and no write can leave a file's ctime as it was.
@functools.lru_cache(maxsize=MAX_FILES)
def _large_hash(path: Path, *_version: int) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _contract(where: Path, fields: dict[str, Any]) -> Contract:
    try:
        return Contract.model_validate(fields)
    except ValidationError as error:
        listed = "".join(f"\n- {problem}" for problem in problems_of(error))
        raise InputError(f"The contract in {where} is not valid:{listed}") from None


def _toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(read_text(path, "contract", 1))
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not valid TOML: {error}.") from None


def _own(folder: Path, path: Path) -> Task:
    contract = _contract(path, _toml(path))
    return Task(folder, "sciborg", contract, *_program(folder, contract.program, contract.entry))


def _program(folder: Path, name: str, entry: str | None = None) -> tuple[Program, str]:
    """A file or a folder of them, and which to run."""
    if not (folder / name).is_dir():
        return Program.read(folder, [name]), name
    program = Program.read(folder / name)
    usual = [n for n in program.files if re.fullmatch(r"(?:src/)?(?:main|program)\.\w+", n)]
    marked = [n for n, text in program.sources().items() if MARKER.search(text)]
    entry = entry or next(iter(usual + marked + list(program.sources())), None)
    if entry not in program.files:
        raise InputError(f"The program {folder / name} has no {entry or 'files'}.")
    return program, str(entry)


def _inferred(folder: Path, goal: object, evaluator: str, **fields: Any) -> Contract:
    stated = goal.strip() if isinstance(goal, str) else ""
    return _contract(
        folder,
        {
            "name": folder.name or "task",
            "goal": stated or NO_GOAL,
            "search": {"evaluator": evaluator, "procedure": f"The task's own {evaluator}."},
            "limits": _IMPORTED_LIMITS,
        }
        | fields,
    )


def _setting(folder: Path, pattern: str, *keys: str) -> Any:
    """A value from the first YAML file that has it."""
    for path in sorted(folder.glob(pattern), key=lambda path: (path.stem != "config", path)):
        try:
            value = yaml.safe_load(read_text(path, "configuration", 1))
        except (yaml.YAMLError, ValueError, RecursionError) as error:
            raise InputError(f"{path} is not valid YAML: {error}") from None
        for key in keys:
            value = value.get(key) if isinstance(value, dict) else None
        if value is not None:
            return value
    return None


def _openevolve(folder: Path, program: Path) -> Task:
    def setting(*keys: str) -> Any:
        return _setting(folder, "config*.y*ml", *keys)

    seconds = setting("evaluator", "timeout")
    limits = _IMPORTED_LIMITS | ({"seconds": seconds} if seconds else {})
    contract = _inferred(folder, setting("prompt", "system_message"), "evaluator.py", limits=limits)
    staged = setting("evaluator", "cascade_evaluation") is not False
    try:
        scoring = TypeAdapter(Scoring).validate_python(
            {
                "thresholds": setting("evaluator", "cascade_thresholds") or _CASCADE
                if staged
                else None,
                "features": setting("database", "feature_dimensions") or [],
                "shares_artifacts": setting("prompt", "include_artifacts") is not False,
                "whole_folder": program.is_dir(),
            }
        )
    except ValidationError as error:
        raise InputError(f"The configuration in {folder}: {problems_of(error)[0]}.") from None
    return Task(folder, "OpenEvolve", contract, *_program(folder, program.name), scoring)


def _shinka(folder: Path, program: Path) -> Task:
    goal = _setting(folder, "*.y*ml", "evo_config", "task_sys_msg") or _launchers_goal(folder)
    contract = _inferred(folder, goal, "evaluate.py")
    scoring = Scoring(whole_folder=program.is_dir())
    return Task(folder, "ShinkaEvolve", contract, *_program(folder, program.name), scoring)


def _launchers_goal(folder: Path) -> str | None:
    """The `task_sys_msg` that a launch script assigns or passes. The script is not run."""
    for path in sorted(folder.glob("run*.py")):
        values: dict[str, ast.expr | None] = {}
        for node in ast.walk(parsed(read_text(path, "launch script", 5)) or ast.Module([], [])):
            match node:
                case ast.Assign(targets=[ast.Name(id=name)], value=value):
                    values[name] = value
                case ast.AnnAssign(target=ast.Name(id=name), value=value):
                    values[name] = value
                case ast.keyword(arg="task_sys_msg", value=value):
                    values[" task_sys_msg"] = value
        for name in sorted(name for name in values if name.lower().endswith("task_sys_msg")):
            if goal := _text(values[name], values):
                return goal
    return None


def _text(node: ast.expr | None, values: dict[str, ast.expr | None], depth: int = 8) -> str | None:
    """What an expression of literal strings comes to, or None if any part needs running."""
    parts: Sequence[ast.expr | None]
    match node:
        case ast.Constant(value=value):
            return str(value)
        case ast.Name(id=name):
            parts = [values.get(name)]
        case ast.BinOp(left=left, op=ast.Add(), right=right):
            parts = [left, right]
        case ast.JoinedStr(values=parts):
            pass
        case ast.FormattedValue(value=part) | ast.Call(func=ast.Attribute(part, "strip")):
            parts = [part]
        case ast.Call(func=function, args=[part]) if ast.unparse(function).endswith("dedent"):
            parts = [part]
        case _:
            return None
    texts = [_text(part, values, depth - 1) if depth else None for part in parts]
    return None if None in texts else "".join(filter(None, texts))


def _ai_scientist(folder: Path, source: Path) -> Task:
    text = read_text(folder / "task.md", "task description", 1)
    parts = re.split(r"(?m)^# +(.+?)\s*$", text)
    sections = dict(zip(map(str.lower, parts[1::2]), parts[2::2], strict=True))
    items = re.findall(r"(?m)^(?:[-*]|\d+\.|##+) +(\S.*)", sections.get("rubrics", ""))
    fields: dict[str, Any] = {
        "rubrics": [
            {"id": f"task{number}", "kind": "judged", "description": item}
            for number, item in enumerate(items, 1)
        ]
    }
    if (folder / "evaluate_final.py").is_file():
        fields["final"] = {
            "evaluator": "evaluate_final.py",
            "procedure": "The task's own evaluate_final.py.",
        }
    initial = Program.read(source.parent)
    spec = source.parent / "program_spec.toml"
    table = _toml(spec) if spec.is_file() else {}
    tables = [table, *(value for value in table.values() if isinstance(value, dict))]
    named = [part["entrypoint"] for part in tables if "entrypoint" in part]
    scripts = [name for name in initial.files if name.endswith(".py")]
    options = [f"src/{name}" for name in (*named, "main.py", "program.py")] + named
    entry = next((n for n in options + scripts * (len(scripts) == 1) if n in scripts), None)
    if entry is None:
        raise InputError(f'It is not clear which file to run. Put entrypoint = "…" in {spec}.')
    contract = _inferred(folder, sections.get("goal", text), "evaluate.py", **fields)
    return Task(folder, "AI-Scientist-v3", contract, initial, entry)
