"""The libraries' own simulators, made to outlive a killed process and to log, as hardware would."""

from __future__ import annotations

import os
import time
from pathlib import Path
from typing import Any

_SECONDS_TO_ACT = 0.1  # so that many kills land in a step


def logged(home: str | Path) -> list[str]:
    path = Path(home, "device.log")
    return path.read_text().splitlines() if path.exists() else []


def _log(line: str) -> None:
    with Path(os.environ["SCIBORG_HOME"], "device.log").open("a") as file:
        file.write(f"{line}\n")
    time.sleep(_SECONDS_TO_ACT)


def _lasting(kind: Any, start: str) -> Any:
    def move(self: Any, value: float) -> Any:
        _log(f"{value:g}")
        return kind.set(self, value)

    where = float(["0", *logged(os.environ["SCIBORG_HOME"])][-1])
    return type("Lasting", (kind,), {"set": move})(name="axis", **{start: where})


def _handler() -> Any:
    from pylabrobot import liquid_handling, resources

    def noting(name: str) -> Any:
        async def operate(self: Any, ops: Any, use_channels: Any) -> None:
            _log(f"{name} {ops[0].resource.name}")

        return operate

    operations = {
        name: noting(name) for name in ("pick_up_tips", "drop_tips", "aspirate", "dispense")
    }
    backend = type("Noting", (liquid_handling.LiquidHandlerChatterboxBackend,), operations)()
    deck, plate = resources.STARLetDeck(), resources.cor_96_wellplate_360uL_Fb("plate")
    deck.assign_child_resource(resources.hamilton_96_tiprack_300uL("tips"), rails=3)
    deck.assign_child_resource(plate, rails=15)
    plate.get_well("A1").tracker.set_volume(300)
    return liquid_handling.LiquidHandler(backend, deck)


def __getattr__(name: str) -> Any:
    """Each device is made when a lab file first names it."""
    if name == "sim_motor":
        from ophyd_async.sim import SimMotor

        device = _lasting(SimMotor, "initial_value")
    elif name == "syn_axis":
        from ophyd.sim import SynAxis

        device = _lasting(SynAxis, "value")
    elif name == "epics_motor":
        from ophyd import EpicsMotor

        device = EpicsMotor("sim:axis", name="axis")
    elif name == "handler":
        device = _handler()
    else:
        raise AttributeError(name)
    globals()[name] = device
    return device
