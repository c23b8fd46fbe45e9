"""How many simulated grains `sciborg xrd grains` finds, and how its time and memory grow."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from sciborg_evals._diffraction.command import run_xrd

SAMPLES = ("Ti", 100), ("Ni", 100), ("Ni", 1000)


def simulated_grains(
    seed: int, scratch: Path, samples: tuple[tuple[str, int], ...] = SAMPLES
) -> tuple[bool, list[str], dict[str, Any]]:
    met, lines, result = True, [], {}
    for phase, count in samples:
        folder, home = scratch / f"{phase}-{count}", scratch / "home"
        shared = "--cif", phase, "--out", folder
        run_xrd(home, "simulate-grains", "--count", count, "--seed", seed, *shared)
        ran = run_xrd(
            home, "grains", folder / "frames.npz", "--geometry", folder / "instrument.yml", *shared
        )
        found, false = score(home, folder, phase) if not ran.code else (0, 0)
        met = met and found >= 0.99 * count and not false
        lines.append(
            f"{count:,} grains of {phase}: {found:,} found and {false} false, in {ran.cpu:.1f} s of "
            f"CPU and {ran.megabytes:.0f} MB"
        )
        result[folder.name] = {
            "found": found,
            "false": false,
            "cpu": ran.cpu,
            "wall": ran.wall,
            "megabytes": ran.megabytes,
        }
    return met, lines, result


def score(home: Path, folder: Path, phase: str) -> tuple[int, int]:
    """A grain is found if it is within 0.1° and 0.1 mm of a true one. Any other is false."""
    tables = folder / "truth.out", folder / "grains.out"
    limits = "--max-angle", "0.1 deg", "--max-shift", "0.1 mm"
    matches = run_xrd(home, "match", *tables, *limits, "--cif", phase, "--out", folder)
    scored = matches.record["steps"][0]["result"]
    return scored["matched"], len(scored["new"])
