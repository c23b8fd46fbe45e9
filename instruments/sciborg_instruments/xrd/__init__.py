"""Powder diffraction data reduction: calibration, integration and refinement."""

from sciborg_instruments.xrd._analysis.model import Analysis
from sciborg_instruments.xrd._model import Reduction
from sciborg_instruments.xrd._names import CALIBRANTS

__all__ = ["CALIBRANTS", "Analysis", "Reduction"]
