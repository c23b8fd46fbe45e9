"""The data reduction's declaration. It imports without the `xrd` extra."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated, Literal

from pydantic import AfterValidator, BaseModel, Field
from statemachine import State, StateMachine

from sciborg_graph import Called, Driver, FreeText, Instrument, Place, Unit, command, invariant
from sciborg_instruments.xrd import _results as results
from sciborg_instruments.xrd._driver import ReductionDriver
from sciborg_instruments.xrd._names import CERIA, HEXABORIDE, IMAGE, Calibrant
from sciborg_instruments.xrd._options import DarkScaling, ErrorModel, Fixed, Treatment

_SOME = Field(min_length=1)
_DAY, _WEEK = 86_400, 604_800

Frames = Annotated[list[Path], _SOME, Called("integrate", "reduce", "sweep", "sample", "folder")]
Standards = Annotated[list[Path], _SOME, Called("calibrate", "calibration", "calibrant")]
Energy = Annotated[float, Unit("keV"), Field(ge=1, le=500)]
Wavelength = Annotated[float, Unit("angstrom"), Field(ge=0.02, le=13)]
PixelSize = Annotated[float, Unit("um"), Field(ge=1, le=2000)]
Out = Annotated[Path, Called("output", "into", "write", "save", "results")]
Bins = Annotated[int, Field(ge=2, le=100_000), Called("points")]
Polarization = Annotated[float, Field(ge=-1, le=1), Called("polarisation")]
Index = Annotated[int, Field(ge=0)]
Name = Annotated[str, Field(pattern=r"^[^/\x00]+$", max_length=240)]
Axis = Literal["2theta", "q", "d"]
Engine = Literal["cpu", "opencl"]
Format = Literal["chi", "fxye", "cake", "topas"]
Pair = Annotated[list[float], Field(min_length=2, max_length=2)]
Shape = Annotated[list[Annotated[int, Field(ge=1, le=10_000)]], Field(min_length=2, max_length=2)]
Centre = Annotated[
    list[Annotated[float, Field(ge=-1e5, le=1e5)]], Field(min_length=2, max_length=2)
]
Counts = Annotated[float, Field(gt=0)]
Zero = Annotated[float, Unit("deg"), Field(ge=-2, le=2)]
Search = Annotated[float, Unit("percent"), Field(ge=0, le=40)]
StartingCell = Annotated[list[Counts], Field(min_length=1, max_length=6)]
Method = Literal["pawley", "lebail", "rietveld"]


def _is_no_image(path: Path) -> Path:
    if IMAGE.search(path.name):
        raise ValueError("it is an image, so calibrate on it to get a geometry")
    return path


class Reduction(Instrument):
    """X-ray powder diffraction data reduction, which calibrates and integrates detector images."""

    class Chart(StateMachine):
        uncalibrated = State(initial=True)
        fitting = State()
        calibrated = State()
        calibrate = uncalibrated.to(fitting) | calibrated.to(fitting)
        accepted = fitting.to(calibrated)
        rejected = fitting.to(uncalibrated)
        load_poni = uncalibrated.to(calibrated) | calibrated.to.itself()
        get_geometry = calibrated.to.itself()
        integrate = calibrated.to.itself()
        bin_one = calibrated.to.itself()

    class Data(BaseModel):
        """`digest` ties the geometry to the file as it was accepted. `source` is its frame."""

        poni: str | None = None
        digest: str | None = None
        wavelength: Wavelength | None = None
        source: str | None = None

    class Settings(BaseModel):
        """A model may reach `folders`. Results go to a folder for each run in `output`."""

        folders: list[Path] = []
        output: Path = Path("reduced")

    examples = {
        "Calibrate on std/lab6_01.tif, LaB6 at 30 keV, then integrate the folder run7/": [
            'calibrate(standards=["std/lab6_01.tif"], calibrant="LaB6", energy="30 keV")',
            'integrate(["run7/"])',
        ],
        "Find the detector's geometry from si.cbf (Si, 0.7 Å, 75 µm pixels). Its dark is d.cbf": [
            'calibrate(standards=["si.cbf"], calibrant="Si", wavelength="0.7 Å", '
            'pixel_size="75 µm", dark="d.cbf")'
        ],
        "Integrate scans/*.h5 with the geometry in det.poni": ["load_poni", "integrate"],
        "Reduce every Eiger frame that is in data/heating/": ['integrate(["data/heating/"])'],
        "Refine the lattice parameter of p4.xye against nickel.cif at 0.5 Å": [
            'refine(pattern="p4.xye", cif="nickel.cif", wavelength="0.5 Å")'
        ],
        "List what raw/ holds, reduce it with 900 bins, and let me view the outcome": [
            'inspect(["raw/"])',
            'integrate(["raw/"], bins=900)',
            "plot()",
        ],
        "Make a pattern of foil.tif, and do a Pawley fit of copper to it": [
            'integrate(["foil.tif"])',
            'refine(pattern=integrate_result.pattern, cif="copper")',
        ],
        "See if notes.txt is there, and validate the installation": [
            'inspect(["notes.txt"])',
            "list_libraries()",
        ],
        "What wavelength is 80 keV?": ['calculate(energy="80 keV")'],
        "Which calibrants do you know?": ["list_calibrants()"],
        "What is the status of the job in out3/?": ['inspect_results("out3/")'],
    }

    @command("information", returns=results.Contents, timeout=_DAY)
    def inspect(self, files: Annotated[list[Path], _SOME], dataset: str | None = None) -> None:
        """List files or folders, and describe what the images contain."""

    @command("information", returns=results.Plots, timeout=600)
    def plot(
        self,
        files: Annotated[list[Path], _SOME] | None = None,
        dataset: str | None = None,
        out: Out | None = None,
        overwrite: bool | None = None,
    ) -> None:
        """Plot (view, visualize) frames or patterns, or else this run's latest results."""

    @command(
        "compute", outcomes=["accepted", "rejected"], returns=results.Calibration, timeout=_WEEK
    )
    def calibrate(
        self,
        standards: Standards,
        calibrant: Annotated[Calibrant, CERIA, HEXABORIDE],
        energy: Energy | None = None,
        wavelength: Wavelength | None = None,
        pixel_size: PixelSize | None = None,
        detector: str | None = None,
        dataset: str | None = None,
        dark: Path | None = None,
        mask: Path | None = None,
        out: Out | None = None,
        plots: bool = True,
        spacings: Path | None = None,
        fixed: Fixed | None = None,
        refine_wavelength: bool | None = None,
        more_darks: list[Path] | None = None,
        more_masks: list[Path] | None = None,
        flip_mask: bool | None = None,
        dummy: float | None = None,
        overwrite: bool | None = None,
    ) -> None:
        """Calibrate the detector's distance, centre and tilt from images of a calibrant."""
        self._hold("the accepted fit")

    @command("compute", returns=results.Placement, timeout=600)
    def load_poni(
        self,
        poni: Annotated[Path, AfterValidator(_is_no_image), Called("geometry")],
        energy: Energy | None = None,
        wavelength: Wavelength | None = None,
    ) -> None:
        """Take the geometry from an existing .poni file."""
        self._hold(str(poni))

    @command("compute", returns=results.Placement, timeout=600)
    def write_geometry(
        self,
        distance: Annotated[float, Unit("mm"), Field(ge=1, lt=50_000)],
        energy: Energy | None = None,
        wavelength: Wavelength | None = None,
        detector: str | None = None,
        pixel_size: PixelSize | None = None,
        shape: Shape | None = None,
        centre: Centre | None = None,
        out: Out | None = None,
        overwrite: bool | None = None,
    ) -> None:
        """Write a geometry file from a stated energy, distance and detector, with no calibration."""

    @command("information", returns=results.Placement, timeout=600)
    def get_geometry(self) -> None:
        """Show the geometry in use."""

    @command("compute", returns=results.Sweep, timeout=_WEEK)
    def integrate(
        self,
        frames: Frames,
        bins: Bins | None = None,
        unit: Axis = "2theta",
        polarization: Polarization | None = None,
        dataset: str | None = None,
        dark: Path | None = None,
        mask: Path | None = None,
        engine: Engine = "cpu",
        formats: list[Format] | None = None,
        out: Out | None = None,
        plots: bool = True,
        more_darks: list[Path] | None = None,
        more_masks: list[Path] | None = None,
        dark_scaling: DarkScaling | None = None,
        pedestal: Counts | None = None,
        flat: Path | None = None,
        flip_mask: bool | None = None,
        flip_poni: bool | None = None,
        binning: Annotated[int, Field(ge=1, le=64)] | None = None,
        pixel_size: PixelSize | None = None,
        dummy: float | None = None,
        saturation: Counts | None = None,
        errors: ErrorModel | None = None,
        radial_range: Pair | None = None,
        azimuth_range: Pair | None = None,
        sectors: Annotated[int, Field(ge=1, le=360)] | None = None,
        reject_spots: Annotated[float, Field(ge=3, le=100)] | None = None,
        normalise: Annotated[str, Field(min_length=1, max_length=60)] | None = None,
        background: Path | None = None,
        background_scale: Annotated[float, Field(ge=0)] | None = None,
        log: Path | None = None,
        watch: Annotated[float, Unit("s"), Field(gt=0, le=_DAY)] | None = None,
        expect: Annotated[int, Field(ge=1, le=100_000)] | None = None,
        patterns_only: bool | None = None,
        overwrite: bool | None = None,
    ) -> None:
        """Integrate (reduce) a sweep of sample frames to 1D patterns."""

    @command("compute", returns=results.Refined, timeout=3600)
    def refine(
        self,
        pattern: Path,
        cif: Annotated[Path, Called("against", "structure"), FreeText()],
        energy: Energy | None = None,
        wavelength: Wavelength | None = None,
        method: Method = "pawley",
        out: Out | None = None,
        more_cifs: list[Path] | None = None,
        radial_range: Annotated[Pair, Called("limits", "between")] | None = None,
        zero: Zero | None = None,
        refine_zero: bool | None = None,
        wavelength2: Wavelength | None = None,
        ratio: Annotated[float, Field(gt=0, le=1)] | None = None,
        cell: StartingCell | None = None,
        search: Search | None = None,
        overwrite: bool | None = None,
        refine_displacement: bool | None = None,
    ) -> None:
        """Refine a pattern's lattice parameters against a CIF."""

    @command("information", returns=results.Beam)
    def calculate(
        self,
        energy: Energy | None = None,
        wavelength: Wavelength | None = None,
        d_spacing: Annotated[float, Unit("angstrom"), Field(gt=0, le=1e4)] | None = None,
        two_theta: Annotated[float, Unit("deg"), Field(gt=0, le=180)] | None = None,
        material: Annotated[str, Field(max_length=80)] | None = None,
        thickness: Annotated[float, Unit("mm"), Field(gt=0)] | None = None,
        density: Annotated[float, Unit("g/cm^3"), Field(gt=0, le=30)] | None = None,
    ) -> None:
        """Convert X-ray energy, wavelength, d-spacing and angle, or work out attenuation."""

    @command("information")
    def list_calibrants(
        self, energy: Energy | None = None, wavelength: Wavelength | None = None
    ) -> None:
        """List the known calibrants."""

    @command("information", returns=results.Progress, timeout=600)
    def inspect_results(self, folder: Path) -> None:
        """Say which stage a folder of reduction or grain mapping results has reached."""

    @command("information", returns=results.Libraries)
    def list_libraries(self) -> None:
        """Check which of the diffraction software libraries are installed."""

    @command("compute", returns=results.Fit, timeout=3600, portable=True, inner=True)
    def fit_one(
        self,
        file: Path,
        index: Index,
        name: Name,
        calibrant: Calibrant,
        wavelength: Wavelength | None = None,
        pixel_size: PixelSize | None = None,
        detector: str | None = None,
        dataset: str | None = None,
        dark: Path | None = None,
        mask: Path | None = None,
        out: Out | None = None,
        spacings: Path | None = None,
        fixed: Fixed | None = None,
        refine_wavelength: bool | None = None,
        treatment: Treatment | None = None,
    ) -> None:
        """One frame of a calibration."""

    @command("compute", returns=results.Pattern, timeout=3600, portable=True, inner=True)
    def bin_one(
        self,
        file: Path,
        index: Index,
        name: Name,
        shape: Annotated[list[Index], Field(min_length=2, max_length=2)],
        bins: Bins | None = None,
        unit: Axis = "2theta",
        polarization: Polarization | None = None,
        dataset: str | None = None,
        dark: Path | None = None,
        mask: Path | None = None,
        engine: Engine = "cpu",
        formats: list[Format] | None = None,
        out: Out | None = None,
        treatment: Treatment | None = None,
        stamp: str | None = None,
    ) -> None:
        """One frame of a sweep."""

    @invariant("it is calibrated only while it holds a geometry")
    def holds_a_geometry(self) -> bool:
        return "calibrated" not in self.states or self.data.poni is not None

    def _hold(self, poni: str) -> None:
        self.data.poni = poni
        self.cannot_predict("poni", "digest", "wavelength", "source")

    def driver(self, place: Place) -> Driver:
        return ReductionDriver(place, self.settings)
