"""Sends portable compute steps to a Dask cluster whose workers share our files."""

from __future__ import annotations

import functools
import json
import re
import secrets
import threading
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import distributed

from sciborg_graph._base import json as _json
from sciborg_graph._base.errors import ClusterError, DeviceError, InputError, brief
from sciborg_graph._base.json import Json
from sciborg_graph._base.threads import awaited
from sciborg_graph._declaration.driver import Driver, Job, Outcome
from sciborg_graph._declaration.instrument import Instrument
from sciborg_graph._gate.connection import open_driver
from sciborg_graph._gate.device import Device
from sciborg_graph._gate.executor import Executor
from sciborg_graph._lab.lab_file import read_instrument

_CONNECT_SECONDS = 10
_POLL_SECONDS = 0.05
_ADDRESS = re.compile(r"(?:(?:tcp|tls)://)?(?:\[[0-9a-fA-F:]+\]|[\w.-]+):\d{1,5}")


@dataclass(frozen=True)
class _RunOnAWorker:
    """What a portable command may ask of `job.run`. It can send no steps."""

    id: str
    folder: Path
    driven_by_model: bool
    named_by_user: list[str]


class DaskExecutor(Executor):
    def __init__(self, address: str) -> None:
        if not _ADDRESS.fullmatch(address):
            raise InputError(
                f"{brief(address)} is not a Dask scheduler's address, such as tcp://127.0.0.1:8786."
            )
        self._address, self._lock = address, threading.Lock()
        self._client: Any = None

    def perform(self, device: Device, command: str, args: Json, job: Job) -> Any:
        run: Any = job.run
        held = run.context.held
        lab = held.lab.lab.to_json()
        if lab["instruments"][device.name]["use"] is None:
            raise InputError(
                f"Dask's workers cannot import {device.name}'s class. Move it to a module that "
                "is installed for them."
            )
        place = _json.dumps([device.name, lab["instruments"][device.name], lab["folder"], run.id])
        by_model = run.driven_by_model
        about = _RunOnAWorker(run.id, run.folder, by_model, run.named_by_user if by_model else [])
        step = (job.key, dict(job.expected), command, args)
        # Bound here, since Dask would take a string among its arguments for another task's key.
        task = functools.partial(_on_a_worker, place, held.home, about, *step)
        future = self._connected().submit(task, key=f"{command}-{secrets.token_hex(12)}")
        try:
            result, files = self._wait_for(future, job)
        finally:
            future.release()
        job.files["inputs"].update(files["inputs"])
        job.files["artifacts"].update(files["artifacts"])
        return result

    def width(self, here: int) -> int:
        # Twice over, so that a worker has its next step while the last is being recorded.
        return max(here, 2 * sum(self._connected().nthreads().values()))

    def close(self) -> None:
        with self._lock:
            client, self._client = self._client, None
        if client is not None:
            with suppress(OSError, TimeoutError):
                client.close(timeout=2)

    def _connected(self) -> Any:
        with self._lock:
            if self._client is None or self._client.status == "closed":
                try:
                    client: Any = distributed.Client
                    self._client = client(
                        self._address, timeout=_CONNECT_SECONDS, set_as_default=False
                    )
                except OSError:
                    raise self._unreachable() from None
            return self._client

    def _wait_for(self, future: Any, job: Job) -> tuple[Any, Json]:
        ended = threading.Event()
        future.add_done_callback(lambda _: ended.set())
        while not ended.wait(_POLL_SECONDS):
            job.sleep(0)
            if self._client is None or self._client.status != "running":
                raise self._unreachable()
            job.progress(None, "on the cluster")
        if future.cancelled():
            raise self._unreachable()
        try:
            done: tuple[Any, Json] = future.result()
        except distributed.KilledWorker:
            raise DeviceError("each of the Dask workers that took it up died") from None
        return done

    def _unreachable(self) -> ClusterError:
        return ClusterError(
            f"The Dask scheduler at {self._address} does not answer. Start it and resume the run, "
            "or resume it with no scheduler to go on here."
        )


_opening = threading.Lock()


@functools.lru_cache(maxsize=2)
def _opened(place: str, home: Path) -> tuple[Instrument, Driver]:
    """A run's steps share one driver on each worker, and so whatever it has set up."""
    name, settings, folder, _ = json.loads(place)
    instrument = read_instrument(settings, folder)
    return instrument, open_driver(name, instrument, home)


def _on_a_worker(
    place: str, home: Path, run: Any, key: str, expected: Json, command: str, args: Json
) -> tuple[Any, Json]:
    if not run.folder.is_dir():
        raise ClusterError(f"A Dask worker cannot see {run.folder}. They must share our files.")
    with _opening:
        instrument, driver = _opened(place, home)
    job, ended = Job(key, expected, run, lambda *_: None), threading.Event()
    worker: Any = distributed.get_worker()
    task = worker.state.tasks[worker.get_current_task()]

    def watch() -> None:
        # Dask marks a task that was given up, or whose client died, but lets its thread run on.
        while not ended.wait(_POLL_SECONDS):
            if task.state == "cancelled":
                job.cancel()

    threading.Thread(target=watch, daemon=True).start()
    try:
        typed = instrument.declaration.commands[command].typed(args)
        value = awaited(lambda: driver.perform(command, typed, job), lambda: job.cancelled)
    finally:
        ended.set()
    outcome = value if isinstance(value, Outcome) else Outcome(result=value)
    return Outcome(outcome.event, outcome.result), job.files
