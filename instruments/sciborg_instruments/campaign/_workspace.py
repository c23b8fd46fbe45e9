"""A worker's own folder, which holds its best program and is all that a coding agent is given."""

from __future__ import annotations

import os
import shlex
import shutil
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from sciborg_graph import Job, read_text, replacing
from sciborg_instruments.campaign._contract import Limits
from sciborg_instruments.campaign._program import Program
from sciborg_instruments.campaign._replies import Rejected
from sciborg_instruments.campaign._sandbox import INSIDE, Process, View, supervise

_PROMPT, IDEA, CONCLUSION = "PROMPT.md", "idea.json", "conclusion.md"


@dataclass(frozen=True)
class Assignment:
    """One call of a coding agent. `score` answers each use of its `sciborg-score` command."""

    name: str
    command: Sequence[str]
    stage: str
    prompt: str
    seconds: float
    hidden: Sequence[Path]
    sandbox: bool
    score: Callable[[], str]


class Workspace:
    def __init__(self, folder: Path) -> None:
        self._worker, self._folder, self._scoring = folder, folder / "workspace", folder / "scoring"

    def hold(self, program: Program) -> None:
        """Leave just this program in the workspace."""
        shutil.rmtree(self._folder, ignore_errors=True)
        program.write(self._folder)

    def run_agent(self, work: Assignment, job: Job) -> None:
        """Raises Rejected if the command fails or passes a limit. Its transcript is kept."""
        prompt, log = self._folder / _PROMPT, self._worker / "transcripts" / f"{work.name}.log"
        prompt.write_text(work.prompt, encoding="utf-8", errors="replace")
        log.parent.mkdir(exist_ok=True)
        shutil.copyfile(prompt, log.with_suffix(".prompt.md"))
        command = [work.prompt if part == "{prompt}" else part for part in work.command]
        env = {"SCIBORG_STAGE": work.stage, "PATH": self._path_with_score()}
        view = View(self._folder, write=[self._scoring], hidden=work.hidden, env=env)
        try:
            process = Process.agent(command, view, log, prompt, sandbox=work.sandbox)
        except (OSError, ValueError) as error:
            raise Rejected(f"the coding agent could not start ({error})") from None

        def serve() -> bool:
            for request in self._scoring.glob("*.request"):
                request.unlink()
                with replacing(request.with_suffix(".reply")) as draft:
                    draft.write_text(work.score(), encoding="utf-8", errors="replace")
            return job.cancelled

        limits = Limits(seconds=work.seconds, memory_mb=16_384, output_mb=1024, processes=512)
        try:
            passed = supervise([process], limits, self._worker, serve)
        finally:
            with (self._worker / "agent.log").open("ab") as whole, log.open("rb") as part:
                whole.write(f"=== {work.name} ===\n".encode())
                shutil.copyfileobj(part, whole)
        job.artifact(log)
        if passed:
            raise Rejected(f"the coding agent was ended: {passed}")
        if process.status:
            raise Rejected(f"the coding agent ended with status {process.status}: see {log}")

    def written(self, name: str) -> str | None:
        path = self._folder / name
        return read_text(path, name, 1) if path.is_file() and not path.is_symlink() else None

    def program(self, parent: Program) -> Program:
        """The program as the agent left it, new files included."""
        messages = {_PROMPT, IDEA, CONCLUSION} - parent.files.keys()
        files = Program.read(self._folder).files
        return Program({name: text for name, text in files.items() if name not in messages})

    def _path_with_score(self) -> str:
        shutil.rmtree(self._scoring, ignore_errors=True)
        self._scoring.mkdir()
        words = map(str, [sys.executable, "-I", "-S", INSIDE / "score.py", self._scoring])
        script = self._scoring / "sciborg-score"
        script.write_text(f"#!/bin/sh\nexec {shlex.join(words)}\n", encoding="utf-8")
        script.chmod(0o700)
        return os.pathsep.join([str(self._scoring), os.environ.get("PATH", os.defpath)])
