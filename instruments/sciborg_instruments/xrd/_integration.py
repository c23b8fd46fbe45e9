"""Azimuthal integration with bounding-box splitting, on the CPU or OpenCL."""

from __future__ import annotations

import threading
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from sciborg_graph import InputError
from sciborg_instruments.xrd._binning import Binning, Pixels, Sums
from sciborg_instruments.xrd._corrections import Corrections, Subtraction
from sciborg_instruments.xrd._frame import Frame, is_a_ceiling
from sciborg_instruments.xrd._geometry import Array
from sciborg_instruments.xrd._layout import Layout
from sciborg_instruments.xrd._options import ErrorModel, Treatment
from sciborg_instruments.xrd._poni import Poni

CAKE_SECTORS = 360
Sector = tuple[float, float]


@dataclass(frozen=True)
class Profile:
    """Intensity along the radial axis, which is last. An empty bin has an error of 0."""

    intensity: Array
    error: Array

    def over(self, divisor: float) -> Profile:
        return Profile(self.intensity / divisor, self.error / divisor)

    def less(self, other: Profile, scale: float) -> Profile:
        full = (self.error > 0) & (other.error > 0)
        intensity = np.where(full, self.intensity - scale * other.intensity, 0)
        return Profile(intensity, np.where(full, np.hypot(self.error, scale * other.error), 0))


@dataclass(frozen=True)
class Reduced:
    """A frame's profiles: "pattern", "cake", and one for each sector.

    `saturated` are the bins of the pixels that were over range.
    """

    profiles: dict[str | Sector, Profile]
    errors: ErrorModel
    masked: int
    spots: int = 0
    saturated: Array = field(default_factory=lambda: np.zeros(0, int))


@dataclass(frozen=True)
class Axis:
    """What is asked of the radial axis."""

    unit: str
    bins: int | None


def check_unit(poni: Poni, unit: str) -> None:
    if unit != "2theta" and poni.wavelength is None:
        raise InputError(
            f"{poni.path} has no wavelength, and {unit} needs one. "
            'Give it, as in --wavelength "0.7 Å" or --energy "17.7 keV".'
        )


