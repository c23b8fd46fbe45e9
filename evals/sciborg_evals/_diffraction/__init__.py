"""`sciborg eval diffraction` and its options. `sciborg --help` imports this, so it stays light."""

from __future__ import annotations

import argparse

from sciborg_evals._cli import _handled_by

PARTS = "real", "random", "sweep", "speed", "grains", "midas"


def configure(parser: argparse.ArgumentParser) -> None:
    """measure calibration's accuracy, integration's speed beside pyFAI, and grain mapping"""
    add = parser.add_argument
    add("--part", choices=PARTS, action="append", help="only this part (may be repeated)")
    add("--data", metavar="DIR", help="real frames with a manifest.json, for the part `real`")
    add("--geometries", type=int, default=100, metavar="N", help="random ones (default 100)")
    add(
        "--seed",
        type=int,
        default=0,
        help="of the first random geometry, the timed sweep and the grains",
    )
    add("--midas", default="midas-pipeline", metavar="PROGRAM", help="for the part `midas`")
    add("--size", type=int, default=2880, metavar="N", help="pixels a side (default 2880)")
    _handled_by(parser, "_diffraction.suite")
