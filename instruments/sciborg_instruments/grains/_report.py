"""A page with the grain map, pole figures and residuals, which needs no other file."""

from __future__ import annotations

import base64
import html
import io
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from sciborg_instruments.grains._results import Grain
from sciborg_instruments.grains._scan import Scan, norm
from sciborg_instruments.grains._tables import PARTS, Table
from sciborg_instruments.materials._crystal import Crystal
from sciborg_instruments.xrd._geometry import Array

_LISTED, _DRAWN = 200, 20_000
_STYLE = (
    "body{font:15px system-ui;max-width:72em;margin:2em auto;padding:0 1em}img{max-width:100%}"
    "table{display:block;overflow-x:auto;font-size:13px}"
    "td,th{padding:.15em .4em;text-align:right}tr:nth-child(even){background:#f2f2f2}"
)


def page(
    crystal: Crystal,
    grains: Sequence[Grain],
    scan: Scan,
    explained: Array,
    misfit: Array,
    notes: Sequence[str],
) -> str:
    table = Table.of(grains)
    figure = Figure(figsize=(12, 11), dpi=90)
    top, middle, bottom = figure.subplots(3, 3)
    figure.subplots_adjust(0.07, 0.05, 0.96, 0.96, 0.42, 0.3)
    _maps(top[:2], table, np.array([grain.size for grain in grains]))
    _spots(top[2], scan, explained)
    _poles(middle, table, crystal)
    for axes, values, name in zip(
        bottom, np.degrees(misfit).T, ("in 2θ", "along the ring", "in ω"), strict=True
    ):
        limit = 1.5 * np.percentile(np.abs(values), 98)
        axes.hist(values, 50, range=(-limit, limit), histtype="stepfilled")
        axes.set(title=f"Residuals {name}", xlabel="measured − fitted (°)", ylabel="spots")
        axes.locator_params(nbins=4)
        axes.ticklabel_format(axis="x", scilimits=(-1, 3))
    figure.savefig(image := io.BytesIO(), format="png")
    head = [
        "Grain",
        "Completeness",
        "Size",
        *(f"{a} (µm)" for a in "XYZ"),
        *(f"ε{p} (µε)" for p in PARTS),
        "In doubt",
    ]
    rows = ["".join(f"<th>{name}</th>" for name in head)]
    for grain in grains[:_LISTED]:
        cells = [str(grain.id), f"{grain.completeness:.2f}", f"{grain.size:.2f}"]
        for scale, values, errors in (
            (1e3, grain.position, grain.position_error),
            (1e6, grain.strain, grain.strain_error),
        ):
            cells += [
                f"{v * scale:z.0f}&nbsp;±&nbsp;{max(e * scale, 1):.0f}"
                for v, e in zip(values, errors, strict=True)
            ]
        cells.append(", ".join(grain.doubts))
        rows.append("".join(f"<td>{cell}</td>" for cell in cells))
    title = html.escape(f"{len(grains):,} grain{'s' * (len(grains) > 1)} of {crystal.name}")
    left = f"{(~explained).sum():,} of {len(explained):,} spots are unexplained."
    more = f"<p>These are the first {_LISTED}. grains.csv has all.</p>" * (len(grains) > _LISTED)
    return (
        f'<!doctype html><html lang="en"><meta charset="utf-8"><title>{title}</title>'
        f"<style>{_STYLE}</style><h1>{title}</h1><p>{html.escape(' '.join([left, *notes]))}</p>"
        '<img alt="Grain maps, spots, pole figures and residuals" '
        f'src="data:image/png;base64,{base64.b64encode(image.getvalue()).decode()}">'
        f"<table><tr>{'</tr><tr>'.join(rows)}</tr></table>{more}</html>"
    )


def _maps(pair: Sequence[Any], table: Table, sizes: Array) -> None:
    swelling = 1e6 * np.trace(table.strains, axis1=1, axis2=2) / 3
    areas = np.clip(2500 / len(sizes), 6, 150) * sizes ** (2 / 3)
    limit = max(float(np.percentile(np.abs(swelling), 98)), 1)
    for axes, up, title in zip(
        pair, (2, 1), ("Grains from above", "Grains along the beam"), strict=True
    ):
        x, y = table.positions[:, 0], table.positions[:, up]
        dots = axes.scatter(
            x,
            y,
            areas,
            swelling,
            cmap="coolwarm",
            vmin=-limit,
            vmax=limit,
            edgecolors="k",
            linewidths=0.3,
        )
        axes.set(title=title, xlabel="X (mm)", ylabel=f"{'XYZ'[up]} (mm)")
        axes.set_aspect("equal", "datalim")
        axes.margins(0.1)
    pair[0].invert_yaxis()
    pair[1].figure.colorbar(dots, ax=pair[1], label="hydrostatic strain (µε)")


def _spots(axes: Any, scan: Scan, explained: Array) -> None:
    stride = len(explained) // _DRAWN + 1
    for which, colour, name in ((explained, "0.6", "explained"), (~explained, "C3", "not")):
        axes.plot(*scan.points[which][::stride, :2].T, ".", ms=1.5, color=colour, label=name)
    axes.set(title="Spots", xlabel="X (mm)", ylabel="Y (mm)", aspect="equal")
    axes.legend(loc="upper right", markerscale=6, fontsize=8)


def _poles(three: Sequence[Any], table: Table, crystal: Crystal) -> None:
    cubic = crystal.group.crystal_system_str() == "cubic"
    planes = [(1, 0, 0), (1, 1, 0), (1, 1, 1) if cubic else (0, 0, 1)]
    for axes, plane in zip(three, planes, strict=True):
        own = np.unique((crystal.rotations @ crystal.reciprocal @ plane).round(6), axis=0)
        poles = (own @ table.rotations.swapaxes(1, 2)).reshape(-1, 3)
        poles /= np.where(poles[:, 1] < 0, -norm(poles), norm(poles))[:, None]
        x, y = poles[:, [0, 2]].T / np.sqrt(1 + poles[:, 1])
        axes.plot(x, -y, ".", ms=np.clip(60 / np.sqrt(len(x)), 1.5, 8))
        around = np.linspace(0, 2 * np.pi, 200)
        axes.plot(np.cos(around), np.sin(around), "k", lw=0.8)
        axes.text(1.04, 0, "X", va="center")
        axes.text(0, -1.04, "Z", ha="center", va="top")
        axes.set(title="{{{}{}{}}} poles, equal area".format(*plane), aspect="equal")
        axes.axis("off")
