"""`sciborg eval` and its suites' options. `sciborg --help` imports this, so it stays light."""

from __future__ import annotations

import argparse
import importlib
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


def _handled_by(parser: argparse.ArgumentParser, module: str) -> None:
    def handler(options: argparse.Namespace) -> int:
        from sciborg_graph import print_record

        record = importlib.import_module(f"sciborg_evals.{module}").evaluate(options)
        return print_record(record, options.out, as_json=options.json)

    parser.set_defaults(handler=handler)


def _positive(text: str) -> int:
    if not text.isdigit() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a positive whole number")
    return int(text)


def crash(parser: argparse.ArgumentParser) -> None:
    """kill a run at random points, resume it, and check the devices' own logs"""
    parser.add_argument("--kills", type=_positive, default=200, metavar="N", help="default 200")
    parser.add_argument("--seed", type=int, default=0)
    _handled_by(parser, "_crash.suite")


def integrity(parser: argparse.ArgumentParser) -> None:
    """run fabricating and honest scripted conversations, with the answer guard and without"""
    _handled_by(parser, "_integrity.suite")


def requests(parser: argparse.ArgumentParser) -> None:
    """run plain-English requests on a real model, and grade what ran"""
    add = parser.add_argument
    add(
        "sets",
        nargs="*",
        metavar="SET",
        help="a JSON Lines file, or one of ours (default: all ours)",
    )
    add("--lab", metavar="FILE", help="the lab for a file of your own. It must be simulated")
    add("--model", metavar="NAME")
    add("--base-url", metavar="URL")
    add("--planner", choices=["tools", "goal"])
    _handled_by(parser, "_requests.suite")
