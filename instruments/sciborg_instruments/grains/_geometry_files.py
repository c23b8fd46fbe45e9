"""Reads where the panels are from hexrd's, MIDAS's or pyFAI's file, into hexrd's laboratory frame.

There the beam runs along −Z, Y is up, and lengths are in mm.
"""

from __future__ import annotations

import io
import re
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import yaml
from scipy.spatial.transform import Rotation

from sciborg_graph import InputError, read_text
from sciborg_instruments.xrd._geometry import Array
from sciborg_instruments.xrd._poni import read_poni
from sciborg_instruments.xrd._reach import Reach

KEV_ANGSTROMS = 12.398419843
# MIDAS's x is along the beam and its z is up.
FROM_MIDAS = np.array([[0.0, -1, 0], [0, 0, 1], [-1, 0, 0]])
_FROM_PYFAI = np.array([[0.0, 0, 1], [0, 1, 0], [-1, 0, 0]])
_GE_RADIUS, _GE_HEADER = 204.8, 8192


@dataclass(frozen=True)
class Panel:
    """A flat grid of pixels. `plane` is the first pixel's centre, and the steps down and along.

    `corner` is where it starts in the image of its `group`. `straighten` takes points as they were
    measured to where a detector with no distortion would have seen them.
    """

    name: str
    plane: Array
    shape: tuple[int, ...] | None
    group: str | None = None
    corner: tuple[int, ...] | None = None
    saturation: float | None = None
    straighten: Callable[[Array], Array] | None = None

    def locate(self, rows: Array, columns: Array) -> Array:
        points = np.column_stack([np.ones(len(rows)), rows, columns]) @ self.plane
        return self.straighten(points) if self.straighten else points


@dataclass(frozen=True)
class Setup:
    """The beam, the rotation stage and the panels. `omega` is the first frame's start and the step.

    It leaves out the first `skip` frames of each file.
    """

    panels: list[Panel]
    wavelength: float | None
    beam: Array = field(default_factory=lambda: np.array([0.0, 0, -1]))
    chi: float = 0.0
    stage: Array = field(default_factory=lambda: np.zeros(3))
    omega: tuple[float, float] | None = None
    note: str | None = None
    skip: int = 0


def read_setup(path: Path, reach: Reach, wavelength: float | None = None) -> Setup:
    try:
        setup = _read(path, reach)
    except KeyError as error:
        raise InputError(f"{path} does not give {error.args[0]}.") from None
    except (TypeError, ValueError, AttributeError, IndexError, yaml.YAMLError) as error:
        detail = " ".join(str(error).split())[:160]
        raise InputError(f"{path} is not a geometry that can be read ({detail}).") from None
    setup = replace(setup, wavelength=wavelength or setup.wavelength)
    if not setup.wavelength or not 0.02 <= setup.wavelength <= 13:
        raise InputError(f"{path} gives no wavelength from 0.02 to 13 Å. State the energy.")
    for panel in setup.panels:
        sizes = np.linalg.norm(panel.plane, axis=1)
        if not (sizes[0] > 1 and (sizes[1:] > 1e-3).all() and (sizes[1:] < 2).all()):
            raise InputError(
                f"{path} has pixels of {sizes[1]:.3g} mm at {sizes[0]:.3g} mm. Check its units."
            )
    return setup


def _read(path: Path, reach: Reach) -> Setup:
    if path.is_file() and h5py.is_hdf5(path):
        with h5py.File(path) as file:
            return _hexrd(path, _unpacked(file["instrument"]))
    text = read_text(path, "geometry file", 1)
    if re.search(r"(?mi)^\s*poni1\s*:", text):
        return _poni(path, reach)
    if re.search(r"(?m)^\s*(Lsd|DetParams)\s", text):
        return _midas(path, text)
    if re.search(r"(?m)^\s*detectors\s*:", text):
        return _hexrd(path, yaml.safe_load(io.StringIO(text)))
    raise InputError(f"{path} is not a hexrd instrument file, a MIDAS parameter file or a .poni.")


def _unpacked(group: Any, depth: int = 0) -> dict[str, Any]:
    if depth > 6:
        raise ValueError("it is nested too deeply")
    found = dict(group.attrs)
    for name in group:
        if not isinstance(group.get(name, getlink=True), h5py.HardLink):
            continue
        if isinstance(item := group[name], h5py.Group):
            found[name] = _unpacked(item, depth + 1)
        elif item.size <= 100:
            # hexrd stores a number as a list of one.
            found[name] = np.asarray(item[()]).item() if item.size == 1 else item[()]
    return {name: v.decode() if isinstance(v, bytes) else v for name, v in found.items()}


