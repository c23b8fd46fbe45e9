"""A sweep from files to files, beside each of pyFAI's CPU methods with the same splitting."""

from __future__ import annotations

import time
from pathlib import Path
from typing import Any

import fabio
import numpy as np
import pyFAI
from PIL import Image

from sciborg_evals._diffraction.accuracy import Finding
from sciborg_evals._diffraction.command import run_xrd
from sciborg_graph import SciborgError
from sciborg_instruments.detector import Scene

_BINS, _SHORT, _LONG, _DISTINCT = 2000, 20, 200, 5
_METHODS = [(kind, "cython") for kind in ("csr", "csc", "lut", "histogram")]
_METHODS += [("csr", "python"), ("csc", "python")]


def sweep_speed(size: int, scratch: Path) -> Finding:
    """The cost of a frame is the difference between a long and a short sweep, over their frames."""
    poni, files = _record(size, scratch)
    runs = []
    for count in (1, _SHORT, _LONG):  # the first compiles the kernel, if that is not cached
        options = "--poni", poni, "--bins", _BINS, "--out", scratch / f"out{count}"
        runs.append(run_xrd(scratch, "integrate", *files[:count], *options))
        if runs[-1].code:
            raise SciborgError(f"The sweep failed: {runs[-1].record['answer']}")
    _, short, long = runs
    wall, cpu = (
        (a - b) / (_LONG - _SHORT) for a, b in ((long.wall, short.wall), (long.cpu, short.cpu))
    )
    peers = {"/".join(method): _peer(poni, files, method, scratch) for method in _METHODS}
    best = min(peers, key=lambda name: peers[name]["wall"])
    least_cpu = min(peer["cpu"] for peer in peers.values())
    differs = _difference(poni, files[0], scratch / f"out{_LONG}" / f"{files[0].stem}.xye")
    ratio, growth = peers[best]["wall"] / wall, long.megabytes / short.megabytes
    lines = [
        f"pyFAI {name}: {1e3 * peer['wall']:.0f} ms a frame ({1e3 * peer['cpu']:.0f} ms of CPU)"
        for name, peer in peers.items()
    ]
    lines += [
        f"sciborg: {1e3 * wall:.1f} ms a frame ({1e3 * cpu:.1f} ms of CPU), and "
        f"{short.wall - _SHORT * wall:.1f} s a sweep to start, set up and report",
        f"{ratio:.1f}× as fast as pyFAI's best ({least_cpu / cpu:.1f}× by CPU time); "
        f"intensities and errors differ by at most {differs:.1e}",
        f"peak memory: {short.megabytes:.0f} MB for {_SHORT} frames, {long.megabytes:.0f} MB for {_LONG}",
    ]
    result = {"pyfai": peers, "wall": wall, "cpu": cpu, "ratio": ratio, "difference": differs}
    result["megabytes"] = [short.megabytes, long.megabytes]
    return ratio >= 5 and differs <= 1e-4 and growth < 1.1, lines, result


def _record(size: int, scratch: Path) -> tuple[Path, list[Path]]:
    """Most files are hard links to the first few, so both sides read from the page cache."""
    scene = Scene(
        "CeO2", 0.1968, (size, size), 432e3 / size, 900, (0.49 * size, 0.502 * size), 0.35
    )
    rate, poni = scene.rate(), scratch / "sweep.poni"
    scene.geometry().save(str(poni))
    files = [scratch / f"frame_{number:04}.tif" for number in range(_LONG)]
    for number, file in enumerate(files):
        if number < _DISTINCT:
            Image.fromarray(scene.expose(rate, 3000, number)).save(file)
        else:
            file.hardlink_to(files[number % _DISTINCT])
    return poni, files


def _integrate(integrator: Any, file: Path, method: tuple[str, str], **options: Any) -> Any:
    """The simulated dead pixels are −2, so pyFAI's dummy value masks them at no extra cost."""
    options |= {"unit": "2th_deg", "error_model": "poisson", "dummy": -2, "delta_dummy": 1.5}
    return integrator.integrate1d(fabio.open(file).data, _BINS, method=("bbox", *method), **options)


def _peer(
    poni: Path, files: list[Path], method: tuple[str, str], scratch: Path
) -> dict[str, float]:
    integrator, times = pyFAI.load(str(poni)), []
    for file in files[:8]:
        began = time.perf_counter(), time.process_time()
        np.savetxt(scratch / "peer.xye", np.column_stack(_integrate(integrator, file, method)))
        times.append((time.perf_counter() - began[0], time.process_time() - began[1]))
    wall, cpu = np.median(times[1:], axis=0)
    return {"wall": float(wall), "cpu": float(cpu)}


def _difference(poni: Path, file: Path, ours: Path) -> float:
    theirs = _integrate(pyFAI.load(str(poni)), file, ("csr", "cython"))
    full = theirs.count > 0
    return float(np.abs(np.loadtxt(ours)[full] / np.column_stack(theirs)[full] - 1).max())
