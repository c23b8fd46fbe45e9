"""A throwaway PostgreSQL server on loopback, for the crash suite and the tests."""

from __future__ import annotations

import os
import secrets
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path
from typing import Self

from sciborg_graph import InputError, SciborgError

_UNPRIVILEGED = 65534  # PostgreSQL will not run as root


def programs_folder() -> Path | None:
    on_the_path = shutil.which("pg_ctl")
    debians = sorted(Path("/usr/lib/postgresql").glob("*/bin/pg_ctl"))
    found = Path(on_the_path).resolve() if on_the_path else debians[-1] if debians else None
    return found.parent if found else None


class ThrowawayPostgres:
    def __enter__(self) -> Self:
        if (programs := programs_folder()) is None:
            raise InputError("PostgreSQL is not installed. On Debian: apt install postgresql")
        self._programs, self._folder = programs, Path(tempfile.mkdtemp(prefix="sciborg-pg-"))
        self._user = _UNPRIVILEGED if os.geteuid() == 0 else None
        password = secrets.token_hex(16)
        (self._folder / "password").write_text(password)
        for path in (self._folder, self._folder / "password") if self._user else ():
            os.chown(path, _UNPRIVILEGED, _UNPRIVILEGED)
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
        self.url = f"postgresql://sciborg:{password}@127.0.0.1:{port}/postgres"
        self._options = f"-h 127.0.0.1 -p {port} -k '' -c max_connections=200"
        try:
            self._run(
                "initdb", *"-N -E UTF8 --no-locale -U sciborg -A password --pwfile password".split()
            )
            self.start()
        except BaseException:
            shutil.rmtree(self._folder, ignore_errors=True)
            raise
        return self

    def start(self) -> None:
        self._run("pg_ctl", "start", "-w", "-l", "log", "-o", self._options)

    def crash(self) -> None:
        """With no shutdown checkpoint, so that the next start has to recover."""
        self._run("pg_ctl", "stop", "-w", "-m", "immediate")

    def restart(self) -> None:
        self.crash()
        self.start()

    def execute(self, statement: str) -> None:
        import psycopg

        with psycopg.connect(self.url, autocommit=True) as connection:
            connection.execute(statement.encode())

    def __exit__(self, *_: object) -> None:
        try:
            self.crash()
        finally:
            shutil.rmtree(self._folder, ignore_errors=True)

    def _run(self, program: str, *arguments: str) -> None:
        command = [str(self._programs / program), "-D", str(self._folder / "data"), *arguments]
        done = subprocess.run(
            command, cwd=self._folder, user=self._user, group=self._user, capture_output=True
        )
        if done.returncode:
            raise SciborgError(f"{program} failed: {done.stderr.decode(errors='replace')[-300:]}")
