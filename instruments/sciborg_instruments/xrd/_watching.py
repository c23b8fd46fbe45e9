"""Follows folders as frames arrive. All that it must remember is in its steps' receipts."""

from __future__ import annotations

import itertools
import os
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from sciborg_graph import InputError, Receipt
from sciborg_instruments.xrd._driver import Work
from sciborg_instruments.xrd._listing import MOST_FRAMES, Source, expand, natural, stem_of
from sciborg_instruments.xrd._one_frame import logged
from sciborg_instruments.xrd._reading import count_frames, read_frame

_POLL = 0.25
_STILL = 1.0
_USUAL_PATIENCE = 600.0


class Watch:
    """Ends once nothing has changed for `patience` seconds, or `expect` frames have come."""

    def __init__(
        self,
        work: Work,
        places: Sequence[Path],
        dataset: str | None,
        but: Sequence[Path],
        patience: float | None,
        expect: int | None,
        log: Path | None,
    ) -> None:
        self._work, self._places, self._dataset = work, places, dataset
        self._but = {path.resolve() for path in but}
        self._patience, self._expect = patience or _USUAL_PATIENCE, expect or MOST_FRAMES
        self._latest: dict[tuple[Path, int], Receipt] = {}
        self._stamps: dict[Path, tuple[str, float]] = {}
        self._taken: dict[Path, str] = {}
        self._log, self._log_seen = log, (0, 0.0)
        self.sent = 0
        for number in itertools.count(1):
            if (receipt := work.job.run.recorded(f"frame.{number}")) is None:
                break
            self._keep(receipt)

    def receipts(self) -> list[Receipt]:
        """The latest for each frame, in natural order."""
        return [
            self._latest[key] for key in sorted(self._latest, key=lambda k: (natural(k[0]), k[1]))
        ]

    def arrivals(self) -> Iterator[Source | None]:
        """Each frame once its file is whole, and None after each look."""
        quiet_since = time.monotonic()
        while len(self._latest) < self._expect:
            last_look = time.monotonic() - quiet_since > max(self._patience, 2 * _STILL)
            for file, stamp in self._look():
                if self._stamps.get(file, ("",))[0] != stamp:
                    quiet_since, last_look = time.monotonic(), False
                    self._stamps[file] = stamp, quiet_since
                elif self._taken.get(file) != stamp and self._is_still(file):
                    for source in self._frames(file, stamp, last_look):
                        yield source
                        quiet_since = time.monotonic()
            yield None
            if last_look:
                break
            fraction = len(self._latest) / self._expect if self._expect < MOST_FRAMES else None
            self._work.job.progress(fraction, f"{len(self._latest):,} frames so far")
            self._work.job.sleep(_POLL)
        if not self._latest:
            where = ", ".join(map(str, self._places[:3]))
            raise InputError(f"No frame came to {where} in {self._patience:g} s.")

    def send(self, command: str, source: Source, args: dict[str, Any]) -> None:
        # A file that was written again makes what came from it wrong.
        if earlier := self._latest.get((source.file, source.index)):
            for path in earlier.artifacts:
                Path(path).unlink(missing_ok=True)
        args = args | source.arguments | {"stamp": self._stamps[source.file][0]}
        work = self._work
        self._keep(work.job.run.call(work.instrument, command, args, key=f"frame.{self.sent + 1}"))

    def _keep(self, receipt: Receipt) -> None:
        self.sent += 1
        self._latest[Path(receipt.args["file"]), receipt.args["index"]] = receipt

    def _is_still(self, file: Path) -> bool:
        return time.monotonic() - self._stamps[file][1] >= _STILL

    def _is_logged(self, source: Source) -> bool:
        if not self._log:
            return True
        try:
            with self._log.open("rb") as file:
                size = file.seek(-1, os.SEEK_END) + 1
                is_whole = file.read(1) in b"\r\n"
        except OSError:
            return False
        if size != self._log_seen[0]:
            self._log_seen = size, time.monotonic()
        # A last line with no end may be half written.
        is_whole |= time.monotonic() - self._log_seen[1] >= _STILL
        return is_whole and logged(self._work, self._log, source.file, source.name) is not None

    def _look(self) -> Iterator[tuple[Path, str]]:
        for place in self._places:
            # A folder may be empty or not made yet, and a file may be renamed as it is looked at.
            with suppress(InputError):
                for file in [place] if place.is_file() else expand(place):
                    with suppress(FileNotFoundError):
                        if file in self._stamps or file.resolve() not in self._but:
                            status = file.stat()
                            yield file, f"{status.st_size}:{status.st_mtime_ns}"

    def _frames(self, file: Path, stamp: str, last_look: bool) -> Iterator[Source]:
        """One that cannot be read, or is not logged, may be unfinished: its step is left until the end."""
        try:
            count = count_frames(self._work.reach.check(file), self._dataset)
        except InputError:
            count = 1
        for index in range(count):
            known = self._latest.get((file, index))
            if known and (known.args["stamp"] == stamp or (count > 1 and known.outcome == "done")):
                continue
            source = Source(file, index, stem_of(file) + f"_{index:05}" * (count > 1))
            try:
                if not (last_look or self._is_logged(source)):
                    return
                read_frame(file, index, self._dataset, self._work.reach)
            except InputError:
                if not last_look:
                    return
            yield source
        self._taken[file] = stamp
