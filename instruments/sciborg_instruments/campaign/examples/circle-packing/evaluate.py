"""Scores a packing from its geometry alone, exactly."""

import json
import math
from fractions import Fraction
from itertools import combinations

COUNT = 26


def evaluate(candidate, context):
    packing = candidate.pack(COUNT)
    try:
        centres, radii = packing
        circles = [
            (Fraction(float(x)), Fraction(float(y)), Fraction(float(radius)))
            for (x, y), radius in zip(centres, radii, strict=True)
        ]
    except (TypeError, ValueError, OverflowError):
        return {"correct": False, "reason": "pack must return finite centres and radii"}
    if reason := fault(circles):
        return {"correct": False, "reason": reason}
    (context.results / "circles.json").write_text(json.dumps(circles, default=float))
    radii = [radius for _, _, radius in circles]
    area = math.pi * float(sum(radius**2 for radius in radii))
    metrics = {"covered_area": area, "smallest_radius": float(min(radii))}
    return {"correct": True, "score": float(sum(radii)), "metrics": metrics}


def fault(circles):
    if len(circles) != COUNT:
        return f"there are {len(circles)} circles, not {COUNT}"
    for number, (x, y, radius) in enumerate(circles):
        if radius <= 0:
            return f"circle {number} has no positive radius"
        if min(x, y, 1 - x, 1 - y) < radius:
            return f"circle {number} leaves the square"
    for (first, a), (second, b) in combinations(enumerate(circles), 2):
        if (a[0] - b[0]) ** 2 + (a[1] - b[1]) ** 2 < (a[2] + b[2]) ** 2:
            return f"circles {first} and {second} overlap"
    return None
