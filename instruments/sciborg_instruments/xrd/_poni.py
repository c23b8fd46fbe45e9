"""Reads and writes pyFAI's `.poni` files, and tells when one is for a flipped frame."""

from __future__ import annotations

import hashlib
import io
import json
import logging
import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from pyFAI.detectors import ALL_DETECTORS, Detector
from pyFAI.geometry import Geometry as PyfaiGeometry
from pyFAI.io.ponifile import PoniFile

from sciborg_graph import InputError, Outcome, read_text
from sciborg_instruments.xrd._driver import Work
from sciborg_instruments.xrd._geometry import Array, Geometry
from sciborg_instruments.xrd._physics import significant, wavelength_of
from sciborg_instruments.xrd._reach import Reach
from sciborg_instruments.xrd._results import Placement

logging.getLogger("pyFAI").addHandler(logging.NullHandler())
logging.getLogger("pyFAI").propagate = False

_REQUIRED = "distance", "poni1", "poni2", "rot1", "rot2"
_NUMBERS = (*_REQUIRED, "rot3", "wavelength", "pixelsize1", "pixelsize2")
_FLIPS = {"top to bottom": (True, False), "left to right": (False, True), "both ways": (True, True)}


@dataclass(frozen=True)
class Poni:
    """A file's entries. `calibrations` counts those appended to it, of which the last holds."""

    path: Path
    entries: dict[str, str]
    digest: str
    calibrations: int
    wavelength: float | None

    def build(self, kind: Any = PyfaiGeometry) -> Any:
        """A pyFAI geometry or integrator of its own."""
        try:
            parsed = PoniFile(dict(self.entries))
            if not 0 < parsed.detector.pixel1 < 0.01 or not 0 < parsed.detector.pixel2 < 0.01:
                raise ValueError("the pixel size must be in metres")
            # Each of pyFAI's setters collects garbage, which is slow, so all is given at once.
            built = kind(
                **{name: getattr(parsed, name) for name in ("dist", *_REQUIRED[1:], "rot3")},
                detector=parsed.detector,
                wavelength=self.wavelength and self.wavelength * 1e-10,
            )
            if parsed.parallax:
                built.enable_parallax(True)
        except Exception as error:
            raise InputError(
                f"{self.path} does not describe a detector and its pixel size ({error})."
            ) from None
        return built


def read_poni(path: Path, reach: Reach, wavelength: float | None = None) -> Poni:
    text = read_text(path, "geometry file", 1)
    entries: dict[str, str] = {}
    calibrations = 0
    for line in text.splitlines():
        key, colon, value = (part.strip() for part in line.partition(":"))
        if colon and not key.startswith("#"):
            entries[key.lower()] = value
            calibrations += key.lower() == "distance"
    if missing := [key.capitalize() for key in _REQUIRED if key not in entries]:
        raise InputError(f"{path} is not a complete .poni file: it has no {', '.join(missing)}.")
    entries = {"rot3": "0"} | {k: v for k, v in entries.items() if v.lower() != "none"}
    for key in _NUMBERS:
        if (key in entries or key in _REQUIRED) and not _is_finite(entries.get(key, "")):
            raise InputError(f"{path}: {key} is {entries.get(key, '')[:40]!r}, not a plain number.")
    own = float(entries.get("wavelength", 0)) * 1e10
    if not 0 < float(entries["distance"]) < 50 or (own and not 0.02 <= own <= 13):
        raise InputError(
            f"{path}: the distance and the wavelength must be positive, and in metres."
        )
    _place_files(entries, path, reach)
    digest = hashlib.sha256(text.encode()).hexdigest()[:16]
    return Poni(path, entries, digest, calibrations, wavelength or significant(own, 12) or None)


def _is_finite(text: str) -> bool:
    try:
        return "_" not in text and math.isfinite(float(text))
    except ValueError:
        return False


def _place_files(entries: dict[str, str], path: Path, reach: Reach) -> None:
    """A .poni can name a spline or a detector file, which must be within reach too."""

    def placed(name: str) -> str:
        file = reach.check(path.parent / name)
        if not file.is_file():
            raise InputError(f"{path} needs {name}, which is no known detector and no file here.")
        return str(file)

    detector = entries.get("detector", "detector")
    if not {detector.lower(), detector.lower().replace(" ", "")} & set(ALL_DETECTORS):
        entries["detector"] = placed(detector)
    if entries.get("splinefile"):
        entries["splinefile"] = placed(entries["splinefile"])
    if "detector_config" in entries:
        try:
            config = dict(json.loads(entries["detector_config"]))
        except (ValueError, TypeError, RecursionError):
            raise InputError(f"{path}: Detector_config is not a JSON object.") from None
        for key, value in config.items():
            if key.lower() in ("splinefile", "filename") and value:
                config[key] = placed(str(value))
        entries["detector_config"] = json.dumps(config)


