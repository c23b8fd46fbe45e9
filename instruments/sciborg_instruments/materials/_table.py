"""Common phases at room temperature. It imports without the `xrd` extra."""

from __future__ import annotations

import difflib
from dataclasses import dataclass
from pathlib import Path

from sciborg_graph import InputError, replacing

Site = tuple[str, float, float, float]
_WYCKOFF = "Wyckoff, Crystal Structures, vol. 1 (1963)"
_SIMMONS = "Simmons and Wang, Single Crystal Elastic Constants (1971)"
_FISHER = "Fisher and Renken, Phys. Rev. 135, A482 (1964)"
_LEDBETTER = "Ledbetter, Phys. Status Solidi A 85, 89 (1984)"
_MCSKIMIN = "McSkimin and Andreatch, J. Appl. Phys. 43, 2944 (1972)"
_GLADDEN = "Gladden et al., Appl. Phys. Lett. 85, 392 (2004)"
_FCC, _BCC, _HCP, _DIAMOND = "F m -3 m", "I m -3 m", "P 63/m m c", "F d -3 m :1"


@dataclass(frozen=True)
class Phase:
    """`lengths` are a, or a and c, in Å. `stiffness` is in GPa, in the order of `stiffness_matrix`."""

    names: tuple[str, ...]
    group: str
    lengths: tuple[float, ...]
    sites: tuple[Site, ...]
    cell_source: str
    stiffness: tuple[float, ...] = ()
    stiffness_source: str | None = None

    @property
    def name(self) -> str:
        return self.names[0]

    @property
    def cell(self) -> tuple[float, ...]:
        a, c = self.lengths[0], self.lengths[-1]
        return a, a, c, 90, 90, 120 if len(self.lengths) == 2 else 90

    @property
    def cif(self) -> str:
        keys = "length_a length_b length_c angle_alpha angle_beta angle_gamma".split()
        columns = "label type_symbol fract_x fract_y fract_z".split()
        lines = [f"# {self.cell_source}", f"data_{self.name}"]
        lines += [f"_cell_{key} {value}" for key, value in zip(keys, self.cell, strict=True)]
        lines += [f"_symmetry_space_group_name_H-M '{self.group}'", "loop_"]
        lines += [f"_atom_site_{column}" for column in columns]
        lines += [
            f"{e}{n} {e} {x:.6f} {y:.6f} {z:.6f}" for n, (e, x, y, z) in enumerate(self.sites, 1)
        ]
        return "\n".join(lines) + "\n"


def _element(
    names: str,
    group: str,
    lengths: tuple[float, ...],
    stiffness: tuple[float, ...],
    stiffness_source: str = _SIMMONS,
    cell_source: str = _WYCKOFF,
) -> Phase:
    symbol = names.split()[0].partition("-")[0]
    site = (symbol, 1 / 3, 2 / 3, 1 / 4) if group == _HCP else (symbol, 0, 0, 0)
    return Phase(
        tuple(names.split()), group, lengths, (site,), cell_source, stiffness, stiffness_source
    )


