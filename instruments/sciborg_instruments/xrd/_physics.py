"""X-ray arithmetic."""

from __future__ import annotations

import math
from typing import Any

from sciborg_graph import InputError
from sciborg_instruments.xrd._driver import Work
from sciborg_instruments.xrd._results import Beam

KEV_ANGSTROMS = 12.398419843320026


def wavelength_of(energy: float | None, wavelength: float | None) -> float | None:
    """In ångströms, from whichever was stated."""
    if energy and wavelength and abs(energy * wavelength / KEV_ANGSTROMS - 1) > 1e-3:
        raise InputError(
            f"{energy:g} keV is {KEV_ANGSTROMS / energy:.5f} Å, not {wavelength:g} Å. Give one."
        )
    return wavelength or (KEV_ANGSTROMS / energy if energy else None)


def significant(value: float, digits: int = 6) -> float:
    return float(f"{value:.{digits}g}")


def calculate(
    work: Work,
    energy: float | None,
    wavelength: float | None,
    d_spacing: float | None,
    two_theta: float | None,
    material: str | None,
    thickness: float | None,
    density: float | None,
) -> Beam:
    wavelength = wavelength_of(energy, wavelength)
    if d_spacing and two_theta:
        if wavelength:
            raise InputError("Give two of the energy, the d-spacing and 2θ: they fix the third.")
        wavelength = 2 * d_spacing * math.sin(math.radians(two_theta / 2))
    if wavelength is None:
        raise InputError("Give an energy or a wavelength, or both a d-spacing and 2θ.")
    found: dict[str, Any] = {"energy": KEV_ANGSTROMS / wavelength, "wavelength": wavelength}
    if two_theta:
        d_spacing = wavelength / (2 * math.sin(math.radians(two_theta / 2)))
    if d_spacing:
        if wavelength > 2 * d_spacing:
            raise InputError(f"No d-spacing below {wavelength / 2:.4g} Å diffracts at this energy.")
        angle = math.degrees(2 * math.asin(wavelength / (2 * d_spacing)))
        found |= {"d_spacing": d_spacing, "two_theta": angle, "q": 2 * math.pi / d_spacing}
    if material:
        length = found["attenuation_length"] = _attenuation_length(
            material, found["energy"], density
        )
        found |= {"transmission": 100 * math.exp(-thickness / length)} if thickness else {}
    elif thickness or density:
        raise InputError('Name the material too, by its formula or name, such as "Al".')
    return Beam.model_validate({name: significant(value) for name, value in found.items()})


def _attenuation_length(material: str, energy: float, density: float | None) -> float:
    import xraydb

    if not 0.1 <= energy <= 800:
        raise InputError(f"Attenuation is tabulated from 0.1 to 800 keV, not at {energy:.4g} keV.")
    try:
        if density is None and xraydb.find_material(material) is None:
            density = xraydb.atomic_density(material)
        return 10 / float(xraydb.material_mu(material, energy * 1e3, density))
    except Exception:
        raise InputError(
            f"{material!r} is no material of known density. Give its formula and its density."
        ) from None
