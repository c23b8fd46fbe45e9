"""Ridge regression on random Fourier features, reweighted against outliers."""

import numpy as np

# EVOLVE-BLOCK-START
FEATURES = 20  # tune: 5 .. 400
BANDWIDTH = 1.0
RIDGE = 1.0  # tune: 0.0001 .. 10
OUTLIER_SCALE = 3.0  # tune: 0.02 .. 10
REWEIGHTINGS = 2  # tune: 1 .. 20


def features(x, seed):
    random = np.random.default_rng(seed)
    frequencies = BANDWIDTH * random.normal(size=FEATURES)
    phases = random.uniform(-np.pi, np.pi, FEATURES)
    return np.cos(np.outer(x, frequencies) + phases) / np.sqrt(FEATURES)


def fit(design, y):
    weights = np.ones(len(y))
    for _ in range(REWEIGHTINGS):
        weighted = design.T * weights
        solution = np.linalg.solve(weighted @ design + RIDGE * np.eye(FEATURES), weighted @ y)
        weights = 1 / (1 + ((y - design @ solution) / OUTLIER_SCALE) ** 2)
    return solution


# EVOLVE-BLOCK-END


def predict(train_x, train_y, query_x, seed):
    return features(query_x, seed) @ fit(features(train_x, seed), train_y)