def _numbers(values: Any, count: int) -> Array:
    numbers = np.array([float(value) for value in values])
    if len(numbers) != count or not np.isfinite(numbers).all():
        raise ValueError(f"{count} numbers are needed in place of {numbers.tolist()}")
    return numbers


def _hexrd(path: Path, config: dict[str, Any]) -> Setup:
    beam, stage = config["beam"], config.get("oscillation_stage", {})
    vector = beam.get("vector", {})
    azimuth, polar = np.radians(
        _numbers([vector.get(k, 90) for k in ("azimuth", "polar_angle")], 2)
    )
    source = [np.sin(polar) * np.cos(azimuth), np.cos(polar), np.sin(polar) * np.sin(azimuth)]
    panels = [_hexrd_panel(path, str(name), each) for name, each in config["detectors"].items()]
    if not panels:
        raise KeyError("a detector")
    energy = float(beam["energy"])
    return Setup(
        panels,
        KEV_ANGSTROMS / energy if energy else None,
        -np.array(source),
        _numbers([stage.get("chi", 0)], 1)[0],
        _numbers(stage.get("translation", stage.get("t_vec_s", (0, 0, 0))), 3),
    )


def _hexrd_panel(path: Path, name: str, about: dict[str, Any]) -> Panel:
    if str(about.get("detector_type", "planar")).lower() != "planar":
        raise InputError(f"{path}: {name} is not flat, and only flat panels can be used.")
    pixels, transform = about["pixels"], about["transform"]
    rows, columns = int(pixels["rows"]), int(pixels["columns"])
    height, width = _numbers(pixels["size"], 2)
    turn = Rotation.from_rotvec(_numbers(transform["tilt"], 3)).as_matrix()
    centre = _numbers(transform["translation"], 3)
    local = [
        [(1 - columns) * width / 2, (rows - 1) * height / 2, 0],
        [0, -height, 0],
        [width, 0, 0],
    ]
    plane = np.array(local) @ turn.T
    plane[0] += centre
    straighten, distortion = None, about.get("distortion") or {}
    if any(float(value) for value in distortion.get("parameters", ())):
        known = {"ge_41rt": (_straighten_ge, 6), "dexela_2923": (_straighten_dexela, 8)}
        if (kind := str(distortion["function_name"])).lower() not in known:
            raise InputError(f"{path}: the distortion {kind} is not GE_41RT or Dexela_2923.")
        function, count = known[kind.lower()]
        straighten = partial(function, centre, turn, _numbers(distortion["parameters"], count))
    corner = pixels.get("roi")
    return Panel(
        name,
        plane,
        (rows, columns),
        str(about["group"]) if about.get("group") else None,
        None if corner is None else tuple(map(int, _numbers(corner, 2))),
        float(about.get("saturation_level") or 0) or None,
        straighten,
    )


def _straighten_ge(centre: Array, turn: Array, terms: Array, points: Array) -> Array:
    x, y, _ = ((points - centre) @ turn).T
    radius, angle = np.hypot(x, y) / _GE_RADIUS, np.arctan2(y, x)
    growth = sum(
        terms[n] * radius ** terms[n + 3] * np.cos(m * angle) for n, m in enumerate((2, 4, 0))
    )
    return np.asarray(points + (points - centre) * np.asarray(growth)[:, None])


