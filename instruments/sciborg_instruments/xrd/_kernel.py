"""The compiled passes over a frame, in pixel order.

A pixel's bounding box covers a run of bins: part of the first, all of those between, and part
of the last. Pixels with the same run form a class. A pixel adds its three shares of signal, and
of variance, to its class in one vector operation, and the classes are spread over bins later.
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
_CHUNK = 512
_STREAMS = 4
# A class is stored as the bits of a float from 1 upward: smaller ones would be slow denormals.
CLASS_BIAS = 0x3F80_0000
_compiled: Any = numba.njit(cache=True, nogil=True, error_model="numpy")
_intrinsic: Any = intrinsic


@_intrinsic  # type: ignore[untyped-decorator]
def _add(context: Any, sums: Any, shares: Any, pixel: Any, signal: Any, variance: Any) -> Any:
    """Adds signal × shares[pixel], and then variance × shares[pixel]², to the pixel's class.

    Numba would do this one lane at a time.
    """

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        four, eight = (ir.VectorType(ir.FloatType(), lanes) for lanes in (4, 8))
        int32, int64 = ir.IntType(32), ir.IntType(64)

        def row(array: int, kind: Any, index: Any) -> Any:
            data = context.make_array(signature.args[array])(context, builder, args[array]).data
            return builder.gep(builder.bitcast(data, kind.as_pointer()), [index])

        def joined(left: Any, right: Any, lanes: list[int]) -> Any:
            return builder.shuffle_vector(left, right, ir.VectorType(int32, 8)(lanes))

        own = row(1, four, args[2])
        stored = builder.load(builder.gep(builder.bitcast(own, int32.as_pointer()), [int32(3)]))
        place = row(0, eight, builder.zext(builder.sub(stored, int32(CLASS_BIAS)), int64))
        weights = builder.load(own, align=4)
        weights = joined(weights, builder.fmul(weights, weights), list(range(8)))
        one, other = (builder.insert_element(four(None), value, int32(0)) for value in args[3:])
        added = builder.fmul(joined(one, other, [0] * 4 + [4] * 4), weights, flags=["contract"])
        total = builder.fadd(builder.load(place, align=4), added, flags=["contract"])
        builder.store(total, place, align=4)
        return context.get_dummy_value()

    return numba.void(sums, shares, numba.intp, numba.float32, numba.float32), generate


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
    owners = shares.view(np.uint32)
    for pixel in range(len(centre)):
        start = (centre[pixel] - half[pixel] - low) / step
        end = (centre[pixel] + half[pixel] - low) / step
        if left_out[pixel] or end <= -1 or start >= bins:
            continue
        first, last = max(int(start), 0), min(int(end), bins - 1)
        run = first * longest + last - first
        known[run], owners[pixel, 3] = 0, run + 1
        if first == last:
            shares[pixel, 0] = 1.0
        else:
            whole = 1 / (end - start)
            shares[pixel, 0] = (first + 1 - start) * whole
            shares[pixel, 1] = whole
            shares[pixel, 2] = (end - last) * whole
    # Classes go in the order of their bins, as a row of pixels meets them.
    present = np.flatnonzero(known == 0)
    count = len(present)
    runs, sums = np.empty((count, 2), np.int64), np.zeros((3, count + 1, 4))
    for own in range(count):
        first, more = divmod(present[own], longest)
        known[present[own]], runs[own, 0], runs[own, 1] = own, first, first + more
    for pixel in range(len(centre)):
        own = known[owners[pixel, 3] - 1] if owners[pixel, 3] else count
        owners[pixel, 3] = own + CLASS_BIAS
        for lane in range(3):
            share = np.float64(shares[pixel, lane])
            sums[0, own, lane] += share * scale[pixel]
            sums[1, own, lane] += share
            sums[2, own, lane] += share * share
    return shares, runs, sums


@_compiled  # type: ignore[untyped-decorator]
def _prepare(
    data: Array, lowest: float, highest: float, dark: Array | None, terms: Array, into: Array
) -> tuple[int, int]:
    """Some pixels' signal and variance, which are 0 for a bad one; how many are bad; and the bits
    of the largest value. It has no branch, so that it compiles to vector instructions.
    """
    dark_scale, dark_offset, dark_variance, pedestal, floor = terms
    top: Any = np.int32(0)
    bad, zero = 0, np.float32(0)
    for at in range(len(data)):
        good = (data[at] >= lowest) & (data[at] <= highest)
        signal = np.float32(data[at]) if good else zero
        top = max(top, np.float32(signal).view(np.int32))
        variance = signal - pedestal if signal - pedestal > floor else floor
        if dark is not None:
            signal -= dark_scale * dark[at] + dark_offset
            variance += dark_variance * (dark[at] - pedestal if dark[at] > pedestal else zero)
        into[0, at], into[1, at] = signal if good else zero, variance if good else zero
        bad += not good
    return bad, int(top)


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
    each other, so several stretches of the frame are added in step.
    """
    totals, lost = np.zeros((classes, 8)), np.zeros((classes, 4))
    sums, ready = np.zeros((classes, 8), np.float32), np.zeros((_STREAMS, 2, _CHUNK), np.float32)
    owners, counts, top = shares.view(np.uint32).ravel(), np.zeros(3, np.int64), 0
    # A stretch of a power of two would put every stream in the same lines of the cache.
    stretch = (len(data) + _STREAMS - 1) // _STREAMS | 80
    for start in range(0, stretch, _CHUNK):
        size = min(_CHUNK, stretch - start)
        for stream in range(_STREAMS):
            first = min(start + stream * stretch, len(data))
            last, into = min(first + size, len(data)), ready[stream]
            if dark is None:
                bad, bits = _prepare(data[first:last], lowest, highest, None, terms, into)
            else:
                bad, bits = _prepare(
                    data[first:last], lowest, highest, dark[first:last], terms, into
                )
            top = max(top, bits)
            spots = 0
            if limits is not None:
                for at in range(last - first):
                    pixel = np.uintp(first + at)  # unsigned, so it is not checked for < 0
                    own = np.uintp(owners[np.uintp(4) * pixel + np.uintp(3)] - CLASS_BIAS)
                    spots += into[0, np.uintp(at)] > limits[own] * scale[pixel]
            for at in range(last - first if bad or spots else 0):
                pixel = np.uintp(first + at)
                own = np.uintp(owners[np.uintp(4) * pixel + np.uintp(3)] - CLASS_BIAS)
                if not lowest <= data[pixel] <= highest:
                    why = 1 if data[pixel] > highest else 0
                elif limits is not None and into[0, at] > limits[own] * scale[pixel]:
                    why, into[0, at], into[1, at] = 2, 0, 0
                else:
                    continue
                counts[why] += own != classes - 1
                for share in range(3):
                    lost[own, share] += np.float64(shares[pixel, share]) * scale[pixel]
        in_step = max(0, min(size, len(data) - start - (_STREAMS - 1) * stretch))
        for at in range(in_step):
            for stream in range(_STREAMS):
                _add(
                    sums,
                    shares,
                    start + stream * stretch + at,
                    ready[stream, 0, at],
                    ready[stream, 1, at],
                )
        for stream in range(_STREAMS):
            for at in range(in_step, min(size, len(data) - start - stream * stretch)):
                _add(
                    sums,
                    shares,
                    start + stream * stretch + at,
                    ready[stream, 0, at],
                    ready[stream, 1, at],
                )
        if (start + size) % (_BLOCK // _STREAMS) == 0 or start + size == stretch:
            totals += sums
            sums[:] = 0
    return totals, lost, counts, float(np.int32(top).view(np.float32))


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
