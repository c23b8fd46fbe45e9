"""Runs untrusted code under bubblewrap, within limits, and ends its whole process tree."""

from __future__ import annotations

import functools
import os
import shutil
import signal
import site
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from sciborg_graph import InputError, Stopped
from sciborg_instruments.campaign._contract import Limits
from sciborg_instruments.campaign._grants import Grants
from sciborg_instruments.campaign._program import belongs

INSIDE = Path(__file__).parent / "_inside"
_SYSTEM = "/usr /bin /sbin /lib /lib32 /lib64 /etc/alternatives /etc/ld.so.cache /etc/localtime"
_THREADS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")
_CHECK_SECONDS = 0.2


@dataclass(frozen=True)
class View:
    """What a process sees besides the system and Python, all at the usual paths.

    Attributes:
        task: a folder shown read-only, but for what is `hidden` in it.
        hidden: also masked wherever the system's or Python's folders would show it.
    """

    cwd: Path
    read: Sequence[Path] = ()
    write: Sequence[Path] = ()
    task: Path | None = None
    hidden: Sequence[Path] = ()
    env: Mapping[str, str] = field(default_factory=dict)
    grants: Grants = field(default_factory=Grants)


@functools.cache
def why_unavailable() -> str | None:
    if shutil.which("bwrap") is None:
        return "bubblewrap is not installed (on Debian or Ubuntu: apt install bubblewrap)"
    command = [*_confined(View(Path("/tmp")), Limits()), sys.executable, "-c", ""]  # noqa: S108
    tried = subprocess.run(command, capture_output=True, text=True, check=False)
    if not tried.returncode:
        return None
    return (
        f"bubblewrap cannot start here ({tried.stderr.strip()}). On Ubuntu 24.04, AppArmor stops "
        "it: give /usr/bin/bwrap a profile that allows `userns`, as docs/campaigns.md shows. In "
        "Docker, start the container with --security-opt seccomp=unconfined --security-opt "
        "apparmor=unconfined --security-opt systempaths=unconfined"
    )


@functools.cache
def _can_size(program: str) -> bool:
    usage = subprocess.run([program, "--help"], capture_output=True, text=True, check=False)
    return "--size" in usage.stdout + usage.stderr


def _tmpfs(path: str, size: int) -> list[str]:
    """bubblewrap 0.6 cannot bound one."""
    return ["--size", str(size)] * _can_size(_bwrap()[0]) + ["--tmpfs", path]


def require_sandbox() -> None:
    if why := why_unavailable():
        raise InputError(
            f"There is no sandbox: {why}. To run candidates with all of your own access "
            "instead, give --no-sandbox."
        )


def python_roots() -> list[Path]:
    folders = {sys.prefix, sys.base_prefix, *site.getsitepackages()}
    folders |= {str(Path(sys.executable).resolve().parents[1])}
    return sorted(Path(folder) for folder in folders if folder != "/")


def visible(folder: Path, hidden: Sequence[Path]) -> Iterator[Path]:
    """The fewest entries that show a folder without what is hidden in it."""
    for entry in sorted(folder.iterdir()):
        real = entry.resolve()
        if not belongs(entry) or not real.exists():
            continue
        if any(real.is_relative_to(path.resolve()) for path in hidden):
            continue
        if not any(path.resolve().is_relative_to(real) for path in hidden):
            yield entry
        elif not entry.is_symlink():
            yield from visible(entry, hidden)


def _bwrap() -> list[str]:
    return [shutil.which("bwrap") or "bwrap", "--die-with-parent", "--new-session"]


def _masks(paths: Sequence[Path]) -> list[str]:
    """Covers each path with something empty. One inside another needs no cover of its own."""
    real = {path.resolve() for path in paths if path.exists()}
    outermost = sorted(path for path in real if not any(p in real for p in path.parents))
    return [
        part
        for path in outermost
        for part in (
            _tmpfs(str(path), 65536) if path.is_dir() else ["--ro-bind", "/dev/null", str(path)]
        )
    ]


def _confined(view: View, limits: Limits) -> list[str]:
    room = limits.output_mb * 2**20
    command = [*_bwrap(), "--unshare-all", "--cap-drop", "ALL", "--proc", "/proc", "--dev", "/dev"]
    command += [*_tmpfs("/tmp", room), *_tmpfs("/dev/shm", room)]  # noqa: S108
    for device in view.grants.devices():
        command += ["--dev-bind", str(device), str(device)]
    command += ["--remount-ro", "/dev", "--remount-ro", "/proc"]
    roots = [*map(Path, _SYSTEM.split()), *python_roots(), *view.grants.shown()]
    for root in roots:
        command += ["--ro-bind-try", str(root), str(root)]
    # A task may lie inside one of those, as the examples do in an installed wheel.
    command += _masks(
        [
            path
            for path in view.hidden
            if any(path.resolve().is_relative_to(root.resolve()) for root in roots)
            and not any(root.resolve().is_relative_to(path.resolve()) for root in roots)
        ]
    )
    if view.task is not None:
        command += ["--tmpfs", str(view.task)]
        inside = [path for path in view.hidden if view.task in path.parents]
        for path in [
            *visible(view.task, inside),
            *(r for r in roots if view.task in r.parents and r.exists()),
        ]:
            command += ["--ro-bind", str(path), str(path)]
        command += ["--remount-ro", str(view.task)]
    for option, paths in (("--ro-bind", [INSIDE, *view.read]), ("--bind", view.write)):
        for path in paths:
            command += [option, str(path), str(path)]
    return [*command, "--remount-ro", "/", "--chdir", str(view.cwd), "--"]


