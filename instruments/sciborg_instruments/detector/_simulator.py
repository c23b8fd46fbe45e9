"""A flat panel behind a shutter and an attenuator, which writes its frames as TIFF files."""

from __future__ import annotations

import itertools
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sciborg_graph import DeviceError, InputError, Job, Place, Reading, Simulator, needs_extra

if TYPE_CHECKING:
    from sciborg_instruments.detector._scene import Scene

_PANEL_MM = 432.0
_KEV_ANGSTROMS = 12.398419843320026
_COUNTS_A_SECOND = 20_000.0
_DARK_COUNTS_A_SECOND = 4.0
_SATURATION = 65_535
# The transmission of each attenuator level.
PASSED = (1.0, 0.3, 0.08, 0.02, 0.004, 2e-6, 1e-7)


class DetectorSimulator(Simulator):
    def __init__(
        self, place: Place, folder: Path, size: int, energy: float, distance: float
    ) -> None:
        super().__init__(
            place, {"shutter": "closed", "standard": None, "attenuator": 0, "frames": 0}
        )
        self._folder, self._size = folder.absolute(), size
        self._energy, self._distance = energy, distance
        self._rates: dict[str, Any] = {}

    def read(self) -> Reading:
        state = self.state()
        return Reading([state.pop("shutter")], state)

    def open_shutter(self) -> None:
        with self.changing("open_shutter") as state:
            state["shutter"] = "open"

    def close_shutter(self) -> None:
        with self.changing("close_shutter") as state:
            state["shutter"] = "closed"

    def stop(self) -> None:
        with self.changing("stop") as state:
            state["shutter"] = "closed"

    def mount(self, standard: str) -> None:
        with self.changing("mount", standard=standard) as state:
            state["standard"] = standard

    def set_attenuator(self, level: int) -> None:
        with self.changing("set_attenuator", level=level) as state:
            state["attenuator"] = level

    def expose(self, exposure: float, job: Job) -> dict[str, Any]:
        return self._record("expose", exposure, job)

    def take_dark(self, exposure: float, job: Job) -> dict[str, Any]:
        return self._record("take_dark", exposure, job)

    def illuminate(self, scene: Scene, passed: float, exposure: float) -> tuple[Any, list[str]]:
        """Each pixel's share of the full count rate, and any more lines for the header."""
        if scene.calibrant not in self._rates:
            self._rates = {scene.calibrant: scene.rate()}
        return self._rates[scene.calibrant] * passed, []

    def _record(self, command: str, exposure: float, job: Job) -> dict[str, Any]:
        now = self.state()
        passed = PASSED[now["attenuator"]] if now["shutter"] == "open" else 0.0
        label = f"{now['standard']}_att{now['attenuator']}" if passed else "dark"
        stem = f"{label}_{round(exposure * 1000)}ms"
        paths = (self._folder / f"{stem}_{n:04}.tif" for n in itertools.count(now["frames"] + 1))
        path = next(path for path in paths if not path.exists())
        try:
            needs_extra("xrd", "PIL", "pyFAI", "scipy")
            self._folder.mkdir(parents=True, exist_ok=True)
            self._write(path, now["standard"] or "CeO2", passed, exposure, now["frames"])
        except InputError as error:
            raise DeviceError(str(error)) from None
        except OSError as error:
            raise DeviceError(f"it cannot write {path}: {error.strerror}") from None
        job.artifact(path)
        with self.changing(command, exposure=exposure) as state:
            state["frames"] += 1
        found = {"file": str(path), "exposure": exposure, "transmission": 100 * passed}
        return found | {"energy": self._energy}

    def _write(self, path: Path, standard: str, passed: float, exposure: float, seed: int) -> None:
        from PIL import Image

        from sciborg_instruments.detector._scene import Scene

        size, pixel = self._size, _PANEL_MM * 1e3 / self._size
        wavelength = _KEV_ANGSTROMS / self._energy
        centre = 0.4896 * size, 0.5024 * size
        scene = Scene(standard, wavelength, (size, size), pixel, self._distance, centre, 0.35, 40.0)
        lit, facts = self.illuminate(scene, passed, exposure)
        rate = lit * _COUNTS_A_SECOND + _DARK_COUNTS_A_SECOND
        frame = scene.expose(rate, exposure, seed).clip(None, _SATURATION)
        header = (
            f"# Simulated by sciborg-graph\n# Pixel_size {pixel:.9g}e-6 m x {pixel:.9g}e-6 m\n"
            f"# Exposure_time {exposure:.6f} s\n# Count_cutoff {_SATURATION} counts\n"
            f"# Wavelength {wavelength:.8f} A\n"
        )
        header += "".join(f"# {fact}\n" for fact in facts)
        Image.fromarray(frame).save(path, description=header)
