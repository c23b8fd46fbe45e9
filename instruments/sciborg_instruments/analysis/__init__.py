"""Fits for protocols: a peak, an edge and a line, with uncertainties and receipts."""

from sciborg_instruments.analysis._model import Analysis

__all__ = ["Analysis"]
