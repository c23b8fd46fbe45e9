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
def split(
    centre: Array, half: Array, left_out: Array, scale: Array, low: float, step: float, bins: int
) -> tuple[Array, Array, Array]:
    """Each pixel's shares and class; each class's first and last bin; and its sums of shares.

    The sums are of share × scale, of share, and of share². Pixels that are left out go to one more
    class, which reaches no bin. The arithmetic is that of pyFAI's bounding-box splitting.
    """
    longest = min(int(2 * half.max() / step) + 2, bins) + 1
    known = np.full(bins * longest, -1, np.int32)
    shares = np.zeros((len(centre), 4), np.float32)
    owners, count = shares.view(np.uint32), 0
    for pixel in range(len(centre)):
        start = (centre[pixel] - half[pixel] - low) / step
        end = (centre[pixel] + half[pixel] - low) / step
        if left_out[pixel] or end <= -1 or start >= bins:
            continue
        first, last = max(int(start), 0), min(int(end), bins - 1)
        run = first * longest + last - first
        if known[run] < 0:
            known[run] = count
            count += 1
        owners[pixel, 3] = known[run] + CLASS_BIAS
        if first == last:
            shares[pixel, 0] = 1.0
        else:
            whole = 1 / (end - start)
            shares[pixel, 0] = (first + 1 - start) * whole
            shares[pixel, 1] = whole
            shares[pixel, 2] = (end - last) * whole
    runs, sums = np.empty((count, 2), np.int64), np.zeros((3, count + 1, 4))
    for run in range(len(known)):
        if known[run] >= 0:
            runs[known[run], 0] = run // longest
            runs[known[run], 1] = run // longest + run % longest
    for pixel in range(len(centre)):
        if owners[pixel, 3] == 0:
            owners[pixel, 3] = count + CLASS_BIAS
            continue
        own = owners[pixel, 3] - CLASS_BIAS
        for lane in range(3):
            share = np.float64(shares[pixel, lane])
            sums[0, own, lane] += share * scale[pixel]
            sums[1, own, lane] += share
            sums[2, own, lane] += share * share
    return shares, runs, sums


@_compiled  # type: ignore[untyped-decorator]
def accumulate(
    data: Array,
    lowest: float,
    highest: float,
    dark: Array | None,
    terms: Array,
    limits: Array | None,
    shares: Array,
    scale: Array,
    classes: int,
) -> tuple[Array, Array, Array, float]:
    """Each class's signal and variance; the normalisation lost to bad pixels; the counts of those
    that are too low, too high and spots; and the largest valid value.

    The fourth share is the pixel's class. Neighbours often have the same one, and would wait for
    each other, so several stretches of the frame are read in step, into sums of their own.
    """
    dark_scale, dark_offset, dark_variance, pedestal, floor = terms
    totals, lost = np.zeros((2 * classes, 4)), np.zeros((classes, 4))
    sums = np.zeros((_STREAMS * 2 * classes, 4), np.float32)
    owners, bad, top = shares.view(np.uint32).ravel(), np.zeros(3, np.int64), np.float32(0)
    # A stretch of a power of two would put every stream in the same lines of the cache.
    stretch = (len(data) + _STREAMS - 1) // _STREAMS | 64
    for start in range(0, stretch, _BLOCK):
        for step in range(start, min(start + _BLOCK, stretch)):
            for stream in range(_STREAMS):
                pixel = np.uintp(step + stream * stretch)  # unsigned, so it is not checked for < 0
                if pixel >= np.uintp(len(data)):
                    continue
                value = data[pixel]
                own = np.uintp(owners[np.uintp(4) * pixel + np.uintp(3)] - CLASS_BIAS)
                if value >= lowest and value <= highest:
                    signal = np.float32(value)
                    top, variance = max(top, signal), max(signal - pedestal, floor)
                    if dark is not None:
                        signal -= dark_scale * dark[pixel] + dark_offset
                        variance += dark_variance * max(dark[pixel] - pedestal, np.float32(0))
                    if limits is None or signal <= limits[own] * scale[pixel]:
                        at = 2 * (stream * classes + np.intp(own))
                        _add(sums, at, shares, pixel, signal, variance)
                        continue
                    why = 2
                else:
                    why = 1 if value > highest else 0
                if own != classes - 1:
                    bad[why] += 1
                    for share in range(3):
                        lost[own, share] += np.float64(shares[pixel, share]) * scale[pixel]
        for stream in range(_STREAMS):
            for row in range(2 * classes):
                for share in range(3):
                    totals[row, share] += sums[2 * stream * classes + row, share]
        sums[:] = 0
    return totals, lost, bad, float(top)


@_compiled  # type: ignore[untyped-decorator]
def scatter(image: Array, mean: Array, shares: Array, scale: Array, runs: Array) -> Array:
    """Each bin's variance, from how its pixels lie about its mean. Bad pixels are NaN."""
    owners, variance = shares.view(np.uint32), np.zeros(len(mean))
    for pixel in range(len(image)):
        own = owners[pixel, 3] - CLASS_BIAS
        if own < len(runs) and not np.isnan(image[pixel]):
            first, last = runs[own]
            for at in range(first, last + 1):
                share = shares[pixel, 0 if at == first else 2 if at == last else 1]
                variance[at] += (share * (image[pixel] - mean[at] * scale[pixel])) ** 2
    return variance
