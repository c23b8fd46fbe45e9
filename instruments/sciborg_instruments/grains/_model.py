"""The grain mapping's declaration. It imports without the `xrd` extra."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

from pydantic import BaseModel, Field
from statemachine import State, StateMachine

from sciborg_graph import Called, Driver, Instrument, Place, Unit, command, invariant
from sciborg_instruments.grains import _results as results
from sciborg_instruments.materials._model import Cif
from sciborg_instruments.xrd._driver import ReductionDriver
from sciborg_instruments.xrd._model import Counts, Energy, Index, Out, Reduction, Wavelength

_DAY = 86_400
Finite = Annotated[float, Field(allow_inf_nan=False)]
Vector = Annotated[list[Finite], Field(min_length=3, max_length=3)]
Share = Annotated[float, Field(ge=0, le=0.9)]
Length = Annotated[float, Unit("mm"), Field(gt=0, le=10)]


class GrainsDriver(ReductionDriver):
    package = "sciborg_instruments.grains"
    modules = dict.fromkeys(("load_geometry", "find_spots", "threshold_one"), "_finding")
    modules |= dict.fromkeys(("index", "fit", "fit_one", "simulate"), "_mapping")
    modules |= dict.fromkeys(("compute_stress", "misorientation", "match_grains"), "_mechanics")


class Grains(Instrument):
    """Far-field HEDM grain mapping, which finds each grain's orientation, position and stress."""

    class Chart(StateMachine):
        empty = State(initial=True)
        placed = State()
        spotted = State()
        indexed = State()
        fitted = State()
        load_geometry = placed.from_(empty, placed, spotted, indexed, fitted)
        find_spots = spotted.from_(placed, spotted, indexed, fitted)
        threshold_one = (
            placed.to.itself() | spotted.to.itself() | indexed.to.itself() | fitted.to.itself()
        )
        index = indexed.from_(spotted, indexed, fitted)
        fit = fitted.from_(indexed, fitted)
        fit_one = indexed.to.itself() | fitted.to.itself()
        compute_stress = fitted.to.itself()

    class Data(BaseModel):
        """The file that each stage left, and their hashes as they were then."""

        geometry: str | None = None
        wavelength: Wavelength | None = None
        spots: str | None = None
        cif: str | None = None
        indexed: str | None = None
        table: str | None = None
        fitted: str | None = None
        digests: dict[str, str] = {}

    Settings = Reduction.Settings

    examples = {
        "Map the nickel grains in scan4/ with the geometry panels.yml, and give their stresses": [
            'load_geometry("panels.yml")',
            'find_spots(["scan4/"])',
            'index("nickel")',
            "fit()",
            "compute_stress()",
        ],
        "Which grains of step0/grains.out are which in step1/grains.out?": ["match_grains"],
        "Simulate a far-field scan of 20 titanium grains": ["simulate"],
    }

    @command("compute", timeout=600)
    def load_geometry(
        self, geometry: Path, energy: Energy | None = None, wavelength: Wavelength | None = None
    ) -> None:
        """Take the panels' geometry from a hexrd instrument file, a MIDAS parameter file or a .poni."""
        self._hold("geometry", "wavelength")

    @command("compute", returns=results.Spots, timeout=_DAY)
    def find_spots(
        self,
        frames: Annotated[list[Path], Field(min_length=1), Called("scan", "series")],
        omega: Annotated[list[Finite], Field(min_length=2, max_length=2)] | None = None,
        angles: Path | None = None,
        threshold: Counts | None = None,
        min_pixels: Annotated[int, Field(ge=1, le=10_000)] = 4,
        dataset: str | None = None,
        dark: Path | None = None,
        out: Out | None = None,
        overwrite: bool | None = None,
        more_darks: list[Path] | None = None,
        skip_frames: Index | None = None,
        mask: Path | None = None,
        more_masks: list[Path] | None = None,
    ) -> None:
        """Find the diffraction spots in a rotation series. `omega` is its start and step in degrees."""
        self._hold("spots")

    @command("compute", returns=results.Indexed, timeout=_DAY)
    def index(
        self,
        cif: Cif,
        radius: Length = 1.0,
        min_completeness: Annotated[float, Field(ge=0.2, le=1)] = 0.5,
        out: Out | None = None,
        overwrite: bool | None = None,
    ) -> None:
        """Index the spots: find the grains of a phase, with no starting guess."""
        self._hold("indexed", "cif")

    @command("compute", returns=results.Fitted, timeout=_DAY)
    def fit(
        self, out: Out | None = None, plots: bool = True, overwrite: bool | None = None
    ) -> None:
        """Fit each grain's orientation, position and strain, and write the grain tables."""
        self._hold("table", "fitted")

    @command("compute", returns=results.Stresses, timeout=3600)
    def compute_stress(
        self,
        material: Annotated[str, Field(min_length=1, max_length=80)] | None = None,
        stiffness: Annotated[list[Finite], Field(min_length=3, max_length=21)] | None = None,
        load_axis: Vector | None = None,
        equilibrium: bool | None = None,
        applied: Annotated[float, Unit("MPa"), Field(ge=-1e5, le=1e5)] | None = None,
        out: Out | None = None,
        overwrite: bool | None = None,
    ) -> None:
        """Work out each grain's stress tensor, von Mises stress and Schmid factors."""

    @command("information", returns=results.Misorientation)
    def misorientation(self, first: Vector, second: Vector, cif: Cif) -> None:
        """Give the misorientation between two orientations, each a rotation vector in radians."""

    @command("compute", returns=results.Matches, timeout=3600)
    def match_grains(
        self,
        before: Path,
        after: Path,
        cif: Cif,
        max_angle: Annotated[float, Unit("deg"), Field(gt=0, le=20)] = 2.0,
        max_shift: Length = 0.2,
        out: Out | None = None,
        overwrite: bool | None = None,
    ) -> None:
        """Match the grains of two load steps, each given as a grains.out table."""

    @command("compute", timeout=3600)
    def simulate(
        self,
        cif: Cif,
        count: Annotated[int, Field(ge=1, le=5000), Called("grains")] = 20,
        energy: Energy = 71.676,
        missing: Share = 0.1,
        spurious: Share = 0.1,
        seed: Index = 0,
        out: Out | None = None,
        overwrite: bool | None = None,
        size: Annotated[int, Field(ge=512, le=4096)] | None = None,
        frame_count: Annotated[int, Field(ge=360, le=3600)] | None = None,
    ) -> None:
        """Simulate a far-field scan of random grains, with noise and missing and false spots."""

    @command("compute", timeout=_DAY, portable=True, inner=True)
    def threshold_one(
        self,
        files: list[Path],
        indices: list[Index],
        background: Path,
        threshold: float,
        part: Path,
        dataset: str | None = None,
    ) -> None:
        """Some frames of a series."""

    @command("compute", timeout=_DAY, portable=True, inner=True)
    def fit_one(self, spots: Path, indexed: Path, first: Index, last: Index) -> None:
        """Some grains of a map."""

    @invariant("it has spots only with a geometry, and grains only with spots")
    def holds_each_stage(self) -> bool:
        needs = {"placed": 1, "spotted": 2, "indexed": 3, "fitted": 4}
        held = self.data.geometry, self.data.spots, self.data.indexed, self.data.table
        return all(all(held[: needs.get(state, 0)]) for state in self.states)

    def _hold(self, name: str, *others: str) -> None:
        setattr(self.data, name, "to be written")
        self.cannot_predict(name, *others, "digests")

    def driver(self, place: Place) -> Driver:
        return GrainsDriver(place, self.settings)
