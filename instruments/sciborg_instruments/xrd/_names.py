"""The names of calibrants and of image files, which the declaration needs without pyFAI."""

import re
from typing import Literal, get_args

from sciborg_graph import Called

IMAGE = re.compile(
    r"(?i)\.(tiff?|cbf|edf|ge\d?|mar\d+|mccd|pck\d*|h5|hdf5?|nxs?|img|sfrm|npy)(\.gz|\.bz2)?$"
)
CERIA, HEXABORIDE = Called("ceria", "cerium", means="CeO2"), Called("lanthanum", means="LaB6")
Calibrant = Literal[
    "CeO2", "LaB6", "Si", "AgBh", "Al", "Au", "C14H30O", "C60", "Cr2O3", "CrOx", "CuO",
    "LaB6_SRM660a", "LaB6_SRM660b", "LaB6_SRM660c", "NaCl", "Ni", "PBBA", "Pt", "Si_SRM640",
    "Si_SRM640a", "Si_SRM640b", "Si_SRM640c", "Si_SRM640d", "Si_SRM640e", "TiO2", "ZnO",
    "alpha_Al2O3", "alpha_Al2O3_SRM676", "alpha_Al2O3_SRM676a_2008", "alpha_Al2O3_SRM676a_2015",
    "cristobaltite", "diamond", "graphite", "hydrocerussite", "lysozyme", "mock", "quartz",
    "vanadinite", "verneite", "custom",
]  # fmt: skip
CUSTOM = "custom"
CALIBRANTS: tuple[str, ...] = tuple(name for name in get_args(Calibrant) if name != CUSTOM)
