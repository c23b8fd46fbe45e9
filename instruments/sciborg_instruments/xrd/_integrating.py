"""The commands that integrate: a sweep, and each frame of it."""

from __future__ import annotations

import os
from collections import Counter
from contextlib import suppress
from pathlib import Path
from typing import Any

from sciborg_graph import InputError, Receipt
from sciborg_instruments.xrd import _writing as writing
from sciborg_instruments.xrd._corrections import Corrections, corrections_for
from sciborg_instruments.xrd._driver import Work
from sciborg_instruments.xrd._frame import show_shape
from sciborg_instruments.xrd._integration import LABELS, Integrator, check_unit, shape_of
from sciborg_instruments.xrd._listing import Source, for_each, list_frames, read_source
from sciborg_instruments.xrd._poni import Poni, flip_note, held
from sciborg_instruments.xrd._reading import read_frame
from sciborg_instruments.xrd._results import Pattern, Sweep

# One more than the cores, so that a frame is read and hashed while another waits for the ledger.
_WORKERS = min((os.cpu_count() or 1) + 1, 16)
_SAMPLED = 3


def integrate(
    work: Work, frames: list[Path], out: Path | None, plots: bool, **options: Any
) -> Sweep:
    job, poni, unit = work.job, held(work), options["unit"]
    dark, mask, dataset = options["dark"], options["mask"], options["dataset"]
    check_unit(poni, unit)
    if "fxye" in (options["formats"] or ()) and unit != "2theta":
        raise InputError("An .fxye file is always in 2θ. Leave out either the format or the unit.")
    sources = list_frames(work, frames, dataset, but=(dark, mask))
    corrections = corrections_for(work, dark, mask, dataset)
    shape, flipped = _first_look(work, poni, sources, dataset, corrections)
    folder = work.folder(out)
    args = options | {"shape": list(shape), "out": folder}
    receipts = for_each(work, "bin_one", sources, args, _WORKERS)
    for path in filter(None, (poni.path, dark, mask)):
        job.input(path)
    done = [receipt for receipt in receipts if receipt.outcome == "done"]
    patterns = [Path(receipt.result["pattern"]) for receipt in done]
    notes = list(filter(None, dict.fromkeys([flipped, *(r.result["notes"] for r in done)])))[:3]
    about = {
        "geometry": poni.entries,
        "wavelength_angstrom": poni.wavelength,
        "corrections": {"solid_angle": True, "splitting": "bounding box", "errors": "Poisson"},
        "options": options,
    }
    writing.write_sweep(job, folder / "sweep.nxs", unit, patterns, about)
    listed = {"inputs": job.files["inputs"], "notes": notes, "frames": list(map(_entry, receipts))}
    writing.write_manifest(job, folder / "manifest.json", about | listed)
    sweep = Sweep(
        integrated=len(done),
        skipped=len(receipts) - len(done),
        bins=len(writing.read_pattern(patterns[0])[0]),
        empty_bins=max(receipt.result["empty_bins"] for receipt in done),
        folder=str(folder),
        notes=" ".join(notes) or None,
    )
    if plots:
        from sciborg_instruments.xrd._report import sweep_report

        sweep.report = str(sweep_report(work, folder, sweep, receipts, unit))
    return sweep


def bin_one(
    work: Work,
    file: Path,
    index: int,
    name: str,
    shape: list[int],
    bins: int | None,
    unit: str,
    polarization: float | None,
    dataset: str | None,
    dark: Path | None,
    mask: Path | None,
    engine: str,
    formats: list[str] | None,
    out: Path | None,
) -> Pattern:
    job, frame = work.job, read_source(work, file, index, dataset)
    poni = work.cache.get("poni", tuple(job.expected.values()), lambda: held(work))
    if frame.data.shape != (size := tuple(shape)):
        raise InputError(
            f"{file} is {show_shape(frame.data.shape)}, but the geometry is for {show_shape(size)}."
        )
    corrections = corrections_for(work, dark, mask, dataset)
    corrections.check(file, size)
    integrator = work.cache.get(
        "integrator",
        (poni.digest, poni.wavelength, size, bins, unit, polarization, corrections),
        lambda: Integrator(poni, size, bins, unit, polarization, corrections),
    )
    lineout = integrator.on_cpu(frame) if engine == "cpu" else integrator.on_opencl(frame)
    columns = lineout.position, lineout.intensity, lineout.error
    if not lineout.error.any():
        raise InputError(f"{file} has no valid pixel: all are masked, negative or saturated.")
    scale, note = corrections.dark_scale(frame)
    about = {
        "source": f"{file.name}, frame {index}",
        "wavelength": poni.wavelength and f"{poni.wavelength:.8g} angstrom",
        "polarization": polarization,
        "dark scale": scale or None,
    }
    folder = work.folder(out)
    text = writing.xye_text(*columns, LABELS[unit], about)
    pattern = writing.write_text(job, folder / f"{name}.xye", text)
    if "chi" in (formats or ()):
        writing.write_text(
            job, folder / f"{name}.chi", writing.chi_text(*columns, LABELS[unit], name)
        )
    if "fxye" in (formats or ()) and unit == "2theta":
        writing.write_text(job, folder / f"{name}.fxye", writing.fxye_text(*columns, name))
    if "cake" in (formats or ()):
        writing.write_cake(job, folder / f"{name}.cake.nxs", unit, integrator.cake(frame), about)
    stated = frame.header.wavelength
    if stated and poni.wavelength and abs(stated / poni.wavelength - 1) > 1e-3:
        note = f"{note or ''} The header's wavelength, {stated:.5g} Å, was overridden.".strip()
    empty = int((lineout.error == 0).sum())
    return Pattern(pattern=str(pattern), masked_pixels=lineout.masked, empty_bins=empty, notes=note)


def _first_look(
    work: Work, poni: Poni, sources: list[Source], dataset: str | None, corrections: Corrections
) -> tuple[tuple[int, ...], str | None]:
    """The sweep's shape, and a warning if its first frame shows the geometry to be flipped."""
    shape, flipped = shape_of(poni), None
    shapes: Counter[tuple[int, ...]] = Counter()
    for source in sources:
        with suppress(InputError):
            frame = read_frame(source.file, source.index, dataset, work.reach)
            if not shapes and shape in (None, frame.data.shape):
                corrections.check(source.file, frame.data.shape)
                flipped = flip_note(poni, *corrections.apply(frame))
            shapes[frame.data.shape] += 1
        if shapes.total() >= (1 if shape else _SAMPLED):
            break
    return shape or (shapes.most_common(1)[0][0] if shapes else (0, 0)), flipped


def _entry(receipt: Receipt) -> dict[str, Any]:
    where = {name: receipt.args[name] for name in ("file", "index")}
    if receipt.outcome != "done":
        return where | {"receipt": receipt.receipt, "skipped": receipt.reason}
    files = {"inputs": receipt.inputs, "outputs": receipt.artifacts}
    return where | {"receipt": receipt.receipt} | receipt.result | files
