"""The beamline's simulators. Each sees the others through the state that they keep in the home."""

from __future__ import annotations

import math
import time
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from sciborg_graph import Job, Place, Reading, Simulator
from sciborg_instruments.beamline._sample import ROOM, Sample, light, lines
from sciborg_instruments.detector._scene import Scene
from sciborg_instruments.detector._simulator import PASSED, DetectorSimulator
from sciborg_instruments.motor import Motor

_FULL_CURRENT = 100.0
_DIODE_COUNTS = 1e6
_ZERO_CELSIUS = 273.15
_KELVINS_A_SECOND = 2000.0


class RingSimulator(Simulator):
    def __init__(self, place: Place) -> None:
        super().__init__(place, {"back_at": 0.0, "dumps": 0})

    def current(self) -> float:
        return _FULL_CURRENT * (time.time() >= float(self.state()["back_at"]))

    def read(self) -> Reading:
        current = self.current()
        return Reading(
            ["stored" if current else "lost"], {"current": current, "dumps": self.state()["dumps"]}
        )

    def get_current(self) -> dict[str, float]:
        return {"current": self.current()}

    def dump(self, duration: float) -> None:
        with self.changing("dump", duration=duration) as state:
            state.update(back_at=time.time() + duration, dumps=state["dumps"] + 1)

    def stop(self) -> None:
        """A beamline cannot stop the ring."""


class FurnaceSimulator(Simulator):
    """It ramps by the clock, far faster than life, and cools in the same way once it is off."""

    def __init__(self, place: Place) -> None:
        room = ROOM - _ZERO_CELSIUS
        super().__init__(place, {"on": False, "start": room, "setpoint": room, "since": 0.0})

    def celsius(self) -> float:
        return _temperature(self.state())

    def read(self) -> Reading:
        state = self.state()
        data = {"temperature": _temperature(state), "setpoint": state["setpoint"]}
        return Reading(["on" if state["on"] else "off"], data)

    def heat_to(self, temperature: float, job: Job) -> dict[str, float]:
        with self.changing("heat_to", temperature=temperature) as state:
            state.update(
                start=_temperature(state), on=True, setpoint=temperature, since=time.time()
            )
        while (state := self.state())["on"] and _temperature(state) != temperature:
            job.sleep(0.01)
        return {"temperature": self.celsius()}

    def switch_off(self, command: str = "switch_off") -> None:
        with self.changing(command) as state:
            if state["on"]:
                state.update(start=_temperature(state), on=False, since=time.time())

    def stop(self) -> None:
        self.switch_off("stop")


def _temperature(state: dict[str, Any]) -> float:
    goal = float(state["setpoint"] if state["on"] else ROOM - _ZERO_CELSIUS)
    gone, way = _KELVINS_A_SECOND * (time.time() - state["since"]), goal - state["start"]
    return goal if gone >= abs(way) else float(state["start"] + math.copysign(gone, way))


@dataclass(frozen=True)
class _Hutch:
    """The rest of the lab, by the names that its instruments must have."""

    home: Path

    @property
    def ring(self) -> RingSimulator:
        return RingSimulator(Place("ring", self.home))

    def kelvins(self) -> float:
        return FurnaceSimulator(Place("furnace", self.home)).celsius() + _ZERO_CELSIUS

    def position(self) -> list[float]:
        motors = (Motor().simulator(Place(name, self.home)) for name in ("samX", "samY"))
        return [float(motor.read().data["position"]) for motor in motors]


class DiodeSimulator(Simulator):
    def __init__(self, place: Place, seed: int) -> None:
        super().__init__(place, {"readings": 0})
        self._seed, self._hutch = seed, _Hutch(place.home)

    def measure(self) -> dict[str, float]:
        camera = CameraSimulator(Place("detector", self._hutch.home), self._seed).state()
        beam = self._hutch.ring.current() / _FULL_CURRENT * PASSED[camera["attenuator"]]
        beam *= camera["shutter"] == "open"
        if camera["standard"] == "sample":
            beam *= light(Sample.hidden(self._seed), *self._hutch.position())[0]
        with self.changing() as state:
            state["readings"] += 1
            random = np.random.default_rng([self._seed, state["readings"]])
        return {"counts": float(random.poisson(_DIODE_COUNTS * beam + 20))}

    def stop(self) -> None:
        """It only reads."""


@dataclass(frozen=True)
class _SampleScene(Scene):
    """Only the `foreign` rings, and no calibrant's."""

    def lines(self) -> list[tuple[float, float]]:
        return [(2 * math.asin(self.wavelength / (2 * d)), height) for d, height in self.foreign]


class CameraSimulator(DetectorSimulator):
    def __init__(
        self,
        place: Place,
        seed: int,
        folder: Path = Path(),
        size: int = 720,
        energy: float = 63.0,
        distance: float = 900.0,
        lose_beam_at: int | None = None,
        outage: float = 0.0,
    ) -> None:
        super().__init__(place, folder, size, energy, distance)
        self._sample, self._hutch = Sample.hidden(seed), _Hutch(place.home)
        self._lose_beam_at, self._outage = lose_beam_at, outage

    def expose(self, exposure: float, job: Job) -> dict[str, Any]:
        if self.state()["frames"] + 1 == self._lose_beam_at:
            self._hutch.ring.dump(self._outage)
        return super().expose(exposure, job)

    def illuminate(self, scene: Scene, passed: float, exposure: float) -> tuple[Any, list[str]]:
        (x, y), kelvins = self._hutch.position(), self._hutch.kelvins()
        current = self._hutch.ring.current()
        passed *= current / _FULL_CURRENT
        facts = [f"samX {x:.6f} mm", f"samY {y:.6f} mm", f"temperature {kelvins:.3f} K"]
        facts += [f"current {current:g} mA", f"monitor {passed * exposure:.9g}"]
        if scene.calibrant != "sample":
            return super().illuminate(scene, passed, exposure)[0], facts
        share = light(self._sample, x, y)[1]
        rings = [(d, share * height) for d, height in lines(self._sample, kelvins)]
        return _SampleScene(**vars(replace(scene, foreign=rings))).rate() * passed, facts
