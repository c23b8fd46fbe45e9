"""A worker's own folder, which holds its best program and is all that a coding agent is given."""

from __future__ import annotations

import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from sciborg_graph import Job, read_text
from sciborg_instruments.campaign._contract import Limits
from sciborg_instruments.campaign._program import Program
from sciborg_instruments.campaign._replies import Rejected
from sciborg_instruments.campaign._sandbox import Process, View, supervise


class Workspace:
    def __init__(self, folder: Path) -> None:
        self._folder = folder / "workspace"
        self._log = folder / "agent.log"

    def hold(self, program: Program) -> None:
        """Leave just this program in the workspace."""
        shutil.rmtree(self._folder, ignore_errors=True)
        program.write(self._folder)

    def run_agent(
        self,
        settings: Any,
        stage: str,
        prompt: str,
        seconds: float,
        hidden: Sequence[Path],
        job: Job,
    ) -> None:
        """Raises Rejected if the command fails or passes a limit."""
        path = self._folder / "PROMPT.md"
        path.write_text(prompt, encoding="utf-8", errors="replace")
        command = [prompt if part == "{prompt}" else part for part in settings.command]
        view = View(self._folder, hidden=hidden, env={"SCIBORG_STAGE": stage})
        try:
            process = Process.agent(command, view, self._log, path, sandbox=settings.sandbox)
        except (OSError, ValueError) as error:
            raise Rejected(f"the coding agent could not start ({error})") from None
        limits = Limits(seconds=seconds, memory_mb=16_384, output_mb=1024, processes=512)
        if passed := supervise([process], limits, self._log.parent, lambda: job.cancelled):
            raise Rejected(f"the coding agent was ended: {passed}")
        if process.status:
            raise Rejected(f"the coding agent ended with status {process.status}: see {self._log}")

    def idea(self) -> str:
        path = self._folder / "idea.json"
        if path.is_symlink() or not path.is_file():
            raise Rejected("the coding agent did not write idea.json")
        return read_text(path, "idea", 1)

    def program(self, parent: Program) -> Program:
        """The program's files as the agent left them. Any others are its own scratch."""
        return Program.read(self._folder, list(parent.files))
