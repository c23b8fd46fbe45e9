"""Figures, drawn without pyplot so that any thread may draw one."""

from __future__ import annotations

import itertools
import textwrap
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

_COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9")


def new_axes(height: float) -> Any:
    from matplotlib.figure import Figure

    axes = Figure(figsize=(6.4, height), dpi=200, layout="constrained").subplots()
    axes.spines[["top", "right"]].set_visible(False)
    axes.tick_params(labelsize=8)
    return axes


def plot_scores(cycles: Sequence[Mapping[str, Any]], score: str, path: Path) -> Path:
    """Each cycle's score, and the best so far. Cycle 0 is the initial program."""
    from matplotlib.ticker import MaxNLocator

    axes = new_axes(3.0)
    numbers = [cycle["cycle"] for cycle in cycles]
    # Only the scores of the furthest stage that was reached share a scale.
    least = min(cycle.get("stages_missed", 0) for cycle in cycles if cycle["score"] is not None)
    early = [
        c["cycle"] for c in cycles if c["score"] is not None and c.get("stages_missed", 0) > least
    ]
    drawn = [c for c in cycles if c["score"] is not None and c["cycle"] not in early]
    scores = {cycle["cycle"]: cycle["score"] for cycle in drawn}
    best = np.fmax.accumulate([scores.get(number, np.nan) for number in numbers])
    axes.step(numbers, best, where="post", color="0.2", linewidth=1.2, label="best so far")
    if 0 in scores:
        axes.axhline(scores[0], color="0.55", lw=0.8, linestyle="--", label="initial program")
    workers = sorted({cycle["worker"] for cycle in cycles[1:]})
    for worker, colour in zip(workers, itertools.cycle(_COLOURS)):
        own = [c for c in drawn if c["worker"] == worker]
        label = f"worker {worker}" if len(workers) <= len(_COLOURS) else None
        points = [c["cycle"] for c in own], [c["score"] for c in own]
        axes.scatter(*points, s=18, color=colour, zorder=3, label=label)
    failed = [cycle["cycle"] for cycle in cycles if cycle["score"] is None]
    if failed or early:
        # A band of their own, with no ticks, so that their height is not read as a score.
        low, high = axes.get_ylim()
        axes.set_yticks([tick for tick in axes.get_yticks() if low <= tick <= high])
        axes.set_ylim(floor := low - 0.12 * (high - low), high)
        axes.axhspan(floor, low, color="0.92", linewidth=0)
        beside = {"transform": axes.get_yaxis_transform(), "ha": "right", "va": "center"}
        axes.text(-0.015, (floor + low) / 2, "off\nscale", fontsize=7, color="0.4", **beside)
    for left_out, mark, why in ((failed, "x", "no correct program"), (early, "v", "stopped early")):
        if left_out:
            place = {"transform": axes.get_xaxis_transform(), "label": why}
            axes.plot(left_out, [0.055] * len(left_out), mark, color="0.4", markersize=4, **place)
    axes.ticklabel_format(axis="y", useOffset=False)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.set_xlabel("Cycle", fontsize=9)
    axes.set_ylabel(textwrap.fill(f"Search score: {score}", 40), fontsize=9, parse_math=False)
    axes.figure.legend(loc="outside upper center", ncols=5, fontsize=8, frameon=False)
    axes.figure.savefig(path, metadata={"Software": None})
    return path


def plot_ablations(effects: Mapping[str, tuple[float, float]], path: Path) -> Path:
    """Each ablation's change in score, with the half-width of its interval."""
    axes = new_axes(0.7 + 0.27 * len(effects))
    changes, widths = zip(*effects.values(), strict=True)
    labels = [name[:1].upper() + name[1:] for name in effects]
    bars = {"xerr": widths, "error_kw": {"linewidth": 1, "capsize": 2}} if any(widths) else {}
    axes.barh(labels, changes, height=0.6, color=_COLOURS[0], alpha=0.8, **bars)
    axes.axvline(0, color="0.2", linewidth=0.8)
    axes.invert_yaxis()
    axes.set_xlabel("Change in search score, from the selected program", fontsize=9)
    axes.figure.savefig(path, metadata={"Software": None})
    return path
