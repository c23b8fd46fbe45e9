"""Scores predictions. The candidate is given the times to predict at, and never the answers."""

import numpy as np


def score_on(name, candidate, context):
    train, held_out = (
        np.loadtxt(context.task / "data" / f"{part}.csv", delimiter=",", skiprows=1)
        for part in ("train", name)
    )
    x, y = held_out.T
    predicted = np.asarray(candidate.predict(train[:, 0], train[:, 1], x, context.seed), float)
    if predicted.shape != y.shape or not np.isfinite(predicted).all():
        return {"correct": False, "reason": "predict must return one finite value for each time"}
    np.save(context.results / "predictions.npy", predicted)
    errors = predicted - y
    metrics = {"rmse": np.sqrt(np.mean(errors**2)), "mae": np.mean(np.abs(errors))}
    return {"correct": True, "score": 1 - np.mean(errors**2) / np.var(y), "metrics": metrics}
