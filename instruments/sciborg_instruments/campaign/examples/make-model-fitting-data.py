"""Writes the model-fitting example's data. It holds the true signal, so it is not in the task."""

from pathlib import Path

import numpy as np

random = np.random.default_rng(2026)
for name, count, outliers in (("train", 300, 0.1), ("validation", 150, 0), ("test", 300, 0)):
    time = np.sort(random.uniform(0, 10, count))
    signal = np.exp(-time / 6) * np.sin(2 * time + 0.2 * time**2) + random.normal(0, 0.06, count)
    signal += (random.random(count) < outliers) * random.normal(0, 1.5, count)
    path = Path(__file__).parent / "model-fitting" / "data" / f"{name}.csv"
    table = np.column_stack([time, signal])
    np.savetxt(path, table, "%.6f", ",", header="time,signal", comments="")
