"""`sciborg xrd` and its options. `sciborg --help` imports this, so it stays light."""

from __future__ import annotations

import argparse
from typing import Any

_OPTIONS: dict[str, dict[str, Any]] = {
    "calibrant": {"metavar": "NAME", "required": True, "help": "see `sciborg xrd calibrants`"},
    "energy": {"metavar": "E", "help": 'with its unit, as in "63 keV"'},
    "wavelength": {"metavar": "L", "help": 'with its unit, as in "0.1968 Å"'},
    "pixel-size": {"metavar": "SIZE", "help": 'as in "150 um" (default: the header\'s)'},
    "detector": {"metavar": "NAME", "help": "one of pyFAI's, in place of the pixel size"},
    "dataset": {"metavar": "HDF5_PATH", "help": "where the frames are, if a file has several sets"},
    "dark": {"metavar": "FILE", "help": "subtracted, scaled by exposure"},
    "mask": {"metavar": "FILE", "help": "an image that is not 0 where pixels are to be left out"},
    "poni": {"metavar": "FILE", "required": True, "help": "the geometry"},
    "bins": {"metavar": "N", "type": int, "help": "default: about one a pixel"},
    "unit": {"choices": ["2theta", "q", "d"], "help": "in degrees (the default), 1/Å or Å"},
    "polarization": {"metavar": "F", "type": float, "help": "-1 to 1 (default: no correction)"},
    "engine": {"choices": ["cpu", "opencl"], "help": "default: cpu"},
    "format": {
        "choices": ["chi", "fxye", "cake"],
        "action": "append",
        "dest": "formats",
        "help": "write this too for each frame (may be repeated)",
    },
    "no-plots": {"action": "store_false", "dest": "plots", "help": "write no HTML report"},
    "sweep": {
        "metavar": "FRAME",
        "nargs": "+",
        "required": True,
        "help": "the frames to integrate",
    },
    "cif": {"metavar": "FILE", "required": True, "help": "the structure"},
    "method": {"choices": ["lebail", "rietveld"], "help": "default: lebail"},
    "d-spacing": {"metavar": "D", "help": 'as in "3.12 Å"'},
    "two-theta": {"metavar": "ANGLE", "help": 'as in "3.6 deg"'},
    "material": {"metavar": "NAME", "help": "a formula or a name, such as Al or kapton"},
    "thickness": {"metavar": "T", "help": 'as in "2 mm"'},
    "density": {"metavar": "RHO", "help": 'as in "7.2 g/cm^3"'},
    "size": {"metavar": "N", "type": int, "default": 2880, "help": "pixels a side (default 2880)"},
    "out": {"metavar": "DIR", "dest": "folder", "help": "where to write (default: reduced/RUN_ID)"},
    "scheduler": {
        "metavar": "ADDRESS",
        "help": "a Dask scheduler, to do the frames on its workers",
    },
    "run-id": {"metavar": "ID", "help": "a name for the run"},
    "json": {"action": "store_true", "help": "print JSON and nothing else"},
}
_CALIBRATE = "calibrant energy wavelength pixel-size detector"
_INTEGRATE = "bins unit polarization engine format"
_FRAMES = "dataset dark mask no-plots out scheduler"
_ACTIONS = {
    "calibrate": ("find the geometry from frames of a calibrant", f"{_CALIBRATE} {_FRAMES}"),
    "integrate": ("integrate frames to patterns", f"poni energy wavelength {_INTEGRATE} {_FRAMES}"),
    "reduce": ("calibrate, then integrate a sweep", f"sweep {_CALIBRATE} {_INTEGRATE} {_FRAMES}"),
    "refine": ("refine a pattern's cell against a CIF", "cif energy wavelength method out"),
    "inspect": ("say what image files hold", "dataset"),
    "calculate": (
        "convert energy, wavelength, d-spacing and angle, or work out attenuation",
        "energy wavelength d-spacing two-theta material thickness density",
    ),
    "calibrants": ("list the calibrants", ""),
    "simulate": ("record an attenuation and exposure sweep on the simulated detector", "size"),
}


def configure(parser: argparse.ArgumentParser) -> None:
    """Calibrate, integrate and refine powder diffraction frames."""
    actions = parser.add_subparsers(title="actions", metavar="ACTION", dest="action", required=True)
    for name, (text, options) in _ACTIONS.items():
        action = actions.add_parser(name, help=text, description=text, allow_abbrev=False)
        if name == "refine":
            action.add_argument("pattern", metavar="PATTERN", help="columns of 2θ and intensity")
        elif name == "simulate":
            action.add_argument("--out", metavar="DIR", dest="folder", default="frames")
        elif "dataset" in options:
            action.add_argument(
                "frames", nargs="+", metavar="FRAME", help="a file, folder or pattern"
            )
        for option in (*options.split(), "run-id", "json"):
            action.add_argument(f"--{option}", **_OPTIONS[option])
    parser.set_defaults(handler=_handle)


def _handle(options: argparse.Namespace) -> int:
    from sciborg_workflows.beamline._actions import carry_out

    return carry_out(options)
