"""The analysis instrument's declaration. It imports without the `analysis` extra."""

from __future__ import annotations

from typing import Annotated

from pydantic import BaseModel, Field
from statemachine import State, StateMachine

from sciborg_graph import Driver, Instrument, Place, Refused, Unit, command
from sciborg_instruments.analysis._driver import AnalysisDriver
from sciborg_instruments.analysis._series import FEWEST_POINTS, gap_unit, read_series, slope_unit

_SAMPLE = [0, 1, 2, 3, 4, 5, 6]
Series = Annotated[list[float | str], Field(max_length=100_000, examples=[_SAMPLE])]
X = Annotated[float, Unit("{x_unit}")]
Y = Annotated[float, Unit("{y_unit}")]
XGap = Annotated[float, Unit("{x_gap}")]
YGap = Annotated[float, Unit("{y_gap}")]
Slope = Annotated[float, Unit("{slope_unit}")]
_POSITIVE = Field(ge=0)


class Peak(BaseModel):
    """A Gaussian on a sloping background. `width` is the full width at half the height."""

    centre: X
    centre_error: Annotated[XGap, _POSITIVE]
    height: Annotated[YGap, _POSITIVE]
    height_error: Annotated[YGap, _POSITIVE]
    width: Annotated[XGap, _POSITIVE]
    width_error: Annotated[XGap, _POSITIVE]
    background: Y


class Edge(BaseModel):
    """An error function. `width` is that of its slope's peak, and `height` is negative for a fall."""

    centre: X
    centre_error: Annotated[XGap, _POSITIVE]
    height: YGap
    height_error: Annotated[YGap, _POSITIVE]
    width: Annotated[XGap, _POSITIVE]
    width_error: Annotated[XGap, _POSITIVE]


class Line(BaseModel):
    slope: Slope
    slope_error: Annotated[Slope, _POSITIVE]
    intercept: Y
    intercept_error: Annotated[YGap, _POSITIVE]


class Analysis(Instrument):
    """Analysis, which fits a peak, an edge or a line to a protocol's results."""

    class Chart(StateMachine):
        ready = State(initial=True)
        peak = ready.to.itself()
        edge = ready.to.itself()
        line = ready.to.itself()

    class Data(BaseModel):
        """The units of the last fit's points, which are those of its result."""

        x_unit: str = ""
        y_unit: str = ""
        x_gap: str = ""
        y_gap: str = ""
        slope_unit: str = ""

    # A protocol gathers the points. A model that typed them out could only get them wrong.
    @command("compute", returns=Peak, inner=True)
    def peak(self, x: Series, y: Series) -> None:
        """Fit one peak. It fails if the points hold none."""
        self._take("peak", x, y)

    @command("compute", returns=Edge, inner=True)
    def edge(self, x: Series, y: Series) -> None:
        """Fit one rising or falling edge. It fails if the points hold none."""
        self._take("edge", x, y)

    @command("compute", returns=Line, inner=True)
    def line(self, x: Series, y: Series) -> None:
        """Fit a straight line."""
        self._take("line", x, y)

    def _take(self, fit: str, x: list[float | str], y: list[float | str]) -> None:
        (across, x_unit), (_, y_unit) = read_series("x", x), read_series("y", y)
        if len(x) != len(y):
            raise Refused(f"x has {len(x)} values and y has {len(y)}")
        if (count := len(set(across))) < FEWEST_POINTS[fit]:
            raise Refused(f"it needs {FEWEST_POINTS[fit]} different values of x, and has {count}")
        self.data.x_unit, self.data.y_unit = x_unit, y_unit
        self.data.x_gap, self.data.y_gap = gap_unit(x_unit), gap_unit(y_unit)
        self.data.slope_unit = slope_unit(x_unit, y_unit)

    def simulator(self, place: Place) -> Driver:
        return AnalysisDriver()


def simulated_lab() -> dict[str, Instrument]:
    return {"analysis": Analysis()}
