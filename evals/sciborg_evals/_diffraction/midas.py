"""Times `sciborg xrd grains` beside midas-pipeline, on one HDF5 file and one parameter file."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import h5py
import numpy as np
import yaml
from scipy.spatial.transform import Rotation

from sciborg_evals._diffraction.command import measured, run_xrd
from sciborg_evals._diffraction.grains import score
from sciborg_graph import InputError

# MIDAS reads every pixel, and takes hours over a scan of the usual size.
_GRAINS, _SIDE, _FRAMES = 30, 512, 720
_TARGET = 5
_SEARCH = """FileStem ni; Ext .h5; Padding 6; StartFileNrFirstLayer 1; StartNr 1; dataLoc exchange/data
LatticeConstant 3.52387 3.52387 3.52387 90 90 90; SpaceGroup 225; NumPhases 1; PhaseNr 1
p0 0; p1 0; p2 0; p3 0; p4 0; Wedge 0; RhoD 204800; MaxRingRad 204800; ImTransOpt 0
RingThresh 1 25; RingThresh 2 25; RingThresh 3 25; RingThresh 4 25; RingThresh 5 25
OmegaRange -180 180; MinOmeSpotIDsToIndex -90; MaxOmeSpotIDsToIndex 90; OverAllRingToIndex 2
Vsample 10000000; BeamThickness 200; GlobalPosition 100; Rsample 600; Hbeam 300
tInt 0.3; tGap 0.15; UpperBoundThreshold 70000; NrFilesPerSweep 1; Completeness 0.6; MinNrSpots 2
UseFriedelPairs 1; StepSizeOrient 0.2; StepSizePos 100; MinEta 6; Width 3000
MarginRadial 800; MarginEta 800; MarginOme 0.75; MarginRadius 500; MargABC 4.8; MargABG 4.8
BoxSize -1000000 1000000 -1000000 1000000; OmeBinSize 0.1; EtaBinSize 0.1
Twins 0; TakeGrainMax 0; DiscModel 0; DiscArea 2250000"""


def beside_midas(program: Path, seed: int, scratch: Path) -> tuple[bool, list[str], dict[str, Any]]:
    home, shared = scratch / "home", ("--cif", "Ni", "--out", scratch)
    frames, parameters = simulate_for_midas(seed, scratch)
    ours = run_xrd(home, "grains", frames, "--geometry", parameters, *shared)
    found, false = score(home, scratch, "Ni") if not ours.code else (0, 0)
    options = (
        f"run --scan-mode ff --n-cpus 1 --device cpu --result midas --params {parameters.name}"
    )
    theirs = measured([str(program), *options.split()], folder=scratch)
    if theirs.code or not (tables := list(scratch.glob("midas/*/Grains.csv"))):
        raise InputError(f"{program} gave no grains. It ended with: {theirs.output[-300:]}")
    listed = sum(line[0] != "%" for line in tables[0].read_text().splitlines())
    ratio = theirs.cpu / ours.cpu
    line = (
        f"{_GRAINS} grains of Ni: we find {found} and {false} false in {ours.cpu:.1f} s of CPU, and "
        f"MIDAS lists {listed} in {theirs.cpu:.1f} s, so we are {ratio:.1f}× as fast"
    )
    result = {"found": found, "false": false, "cpu": ours.cpu, "ratio": ratio}
    result |= {"midas_grains": listed, "midas_cpu": theirs.cpu}
    return ratio >= _TARGET and found >= listed and not false, [line], result


def simulate_for_midas(seed: int, folder: Path, count: int = _GRAINS) -> tuple[Path, Path]:
    """The frames and the parameter file. MIDAS's rows run up, and its turn starts at -180°."""
    size = "--size", _SIDE, "--frame-count", _FRAMES, "--count", count, "--seed", seed
    run_xrd(folder / "home", "simulate-grains", "--cif", "Ni", "--out", folder, *size)
    frames, parameters = folder / "ni_000001.h5", folder / "parameters.txt"
    with np.load(folder / "frames.npz") as cache, h5py.File(frames, "w") as file:
        shape = _FRAMES, _SIDE, _SIDE
        stack = file.create_dataset("exchange/data", shape, "u2", chunks=(1, *shape[1:]))
        for number in range(_FRAMES):
            own, frame = (number + _FRAMES // 2) % _FRAMES, np.zeros(shape[1:], "u2")
            frame[cache[f"{own}_row"], cache[f"{own}_col"]] = cache[f"{own}_data"]
            stack[number] = frame[::-1]
    stated = {"RawFolder": folder, **_geometry(folder / "instrument.yml")}
    lines = [f"{key} {value}" for key, value in stated.items()]
    parameters.write_text("\n".join([*lines, _SEARCH.replace("; ", "\n"), ""]))
    return frames, parameters


def _geometry(path: Path) -> dict[str, object]:
    """From hexrd's axes to MIDAS's: along the beam, to the left, and up."""
    instrument = yaml.safe_load(path.read_text())
    panel, step = instrument["detectors"]["panel"], 360 / _FRAMES
    placed, pixel = panel["transform"], panel["pixels"]["size"][0]
    centre, tilt = (np.array([-z, -x, y]) for x, y, z in (placed["translation"], placed["tilt"]))
    turn = Rotation.from_rotvec(tilt)
    normal, left, up = turn.as_matrix().T
    distance = centre @ normal / normal[0]
    beam, middle = np.array([distance, 0, 0]) - centre, (_SIDE - 1) / 2
    return {
        "NrPixels": _SIDE,
        "px": 1000 * pixel,
        "Lsd": 1000 * distance,
        "BC": f"{middle - beam @ left / pixel} {middle + beam @ up / pixel}",
        **dict(zip(("tx", "ty", "tz"), turn.as_euler("XYZ", degrees=True), strict=True)),
        "Wavelength": 12.398419843 / instrument["beam"]["energy"],
        "EndNr": _FRAMES,
        "OmegaStart": step / 2 - 180,
        "OmegaEnd": 180 - step / 2,
        "OmegaStep": step,
    }
