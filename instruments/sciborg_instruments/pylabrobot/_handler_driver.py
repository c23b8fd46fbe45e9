"""Drives a LiquidHandler, whose own trackers are set from the machine's data before each step."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from sciborg_graph import DeviceError, Job
from sciborg_instruments._adapting.loading import in_words
from sciborg_instruments.pylabrobot._base import MachineDriver
from sciborg_instruments.pylabrobot._deck import Layout, parts_of, picked
from sciborg_instruments.pylabrobot._handler import per_channel


class HandlerDriver(MachineDriver):
    """It has no `read`: a robot cannot say what its wells hold, so a step in doubt needs a person."""

    def __init__(
        self, machine: Any, address: str, layout: Layout, name: str, *, quiet: bool = False
    ) -> None:
        super().__init__(machine, address, quiet=quiet)
        self._layout, self._name = layout, name
        self._containers, self._spots = parts_of(machine.deck)
        self._before: Mapping[str, Any] = {}

    def perform(self, command: str, args: Mapping[str, Any], job: Job) -> Any:
        if command == "get_volume":
            [name] = picked(args["well"], self._layout.vessels, "well")
            vessel = self._layout.vessels[name]
            volume = job.expected["volumes"].get(name, vessel.start)
            return {"volume": volume, "capacity": vessel.capacity}
        if command.startswith("declare_"):
            return None
        self._before = job.run.state(self._name).data
        return super().perform(command, args, job)

    async def _pick_up_tips(self, job: Job, **_: Any) -> dict[str, str]:
        await self._prepare()
        names = [tip["origin"] for tip in job.expected["held"]]
        spots = [self._spots[name] for name in names]
        await self.machine.pick_up_tips(spots, use_channels=list(range(len(spots))))
        return {"tips": ", ".join(names)}

    async def _aspirate(self, job: Job, wells: str, volume: float) -> None:
        await self._prepare()
        await self._pipette(self.machine.aspirate, wells, volume)

    async def _dispense(self, job: Job, wells: str, volume: float) -> None:
        await self._prepare()
        await self._pipette(self.machine.dispense, wells, volume)

    async def _transfer(self, job: Job, source: str, target: str, volume: float) -> None:
        await self._aspirate(job, source, volume)
        self.between_strokes(job)
        await self._let_out(source, target, volume)

    async def _mix(self, job: Job, wells: str, volume: float, times: int) -> None:
        await self._prepare()
        for _ in range(times):
            self.between_strokes(job)
            await self._pipette(self.machine.aspirate, wells, volume)
            await self._let_out(wells, wells, volume)

    async def _let_out(self, source: str, target: str, volume: float) -> None:
        try:
            await self._pipette(self.machine.dispense, target, volume)
        except Exception as error:
            # Not a DeviceError, since how much was let out is for a person to say.
            raise RuntimeError(
                f"{volume:g} µL was drawn from {source}, and then the dispense failed "
                f"({in_words(error)}), so not-done would be wrong"
            ) from error

    async def _discard_tips(self, job: Job) -> None:
        await self._prepare(sense_tips=False)
        await self.machine.discard_tips(use_channels=self._channels())

    async def _return_tips(self, job: Job) -> None:
        await self._prepare()
        spots = [self._spots[tip["origin"]] for tip in self._before["held"]]
        await self.machine.drop_tips(spots, use_channels=self._channels())

    async def _pipette(self, operation: Any, wells: str, volume: float) -> None:
        channels = self._channels()
        names = per_channel(self._layout, wells, len(channels))
        containers = [self._containers[name] for name in names]
        await operation(containers, vols=[volume] * len(channels), use_channels=channels)

    def _channels(self) -> list[int]:
        return list(range(len(self._before["held"])))

    async def _prepare(self, *, sense_tips: bool = True) -> None:
        """PyLabRobot's tracking is off by default, and its state is lost with its process."""
        from pylabrobot.resources import set_tip_tracking, set_volume_tracking

        set_tip_tracking(True)
        set_volume_tracking(True)
        layout, before = self._layout, self._before
        for name, container in self._containers.items():
            volume = before["volumes"].get(name, layout.vessels[name].start) or 0.0
            if not container.tracker.volume == container.tracker.pending_volume == volume:
                container.tracker.set_volume(volume)
        gone = {*before["used_tips"]} - {*before["returned_tips"]}
        for name, spot in self._spots.items():
            spot.tracker.rollback()
            if spot.has_tip() != (is_there := name in layout.tips and name not in gone):
                spot.tracker.add_tip(spot.make_tip()) if is_there else spot.tracker.clear()
        for tracker in self.machine.head.values():
            tracker.clear()
        for channel, held in enumerate(before["held"]):
            tip = (spot := self._spots[held["origin"]]).make_tip()
            tip.tracker.set_volume(held["volume"] or 0.0)
            self.machine.head[channel].add_tip(tip, origin=spot)
        if sense_tips:
            await self._sense_tips(len(before["held"]))

    async def _sense_tips(self, held: int) -> None:
        """Some robots throw their tips away as they are set up."""
        try:
            sensed = await self.machine.backend.request_tip_presence()
        except NotImplementedError:
            return
        for channel, has_tip in enumerate(sensed):
            if has_tip is not None and bool(has_tip) != (channel < held):
                fix = "Take it off" if has_tip else "Send discard_tips, and pick up new ones"
                what = "a tip that it should not" if has_tip else "lost its tip"
                raise DeviceError(f"channel {channel + 1} has {what}. {fix}")
