"""Azimuthal integration with bounding-box splitting and Poisson errors, on the CPU or OpenCL."""

from __future__ import annotations

import threading
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from sciborg_graph import InputError
from sciborg_instruments.xrd._corrections import Corrections
from sciborg_instruments.xrd._extents import pixel_extents
from sciborg_instruments.xrd._frame import Frame, show_shape
from sciborg_instruments.xrd._geometry import Array
from sciborg_instruments.xrd._poni import Poni

LABELS = {"2theta": "2theta (deg)", "q": "q (1/angstrom)", "d": "d (angstrom)"}
_CAKE_SECTORS = 360


@dataclass(frozen=True)
class Lineout:
    """An empty bin has an error of 0, which no other can have."""

    position: Array
    intensity: Array
    error: Array
    masked: int


def shape_of(poni: Poni) -> tuple[int, ...] | None:
    shape = poni.build().detector.shape
    return None if shape is None else tuple(map(int, shape))


def check_unit(poni: Poni, unit: str) -> None:
    if unit != "2theta" and poni.wavelength is None:
        raise InputError(
            f"{poni.path} has no wavelength, and {unit} needs one. "
            'Give it, as in --wavelength "0.7 Å" or --energy "17.7 keV".'
        )


class Integrator:
    """The weights for one geometry and shape. Any number of threads may share it."""

    def __init__(
        self,
        poni: Poni,
        shape: tuple[int, ...],
        bins: int | None,
        unit: str,
        polarization: float | None,
        corrections: Corrections,
    ) -> None:
        check_unit(poni, unit)
        self._poni, self._shape, self._unit = poni, shape, unit
        self._polarization, self._corrections = polarization, corrections
        # Even steps in d would leave the beam's centre at infinity, so d is binned in 2θ.
        self._binned_in = "q_A^-1" if unit == "q" else "2th_deg"
        self._lock = threading.Lock()
        geometry = poni.build()
        if (own := geometry.detector.shape) is not None and tuple(own) != shape:
            raise InputError(
                f"The frames are {show_shape(shape)}, but {poni.path} is for {show_shape(own)}."
            )
        geometry.detector.shape = geometry.detector.max_shape = shape
        self._masked = np.zeros(shape, bool)
        for mask in (geometry.detector.mask, corrections.masked):
            self._masked |= False if mask is None else mask != 0
        centre, half, scale = pixel_extents(geometry, shape, self._binned_in)
        low, high = max(0.0, float((centre - half).min())), float((centre + half).max())
        self.bins = bins or int(np.clip((high - low) / (1.5 * np.median(half[::97])), 100, 10_000))
        # As in pyFAI, the last bin reaches a little past the last pixel.
        step = (high * (1 + 2.0**-23) - low) / self.bins
        factor = 0.1 if unit == "q" else 180 / np.pi
        self._range = low * factor, high * factor
        self._position = (low + (np.arange(self.bins) + 0.5) * step) * factor
        if polarization is not None:
            scale *= geometry.polarization(shape, polarization).ravel()
        self._scale = scale
        del geometry
        centre -= low
        centre /= step
        half /= step
        self._weigh(centre, half)

    def _weigh(self, centre: Array, half: Array) -> None:
        from sciborg_instruments.xrd._kernel import CLASS_BIAS, split

        self._shares = np.zeros((len(centre), 4), np.float32)
        runs = split(centre, half, self.bins, self._shares)
        distinct = np.unique(runs[np.append(True, runs[1:] != runs[:-1])])
        own = np.searchsorted(distinct, runs)
        # Masked pixels go to one more class, which reaches no bin.
        own[self._masked.ravel()] = len(distinct)
        self._shares.view(np.uint32)[:, 3], self._classes = own + CLASS_BIAS, len(distinct) + 1
        first, last = np.divmod(distinct, self.bins)
        lengths = last - first + 1
        owner = np.repeat(np.arange(len(distinct)), lengths)
        target = first[owner] + np.arange(len(owner)) - (np.cumsum(lengths) - lengths)[owner]
        share = np.where(target == first[owner], 0, np.where(target == last[owner], 2, 1))
        self._spread = sparse.csr_array(
            (np.ones(len(owner)), (target, 4 * owner + share)), (self.bins, 4 * self._classes)
        )
        whole = np.zeros((self._classes, 4))
        for lane in range(3):
            weights = self._shares[:, lane].astype(float) * self._scale
            whole[:, lane] = np.bincount(own, weights, self._classes)
        self._whole, self._always_masked = self._spread @ whole.ravel(), int(self._masked.sum())

    def on_cpu(self, frame: Frame) -> Lineout:
        from sciborg_instruments.xrd._kernel import accumulate

        data, corrections = frame.data, self._corrections
        if frame.dead is not None:
            # The type's largest value is never a measurement.
            data = np.where(frame.dead, frame.marker, data)
        scale = corrections.dark_scale(frame)[0]
        totals, lost, bad = accumulate(
            data.ravel(),
            frame.highest,
            None if corrections.dark is None else corrections.dark.ravel(),
            scale,
            scale**2 / max(corrections.darks, 1),
            self._shares,
            self._scale,
            self._classes,
        )
        signal, variance = (self._spread @ totals[part::2].ravel() for part in (0, 1))
        norm = self._whole - self._spread @ lost.ravel()
        norm = np.where(variance > 0, norm, np.inf)
        return self._lineout(signal / norm, np.sqrt(variance) / norm, bad + self._always_masked)

    def on_opencl(self, frame: Frame) -> Lineout:
        found, masked = self._through_pyfai("integrate1d", frame, self._opencl, self.bins)
        return self._lineout(found.intensity, np.where(found.count > 0, found.sigma, 0), masked)

    def cake(self, frame: Frame) -> tuple[Array, Array, Array, Array]:
        """The radial axis, the azimuth in degrees, the intensity and its error. Empty is NaN."""
        method = ("bbox", "histogram", "cython")
        found, _ = self._through_pyfai("integrate2d", frame, method, self.bins, _CAKE_SECTORS)
        order = slice(None, None, -1 if self._unit == "d" else 1)
        planes = (
            np.where(found.count > 0, p, np.nan)[:, order] for p in (found.intensity, found.sigma)
        )
        return self._axis()[order], found.azimuthal, next(planes), next(planes)

    def _axis(self) -> Array:
        if self._unit != "d" or self._poni.wavelength is None:
            return np.asarray(self._position)
        return np.asarray(self._poni.wavelength / (2 * np.sin(np.radians(self._position / 2))))

    def _lineout(self, intensity: Array, error: Array, masked: int) -> Lineout:
        order = slice(None, None, -1 if self._unit == "d" else 1)
        return Lineout(self._axis()[order], intensity[order], error[order], masked)

    @cached_property
    def _pyfai(self) -> Any:
        from pyFAI.integrator.azimuthal import AzimuthalIntegrator

        return self._poni.build(AzimuthalIntegrator)

    @cached_property
    def _opencl(self) -> Any:
        from pyFAI.integrator import azimuthal  # noqa: F401 - importing it registers the methods
        from pyFAI.method_registry import IntegrationMethod

        methods = IntegrationMethod.select_method(1, "bbox", "csr", "opencl", degradable=False)
        if not methods:
            raise InputError(
                "There is no OpenCL device. Install your GPU's driver or pocl-opencl-icd, "
                "or use --engine cpu."
            )
        return min(methods, key=lambda method: str(method.target_type).lower() != "gpu")

    def _through_pyfai(self, call: str, frame: Frame, method: Any, *bins: int) -> tuple[Any, int]:
        corrections = self._corrections
        image, valid = corrections.apply(frame)
        valid &= ~self._masked
        variance = np.where(valid, np.maximum(frame.data, 1), 1).astype(np.float32)
        if corrections.dark is not None:
            variance += corrections.dark_scale(frame)[0] ** 2 / corrections.darks * corrections.dark
        image[~valid] = np.nan
        with self._lock:
            found = getattr(self._pyfai, call)(
                image,
                *bins,
                variance=variance,
                unit=self._binned_in,
                radial_range=self._range,
                polarization_factor=self._polarization,
                method=method,
            )
        return found, int((~valid).sum())
