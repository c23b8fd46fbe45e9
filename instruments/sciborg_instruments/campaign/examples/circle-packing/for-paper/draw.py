"""The selected program's packing of the unit square. Darker circles are larger."""

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure
from matplotlib.patches import Circle


def draw(candidate, context):
    centres, radii = map(np.asarray, candidate.pack(26))
    axes = Figure(figsize=(4.6, 3.6), dpi=200, layout="constrained").subplots()
    for centre, radius in zip(centres, radii, strict=True):
        colour = colormaps["Blues"](0.1 + 0.6 * (radius / radii.max()) ** 2)
        axes.add_patch(Circle(centre, radius, facecolor=colour, edgecolor="0.2", linewidth=0.6))
    axes.set(xlim=(0, 1), ylim=(0, 1), xticks=[0, 1], yticks=[0, 1], aspect="equal")
    axes.figure.savefig(context.results / "solution.png")
