"""The compiled passes over a frame, in pixel order.

A pixel's bounding box covers a run of bins: part of the first, all of those between, and part
of the last. Pixels with the same run form a class. A pixel adds its three shares of signal, and
of variance, to its class in two vector operations, and the classes are spread over bins later.
"""

from __future__ import annotations

from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.extending import intrinsic

from sciborg_instruments.xrd._geometry import Array

# Sums are kept in single precision for this many pixels at most, and then added up in double.
_BLOCK = 2**18
_STREAMS = 4
# A class is stored as the bits of a float from 1 upward: smaller ones would be slow denormals.
CLASS_BIAS = 0x3F80_0000
_compiled: Any = numba.njit(cache=True, nogil=True, error_model="numpy")
_intrinsic: Any = intrinsic


@_intrinsic  # type: ignore[untyped-decorator]
def _add(
    context: Any, sums: Any, at: Any, shares: Any, pixel: Any, signal: Any, variance: Any
) -> Any:
    """sums[at] += signal × shares[pixel] and sums[at + 1] += variance × shares[pixel]².

    Numba would do this one lane at a time.
    """

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector = ir.VectorType(ir.FloatType(), 4)

        def row(array: int, index: Any) -> Any:
            data = context.make_array(signature.args[array])(context, builder, args[array]).data
            return builder.gep(builder.bitcast(data, vector.as_pointer()), [index])

        weights = builder.load(row(2, args[3]), align=4)
        for step, factor in enumerate((weights, builder.fmul(weights, weights))):
            one = builder.insert_element(vector(None), args[4 + step], ir.IntType(32)(0))
            every = builder.shuffle_vector(one, one, ir.VectorType(ir.IntType(32), 4)(None))
            place = row(0, builder.add(args[1], args[1].type(step)))
            total = builder.fadd(builder.load(place, align=4), builder.fmul(every, factor))
            builder.store(total, place, align=4)
        return context.get_dummy_value()

    return numba.void(sums, numba.intp, shares, numba.intp, numba.float32, numba.float32), generate


@_compiled  # type: ignore[untyped-decorator]
def split(centre: Array, half: Array, bins: int, shares: Array) -> Array:
    """Fill each pixel's shares, and return its run as first bin × bins + last bin.

    Positions are in bins. The arithmetic is that of pyFAI's bounding-box splitting.
    """
    runs = np.empty(len(centre), np.int64)
    for pixel in range(len(centre)):
        low, high = centre[pixel] - half[pixel], centre[pixel] + half[pixel]
        first = min(max(int(np.floor(low)), 0), bins - 1)
        last = min(max(int(np.floor(high)), 0), bins - 1)
        runs[pixel] = first * bins + last
        if first == last:
            shares[pixel, 0] = 1.0
        else:
            shares[pixel, 0] = (first + 1 - low) / (high - low)
            shares[pixel, 1] = 1 / (high - low)
            shares[pixel, 2] = (high - last) / (high - low)
    return runs


@_compiled  # type: ignore[untyped-decorator]
def accumulate(
    data: Array,
    highest: float,
    dark: Array | None,
    dark_scale: float,
    dark_variance: float,
    shares: Array,
    scale: Array,
    classes: int,
) -> tuple[Array, Array, int]:
    """Each class's signal and variance, the normalisation lost to bad pixels, and their count.

    The fourth share is the pixel's class. Neighbours often have the same one, and would wait for
    each other, so several stretches of the frame are read in step, into sums of their own.
    """
    totals, lost = np.zeros((2 * classes, 4)), np.zeros((classes, 4))
    sums = np.zeros((_STREAMS * 2 * classes, 4), np.float32)
    owners, bad = shares.view(np.uint32).ravel(), 0
    # A stretch of a power of two would put every stream in the same lines of the cache.
    stretch = (len(data) + _STREAMS - 1) // _STREAMS | 64
    for start in range(0, stretch, _BLOCK):
        for step in range(start, min(start + _BLOCK, stretch)):
            for stream in range(_STREAMS):
                pixel = np.uintp(step + stream * stretch)  # unsigned, so it is not checked for < 0
                if pixel >= np.uintp(len(data)):
                    continue
                value, own = data[pixel], owners[np.uintp(4) * pixel + np.uintp(3)] - CLASS_BIAS
                if value >= 0 and value <= highest:
                    signal, variance = np.float32(value), np.float32(max(value, 1))
                    if dark is not None:
                        signal -= np.float32(dark_scale) * dark[pixel]
                        variance += np.float32(dark_variance) * dark[pixel]
                    _add(sums, 2 * (stream * classes + own), shares, pixel, signal, variance)
                else:
                    bad += own != classes - 1
                    for share in range(3):
                        lost[own, share] += np.float64(shares[pixel, share]) * scale[pixel]
        for row in range(len(sums)):
            for share in range(3):
                totals[row % (2 * classes), share] += sums[row, share]
        sums[:] = 0
    return totals, lost, bad
