"""A liquid handler's declaration. Its data is the only account of the tips and the volumes."""

from __future__ import annotations

from typing import Annotated, Any

from pydantic import BaseModel, Field
from statemachine import State, StateMachine

from sciborg_graph import Instrument, Refused, Unit, command, invariant
from sciborg_instruments._adapting.declaring import restated
from sciborg_instruments.pylabrobot._deck import Layout, picked

Microlitres = Annotated[float, Unit("uL")]
Volume = Annotated[Microlitres, Field(gt=0, le=1e6)]
Places = Annotated[str, Field(max_length=2000)]
_SECONDS = 600.0


class HeldTip(BaseModel):
    origin: str
    volume: Microlitres | None = 0.0


class Contents(BaseModel):
    volume: Microlitres
    capacity: Microlitres


class Handler(Instrument):
    """Liquid handler, which pipettes. A well is named as "plate:A1", and a column as "plate:A1:H1"."""

    class Chart(StateMachine):
        no_tips = State(initial=True)
        holding_tips = State()
        pick_up_tips = no_tips.to(holding_tips)
        aspirate = holding_tips.to.itself()
        dispense = holding_tips.to.itself()
        transfer = holding_tips.to.itself()
        mix = holding_tips.to.itself()
        discard_tips = holding_tips.to(no_tips)
        return_tips = holding_tips.to(no_tips)
        declare_volume = no_tips.to.itself() | holding_tips.to.itself()
        declare_tips_refilled = no_tips.to.itself()
        declare_deck_reloaded = no_tips.from_(no_tips, holding_tips)

    class Data(BaseModel):
        """A vessel that `volumes` leaves out holds what the deck's own module gives it.

        A volume of None is not known, since a step that changed it was cut short.
        """

        volumes: dict[str, Microlitres | None] = {}
        used_tips: list[str] = []
        returned_tips: list[str] = []
        held: list[HeldTip] = []

    layout: Layout

    @command("reversible", timeout=_SECONDS)
    def pick_up_tips(
        self, tips: Places | None = None, count: Annotated[int, Field(ge=1, le=16)] | None = None
    ) -> None:
        """Pick up the next tip, or `count` of them, from a rack or from named spots."""
        spots = self._tips_to_take(tips, count)
        if len(spots) > self.layout.channels:
            raise Refused(f"that is {len(spots)} tips, and it has {self.layout.channels} channels")
        self.data.used_tips += spots
        self.data.held = [HeldTip(origin=spot) for spot in spots]
        self.if_cut_short(used_tips=self.data.used_tips, returned_tips=self.data.returned_tips)

    @command("irreversible", timeout=_SECONDS)
    def aspirate(self, wells: Places, volume: Volume) -> None:
        """Draw a volume into each tip."""
        self._pipette((wells, volume))

    @command("irreversible", timeout=_SECONDS)
    def dispense(self, wells: Places, volume: Volume) -> None:
        """Let a volume out of each tip."""
        self._pipette((wells, -volume))

    @command("irreversible", timeout=_SECONDS)
    def transfer(self, source: Places, target: Places, volume: Volume) -> None:
        """Aspirate a volume from the source, and dispense it into the target."""
        self._pipette((source, volume), (target, -volume))

    @command("irreversible", timeout=_SECONDS)
    def mix(
        self, wells: Places, volume: Volume, times: Annotated[int, Field(ge=1, le=50)] = 3
    ) -> None:
        """Draw a volume up and let it out again, several times."""
        self._pipette((wells, volume), (wells, -volume))

    @command("irreversible", timeout=_SECONDS)
    def discard_tips(self) -> None:
        """Drop the tips in the trash, with whatever is in them."""
        if not self.layout.has_trash:
            raise Refused("its deck has no trash. Use return_tips")
        self.data.held = []

    @command("reversible", insertable=False, timeout=_SECONDS)
    def return_tips(self) -> None:
        """Put the tips back where they came from. They are then taken again only by name."""
        if left := max(_known_in(tip) for tip in self.data.held):
            raise Refused(f"a tip still holds {left:g} µL. Dispense that, or discard the tips")
        self.data.returned_tips = [*self.data.returned_tips, *(t.origin for t in self.data.held)]
        self.data.held = []

    @command("information", returns=Contents)
    def get_volume(self, well: Places) -> None:
        """Say what a well holds, by the account that is kept of it. Nothing is measured."""
        if len(names := picked(well, self.layout.vessels, "well")) != 1:
            raise Refused("it takes one well", "malformed")
        self.volume_in(names[0])

    @command("reversible", insertable=False)
    def declare_volume(
        self, wells: Places, volume: Annotated[Microlitres, Field(ge=0, le=1e7)]
    ) -> None:
        """Record that a person has filled or emptied wells to a volume. Nothing moves."""
        for name in picked(wells, self.layout.vessels, "well"):
            if volume > (capacity := self.layout.vessels[name].capacity):
                raise Refused(f"{name} holds at most {capacity:g} µL")
            self.data.volumes[name] = volume
        self.needs_a_person(f"only a person can say that {wells} holds {volume:g} µL")

    @command("reversible", insertable=False)
    def declare_tips_refilled(self, rack: Places) -> None:
        """Record that a person has put in a fresh rack of tips. Nothing moves."""
        if not (spots := {*self.layout.rack(rack)}):
            raise Refused(f"there is no rack {rack[:80]!r}. It has {', '.join(self.layout.racks)}")
        self.data.used_tips = [spot for spot in self.data.used_tips if spot not in spots]
        self.data.returned_tips = [spot for spot in self.data.returned_tips if spot not in spots]
        self.needs_a_person(f"only a person can say that {rack} has been refilled")

    @command("reversible", insertable=False)
    def declare_deck_reloaded(self) -> None:
        """Record that a person has set the deck up afresh, as its module has it. Nothing moves."""
        self.data = self.Data()
        self.needs_a_person(
            "only a person can say that the deck is as new, with no tip on a channel"
        )

    @invariant("no well or tip holds less than nothing, or more than it can")
    def volumes_are_possible(self) -> bool:
        vessels, tips = self.layout.vessels, self.layout.tips
        return all(
            0 <= volume <= vessels[name].capacity
            for name, volume in self.data.volumes.items()
            if name in vessels and volume is not None
        ) and all(
            0 <= tip.volume <= tips.get(tip.origin, tip.volume)
            for tip in self.data.held
            if tip.volume is not None
        )

    def volume_in(self, name: str) -> float:
        if (volume := self.data.volumes.get(name, self.layout.vessels[name].start)) is None:
            raise Refused(
                f"what {name} holds is not known, since a step was cut short. Once that is settled "
                "and a person has looked, send declare_volume"
            )
        return float(volume)

    def _tips_to_take(self, tips: str | None, count: int | None) -> list[str]:
        layout, used = self.layout, {*self.data.used_tips}
        if tips is None or tips in layout.racks:
            # One rack serves a pick-up, and racks of another size are never fallen back on.
            racks = [layout.rack(name) for name in ([tips] if tips else layout.racks)]
            for rack in racks:
                left = [spot for spot in rack if spot not in used]
                if len(left) >= (count or 1) and layout.tips[rack[0]] == layout.tips[racks[0][0]]:
                    return left[: count or 1]
            raise Refused(
                f"{tips or 'the deck'} has too few tips left. Once a person has put in a fresh "
                "rack, send declare_tips_refilled"
            )
        spots = picked(tips, layout.spots, "tip")
        if count not in (None, len(spots)):
            raise Refused(f"{tips} is {len(spots)} tips, and count is {count}", "malformed")
        for spot in spots:
            if spot in self.data.returned_tips:
                self.data.returned_tips.remove(spot)
                self.data.used_tips.remove(spot)
            elif spot in used or spot not in layout.tips:
                raise Refused(f"there is no tip at {spot}")
        return spots

    def _pipette(self, *strokes: tuple[str, float]) -> None:
        unknown: dict[str, None] = {}
        for wells, volume in strokes:
            self._move(wells, volume)
            unknown |= dict.fromkeys(picked(wells, self.layout.vessels, "well"))
        held = [HeldTip(origin=tip.origin, volume=None) for tip in self.data.held]
        self.if_cut_short(volumes=self.data.volumes | unknown, held=held)

    def _move(self, wells: str, volume: float) -> None:
        """Into each tip, or out of it if `volume` is negative."""
        for name, tip in zip(
            per_channel(self.layout, wells, len(self.data.held)), self.data.held, strict=True
        ):
            vessel, had = self.layout.vessels[name], self.volume_in(name)
            in_tip, in_well = round(_known_in(tip) + volume, 6), round(had - volume, 6)
            if vessel.is_covered:
                raise Refused(f"{name} is under a lid")
            if in_well < 0:
                raise Refused(f"{name} holds {had:g} µL, which is less than {volume:g} µL")
            if in_tip < 0:
                raise Refused(f"the tip holds {tip.volume:g} µL, which is less than {-volume:g} µL")
            if in_tip > (most := self.layout.tips.get(tip.origin, 0)):
                raise Refused(f"the tip would hold {in_tip:g} µL, and takes {most:g} µL")
            if in_well > vessel.capacity:
                raise Refused(
                    f"{name} would overflow: it would hold {in_well:g} µL, and takes "
                    f"{vessel.capacity:g} µL"
                )
            self.data.volumes[name], tip.volume = in_well, in_tip


