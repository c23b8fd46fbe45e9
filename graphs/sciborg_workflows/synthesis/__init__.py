"""Workflows for the microwave synthesizer."""

from sciborg_workflows.synthesis._screen import temperature_screen

__all__ = ["temperature_screen"]
