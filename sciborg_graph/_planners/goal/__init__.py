"""The planner for small models: the model only names what is wanted, and code does the rest."""

from sciborg_graph._planners.goal.planner import GoalPlanner

__all__ = ["GoalPlanner"]
