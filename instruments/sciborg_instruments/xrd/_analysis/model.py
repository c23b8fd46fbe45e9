"""The declaration of what is done with patterns. It imports without the `xrd` extra."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field
from statemachine import State, StateMachine

from sciborg_graph import Called, Driver, FreeText, Instrument, Place, command
from sciborg_instruments.xrd import _results as results
from sciborg_instruments.xrd._driver import ReductionDriver
from sciborg_instruments.xrd._model import (
    Counts,
    Energy,
    Method,
    Out,
    Pair,
    Reduction,
    Search,
    Wavelength,
    Zero,
)

_DAY = 86_400
Files = Annotated[list[Path], Field(min_length=1)]
Scan = Annotated[list[float], Field(min_length=7, max_length=100_000)]


class Analysis(Instrument):
    """Analysis of powder patterns, which follows peaks, cells and strain through a series."""

    class Chart(StateMachine):
        ready = State(initial=True)
        fit_peaks = ready.to.itself()

    Settings = Reduction.Settings

    examples = {
        "Follow the peak between 7.1 and 7.6 in reduced/": [
            'fit_peaks(patterns=["reduced/"], window=[7.1, 7.6])'
        ],
        "Get the cell of iron.cif for each pattern in heating/": [
            'fit_cells(patterns=["heating/"], cifs=["iron.cif"])'
        ],
        "Which of the phases in cifs/ are in p4.xye?": ['rank_phases("p4.xye", cifs=["cifs/"])'],
        "Identify the powder in p9.xye": ['rank_phases("p9.xye")'],
        "Reduce rock.tif, and fit it to find what it is made of": [
            'reduction.integrate(["rock.tif"])',
            "rank_phases(integrate_result.pattern)",
        ],
    }

    @command("compute", returns=results.Series, timeout=_DAY)
    def fit_peaks(
        self,
        patterns: Files,
        window: Annotated[list[float], Field(min_length=2, max_length=40)],
        against: str | None = None,
        out: Out | None = None,
        overwrite: bool | None = None,
        energy: Energy | None = None,
        wavelength: Wavelength | None = None,
        wavelength2: Wavelength | None = None,
    ) -> None:
        """Fit the position, width and area of the peak between each two bounds, in each pattern."""

    @command("compute", returns=results.Cells, timeout=_DAY)
    def fit_cells(
        self,
        patterns: Files,
        cifs: Files,
        against: str | None = None,
        energy: Energy | None = None,
        wavelength: Wavelength | None = None,
        method: Method = "pawley",
        radial_range: Pair | None = None,
        zero: Zero | None = None,
        wavelength2: Wavelength | None = None,
        search: Search | None = None,
        out: Out | None = None,
        overwrite: bool | None = None,
        refine_zero: bool | None = None,
        refine_displacement: bool | None = None,
    ) -> None:
        """Refine the cell of each phase that is present, in each pattern."""

    @command("compute", returns=results.Series, timeout=_DAY)
    def fit_strain(
        self,
        cakes: Files,
        window: Pair,
        d_zero: Counts | None = None,
        against: str | None = None,
        out: Out | None = None,
        overwrite: bool | None = None,
    ) -> None:
        """Fit the lattice strain round one ring of each cake."""

    @command("compute", returns=results.Ranking, timeout=3600)
    def rank_phases(
        self,
        pattern: Path,
        cifs: Annotated[Files, Called("among", "candidates"), FreeText()] | None = None,
        energy: Energy | None = None,
        wavelength: Wavelength | None = None,
        radial_range: Pair | None = None,
        search: Search | None = None,
    ) -> None:
        """Identify a pattern's phases, among candidates or else among the common phases."""

    @command("compute", returns=results.Centre)
    def find_centre(self, positions: Scan, signal: Scan) -> None:
        """Find the middle of the one dip or bump in a scan."""

    @command("compute", returns=results.Phases, timeout=3600, portable=True, inner=True)
    def refine_one(
        self,
        pattern: Path,
        cifs: Files,
        wavelength: Wavelength | None = None,
        method: Method = "pawley",
        radial_range: Pair | None = None,
        zero: Zero | None = None,
        wavelength2: Wavelength | None = None,
        search: Search | None = None,
        refine_zero: bool | None = None,
        refine_displacement: bool | None = None,
        shift: Literal["zero", "displacement", "both"] | None = None,
    ) -> None:
        """One pattern of a series."""

    def driver(self, place: Place) -> Driver:
        return ReductionDriver(place, self.settings)
