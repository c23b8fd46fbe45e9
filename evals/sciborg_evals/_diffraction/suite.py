"""Runs the parts that were asked for, each in a scratch folder."""

from __future__ import annotations

import argparse
import os
import shutil
import tempfile
from pathlib import Path

from sciborg_evals._diffraction import PARTS, accuracy, grains
from sciborg_graph import InputError, Record, needs_extra


def evaluate(options: argparse.Namespace) -> Record:
    needs_extra("xrd", "fabio", "pyFAI")
    from sciborg_evals._diffraction.midas import beside_midas
    from sciborg_evals._diffraction.speed import sweep_speed

    if options.geometries < 1 or options.seed < 0 or not 360 <= options.size <= 4320:
        raise InputError("Give at least 1 geometry, a seed from 0, and a size from 360 to 4320.")
    shared = os.environ.get("SCIBORG_TEST_DATA")
    data = Path(options.data) if options.data else Path(shared or "../shared/data") / "xrd"
    met, lines, result = True, [], {}
    midas = shutil.which(options.midas)
    for part in options.part or PARTS:
        if part == "midas" and not midas:
            if options.part:
                raise InputError(f"There is no program {options.midas}. Name it with --midas.")
            lines.append("MIDAS: skipped, since --midas names no program")
            continue
        if part == "real" and not (options.data or options.part or data.is_dir()):
            lines.append("real frames: skipped, since --data names none")
            continue
        with tempfile.TemporaryDirectory() as folder:
            scratch = Path(folder)
            if part == "real":
                found = accuracy.real_frames(data.absolute(), scratch)
            elif part == "random":
                found = accuracy.random_geometries(options.geometries, options.seed, scratch)
            elif part == "sweep":
                found = accuracy.simulated_sweep(options.size, scratch)
            elif part == "midas":
                found = beside_midas(Path(str(midas)).absolute(), options.seed, scratch)
            elif part == "grains":
                found = grains.simulated_grains(options.seed, scratch)
            else:
                found = sweep_speed(options.size, scratch, options.seed)
        met, lines, result[part] = met and found[0], lines + found[1], found[2] | {"met": found[0]}
    return Record(None, "done" if met else "failed", "\n".join(lines), result)