class Process:
    """A process and everything it starts. Its output goes to `log`."""

    def __init__(
        self,
        command: Sequence[str],
        cwd: Path,
        log: Path,
        env: Mapping[str, str],
        fds: Sequence[int] = (),
        stdin: Path = Path(os.devnull),
    ) -> None:
        with log.open("wb") as output, stdin.open("rb") as given:
            self._process = subprocess.Popen(
                command,
                cwd=cwd,
                env=env,
                stdin=given,
                stdout=output,
                stderr=output,
                pass_fds=fds,
                start_new_session=True,
            )

    @classmethod
    def confined(
        cls,
        arguments: Sequence[object],
        view: View,
        limits: Limits,
        log: Path,
        *,
        sandbox: bool,
        fds: Sequence[int] = (),
    ) -> Process:
        """Start `_inside/host.py` with no network, none of our environment, and only `view`."""
        scratch = "/tmp" if sandbox else str(view.cwd)  # noqa: S108 - the sandbox's own
        env = dict.fromkeys(_THREADS, "1") | {
            "HOME": scratch,
            "TMPDIR": scratch,
            "LANG": "C.UTF-8",
            "PYTHONHASHSEED": "0",
            "PYTHONDONTWRITEBYTECODE": "1",
            "MPLBACKEND": "Agg",
            **view.grants.environment(Path(sys.executable)),
            **view.env,
        }
        # A GPU's driver reserves far more than it uses, so only resident memory is limited then.
        reserved = 2**30 if view.grants.gpu else limits.memory_mb
        host = [sys.executable, "-P", INSIDE / "host.py", reserved, limits.output_mb]
        command = [*(_confined(view, limits) if sandbox else []), *map(str, [*host, *arguments])]
        return cls(command, view.cwd, log, env, fds)

    @classmethod
    def agent(
        cls, command: Sequence[str], view: View, log: Path, prompt: Path, *, sandbox: bool
    ) -> Process:
        """Start the user's coding agent. It keeps its network and keys, but not what is hidden."""
        wrapper = [*_bwrap(), "--unshare-pid", "--cap-drop", "ALL", "--dev-bind", "/", "/"]
        wrapper += ["--proc", "/proc", *_masks(view.hidden)]
        for root in python_roots():
            wrapper += ["--ro-bind-try", str(root), str(root)] * any(
                root.is_relative_to(path) for path in view.hidden
            )
        wrapper += ["--ro-bind", str(INSIDE), str(INSIDE)]
        for path in (view.cwd, *view.write):
            wrapper += ["--bind", str(path), str(path)]
        wrapper += ["--chdir", str(view.cwd), "--"]
        full = [*(wrapper if sandbox else []), *command]
        return cls(full, view.cwd, log, {**os.environ, **view.env}, stdin=prompt)

    @property
    def status(self) -> int | None:
        return self._process.poll()

    def usage(self) -> tuple[int, int]:
        """The processes in the tree, and their resident bytes."""
        import psutil

        count = resident = 0
        with suppress(psutil.Error):
            root = psutil.Process(self._process.pid)
            for process in (root, *root.children(recursive=True)):
                with suppress(psutil.Error):
                    count += process.name() != "bwrap"
                    resident += process.memory_info().rss
        return count, resident

    def end(self) -> None:
        import psutil

        if self.status is None:
            with suppress(psutil.Error):
                for child in psutil.Process(self._process.pid).children(recursive=True):
                    with suppress(psutil.Error):
                        child.kill()
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self._process.pid, signal.SIGKILL)
        self._process.wait()


def supervise(
    processes: Sequence[Process], limits: Limits, written: Path, cancelled: Callable[[], bool]
) -> str | None:
    """Wait for the first process, then end them all. Returns the limit that was passed, if any."""
    started = checked = time.monotonic()
    try:
        while processes[0].status is None:
            time.sleep(0.005)
            if cancelled():
                raise Stopped("The run was stopped.")
            if time.monotonic() - started > limits.seconds:
                return f"it did not end within {limits.seconds:.3g} s"
            if time.monotonic() - checked > _CHECK_SECONDS:
                checked = time.monotonic()
                for count, resident in (process.usage() for process in processes):
                    if count > limits.processes:
                        return f"it started more than {limits.processes} processes"
                    if resident > limits.memory_mb * 2**20:
                        return f"it used more than {limits.memory_mb} MB of memory"
                if problem := _too_much_output(written, limits):
                    return problem
    finally:
        for process in processes:
            process.end()
    return _too_much_output(written, limits)


def _too_much_output(folder: Path, limits: Limits) -> str | None:
    size = 0
    for parent, folders, names in os.walk(folder):
        for name in (*folders, *names):
            with suppress(OSError):
                size += max(4096, Path(parent, name).lstat().st_size)
            if size >= limits.output_mb * 2**20:
                return f"it wrote more than {limits.output_mb} MB"
    return None
