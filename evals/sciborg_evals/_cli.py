"""`sciborg eval` and its suites' options. `sciborg --help` imports this, so it stays light."""

from __future__ import annotations

import argparse
from importlib import metadata


def configure(parser: argparse.ArgumentParser) -> None:
    """Measure one of the project's claims."""
    suites = parser.add_subparsers(title="suites", metavar="SUITE", required=True)
    for point in metadata.entry_points(group="sciborg.evals"):
        add_options = point.load()
        suite = suites.add_parser(
            point.name, help=add_options.__doc__, description=add_options.__doc__
        )
        suite.add_argument("--json", action="store_true", help="print JSON and nothing else")
        add_options(suite)
