"""Each element's anomalous scattering, at any wavelength."""

from __future__ import annotations

from collections.abc import Sequence

import gemmi
from rietx.crystallography.dispersion import normalize_element, resolve

from sciborg_instruments.xrd._analysis.structures import Structure

_EDGE_REACH = 0.004


def dispersion_beyond_table(
    structures: Sequence[Structure], wavelengths: tuple[float, ...]
) -> dict[str, tuple[float, float]]:
    """f' and f'' where rietx's table has none: outside 3 to 70 keV, and at an edge."""
    found = {}
    for element in _elements(structures):
        try:
            resolve([element], wavelengths)
        except (KeyError, ValueError):
            found[element] = _dispersion(element, wavelengths[0])
    return found


def at_an_edge(structures: Sequence[Structure], wavelength: float) -> list[str]:
    """The elements whose absorption steps up within a few tens of eV."""
    longer, shorter = wavelength * (1 + _EDGE_REACH), wavelength * (1 - _EDGE_REACH)
    return [
        element
        for element in _elements(structures)
        if _dispersion(element, shorter)[1] > _dispersion(element, longer)[1] + 0.3
    ]


def _elements(structures: Sequence[Structure]) -> list[str]:
    return sorted({normalize_element(a.species) for s in structures for a in s.phase.atoms})


def _dispersion(element: str, wavelength: float) -> tuple[float, float]:
    real, imaginary = gemmi.cromer_liberman(
        gemmi.Element(element).atomic_number, gemmi.hc / wavelength
    )
    return real, imaginary
