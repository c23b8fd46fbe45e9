"""Calibration against known geometries: real frames, random ones, and a simulated sweep."""

from __future__ import annotations

import json
import math
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from sciborg_evals._diffraction.command import run_xrd
from sciborg_evals._diffraction.scenes import random_scene
from sciborg_graph import Agent, InputError, Lab, Step
from sciborg_instruments.xrd import Reduction

Finding = tuple[bool, list[str], dict[str, Any]]
# A frame that must be refused has no calibrant, but the command needs one to try.
_STAND_IN: dict[str, Any] = {"calibrant": "CeO2", "wavelength_m": 4.0663e-11}
_MOST_CPU_SECONDS = 5.0


def _errors(fit: dict[str, Any], distance: float, centre: Any) -> tuple[float, float]:
    """In percent and in pixels."""
    off = math.dist((fit["centre_x"], fit["centre_y"]), centre)
    return 100 * abs(fit["distance"] / distance - 1), off


def real_frames(data: Path, scratch: Path) -> Finding:
    try:
        frames = json.loads((data / "manifest.json").read_text())["frames"]
    except (OSError, ValueError, KeyError):
        raise InputError(f"{data} has no manifest.json that lists frames.") from None
    lines, rows = [], []
    for frame in frames:
        known = _STAND_IN | {key: value for key, value in frame.items() if value is not None}
        arguments = [
            *("calibrate", data / known["file"], "--out", scratch / known["name"]),
            *("--wavelength", f"{known['wavelength_m']} m"),
            *("--pixel-size", f"{known['pixel_size_m']} m"),
        ]
        ran = run_xrd(scratch, *arguments, "--calibrant", known["calibrant"])
        fit = ran.record["result"].get("calibrate", {})
        row = {"name": known["name"], "cpu_seconds": ran.cpu, "met": not fit.get("accepted")}
        said = "accepted" if fit.get("accepted") else f"rejected ({fit.get('reason')})"
        if known["expected"].startswith("calibrate"):
            row["met"] = False
            if fit.get("accepted"):
                distance, centre = _errors(fit, known["distance_mm"], known["beam_centre_px"])
                limits = (0.5, 1.0) if known["calibrant"] == "AgBh" else (0.1, 0.5)
                other = "LaB6" if known["calibrant"] == "CeO2" else "CeO2"
                refused = run_xrd(scratch, *arguments, "--no-plots", "--calibrant", other).code == 1
                row |= {"distance_percent": distance, "centre_px": centre}
                row["met"] = distance <= limits[0] and centre <= limits[1] and refused
                verdict = "rejected" if refused else "ACCEPTED"
                said = f"off by {distance:.3f}% and {centre:.2f} px; {verdict} as {other}"
        row["met"] = row["met"] and ran.cpu < _MOST_CPU_SECONDS
        rows.append(row)
        lines.append(f"{known['name']}: {said}; {ran.cpu:.1f} s of CPU for the whole command")
    return all(row["met"] for row in rows), lines, {"frames": rows}


def random_geometries(count: int, seed: int, scratch: Path) -> Finding:
    recovered, wrong, rejected = 0, [], []
    file = scratch / "frame.npy"
    with Agent(Lab({"xrd": Reduction(output=scratch)}), home=scratch) as agent:
        for number in tqdm(range(seed, seed + count), "geometries", disable=None, leave=False):
            scene, counts = random_scene(number)
            np.save(file, scene.expose(scene.rate(number), counts, number))
            args = {"standards": [str(file)], "calibrant": scene.calibrant, "plots": False}
            args |= {"wavelength": scene.wavelength, "pixel_size": scene.pixel}
            fit = agent.run(plan=[Step("xrd", "calibrate", args)]).steps[-1].result
            if not fit.get("accepted"):
                rejected.append(number)
                continue
            distance, centre = _errors(fit, scene.distance, scene.centre)
            recovered += distance <= 0.1 and centre <= 0.5
            wrong += [] if distance <= 0.1 and centre <= 0.5 else [number]
    line = (
        f"{count} random geometries: {recovered} recovered within 0.1% and 0.5 px, "
        f"{len(rejected)} rejected, {len(wrong)} accepted outside that"
    )
    result = {"recovered": recovered, "rejected": rejected, "wrong": wrong}
    return recovered >= 0.95 * count and not wrong, [line], result


def simulated_sweep(size: int, scratch: Path) -> Finding:
    frames = scratch / "frames"
    run_xrd(scratch, "simulate", "--size", size, "--out", frames)
    fits: dict[str, Any] = {}
    for standard in ("CeO2", "LaB6"):
        ran = run_xrd(
            *(scratch, "calibrate", frames / f"{standard}*", "--calibrant", standard, "--no-plots"),
            *(
                "--energy",
                "63 keV",
                "--dark",
                next(frames.glob("dark*")),
                "--out",
                scratch / standard,
            ),
        )
        steps = [step for step in ran.record["steps"] if step["command"] == "fit_one"]
        fits |= {step["args"]["name"]: step["result"] for step in steps}
    distances = [fit["distance"] for fit in fits.values() if fit.get("accepted")] or [math.nan]
    rejected = sorted(name for name, fit in fits.items() if not fit.get("accepted"))
    starved = sorted(name for name in fits if "att5" in name or "att6" in name)
    line = (
        f"simulated sweep at 900 mm: {len(fits) - len(rejected)} of {len(fits)} accepted, from "
        f"{min(distances):.4f} to {max(distances):.4f} mm; rejected: {', '.join(rejected)}"
    )
    met = max(distances) - min(distances) <= 0.04 and rejected == starved
    return met, [line], {"distances_mm": distances, "rejected": rejected}
