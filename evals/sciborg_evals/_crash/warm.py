"""Importing this does the slow imports of a run, once, in the process that victims fork from."""

import importlib

from sciborg_graph import Lab

for _module in ("_cli.main", "_cli.running", "_loop.graph_runner", "_models.openai"):
    importlib.import_module(f"sciborg_graph.{_module}")
importlib.import_module("openai.resources.chat")
Lab.simulated()
