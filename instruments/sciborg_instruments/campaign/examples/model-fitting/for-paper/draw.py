"""The selected program's fit to the training readings, for one seed."""

import numpy as np
from matplotlib.figure import Figure


def draw(candidate, context):
    x, y = np.loadtxt(context.task / "data" / "train.csv", delimiter=",", skiprows=1).T
    times = np.linspace(x.min(), x.max(), 600)
    axes = Figure(figsize=(4.8, 3), dpi=200, layout="constrained").subplots()
    axes.plot(x, y, ".", color="0.6", markersize=3, label="training readings")
    axes.plot(times, candidate.predict(x, y, times, context.seed), color="#0072B2", label="fit")
    axes.set(xlabel="Time", ylabel="Signal")
    axes.spines[["top", "right"]].set_visible(False)
    axes.figure.legend(loc="outside upper center", ncols=2, frameon=False)
    axes.figure.savefig(context.results / "solution.png")