PHASES = (
    _element("Al aluminium aluminum", _FCC, (4.04958,), (107.3, 60.9, 28.3)),
    _element("Cu copper", _FCC, (3.61496,), (168.4, 121.4, 75.4)),
    _element("Ni nickel", _FCC, (3.52387,), (246.5, 147.3, 124.7)),
    _element("Ag silver", _FCC, (4.0862,), (124.0, 93.4, 46.1)),
    _element("Au gold", _FCC, (4.07825,), (192.3, 163.1, 42.0)),
    _element("Pt platinum", _FCC, (3.9231,), (346.7, 250.7, 76.5)),
    _element("Fe iron ferrite alpha-Fe bcc-Fe", _BCC, (2.8665,), (231.4, 134.7, 116.4)),
    _element("Fe-gamma austenite gamma-Fe fcc-Fe", _FCC, (3.591,), (204.6, 137.7, 126.2), _LEDBETTER),
    _element("W tungsten", _BCC, (3.16469,), (522.4, 204.4, 160.8)),
    _element("Mo molybdenum", _BCC, (3.1473,), (463.7, 157.8, 109.2)),
    _element("Ta tantalum", _BCC, (3.3058,), (260.2, 154.5, 82.6)),
    _element("Ti titanium alpha-Ti", _HCP, (2.950, 4.686), (162.4, 92.0, 69.0, 180.7, 46.7), _FISHER),
    _element("Zr zirconium alpha-Zr", _HCP, (3.232, 5.147), (143.4, 72.8, 65.3, 164.8, 32.0), _FISHER),
    _element("Mg magnesium", _HCP, (3.20927, 5.21033), (59.7, 26.2, 21.7, 61.7, 16.4)),
    _element("Si silicon", _DIAMOND, (5.431179,), (165.8, 63.9, 79.6), cell_source="NIST SRM 640e"),
    _element("C diamond", _DIAMOND, (3.56679,), (1079, 124, 578), _MCSKIMIN),
    Phase(
        ("CeO2", "ceria"), _FCC, (5.411651,), (("Ce", 0, 0, 0), ("O", 0.25, 0.25, 0.25)), "NIST SRM 674b",
        (403, 105, 60), "Nakajima, Yoshihara and Ishigame, Phys. Rev. B 50, 13297 (1994)",
    ),
    Phase(("LaB6",), "P m -3 m", (4.156826,), (("La", 0, 0, 0), ("B", 0.1996, 0.5, 0.5)), "NIST SRM 660c"),
    Phase(
        ("MgO", "periclase"), _FCC, (4.2112,), (("Mg", 0, 0, 0), ("O", 0.5, 0.5, 0.5)), _WYCKOFF,
        (297.0, 95.2, 155.7), _SIMMONS,
    ),
    Phase(
        ("Al2O3", "corundum", "alumina", "sapphire"), "R -3 c :H", (4.759355, 12.99231),
        (("Al", 0, 0, 0.3522), ("O", 0.3064, 0, 0.25)), "NIST SRM 676a",
        (497.5, 162.7, 115.5, 22.5, 503.3, 147.2), _GLADDEN,
    ),
    Phase(
        ("ruby",), "R -3 c :H", (4.76080, 12.99568),
        (("Al", 0, 0, 0.3522), ("O", 0.3064, 0, 0.25)), "NIST SRM 1990",
        (497.5, 162.7, 115.5, 22.5, 503.3, 147.2), f"sapphire's, from {_GLADDEN}",
    ),
)  # fmt: skip
_BY_NAME = {name.lower(): phase for phase in PHASES for name in phase.names}


def phase_named(name: str) -> Phase:
    key = "-".join(name.lower().replace("\u03b1", "alpha").replace("\u03b3", "gamma").split())
    if key not in _BY_NAME:
        close = difflib.get_close_matches(key[:50], _BY_NAME, n=1, cutoff=0.75)
        hint = f"Did you mean {close[0]}? " if close else ""
        raise InputError(
            f"{name[:80]!r} is no file, and no phase in the table. {hint}See `sciborg xrd materials`."
        )
    return _BY_NAME[key]


def as_cif(given: Path, here: Path, folder: Path) -> Path:
    """A bare name that is no file stands for the table's phase, whose CIF is written to `folder`."""
    bare = len(given.parts) == 1 and not set(given.name) & set(".*?[") and len(given.name) < 80
    if not bare or (here / given).exists():
        return given
    phase = phase_named(given.name)
    path = folder / f"{phase.name}.cif"
    if not path.is_file() or path.read_bytes() != phase.cif.encode():
        folder.mkdir(parents=True, exist_ok=True)
        with replacing(path) as draft:
            draft.write_bytes(phase.cif.encode())
    return path
