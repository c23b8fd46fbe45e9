"""From a compound, through its assays, to its measured activities and their sources."""

from sciborg_workflows.bioassay._graph import find_activities

__all__ = ["find_activities"]
