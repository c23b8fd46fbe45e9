"""Runs the fits, which need numpy and scipy only when they are used."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from sciborg_graph import DeviceError, Driver, InputError, Job, needs_extra
from sciborg_instruments.analysis._series import read_series


class AnalysisDriver(Driver):
    def perform(self, command: str, args: Mapping[str, Any], job: Job) -> dict[str, float]:
        try:
            needs_extra("analysis", "scipy")
        except InputError as error:
            raise DeviceError(str(error)) from None
        from sciborg_instruments.analysis._fits import fit

        return fit(command, read_series("x", args["x"])[0], read_series("y", args["y"])[0])

    def stop(self) -> None:
        """Nothing here goes on by itself."""
