"""A heater-shaker's declaration and driver."""

from __future__ import annotations

import asyncio
from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import BaseModel, Field
from statemachine import State, StateMachine

from sciborg_graph import Instrument, Job, Refused, Unit, command, guard, invariant
from sciborg_instruments.pylabrobot._base import MachineDriver

Celsius = Annotated[float, Unit("degC")]
Speed = Annotated[float, Unit("rpm")]
_POLL_SECONDS = 0.5


class Temperature(BaseModel):
    temperature: Celsius


class HeaterShaker(Instrument):
    """Heater-shaker, which holds a plate at a temperature and shakes it."""

    class Chart(StateMachine):
        class whole(State.Parallel):  # noqa: N801
            class heater(State.Compound):  # noqa: N801
                off = State(initial=True)
                heating = State()
                set_temperature = heating.from_(off, heating, cond="temperature_is_allowed")
                switch_off_heater = off.from_(off, heating)
                stop = heating.to(off)

            class shaker(State.Compound):  # noqa: N801
                still = State(initial=True)
                shaking = State()
                start_shaking = shaking.from_(still, shaking, cond="speed_is_allowed")
                stop_shaking = still.from_(still, shaking)
                stop = shaking.to(still)

    class Data(BaseModel):
        target: Celsius | None = None
        speed: Speed | None = None

    active_states = ["heating", "shaking"]

    @command("reversible", insertable=False)
    def set_temperature(self, temperature: Celsius) -> None:
        """Set the temperature to hold, without waiting for it."""
        self.data.target = temperature

    @command("information", returns=Temperature, timeout=3600.0)
    def wait_for_temperature(
        self, within: Annotated[float, Unit("K"), Field(ge=0.01, le=20)] = 0.5
    ) -> None:
        """Wait until it reads the temperature that was set."""
        if self.data.target is None:
            raise Refused("no temperature is set", "state")

    @command("information", returns=Temperature)
    def get_temperature(self) -> None:
        """Read the temperature."""

    @command("reversible", insertable=False)
    def switch_off_heater(self) -> None:
        """Stop holding a temperature."""
        self.data.target = None

    @command("reversible", insertable=False)
    def start_shaking(self, speed: Annotated[Speed, Field(gt=0)]) -> None:
        """Lock the plate, and shake it until told to stop."""
        self.data.speed = speed

    @command("reversible", insertable=False)
    def stop_shaking(self) -> None:
        """Stop shaking, and unlock the plate."""
        self.data.speed = None

    def stop(self) -> None:
        """Stop heating and shaking."""
        self.data.target = self.data.speed = None

    @guard("the temperature is outside its limits")
    def temperature_is_allowed(self, temperature: float) -> bool:
        low, high = self.settings.min_temperature, self.settings.max_temperature
        if high is None:
            raise Refused("it has no limit. Give max_temperature in the lab file")
        if not low <= temperature <= high:
            raise Refused(f"temperature is {temperature:g} °C, but must be {low:g} to {high:g} °C")
        return True

    @guard("the speed is over its limit")
    def speed_is_allowed(self, speed: float) -> bool:
        if (most := self.settings.max_speed) is None:
            raise Refused("it has no limit. Give max_speed in the lab file")
        if speed > most:
            raise Refused(f"speed is {speed:g} rpm, but must be at most {most:g} rpm")
        return True

    @invariant("it is set only within its limits")
    def is_set_within_limits(self, before: HeaterShaker) -> bool:
        data, settings = self.data, self.settings
        hottest, fastest = settings.max_temperature, settings.max_speed
        return (
            data.target in (None, before.data.target)
            or (hottest is not None and settings.min_temperature <= data.target <= hottest)
        ) and (data.speed in (None, before.data.speed) or data.speed <= (fastest or 0))


class HeaterShakerDriver(MachineDriver):
    """PyLabRobot reads back only the temperature, so the rest is what the engine remembers."""

    def perform(self, command: str, args: Mapping[str, Any], job: Job) -> Any:
        if command != "wait_for_temperature":
            return super().perform(command, args, job)
        while True:
            now = super().perform("get_temperature", {}, job)
            if abs(now["temperature"] - job.expected["target"]) <= args["within"]:
                return now
            job.progress(None, f"{now['temperature']:g} °C")
            job.sleep(_POLL_SECONDS)

    def stop(self) -> None:
        async def both() -> None:
            try:
                await asyncio.wait_for(self.machine.stop_shaking(), 10)
            finally:
                await self.machine.deactivate()

        try:
            super().stop()
        finally:
            self.call(both)

    async def _get_temperature(self, job: Job) -> dict[str, float]:
        return {"temperature": await self.machine.get_temperature()}

    async def _set_temperature(self, job: Job, temperature: float) -> None:
        # To cool passively, the front end sends nothing, and so leaves the higher set-point on.
        await self.machine.backend.set_temperature(temperature)
        self.machine.target_temperature = temperature

    async def _switch_off_heater(self, job: Job) -> None:
        await self.machine.deactivate()

    async def _start_shaking(self, job: Job, speed: float) -> None:
        await self.machine.shake(speed)

    async def _stop_shaking(self, job: Job) -> None:
        await self.machine.stop_shaking()
        if self.machine.backend.supports_locking:
            await self.machine.unlock_plate()
