"""`sciborg sim epics`. `sciborg --help` imports this, so it stays light."""

from __future__ import annotations

import argparse
import json
import os
from contextlib import suppress

_STANDARD_PORT = 5064


def configure(parser: argparse.ArgumentParser) -> None:
    """Serve simulated devices over their real protocols."""
    protocols = parser.add_subparsers(title="protocols", metavar="PROTOCOL", required=True)
    text = "serve simulated motor records and signals over Channel Access, on loopback, until interrupted"
    epics = protocols.add_parser("epics", help=text, description=text, allow_abbrev=False)
    add = epics.add_argument
    add(
        "--lab",
        metavar="FILE",
        help="serve this lab's motors and signals (default: the simulated lab's)",
    )
    add("--prefix", default="sim:", help="put before the name of a motor with no pv (default sim:)")
    add("--port", type=int, metavar="N", help="default: EPICS_CA_SERVER_PORT, or 5064")
    add("--speed", type=float, default=1.0, metavar="X", help="times faster than life (default 1)")
    add("--json", action="store_true", help="print one record when it is ready, and nothing else")
    epics.set_defaults(handler=_serve)


def _serve(options: argparse.Namespace) -> int:
    from sciborg_graph import Agent, InputError, Lab, Place, Record
    from sciborg_instruments.epics._model import Signals
    from sciborg_instruments.epics._served import channels_of
    from sciborg_instruments.motor._ioc import LOOPBACK, serve
    from sciborg_instruments.motor._model import Motor

    given = os.environ.get("EPICS_CA_SERVER_PORT") if options.port is None else str(options.port)
    given = given or str(_STANDARD_PORT)
    if not (given.isdecimal() and 1024 <= (port := int(given)) <= 65535):
        raise InputError(f"The port must be from 1024 to 65535, not {given}.")
    lab = Lab.load(options.lab) if options.lab else Lab.simulated()
    with Agent(Lab({})) as agent:
        home = agent.home
    records, pvs, signals = {}, {}, dict[str, object]()
    for name, motor in lab.instruments.items():
        if isinstance(motor, Signals):
            signals |= channels_of(motor.settings, Place(f"epics-{name}", home))
        elif isinstance(motor, Motor) and "device" not in motor.Settings.model_fields:
            pv = motor.settings.pv or options.prefix + name
            served = Motor(**motor.settings.model_dump() | {"pv": pv, "speed": options.speed})
            records[pv] = served.simulated_record(Place(f"epics-{name}", home))
            pvs[name] = pv
    if not (records or signals):
        raise InputError(
            f'{options.lab} has no motor. Add an instrument with use = "motor" or "epics".'
        )
    address = LOOPBACK if port == _STANDARD_PORT else f"{LOOPBACK}:{port}"

    def ready() -> None:
        text = (
            f"Serving {', '.join([*records, *signals])} on {LOOPBACK}:{port}. Ctrl-C ends it. "
            f"To use them:\n\nexport EPICS_CA_AUTO_ADDR_LIST=NO EPICS_CA_ADDR_LIST={address}"
        )
        for name, pv in list(pvs.items())[:1]:
            text += f'\n\n[instruments.{name}]\nuse = "motor"\npv = "{pv}"'
        record = Record(None, "done", text, {"address": address, "pvs": pvs})
        print(json.dumps(record.to_json()) if options.json else text, file=options.out, flush=True)

    with suppress(KeyboardInterrupt):
        serve(records, signals, port, ready)
    return 0