def _straighten_dexela(centre: Array, turn: Array, shifts: Array, points: Array) -> Array:
    """Each quadrant has a shift of its own, anticlockwise from the upper right."""
    x, y, _ = ((points - centre) @ turn).T
    quadrant = (np.arctan2(y, x) // (np.pi / 2)).astype(int)
    return np.asarray(points + shifts.reshape(4, 2)[quadrant] @ turn.T[:2])


def _midas(path: Path, text: str) -> Setup:
    lines = [line.partition("#")[0].replace(";", " ").split() for line in text.splitlines()]
    given = {words[0]: words[1:] for words in lines if words}

    def number(key: str, default: float | None = None) -> float:
        if default is not None and key not in given:
            return default
        return float(_numbers(given[key][:1], 1)[0])

    unknown = [key for key in given if re.fullmatch(r"Wedge|Parallax|p([6-9]|\d\d)", key)]
    unknown = [key for key in unknown if number(key)]
    unknown += given.keys() & {"DetParams", "PanelShiftsFile", "ResidualCorrectionMap"}
    if unknown:
        raise InputError(f"{path} sets {', '.join(unknown)}, which cannot be applied here.")
    distance, pixel = number("Lsd") / 1000, number("px") / 1000
    column, row = _numbers(given["BC"][:2], 2)
    tilts = [number(key, 0) for key in ("tx", "ty", "tz")]
    turn = Rotation.from_euler("XYZ", tilts, degrees=True).as_matrix()
    plane = pixel * np.array([[0, column, -row], [0, 0, 1], [0, -1, 0]]) @ turn.T
    plane[0, 0] += distance
    side = number("NrPixels", 0)
    rows, columns = int(number("NrPixelsZ", side)), int(number("NrPixelsY", side))
    # The geometry is that of the image after its flips, so they are undone from the last.
    for option in reversed([words[1] for words in lines if words[:1] == ["ImTransOpt"]]):
        if option == "3":
            plane, rows, columns = plane[[0, 2, 1]], columns, rows
        elif option in ("1", "2"):
            axis, count = (2, columns) if option == "1" else (1, rows)
            if not count:
                raise KeyError("NrPixels")
            plane[0] += (count - 1) * plane[axis]
            plane[axis] *= -1
        elif option != "0":
            raise ValueError(f"ImTransOpt is {option}, and not 0 to 3")
    straighten, terms = None, np.array([number(f"p{n}", 0) for n in range(6)])
    if terms.any():
        radius = number("RhoD" if "RhoD" in given else "MaxRingRad") / 1000
        straighten = partial(_straighten_midas, distance, radius, terms)
    omega = None
    if (first := {"OmegaStart", "OmegaFirstFile"} & given.keys()) and "OmegaStep" in given:
        # MIDAS gives a frame one angle, which is here its middle.
        omega = number(min(first)) - number("OmegaStep") / 2, number("OmegaStep")
    shape = (rows, columns) if rows and columns else None
    limit = number("UpperBoundThreshold", 0) or None
    panel = Panel("detector", plane @ FROM_MIDAS.T, shape, None, None, limit, straighten)
    note, skip = None, int(number("SkipFrame", 0))
    if skip < 0 or (not skip and number("HeadSize", 0) > _GE_HEADER):
        raise InputError(f"{path} needs a SkipFrame that says how many frames to leave out.")
    if skip:
        note = (
            f"With this file's angles, SkipFrame leaves out the first {skip} of each file's frames, "
            "and OmegaStart is the next one's. With any other angles, every frame is used."
        )
    return Setup([panel], number("Wavelength", 0) or None, omega=omega, note=note, skip=skip)


def _straighten_midas(distance: float, edge: float, p: Array, points: Array) -> Array:
    x, y, z = points.T
    r, angle = np.hypot(x, y) * distance / -z / edge, np.arctan2(y, x)
    growth = (p[0] * np.cos(2 * angle) + p[2]) * r**2 + p[4] * r**6
    growth += (p[1] * np.cos(4 * angle + np.radians(p[3])) + p[5]) * r**4
    return np.column_stack([x * (1 + growth), y * (1 + growth), z])


def _poni(path: Path, reach: Reach) -> Setup:
    poni = read_poni(path, reach)
    if poni.grid:
        plane = np.array(poni.plane(poni.pixel))
    else:
        detector = poni.detector
        if not (detector.uniform_pixel and detector.IS_FLAT):
            raise InputError(f"{path} has uneven pixels or a spline, which cannot be applied here.")
        pixels = np.array([0.0, 1000, 0]), np.array([0.0, 0, 1000])
        plane = np.array(poni.build(detector).calc_pos_zyx(None, *pixels), float).T
        plane[1:] = (plane[1:] - plane[0]) / 1000
    plane = 1000 * plane @ _FROM_PYFAI.T
    note = (
        f"By this .poni the rows run {'up' if plane[1, 1] > 0 else 'down'}. Rings cannot show that: "
        "if they do not, the grains are mirrored top to bottom."
    )
    return Setup([Panel("detector", plane, poni.shape)], poni.wavelength, note=note)
