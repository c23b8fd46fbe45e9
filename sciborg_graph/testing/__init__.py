"""Tools for testing your own instruments and graphs."""

from sciborg_graph.testing._scripted import ScriptedModel, ScriptedServer, call

__all__ = ["ScriptedModel", "ScriptedServer", "call"]
