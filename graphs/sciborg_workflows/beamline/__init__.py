"""The beamline workflow: inspect, calibrate, accept or reject, integrate and report."""

from sciborg_workflows.beamline._graph import reduce_sweep

__all__ = ["reduce_sweep"]
