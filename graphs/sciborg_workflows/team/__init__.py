"""A supervisor and three specialists, who take a reagent from PubChem to a measured conversion."""

from sciborg_workflows.team._graph import synthesis_team

__all__ = ["synthesis_team"]