def _known_in(tip: HeldTip) -> float:
    if tip.volume is None:
        raise Refused("what its tips hold is not known, since a step was cut short. Discard them")
    return tip.volume


def per_channel(layout: Layout, wells: str, tips: int) -> list[str]:
    """A vessel for each tip that is held. Raises Refused."""
    names = picked(wells, layout.vessels, "well")
    if len(names) == 1 and not layout.vessels[names[0]].is_a_well:
        return names * tips
    if len(names) != tips:
        raise Refused(f"{wells[:80]} is {len(names)} wells, and it holds {tips} tips")
    return names


def with_examples(layout: Layout) -> dict[str, Any]:
    """The commands again, with this deck's names as examples, so that a check can try them."""
    by_volume = sorted(layout.vessels, key=lambda name: -layout.vessels[name].start)
    names = list(dict.fromkeys([*by_volume[:1], *by_volume[-1:]]))
    wells = Annotated[Places, Field(examples=names)]
    smallest = min(layout.tips.values(), default=10.0)
    volume = Annotated[Volume, Field(examples=[smallest / 10, smallest])]
    kinds: dict[str, Any] = {"volume": volume}
    kinds |= dict.fromkeys(("wells", "well", "source", "target"), wells)
    kinds["rack"] = Annotated[Places, Field(examples=layout.racks[:1])]
    members = {
        name: restated(getattr(Handler, name), kinds)
        for name in "aspirate dispense transfer mix get_volume declare_tips_refilled".split()
    }
    return members | {"declare_volume": restated(Handler.declare_volume, {"wells": wells})}