class Integrator:
    """The weights for one geometry, shape and treatment. Any number of threads may share it."""

    def __init__(
        self,
        layout: Layout,
        axis: Axis,
        polarization: float | None,
        corrections: Corrections,
        how: Treatment,
    ) -> None:
        check_unit(layout.poni, axis.unit)
        self._layout, self._unit, self._corrections, self._how = layout, axis.unit, corrections, how
        self._lock = threading.Lock()
        # Even steps in d would leave the beam's centre at infinity, so d is binned in 2θ.
        in_q = axis.unit == "q"
        self._order = slice(None, None, -1 if axis.unit == "d" else 1)
        extents = centre, half = layout.radial(in_q)
        factor = 0.1 if in_q else 180 / np.pi
        low, high = max(0.0, float((centre - half).min())), float((centre + half).max())
        if how.radial_range:
            low, high = self._within(low * factor, high * factor, how.radial_range) / factor
        bins = axis.bins or int(np.clip((high - low) / (1.5 * np.median(half[::97])), 100, 10_000))
        # As in pyFAI, the last bin reaches a little past the last pixel.
        edges = low, (high * (1 + 2.0**-23) - low) / bins, bins
        self._range = low * factor, high * factor
        self.position = self._to_unit((low + (np.arange(bins) + 0.5) * edges[1]) * factor)[
            self._order
        ]
        self._scale = layout.response(polarization)
        if corrections.flat is not None:
            self._scale *= np.where(corrections.flat > 0, corrections.flat, 1).ravel()
        self._left_out = np.zeros(len(centre), bool)
        for mask in (layout.mask, corrections.masked):
            self._left_out |= False if mask is None else mask.ravel() != 0
        self._always_masked, self._sectors = int(self._left_out.sum()), {}
        if how.azimuth_range or how.sectors:
            azimuth, (start, end) = layout.azimuth(), how.azimuth_range or (-180, 180)
            self._left_out |= ~_in_sector(*azimuth, (start, end))
            bounds = np.linspace(start, end, (how.sectors or 0) + 1).tolist()
            for sector in zip(bounds, bounds[1:], strict=False):  # noqa: RUF007
                if len(chosen := np.flatnonzero(_in_sector(*azimuth, sector))):
                    self._sectors[sector] = Binning(
                        extents, self._left_out, self._scale, edges, chosen
                    )
        self._binning = Binning(extents, self._left_out, self._scale, edges)

    def reduce(self, frame: Frame, taken: Subtraction, opencl: bool, cake: bool) -> Reduced:
        how, binning = self._how, self._binning
        # Counts cannot be negative, so a frame that is says nothing of its own Poisson errors.
        errors = how.errors or ("azimuthal" if frame.signed else "poisson")
        pixels = self._pixels(frame, taken, errors)
        if how.reject_spots:
            pixels = replace(
                pixels, limits=binning.spot_limits(pixels, how.reject_spots, frame.whole)
            )
        by_scatter = errors == "azimuthal"
        counted = errors == "poisson" or (by_scatter and frame.signed and frame.whole)
        sums = self._on_opencl(pixels, by_scatter) if opencl else binning.sums(pixels, by_scatter)
        profiles: dict[str | Sector, Profile] = {"pattern": self._profile(sums, binning, counted)}
        for sector, part in self._sectors.items():
            profiles[sector] = self._profile(part.sums(pixels, by_scatter), part, counted)
        if cake:
            profiles["cake"] = self._cake(pixels, errors)
        masked = self._always_masked + sums.too_low + sums.too_high
        reduced = Reduced(profiles, errors, masked, sums.spots)
        if sums.too_high or is_a_ceiling(sums.top):
            bins = binning.bins_of(frame.saturated(sums.top))
            return replace(reduced, saturated=np.arange(len(self.position))[self._order][bins])
        return reduced

    def _to_unit(self, binned: Array) -> Array:
        if self._unit != "d" or (wavelength := self._layout.poni.wavelength) is None:
            return binned
        return np.asarray(wavelength / (2 * np.sin(np.radians(np.maximum(binned, 1e-6) / 2))))

    def _within(self, low: float, high: float, asked: tuple[float, float]) -> Array:
        """The range that was asked for, in the unit that is binned in."""
        ends = np.array(asked, float)
        if self._unit == "d":
            sines = (self._layout.poni.wavelength or 0) / (2 * np.maximum(ends[::-1], 1e-9))
            ends = np.degrees(2 * np.arcsin(np.minimum(sines, 1)))
        if ends[0] >= high or ends[1] <= low:
            seen = sorted(self._to_unit(np.array([low, high])))
            raise InputError(
                f"The range {asked[0]:g} to {asked[1]:g} misses the detector, which sees "
                f"{self._unit} from {seen[0]:.4g} to {seen[1]:.4g}."
            )
        return ends

    def _pixels(self, frame: Frame, taken: Subtraction, errors: ErrorModel) -> Pixels:
        # The type's largest value is never a measurement.
        data = frame.data if frame.dead is None else np.where(frame.dead, frame.marker, frame.data)
        dark = self._corrections.dark
        share = taken.scale**2 / dark.count if dark else 0
        terms = [taken.scale, taken.offset, share, self._how.pedestal or 0, errors == "pyfai"]
        image = dark.image.ravel() if dark else None
        return Pixels(data.ravel(), frame.lowest, frame.highest, image, np.array(terms, np.float32))

    def _profile(self, sums: Sums, binning: Binning, counted: bool) -> Profile:
        # A bin with no count at all is still uncertain by one.
        variance = np.maximum(sums.variance, binning.one_count if counted else 1e-30)
        norm = np.where(sums.norm > 0, sums.norm, np.inf)
        return Profile((sums.signal / norm)[self._order], (np.sqrt(variance) / norm)[self._order])

    def _on_opencl(self, pixels: Pixels, by_scatter: bool) -> Sums:
        bins = (len(self.position),)
        found, missing = self._through_pyfai("integrate1d", pixels, by_scatter, self._opencl, bins)
        bad = ~((pixels.data >= pixels.lowest) & (pixels.data <= pixels.highest)) & ~self._left_out
        high = int((pixels.data[bad] > pixels.highest).sum())
        top = float(pixels.data.max(initial=0, where=pixels.data <= pixels.highest))
        return replace(
            found,
            too_low=int(bad.sum()) - high,
            too_high=high,
            spots=missing - int(bad.sum()),
            top=top,
        )

    def _cake(self, pixels: Pixels, errors: ErrorModel) -> Profile:
        method, bins = ("bbox", "histogram", "cython"), (len(self.position), CAKE_SECTORS)
        sums = self._through_pyfai("integrate2d", pixels, False, method, bins)[0]
        norm = np.where(sums.norm > 0, sums.norm, np.inf)
        intensity, error = sums.signal / norm, np.sqrt(np.maximum(sums.variance, 0.25)) / norm
        if errors == "azimuthal":
            # A cell has too few pixels to show their scatter, so it takes its share of the ring's.
            ring = self._binning.sums(pixels, by_scatter=True)
            error = np.sqrt(ring.variance / np.where(ring.norm > 0, ring.norm, np.inf) / norm)
        return Profile(intensity[:, self._order], error[:, self._order])

    @cached_property
    def _pyfai(self) -> Any:
        return self._layout.pyfai(integrator=True)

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

    def _through_pyfai(
        self, call: str, pixels: Pixels, by_scatter: bool, method: Any, bins: tuple[int, ...]
    ) -> tuple[Sums, int]:
        """The sums, and how many pixels were bad or spots."""
        image = self._binning.without_spots(pixels)
        missing = int((np.isnan(image) & ~self._left_out).sum())
        image[self._left_out] = np.nan
        _, _, share, pedestal, floor = pixels.terms
        variance = np.where(np.isnan(image), 1, np.maximum(pixels.data - pedestal, floor))
        if pixels.dark is not None:
            variance += share * np.maximum(pixels.dark - pedestal, 0)

        def turned(flat: Array) -> Array:
            return self._layout.turn(flat.astype(np.float32).reshape(self._layout.shape))

        options: dict[str, Any] = {"azimuth_range": (-180, 180)} if len(bins) > 1 else {}
        options |= {"error_model": "azimuthal"} if by_scatter else {"variance": turned(variance)}
        with self._lock:
            found = getattr(self._pyfai, call)(
                turned(image),
                *bins,
                flat=turned(self._scale),
                correctSolidAngle=False,
                unit="q_A^-1" if self._unit == "q" else "2th_deg",
                radial_range=self._range,
                method=method,
                **options,
            )
        parts = found.sum_signal, found.sum_variance, found.sum_normalization
        # OpenCL keeps each sum as two floats.
        signal, variance, norm = (
            p.sum(-1) if p.ndim > len(bins) else np.array(p, float) for p in parts
        )
        return Sums(signal, variance, norm), missing


def _in_sector(centre: Array, half: Array, sector: Sector) -> Array:
    """As in pyFAI, a pixel that touches a sector belongs to it whole. A sector may cross ±180°."""
    start, end = np.radians(sector)
    middle, reach = float((start + end) / 2 + np.pi) % (2 * np.pi) - np.pi, float(end - start) / 2
    off = np.abs(centre - middle)
    return np.asarray(np.minimum(off, 2 * np.pi - off) <= reach + half)