def held(work: Work) -> Poni:
    """The geometry that the machine accepted."""
    data = work.job.expected
    poni = read_poni(Path(data["poni"]), Reach(), data["wavelength"])
    if poni.digest != data["digest"]:
        raise InputError(f"{poni.path} has changed since it was accepted. Load it again.")
    return poni


def as_data(poni: Poni, source: str | None = None) -> dict[str, Any]:
    place = {"poni": str(poni.path), "digest": poni.digest}
    return place | {"wavelength": poni.wavelength, "source": source}


def load_poni(work: Work, poni: Path, energy: float | None, wavelength: float | None) -> Outcome:
    own, stated = read_poni(poni, work.reach), wavelength_of(energy, wavelength)
    loaded, notes = read_poni(poni, work.reach, stated), []
    if stated and own.wavelength and abs(stated / own.wavelength - 1) > 1e-4:
        notes.append(f"The file's wavelength is {own.wavelength:.6g} Å. Yours was used.")
    if loaded.calibrations > 1:
        notes.append(f"The file holds {loaded.calibrations} calibrations. The last was used.")
    work.job.input(poni)
    return Outcome(result=_placement(loaded, " ".join(notes)), data=as_data(loaded))


def get_geometry(work: Work) -> Placement:
    return _placement(held(work))


def _placement(poni: Poni, notes: str = "") -> Placement:
    fit2d = poni.build().getFit2D()
    return Placement(
        distance=round(fit2d["directDist"], 4),
        centre_x=round(fit2d["centerX"], 3),
        centre_y=round(fit2d["centerY"], 3),
        tilt=round(fit2d["tilt"], 4),
        tilt_plane=round(fit2d["tiltPlanRotation"], 2),
        wavelength=poni.wavelength and significant(poni.wavelength, 7),
        poni=str(poni.path),
        notes=notes or None,
    )


def poni_text(geometry: Geometry, shape: tuple[int, ...], wavelength: float) -> str:
    detector = Detector(*geometry.pixel, max_shape=shape)
    text = io.StringIO()
    PoniFile(
        PyfaiGeometry(**geometry.poni(), detector=detector, wavelength=wavelength * 1e-10)
    ).write(text)
    # Without its date, one fit always gives the same file.
    return "".join(line for line in text.getvalue().splitlines(True) if "done on" not in line)


def flip_note(poni: Poni, image: Array, valid: Array) -> str | None:
    """A warning if the frame's rings are far sharper with the geometry mirrored."""
    geometry, random = poni.build(), np.random.default_rng(0)
    row, column = (random.integers(size, size=150_000) for size in image.shape)
    row, column = row[valid[row, column]], column[valid[row, column]]
    if len(row) < 1000:
        return None
    values = image[row, column]
    values = np.sqrt(np.clip(values, 0, np.percentile(values, 99.9)))
    if geometry.detector.shape is None:
        geometry.detector.shape = geometry.detector.max_shape = image.shape

    def sharpness(vertical: bool, horizontal: bool) -> float:
        down = image.shape[0] - 1 - row if vertical else row
        along = image.shape[1] - 1 - column if horizontal else column
        depth, *across = geometry.calc_pos_zyx(d1=down.astype(float), d2=along.astype(float))
        angle = np.arctan2(np.hypot(*across), depth)
        bins = ((angle - angle.min()) / np.ptp(angle) * max(image.shape) / 2).astype(np.intp)
        counts, totals, box = np.bincount(bins), np.bincount(bins, values), np.ones(15)
        smooth = np.convolve(totals, box, "same") / (np.convolve(counts, box, "same") + 1e-9)
        explained = ((totals - smooth * counts) ** 2 / (counts + 1)).sum()
        return float(explained / (values.var() * len(counts) + 1e-30))

    score, way = max((sharpness(*flip), way) for way, flip in _FLIPS.items())
    if score < max(5.0, 2 * sharpness(False, False)):
        return None
    origin = ", as Dioptas writes them" * (way == "top to bottom")
    return (
        f"WARNING: the .poni is for a frame flipped {way}{origin}. "
        "The rings are smeared: calibrate again, or mirror the .poni."
    )
